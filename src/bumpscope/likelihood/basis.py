"""The form in which every background model enters the likelihood."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import csr_array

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

    def spans_with(self, signals: int) -> tuple[IntArray, IntArray]:
        """Those of so many signals follow, which may reach every bin, and then a spare one.

        Their last column comes by itself too.
        """
        spans = np.array([*self.spans.tolist(), *[(0, len(self.offset), 0)] * (signals + 1)])
        return spans, spans[:, 2].copy()


@dataclass(frozen=True, eq=False)
class Basis:
    """Events per bin, b = exp(offset + functions · θ).

    `functions` is (bins, rank). Each coefficient θ has a Gaussian prior about 0 with the inverse
    variance in `precision`, which is 0 for a free parameter. In the bins marked `tangent`, the
    exponential is replaced by its tangent where functions · θ = `origin`.
    """

    offset: FloatArray
    functions: FloatArray
    precision: FloatArray
    tangent: BoolArray | None = None
    origin: FloatArray | float = 0.0

    @staticmethod
    def fixed(expected: FloatArray) -> Basis:
        return Basis(np.log(np.maximum(expected, 1e-80)), np.empty((len(expected), 0)), np.empty(0))

    @staticmethod
    def linear(expected: FloatArray, slopes: FloatArray) -> Basis:
        """b = `expected` + `slopes` · θ, with every θ free. All of `expected` is above 0."""
        free, everywhere = np.zeros(slopes.shape[1]), np.ones(len(expected), bool)
        return Basis(np.log(expected), slopes / expected[:, None], free, everywhere)

    @property
    def rank(self) -> int:
        return len(self.precision)

    @property
    def is_exponential(self) -> bool:
        return self.tangent is None

    @cached_property
    def columns(self) -> Columns:
        is_in, straight = self.functions != 0, self.slope(np.zeros(len(self.offset)))
        firsts, ends = is_in.argmax(axis=0), len(is_in) - is_in[::-1].argmax(axis=0)
        overlapped = np.searchsorted(np.maximum.accumulate(ends), firsts, "right")
        offset = np.where(straight, self.expected(np.zeros(self.rank)), self.offset)
        spans = np.column_stack([firsts, ends, overlapped])
        return Columns(np.array(self.functions.T, float, order="C"), offset, straight, spans)

    @cached_property
    def _matrix(self) -> Any:
        """`functions`, which are sparse if there are many channels."""
        is_sparse = np.count_nonzero(self.functions) < self.functions.size / 10 - 2000
        return csr_array(self.functions) if is_sparse else self.functions

    def projected(self, values: FloatArray) -> FloatArray:
        """Σ values × functions over the bins, (problems, rank)."""
        return values @ self._matrix

    def reach(self, steps: FloatArray) -> FloatArray:
        """The most that each of `steps` (problems, rank) changes in any bin's exponent."""
        return np.abs(self._matrix @ steps.T).max(axis=0)

    def expected(self, coefficients: FloatArray) -> FloatArray:
        """(..., bins) from coefficients (..., rank)."""
        combined = np.ascontiguousarray(coefficients @ self._matrix.T)
        straight = None if self.tangent is None else self.slope(0.0) * (1 + combined - self.origin)
        combined += self.offset
        curved = np.exp(combined.clip(LOG_NOTHING, -LOG_NOTHING, out=combined), out=combined)
        return curved if straight is None else np.where(self.marked, straight, curved)

    @property
    def marked(self) -> BoolArray:
        """`tangent`, as an array in any case."""
        return np.zeros(len(self.offset), bool) if self.tangent is None else self.tangent

    def slope(self, expected: Any) -> FloatArray:
        """db/dθ is this times `functions`. d²b/dθ² is 0 in `marked` bins, and elsewhere alike."""
        if self.tangent is None:
            return expected
        return np.where(self.tangent, np.exp(self.offset + self.origin), expected)

    def adding_in(self, bins: BoolArray, coefficients: FloatArray) -> Basis:
        """An exponential basis whose changes from `coefficients` add, not multiply, in `bins`."""
        return replace(self, tangent=bins, origin=self.functions @ coefficients)

    @staticmethod
    def joined(channels: Sequence[Basis]) -> Basis:
        """Independent channels, with their bins end to end."""
        if len(channels) == 1:
            return channels[0]
        tangent = np.concatenate([basis.marked for basis in channels])
        return Basis(
            np.concatenate([basis.offset for basis in channels]),
            block_diag(*(basis.functions for basis in channels)),
            np.concatenate([basis.precision for basis in channels]),
            tangent if tangent.any() else None,
        )
