"""One fit in each row of a profile."""

from __future__ import annotations

import copy
from dataclasses import dataclass, fields

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray, IntArray

_ALL = slice(None)


@dataclass(frozen=True, eq=False)
class ProfilePoint:
    """A fit in each row, by the best of the background models, whose number is `branch`.

    `nll` is -ln L. `parameters` are the yield and the systematics.
    `pulls` are all constrained parameters, in standard deviations from their centres. `each` holds
    every model's own (θ, parameters) and `nlls` their -ln L, (models, rows).
    """

    nll: FloatArray
    branch: IntArray
    parameters: FloatArray
    background: FloatArray
    expected: FloatArray
    pulls: FloatArray
    converged: BoolArray
    each: list[FloatArray]
    nlls: FloatArray

    @property
    def events(self) -> FloatArray:
        return self.parameters[:, 0]

    def with_rows(
        self, rows: IntArray, other: ProfilePoint, taken: IntArray | slice = _ALL
    ) -> ProfilePoint:
        """With the fits of `other`, or those `taken` from it, in place of these rows."""
        merged = copy.deepcopy(self)
        for ours, theirs in zip(merged._arrays(), other._arrays(), strict=True):
            ours[rows] = theirs[taken]
        return merged

    def _arrays(self) -> list[np.ndarray]:
        *plain, each, nlls = (getattr(self, field.name) for field in fields(self))
        return [*plain, *each, *nlls]
