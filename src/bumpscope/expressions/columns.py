"""The columns that an expression is evaluated on."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import FloatArray, IntArray


@dataclass(frozen=True)
class Jagged:
    """A list for each event, such as its jets: `counts` entries each, end to end in `content`."""

    counts: IntArray
    content: np.ndarray

    def __len__(self) -> int:
        return len(self.counts)

    def entry(self, index: int) -> FloatArray:
        """From 0, or from the end if negative; NaN for an event that has no such entry."""
        ends = np.cumsum(self.counts)
        has = self.counts > (index if index >= 0 else -index - 1)
        entries = np.full(len(self), np.nan)
        entries[has] = self.content[(ends - self.counts if index >= 0 else ends)[has] + index]
        return entries

    def reduce(self, operation: np.ufunc, if_empty: float) -> FloatArray:
        filled = self.counts > 0
        reduced = np.full(len(self), if_empty)
        starts = (np.cumsum(self.counts) - self.counts)[filled]
        reduced[filled] = operation.reduceat(self.content, starts, dtype=float)
        return reduced


Chunk = Mapping[str, np.ndarray | Jagged]
