"""The data and their background, condensed for the signals of one neighbourhood.

A signal touches few bins. The others only measure the background, and their likelihood is nearly
quadratic in its coefficients. So they are merged into a few groups, which stay Poisson counts, and
what the groups lose of them joins the coefficients' Gaussian constraint. Modes of the background
that the signal cannot move are then fixed. A fit costs the same however long the spectrum is.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from bumpscope.arrays import (
    MEMORY_ELEMENTS,
    BoolArray,
    FloatArray,
    IntArray,
    batches,
)
from bumpscope.inference.backgrounds import Branch, unblinded_weights
from bumpscope.inference.cls import BANDS
from bumpscope.inference.interpolation import Sample
from bumpscope.inference.profile import Profile
from bumpscope.inference.signal_model import SignalModel
from bumpscope.likelihood.basis import Basis
from bumpscope.likelihood.poisson import Likelihood

# Within a group, one standard deviation of the fit changes the background's shape by at most this.
_GROUP = 0.1
# A mode is fixed if the signals' bins hold less than this share of what is known about it.
_UNMOVED = 1e-6
# Beyond this many standard deviations, a signal's pull on a bin is no fluctuation.
_PULLED = 4
# Up to this many elements, a likelihood is cheaper as it is.
_SMALL = 4000
# About the most modes that a signal moves.
_MOVED = 30


@dataclass(frozen=True, eq=False)
class NullModel:
    """The data `values`, and the background models that signals are tested on.

    Systematics may have `varied` the background.
    """

    branches: Sequence[Branch]
    values: FloatArray
    varied: Sample | None = None

    @property
    def rank(self) -> int:
        return max(branch.likelihood.basis.rank for branch in self.branches)

    @property
    def stays_whole(self) -> bool:
        """Every bin measures a variation of the background, so none can then be merged."""
        return bool(self.varied) or len(self.values) * (self.rank + 4) <= _SMALL

    @property
    def elements(self) -> int:
        """In the arrays of one signal's fits on all bins."""
        return elements_per_fit(len(self.values), self.rank)

    def batches(self, model: SignalModel, chosen: IntArray) -> list[IntArray]:
        """The `chosen` signals, in batches to be `condensed`."""
        if self.stays_whole:
            return batches(chosen, len(BANDS) * self.elements, MEMORY_ELEMENTS)
        return list(model.neighbours(chosen, min(self.rank, _MOVED) + 4))

    @cached_property
    def unblinded(self) -> NullModel:
        """With the blinded bins in use, and holding the background that the rest predicts."""
        inverse_weights = unblinded_weights(self.branches[0])
        if not (opened := inverse_weights != self.branches[0].likelihood.inverse_weights).any():
            return self
        branches = [
            replace(b, likelihood=Likelihood.fitted(b.likelihood.basis, inverse_weights, b.typical))
            for b in self.branches
        ]
        return NullModel(branches, np.where(opened, self.best.typical, self.values), self.varied)

    @property
    def best(self) -> Branch:
        """The model that fits best without a signal."""
        if len(self.branches) == 1:
            return self.branches[0]
        return min(self._expansions, key=lambda each: each.nll).branch

    def profile(self, model: SignalModel) -> Profile:
        """On all bins."""
        model = replace(model, background=self.varied) if self.varied else model
        values = np.broadcast_to(self.values, model.nominal.shape)
        return Profile(self.branches, model, np.arange(len(values)), values)

    def condensed(self, model: SignalModel) -> Profile:
        if self.stays_whole:
            return self.profile(model)
        expansions, inverse = self._expansions, self.branches[0].likelihood.inverse_weights
        merged, starts = model.merged(np.any([each.cuts for each in expansions], axis=0))
        # Entries add up. A group's weight is that of its background.
        expected, weights = expansions[0].expected, np.where(inverse > 0, inverse, 1)
        mean = np.add.reduceat(expected * weights, starts) / np.add.reduceat(expected, starts)
        weights = weights / np.repeat(mean, np.diff(starts, append=len(weights)))
        groups = _Groups(starts, weights, mean * (inverse[starts] > 0))
        values, window = groups.summed(self.values), model.window
        branches = [each.condensed(groups, values, window, merged.nominal) for each in expansions]
        return NullModel(branches, values).profile(merged)

    @cached_property
    def _expansions(self) -> list[_Expansion]:
        return [_Expansion.of(branch, self.values) for branch in self.branches]


@dataclass(frozen=True, eq=False)
class _Groups:
    """They begin at `starts`, and a bin's events count in them with `weights`."""

    starts: IntArray
    weights: FloatArray
    inverse_weights: FloatArray

    def summed(self, events: FloatArray) -> FloatArray:
        return np.add.reduceat(events * self.weights, self.starts, axis=-1)


@dataclass(frozen=True, eq=False)
class _Expansion:
    """A model about its fit without a signal, in coordinates whose errors are 1 and independent.

    That fit has `nll` and `expected` events, whose logarithms have each channel's `slopes`.
    The model's own background lies at `typical`. A group starts at each of `cuts`, and a peak that
    the signal stands for has `pulled` some bins too far for any expansion.
    """

    branch: Branch
    nll: float
    expected: FloatArray
    slopes: list[FloatArray]
    typical: list[FloatArray]
    cuts: BoolArray
    pulled: BoolArray

    @classmethod
    def of(cls, branch: Branch, values: FloatArray) -> _Expansion:
        likelihood = branch.likelihood
        basis, used = likelihood.basis, likelihood.inverse_weights > 0
        best = likelihood.maximise(values[None])
        expected = basis.expected(best.coefficients)
        curvature = likelihood.curvature(expected, expected)[0]
        moved = (likelihood.coefficients - best.coefficients[0]) @ curvature
        (expected,), slopes, typical, steps = expected, [], [], []
        relative = basis.functions * (basis.slope(expected) / expected)[:, None]
        for bins in branch.tuned.bins:
            own = relative[bins].any(axis=0)
            root = whitening(curvature[own][:, own])
            slopes.append((relative[bins, own] @ root).T)
            typical.append(moved[own] @ root)
            shapes = slopes[-1] * used[bins]
            steps.append(np.linalg.norm([shapes, np.diff(shapes, prepend=shapes[:, :1])], axis=1))
        errors, steps = np.hstack(steps)
        changes = np.abs(likelihood.background / expected - 1) * used
        pulled = (changes > _PULLED * errors) & (changes**2 > _GROUP**2 * errors)
        labels = steps.cumsum() // _GROUP, used, basis.marked, pulled * np.arange(1, len(used) + 1)
        cuts = np.count_nonzero(np.diff(labels, prepend=-1), axis=0) > 0
        return cls(branch, best.nll[0] + branch.penalty, expected, slopes, typical, cuts, pulled)

    def condensed(
        self, groups: _Groups, values: FloatArray, window: BoolArray, signals: FloatArray
    ) -> Branch:
        """For `signals` (signals, groups) whose bulk lies in the bins marked `window`."""
        inverse, expected = groups.inverse_weights, groups.summed(self.expected)
        scale, is_near = np.sqrt(inverse / expected), (window | self.pulled)[groups.starts]
        # The signals' tails pull on the background from outside the window.
        tails, parts = signals * scale, []
        tails /= np.linalg.norm(tails, axis=1, keepdims=True) + 1e-300
        # Channels keep their own modes, so that a fit's cost grows only as their number.
        for bins, each, at in zip(self.branch.tuned.bins, self.slopes, self.typical, strict=True):
            own = slice(*np.searchsorted(groups.starts, [bins.start, bins.stop]))
            events = each * (self.expected * groups.weights)[bins]
            slopes = np.add.reduceat(events, groups.starts[own] - bins.start, axis=1).T
            whitened = slopes * scale[own, None]
            near = np.vstack([whitened[is_near[own]], tails[:, own] @ whitened])
            sizes, axes = np.linalg.eigh(near.T @ near)
            moved = whitened @ (axes := axes[:, sizes > _UNMOVED])
            shares, rotation = np.linalg.eigh(moved.T @ moved)
            parts.append((slopes @ axes @ rotation, at @ axes @ rotation, shares))
        blocks, typicals, shared = zip(*parts, strict=True)
        slopes, precision = block_diag(*blocks), np.maximum(1 - np.hstack(shared), 1e-12)
        # At the fit, the constraint balances the pull of the groups.
        fitted = (values / expected - 1) * inverse @ slopes / precision * (precision > 1e-9)
        functions = slopes / expected[:, None]
        basis = Basis(np.log(expected) - functions @ fitted, functions, precision)
        if (tangent := self.branch.likelihood.basis.tangent) is not None:
            basis = basis.adding_in(tangent[groups.starts], fitted)
        typical = fitted + np.hstack(typicals)
        if (background := basis.expected(typical)).min() <= 0:
            typical, background = fitted, expected
        likelihood = Likelihood(basis, inverse, typical, background)
        own = likelihood.maximise(values[None], start=fitted).nll[0]
        return replace(self.branch, likelihood=likelihood, penalty=self.nll - own)


def elements_per_fit(bins: int, rank: int) -> int:
    return max(bins * (rank + 4), 2048)


def whitening(curvature: FloatArray) -> FloatArray:
    """Columns of coefficients, each of which changes the fit by an independent error."""
    scale = 1 / np.sqrt(np.diag(curvature) + 1e-300)
    sizes, axes = np.linalg.eigh(curvature * np.outer(scale, scale))
    return scale[:, None] * axes[:, sizes > 1e-14] / np.sqrt(sizes[sizes > 1e-14])
