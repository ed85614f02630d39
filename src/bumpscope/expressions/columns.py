"""The columns that an expression is evaluated on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.errors import InputError


@dataclass(frozen=True)
class Jagged:
    """A list for each event, such as its jets: `counts` entries each, end to end in `content`."""

    counts: IntArray
    content: np.ndarray

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def starts(self) -> IntArray:
        return np.cumsum(self.counts) - self.counts

    def entry(self, index: Any) -> FloatArray:
        """At one index from 0, or one for each event; NaN for an event that has no such entry."""
        has = (index >= 0) & (index < self.counts)
        entries = np.full(len(self), np.nan)
        entries[has] = self.content[(self.starts + index)[has].astype(np.int64)]
        return entries

    def where(self, kept: BoolArray) -> "Jagged":
        """The entries that are marked, with a mark for each of `content`."""
        counts = Jagged(self.counts, kept).reduce(np.add, 0).astype(np.int64)
        return Jagged(counts, self.content[kept])

    def reduce(self, operation: np.ufunc, if_empty: float) -> FloatArray:
        filled = self.counts > 0
        reduced = np.full(len(self), if_empty, float)
        reduced[filled] = operation.reduceat(self.content, self.starts[filled], dtype=float)
        return reduced


Chunk = Mapping[str, np.ndarray | Jagged]


def entrywise(function: Callable[..., Any], *operands: Any) -> Any:
    """Lists are taken entry by entry, and an event's one number goes with each of its entries."""
    lists = [each for each in operands if isinstance(each, Jagged)]
    if not lists:
        return function(*operands)
    counts = lists[0].counts
    if not all(np.array_equal(each.counts, counts) for each in lists[1:]):
        raise InputError("lists of different lengths, as of jets and muons, cannot be paired")

    def flat(operand: Any) -> Any:
        if isinstance(operand, Jagged):
            return operand.content
        return np.repeat(operand, counts) if np.ndim(operand) else operand

    result = function(*map(flat, operands))
    return result if isinstance(result, Jagged) else Jagged(counts, result)
