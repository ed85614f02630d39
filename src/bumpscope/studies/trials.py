"""What a result keeps of its pseudo-experiments, for its plots."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import FloatArray, IntArray

_P_BINS = 10
_KEPT = 100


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
    """One pseudo-experiment, its fit without a signal, its flagged interval and global p."""

    values: FloatArray
    expected: FloatArray
    interval: FloatArray
    p: float
