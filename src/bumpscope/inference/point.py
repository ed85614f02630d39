"""One fit in each of some rows of a profile."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray, IntArray

if TYPE_CHECKING:
    from bumpscope.inference.profile import Profile


@dataclass(frozen=True, eq=False)
class ProfilePoint:
    """A fit of these `rows` of a `profile`, by the background model whose number is `branch`.

    `each` (models, rows, columns) holds every model's own fit, in the profile's columns. Their
    penalised -ln L are `nlls`, and they have `settled` where they converged: (models, rows).
    """

    profile: Profile
    rows: IntArray
    each: FloatArray
    nlls: FloatArray
    settled: BoolArray
    branch: IntArray

    @property
    def nll(self) -> FloatArray:
        return self.nlls.min(axis=0)

    @property
    def converged(self) -> BoolArray:
        return self.settled[self.branch, np.arange(len(self.rows))]

    @cached_property
    def columns(self) -> FloatArray:
        return self.each[self.branch, np.arange(len(self.rows))]

    @property
    def parameters(self) -> FloatArray:
        """The yield and the systematics."""
        return self.columns[:, self.profile.rank :]

    @property
    def events(self) -> FloatArray:
        return self.parameters[:, 0]

    @cached_property
    def background(self) -> FloatArray:
        found = np.empty((len(self.rows), len(self.profile.inverse_weights)))
        for number, (likelihood, own) in enumerate(self.profile.likelihoods):
            rows = self.branch == number
            found[rows] = likelihood.basis.expected(self.columns[rows, own])
        return found

    @cached_property
    def expected(self) -> FloatArray:
        added = self.profile.added(self.rows, self.parameters)[0]
        return self.background + added * (self.profile.inverse_weights > 0)

    @property
    def pulls(self) -> FloatArray:
        """Of all constrained parameters, in standard deviations from their centres."""
        moved = self.columns - self.profile.centres[self.branch, self.rows]
        return moved * np.sqrt(self.profile.precisions[self.branch])

    def improved(self, places: IntArray, other: ProfilePoint, kept: BoolArray) -> ProfilePoint:
        """With the `kept` fits of `other`, whose rows are those at these `places` here."""
        arrays = {name: getattr(self, name).copy() for name in ("each", "nlls", "settled")}
        for name, ours in arrays.items():
            ours[:, places[kept]] = getattr(other, name)[:, kept]
        return replace(self, **arrays, branch=arrays["nlls"].argmin(axis=0))
