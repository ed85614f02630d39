"""Columns that are no features: constant ones, copies, and the label in disguise."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from bumpscope.features.inputs.sample import Sample, Truth
from bumpscope.features.inputs.table import FEWEST, column
from bumpscope.features.inputs.thinning import fixed_generator, thinned
from bumpscope.features.metrics.binning import mutual_information, quantile_codes
from bumpscope.features.metrics.roc import area

_GLANCE = slice(1000)


def idle_columns(sample: Sample) -> dict[str, str]:
    """Each constant column and exact copy, with the reason in words."""
    idle = {}
    alike: dict[bytes, list[str]] = {}
    for name in sample.names:
        start = sample.values(name, _GLANCE)
        earlier = alike.setdefault(start.tobytes(), [])
        if _is_constant(start) and _is_constant(sample.values(name)):
            idle[name] = "always missing" if np.isnan(start[0]) else "constant"
        elif twins := [other for other in earlier if _are_equal(sample, name, other)]:
            idle[name] = f"a copy of {twins[0]}"
        else:
            earlier.append(name)
    return idle


def _is_constant(values: np.ndarray) -> bool:
    return bool(np.all(values == values[0]) or np.isnan(values).all())


def _are_equal(sample: Sample, name: str, other: str) -> bool:
    return np.array_equal(sample.values(name), sample.values(other), equal_nan=True)


def leaking_columns(sample: Sample) -> tuple[str, ...]:
    """The columns from which alone nearly every event's class can be read."""
    sample = sample.distinct(fixed_generator())
    unweighted = Truth(sample.truth.is_signal, np.ones(len(sample.truth)))
    rows, truth = thinned(unweighted, 20_000, fixed_generator())
    if truth.effective.min() < FEWEST:
        return ()
    bins = int(np.clip(len(rows) // 20, 2, 255))

    def leaks(name: str) -> bool:
        values = sample.values(name, rows)
        told = mutual_information(quantile_codes(values, bins), truth.is_signal, truth.balanced)
        return told > 0.95 * np.log(2) or abs(area(values, truth).value - 0.5) > 0.499

    return tuple(filter(leaks, sample.names))


def without_leaks(sample: Sample, keep: Collection[str]) -> tuple[Sample, tuple[str, ...]]:
    """The features less those that give the label away, and the names of all that do.

    If every one does, the classes simply lie apart, and none is left out.
    """
    for name in keep:
        column(sample.columns, name)
    leaks = leaking_columns(sample)
    dropped = {name: "gives the label away" for name in leaks if name not in keep}
    if len(dropped) == len(sample.names):
        return sample, leaks
    rest = sample.only(name for name in sample.names if name not in dropped)
    return replace(rest, left_out=sample.left_out | dropped), leaks


def leak_warning(leaks: Sequence[str], left_out: Collection[str] = ()) -> str:
    """The sentences that open a verdict, or nothing."""
    warning = ""
    for dropped in (True, False):
        names = [name for name in leaks if (name in left_out) == dropped]
        if not names:
            continue
        verb, was, it = ("gives", "was", "it") if len(names) == 1 else ("give", "were", "them")
        warning += f"{', '.join(names)} {verb} the label away" + (
            f" and {was} left out; if real data have {it} too, name {it} under keep. "
            if dropped
            else f": unless real data have {it} too, drop {it} and run again. "
        )
    return warning
