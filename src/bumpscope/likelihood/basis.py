"""The form in which every background model enters the likelihood."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import FloatArray

# Expectations stay within exp(±this), so that no ratio of them overflows.
_LOG_LIMIT = 200.0


@dataclass(frozen=True, eq=False)
class Basis:
    """Events per bin, b = exp(offset + functions · θ), or the exponent itself if `linear`.

    `functions` is (bins, rank). Each coefficient θ has a Gaussian prior about 0 with the inverse
    variance in `precision`, which is 0 for a free parameter. A linear basis needs an offset that
    is positive in every bin.
    """

    offset: FloatArray
    functions: FloatArray
    precision: FloatArray
    linear: bool = False

    @property
    def rank(self) -> int:
        return len(self.precision)

    def expected(self, coefficients: FloatArray) -> FloatArray:
        """(..., bins) from coefficients (..., rank)."""
        combined = coefficients @ self.functions.T
        combined += self.offset
        if self.linear:
            return combined
        return np.exp(np.clip(combined, -_LOG_LIMIT, _LOG_LIMIT, out=combined), out=combined)

    def slope(self, expected: FloatArray) -> FloatArray:
        """db/dθ is this times `functions`."""
        return np.ones_like(expected) if self.linear else expected

    @staticmethod
    def joined(channels: Sequence[Basis]) -> Basis:
        """Independent channels, with their bins end to end."""
        from scipy.linalg import block_diag

        return Basis(
            np.concatenate([basis.offset for basis in channels]),
            block_diag(*(basis.functions for basis in channels)),
            np.concatenate([basis.precision for basis in channels]),
            channels[0].linear,
        )
