"""Noticing that a column comes in other units than those that a model learnt from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.errors import InputError
from bumpscope.features.inputs.sample import Sample
from bumpscope.features.inputs.table import PLENTY, Columns, with_nan

_TAIL = 0.02
# Another signal or region stays within this factor of the training events; MeV for GeV does not.
_MARGIN = 10
# One or two events may lie that far out by chance.
_LEAST_EVENTS = 3


@dataclass(frozen=True)
class Magnitudes:
    """The range of |x| that holds all but the tails of each class, leaving out zeros."""

    low: float
    high: float


def magnitudes_of(sample: Sample, rows: IntArray) -> dict[str, Magnitudes]:
    """Each class counts by itself, since a rare signal may lie decades from the background."""
    classes = [rows[sample.truth.is_signal[rows] == wanted] for wanted in (False, True)]
    found = {}
    for name in sample.names:
        sizes = (_sizes(sample.values(name, members[:PLENTY])) for members in classes)
        if ends := [np.quantile(each, [_TAIL, 1 - _TAIL]) for each in sizes if len(each)]:
            found[name] = Magnitudes(float(np.min(ends)), float(np.max(ends)))
    return found


def check_units(
    columns: Columns, learnt: Mapping[str, Magnitudes], placeholders: Sequence[float]
) -> None:
    """Refuse the columns in which most values are far larger, or far smaller, than in training."""
    faults = []
    for name, known in learnt.items():
        sizes = _sizes(with_nan(columns[name], placeholders))
        beyond = max(np.sum(sizes > known.high * _MARGIN), np.sum(sizes < known.low / _MARGIN))
        if beyond >= _LEAST_EVENTS and beyond > len(sizes) / 2:
            faults.append(
                f"{name!r} is about {np.median(sizes):.3g}, "
                f"against {known.low:.3g} to {known.high:.3g}"
            )
    if faults:
        raise InputError(
            f"these events are far outside those of the training, as if in other units "
            f"({'; '.join(faults)}); convert the columns, as --columns 'x=x/1000' does, or pass "
            "--extrapolate (in Python, extrapolate=True) if the units are the same"
        )


def _sizes(values: FloatArray) -> FloatArray:
    sizes = np.abs(values)
    return sizes[sizes > 0]
