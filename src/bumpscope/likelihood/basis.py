"""The form in which every background model enters the likelihood."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray, IntArray

#: The logarithm of what a bin that is cut off expects. No ratio of expectations then overflows.
LOG_NOTHING = -200.0


class Columns(NamedTuple):
    """A basis for compiled code, with `functions` (rank, bins).

    Events are offset + straight × functions · θ, or where `straight` is 0, exp(offset + functions
    · θ). `spans` has each function's first bin, its end, and the first function that it overlaps.
    """

    functions: FloatArray
    offset: FloatArray
    straight: FloatArray
    spans: IntArray

    def spans_with(self, signals: int) -> IntArray:
        """Those of so many signals follow, which may reach every bin, and then a spare one."""
        return np.array([*self.spans.tolist(), *[(0, len(self.offset), 0)] * (signals + 1)])


@dataclass(frozen=True, eq=False)
class Basis:
    """Events per bin, b = exp(offset + functions · θ), or the exponent itself if `linear`.

    `functions` is (bins, rank). Each coefficient θ has a Gaussian prior about 0 with the inverse
    variance in `precision`, which is 0 for a free parameter. A linear basis needs an offset that
    is positive in every bin. In the bins marked `tangent`, the exponential is replaced by its
    tangent where functions · θ = `origin`.
    """

    offset: FloatArray
    functions: FloatArray
    precision: FloatArray
    linear: bool = False
    tangent: BoolArray | None = None
    origin: FloatArray | float = 0.0

    @staticmethod
    def fixed(expected: FloatArray) -> Basis:
        return Basis(np.log(np.maximum(expected, 1e-80)), np.empty((len(expected), 0)), np.empty(0))

    @property
    def rank(self) -> int:
        return len(self.precision)

    @property
    def is_exponential(self) -> bool:
        return not self.linear and self.tangent is None

    @property
    def is_large(self) -> bool:
        """Whether its products are worth sparing."""
        return self.functions.size > 20_000

    @cached_property
    def columns(self) -> Columns:
        is_in, straight = self.functions != 0, self.slope(np.zeros(len(self.offset)))
        firsts, ends = is_in.argmax(axis=0), len(is_in) - is_in[::-1].argmax(axis=0)
        overlapped = np.searchsorted(np.maximum.accumulate(ends), firsts, "right")
        offset = np.where(straight, self.expected(np.zeros(self.rank)), self.offset)
        spans = np.column_stack([firsts, ends, overlapped])
        return Columns(np.array(self.functions.T, float, order="C"), offset, straight, spans)

    @cached_property
    def _blocks(self) -> list[tuple[slice, IntArray | slice, FloatArray]]:
        """The bins, coefficients and functions of each part that shares none, as a channel."""
        if not self.is_large:
            return [(slice(None), slice(None), self.functions)]
        is_in, bins = self.functions != 0, np.arange(len(self.offset))
        firsts, lasts = is_in.argmax(axis=0), bins[-1] - is_in[::-1].argmax(axis=0)
        is_spanned = ((firsts < bins[:, None]) & (bins[:, None] <= lasts)).any(axis=1)
        starts = np.union1d(0, firsts[~is_spanned[firsts]]).tolist()
        found: list[tuple[slice, IntArray | slice, FloatArray]] = []
        for start, end in pairwise([*starts, len(bins)]):
            own = np.flatnonzero((firsts >= start) & (firsts < end))
            found.append((slice(start, end), own, self.functions[start:end, own]))
        return found

    def combined(self, coefficients: FloatArray) -> FloatArray:
        """functions · θ, (..., bins)."""
        found = np.empty((*coefficients.shape[:-1], len(self.offset)))
        for bins, own, functions in self._blocks:
            np.matmul(coefficients[..., own], functions.T, out=found[..., bins])
        return found

    def projected(self, values: FloatArray) -> FloatArray:
        """Σ values × functions over the bins, (..., rank)."""
        found = np.empty((*values.shape[:-1], self.rank))
        for bins, own, functions in self._blocks:
            found[..., own] = values[..., bins] @ functions
        return found

    def reach(self, steps: FloatArray) -> FloatArray:
        """A bound on what each of `steps` (problems, rank) changes in any bin's exponent."""
        each = (np.abs(steps[:, own]) @ np.abs(part).max(axis=0) for _, own, part in self._blocks)
        return np.max(list(each), axis=0)

    def expected(self, coefficients: FloatArray) -> FloatArray:
        """(..., bins) from coefficients (..., rank)."""
        combined = self.combined(coefficients)
        if self.tangent is not None:
            combined -= self.origin
            curved = np.exp(np.clip(combined, LOG_NOTHING, -LOG_NOTHING))
            return np.exp(self.offset + self.origin) * np.where(self.tangent, 1 + combined, curved)
        combined += self.offset
        if self.linear:
            return combined
        return np.exp(np.clip(combined, LOG_NOTHING, -LOG_NOTHING, out=combined), out=combined)

    def slope(self, expected: FloatArray) -> FloatArray:
        """db/dθ is this times `functions`."""
        if self.tangent is not None:
            return np.where(self.tangent, np.exp(self.offset + self.origin), expected)
        return np.ones_like(expected) if self.linear else expected

    def bend(self, expected: FloatArray) -> FloatArray:
        """d²b/dθ² is this times the outer product of `functions`."""
        return expected * (not self.linear if self.tangent is None else ~self.tangent)

    def adding_in(self, bins: BoolArray, coefficients: FloatArray) -> Basis:
        """An exponential basis whose changes from `coefficients` add, not multiply, in `bins`."""
        return replace(self, tangent=bins, origin=self.functions @ coefficients)

    @staticmethod
    def joined(channels: Sequence[Basis]) -> Basis:
        """Independent channels, with their bins end to end."""
        from scipy.linalg import block_diag

        if len(channels) == 1:
            return channels[0]
        linear, tangent = all(basis.linear for basis in channels), None
        if not linear and not all(basis.is_exponential for basis in channels):
            channels = [basis._with_tangent() for basis in channels]
            tangent = np.concatenate([np.asarray(basis.tangent) for basis in channels])
        return Basis(
            np.concatenate([basis.offset for basis in channels]),
            block_diag(*(basis.functions for basis in channels)),
            np.concatenate([basis.precision for basis in channels]),
            linear,
            tangent,
        )

    def _with_tangent(self) -> Basis:
        """The same background, in the form that can hold both kinds of bin."""
        marked = np.full(len(self.offset), self.linear) if self.tangent is None else self.tangent
        if not self.linear:
            return replace(self, tangent=marked)
        relative = self.functions / self.offset[:, None]
        return Basis(np.log(self.offset), relative, self.precision, tangent=marked)
