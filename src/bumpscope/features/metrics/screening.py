"""Columns that are no features: constant ones, copies, and the label in disguise."""

import numpy as np

from bumpscope.features.inputs.sample import Sample, Truth
from bumpscope.features.inputs.thinning import fixed_generator, thinned
from bumpscope.features.metrics.binning import mutual_information, quantile_codes
from bumpscope.features.metrics.roc import area

_GLANCE = slice(1000)
# With fewer events in a class, an honest feature may separate them all by luck.
_LEAST_EVENTS = 10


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
    unweighted = Truth(sample.truth.is_signal, np.ones(len(sample.truth)))
    rows, truth = thinned(unweighted, 20_000, fixed_generator())
    if truth.effective.min() < _LEAST_EVENTS:
        return ()
    bins = int(np.clip(len(rows) // 20, 2, 255))

    def leaks(name: str) -> bool:
        values = sample.values(name, rows)
        told = mutual_information(quantile_codes(values, bins), truth.is_signal, truth.balanced)
        return told > 0.95 * np.log(2) or abs(area(values, truth).value - 0.5) > 0.499

    return tuple(filter(leaks, sample.names))


def leak_warning(leaks: tuple[str, ...]) -> str:
    """One sentence for a verdict, or nothing."""
    if not leaks:
        return ""
    verb, pronoun = ("gives", "it") if len(leaks) == 1 else ("give", "them")
    return (
        f"{', '.join(leaks)} {verb} the label away: "
        f"unless real data have {pronoun} too, drop {pronoun} and run again. "
    )
