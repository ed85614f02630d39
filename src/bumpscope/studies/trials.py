"""What a result keeps of its pseudo-experiments, for its plots."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.studies.batches import FIT_ERRORS
from bumpscope.studies.experiment import Experiment
from bumpscope.studies.finders import Finder
from bumpscope.studies.power import Null

_P_BINS, _KEPT, _CANDIDATES = 10, 100, 20


@dataclass(frozen=True, eq=False)
class Trials:
    """The `counts` of global p-values in ten equal bins; the first hundred `p` and `intervals`."""

    counts: IntArray
    p: FloatArray
    intervals: FloatArray

    @classmethod
    def of(cls, p: FloatArray, intervals: FloatArray) -> Trials:
        counts = np.histogram(p[~np.isnan(p)], _P_BINS, (0, 1))[0]
        return cls(counts, p[:_KEPT].copy(), intervals[:_KEPT].copy())


@dataclass(frozen=True, eq=False)
class Example:
    """One toy's first channel, its fit without a signal, its flagged interval and global p."""

    values: FloatArray
    expected: FloatArray
    interval: FloatArray
    p: float


def example(
    experiment: Experiment,
    finder: Finder,
    null: Null,
    seed: int,
    signal: FloatArray | float = 0.0,
    is_wanted: Callable[[FloatArray, FloatArray], BoolArray] | None = None,
) -> Example | None:
    """The first of a few toys whose p and interval are wanted, if any are."""
    values = experiment.draw(np.random.default_rng(seed), _CANDIDATES, signal)
    with suppress(*FIT_ERRORS):
        tuned = experiment.tuned(signal)
        found, first = finder.find(tuned, values), tuned.bins[0]
        p, intervals = null.p(found["statistic"]), found["interval"]
        row = int(np.argmax(is_wanted(p, intervals))) if is_wanted else 0
        expected = tuned.refit(values[[row]])[0, first]
        return Example(values[row, first], expected, intervals[row], float(p[row]))
    return None
