"""What is kept of the toys' statistic: a count beyond the data, and a histogram."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray, IntArray

_MAX_BINS = 96
# The same counts can give statistics that differ by rounding, and those are ties.
_TIE = 1e-9


def reaches(statistics: FloatArray, observed: float) -> BoolArray:
    """Marks the toys at least as extreme as the data. One that failed, a NaN, counts as such."""
    return ~(statistics < (observed - _TIE * abs(observed) if np.isfinite(observed) else observed))


@dataclass(frozen=True)
class Tally:
    """Bin i of `counts` starts at (`first` + i) × 2**`power`, so that any two tallies add."""

    toys: int
    exceeding: int
    power: int
    first: int
    counts: IntArray

    @classmethod
    def of(cls, statistics: FloatArray, observed: float) -> Tally:
        finite = statistics[np.isfinite(statistics)]
        low, high = (finite.min(), finite.max()) if len(finite) else (0, 0)
        power = math.frexp(max(high - low, 1e-6 * abs(high), 1e-6) / _MAX_BINS)[1]
        index = np.floor(finite * 2.0**-power).astype(np.int64)
        first = math.floor(low * 2.0**-power)
        exceeding = int(np.count_nonzero(reaches(statistics, observed)))
        counts = np.bincount(index - first, minlength=1)
        return cls(len(statistics), exceeding, power, first, counts)

    @property
    def edges(self) -> FloatArray:
        return np.ldexp(self.first + np.arange(len(self.counts) + 1, dtype=float), self.power)

    def __add__(self, other: Tally) -> Tally:
        power = max(self.power, other.power)
        bins = ((p.first + np.arange(len(p.counts))) >> (power - p.power) for p in (self, other))
        index = np.concatenate([*bins])
        while np.ptp(index) > _MAX_BINS:
            index, power = index >> 1, power + 1
        first = int(index.min())
        counts = np.bincount(index - first, np.concatenate([self.counts, other.counts]))
        exceeding = self.exceeding + other.exceeding
        return Tally(self.toys + other.toys, exceeding, power, first, counts.astype(np.int64))
