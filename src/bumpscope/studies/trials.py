"""What a result keeps of its pseudo-experiments, for its plots."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.studies.batches import PILOT_TOYS
from bumpscope.studies.criteria import ALARM_P
from bumpscope.studies.experiment import FIT_ERRORS, Experiment
from bumpscope.studies.finders import Finder
from bumpscope.studies.power import Null

_KEPT = 100


@dataclass(frozen=True, eq=False)
class Trials:
    """The `counts` of global p-values in ten equal bins; the first hundred `p` and `intervals`."""

    counts: IntArray
    p: FloatArray
    intervals: FloatArray

    @classmethod
    def of(cls, p: FloatArray, intervals: FloatArray) -> Trials:
        counts = np.histogram(p[~np.isnan(p)], round(1 / ALARM_P), (0, 1))[0]
        return cls(counts, p[:_KEPT].copy(), intervals[:_KEPT].copy())


@dataclass(frozen=True, eq=False)
class Example:
    """One toy's first channel, its fit without a signal, its flagged interval and global p."""

    values: FloatArray
    expected: FloatArray
    interval: FloatArray
    p: float


def examples(experiment: Experiment, finder: Finder, null: Null, seed: int) -> Iterator[Example]:
    """A few toys, each of which is tuned when it is asked for."""
    for generator in np.random.default_rng(seed).spawn(PILOT_TOYS):
        with suppress(*FIT_ERRORS):
            tuned = experiment.toy(generator)
            statistic, (interval,) = finder.find(tuned, None).values()
            first = tuned.plain().channels[0]
            expected = first.refit(first.values[None])[0]
            yield Example(first.values, expected, interval, float(null.p(statistic)[0]))
