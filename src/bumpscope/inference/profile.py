"""The profile likelihood of a yield, for many signals or many toys at once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.inference.backgrounds import FILLED, Branch
from bumpscope.inference.mass_scale import ScaleScreen, loose_scales
from bumpscope.inference.point import ProfilePoint
from bumpscope.inference.signal_model import SignalModel
from bumpscope.likelihood.poisson import TOLERANCE, Likelihood, solve

# A signal's tails are the bins with less than this share of its fullest bin, or with less than
# this share of the mean background under it.
_CORE, _THIN = 0.05, 0.2
# The share of a thin background that a dip may take.
_DEEPEST = 0.9
# The ln L still to be gained at which a fit with a held yield stops.
_HELD_TOLERANCE = 1e-5


@dataclass(frozen=True, eq=False)
class Profile:
    """Row r fits the signal `which[r]` of `model` to `values[r]`.

    A fit's columns are θ, which has zeros in front up to the models' greatest `rank`, then the
    yield, and then the systematics. For the `asimov` data of a `source`, `offsets` (models, rows)
    replace the models' penalties.
    """

    branches: Sequence[Branch]
    model: SignalModel
    which: IntArray
    values: FloatArray
    offsets: FloatArray | None = None
    source: Profile | None = None

    @cached_property
    def rank(self) -> int:
        return max(branch.likelihood.basis.rank for branch in self.branches)

    @cached_property
    def likelihoods(self) -> list[tuple[Likelihood, slice]]:
        """Each model's, and the columns of its θ."""
        each = (branch.likelihood for branch in self.branches)
        return [(own, slice(self.rank - own.basis.rank, self.rank)) for own in each]

    @cached_property
    def precisions(self) -> FloatArray:
        """(models, columns): the inverse variances of the constraints."""
        found = np.ones((len(self.branches), self.rank + 1 + len(self.model.names)))
        for row, (likelihood, own) in zip(found, self.likelihoods, strict=True):
            row[own], row[self.rank] = likelihood.basis.precision, 0
        return found

    @cached_property
    def centres(self) -> FloatArray:
        """(models, rows, columns): those of the constraints."""
        if self.source:
            return self.source.null.each
        return np.zeros((len(self.branches), len(self.which), self.precisions.shape[1]))

    @property
    def inverse_weights(self) -> FloatArray:
        return self.branches[0].likelihood.inverse_weights

    @property
    def rows(self) -> IntArray:
        return np.arange(len(self.which))

    @cached_property
    def null(self) -> ProfilePoint:
        """The fit without the signal."""
        return self.fit(self.rows, self._typical(), 0, is_null=True)

    @cached_property
    def best(self) -> ProfilePoint:
        """The fit with a free yield, which may be negative, down to `lowest`."""
        if self.source:
            return self.null
        # Not from the fit without the signal, which a large peak distorts.
        starts = self._typical()
        for start, (likelihood, _) in zip(starts, self.likelihoods, strict=True):
            start[:, self.rank] = likelihood.tall_yields(self.values, self.seen[self.which])
        return self._explored(self.rows, starts, None)

    @cached_property
    def lowest(self) -> FloatArray:
        """The yield that would empty one of the signal's bins, if the background stayed as it is.

        An exponential background could rise to cancel ever more of a negative signal. Where its
        modes add, nothing goes wrong, and there is no bound.
        """
        basis, seen = self.branches[0].likelihood.basis, self.seen[self.which]
        binding = self.is_core[self.which] & ~basis.marked & (seen > 0)
        room = np.divide(self.null.expected, seen, out=np.full(seen.shape, np.inf), where=binding)
        return -room.min(axis=1) * (1 - 1e-6)

    @cached_property
    def seen(self) -> FloatArray:
        """Each signal's shares in the bins that are in use."""
        return self.model.nominal * (self.inverse_weights > 0)

    @cached_property
    def is_core(self) -> BoolArray:
        typical = self.branches[0].likelihood.background
        sizes = np.abs(self.seen)
        bulk = sizes > _CORE * sizes.max(axis=1, keepdims=True)
        mean = (sizes * bulk) @ typical / (np.vecdot(sizes, bulk) + 1e-300)
        return bulk & (typical > _THIN * mean[:, None])

    def at(self, events: FloatArray, rows: IntArray) -> ProfilePoint:
        """The fits of these rows with the yield held."""
        best, null, rank = self.best.each[:, rows], self.null.each[:, rows], self.rank
        from_best = np.abs(events - best[..., rank]) < np.abs(events)
        starts = np.where(from_best[..., None], best, null)
        for start, (likelihood, own) in zip(starts, self.likelihoods, strict=True):
            # With less signal than at the start, the background rises to keep every bin positive.
            less = np.flatnonzero(events < start[:, rank])
            shapes, before = self.seen[self.which[rows[less]]], start[less, rank]
            pull = likelihood.response(shapes, before.clip(0))[0]
            start[less, own] += pull * (before - events[less])[:, None]
        point = self._explored(rows, starts, events)
        # Where that left a bin negative, the fit without the signal is a safe start.
        if len(again := np.flatnonzero(np.isinf(point.nlls).any(axis=0) & (events >= 0))):
            other = self._explored(rows[again], null[:, again], events[again])
            point = point.improved(again, other, again >= 0)
        return point

    def fit(
        self, rows: IntArray, starts: FloatArray, held: IntArray | int, is_null: bool = False
    ) -> ProfilePoint:
        """From `starts` (models, rows, columns), with the parameter of this number `held`.

        The yield is number 0, and -1 holds none.
        """
        each, (nlls, settled) = starts.copy(), np.empty((2, *starts.shape[:2]))
        numbers, rank = np.arange(starts.shape[2] - self.rank), self.rank
        lowest = -np.inf if is_null else np.where(numbers, -np.inf, self.lowest[rows, None])
        for index, (likelihood, own) in enumerate(self.likelihoods):
            best = likelihood.maximise(
                self.values[rows],
                start=starts[index, :, own],
                yields=starts[index, :, rank:],
                curved=lambda left, parameters: self.added(rows[left], parameters, is_null),
                precision=self.precisions[index, rank:],
                centres=self.centres[index, rows, own.start :],
                bounds=(lowest, np.inf),
                held=numbers == np.reshape(held, (-1, 1)),
                tolerance=TOLERANCE if is_null or np.any(held) else _HELD_TOLERANCE,
            )
            each[index, :, own], each[index, :, rank:] = best.coefficients, best.yields
            nlls[index], settled[index] = best.nll, best.converged
        penalties = [[branch.penalty] for branch in self.branches]
        nlls += penalties if self.offsets is None else self.offsets[:, rows]
        return ProfilePoint(self, rows, each, nlls, settled > 0, nlls.argmin(axis=0))

    def _explored(
        self, rows: IntArray, starts: FloatArray, events: FloatArray | None
    ) -> ProfilePoint:
        """With the yield held at any `events`.

        A mass scale that is less certain than the peak is wide has several minima.
        """
        if events is not None:
            starts[..., self.rank] = events
        minima = [each.minima(self, rows, events) for each in self.screens]

        def fitted(chosen: IntArray, rival: int | None) -> ProfilePoint:
            moved = starts[:, chosen]
            for index, (screen, found) in enumerate(zip(self.screens, minima, strict=True)):
                alphas, yields = (each[int(index == rival), chosen] for each in found)
                has_one = ~np.isnan(alphas)
                moved[:, has_one, self.rank + screen.column] = alphas[has_one]
                moved[:, has_one, self.rank] = yields[has_one]
            return self.fit(rows[chosen], moved, -1 if events is None else 0)

        point = fitted(np.arange(len(rows)), None)
        for index, (alphas, _) in enumerate(minima):
            if len(chosen := np.flatnonzero(~np.isnan(alphas[1]))):
                other = fitted(chosen, index)
                is_better = (other.nll < point.nll[chosen] - 1e-6) & (other.events > 0)
                point = point.improved(chosen, other, is_better)
        return point

    @cached_property
    def screens(self) -> list[ScaleScreen]:
        if self.source:
            return self.source.screens
        likelihood, loose = self.branches[0].likelihood, loose_scales(self.model)
        return [ScaleScreen.of(self.model, likelihood, *each) for each in loose.items()]

    def added(
        self, rows: IntArray, parameters: FloatArray, is_null: bool = False
    ) -> tuple[FloatArray, ...]:
        """The events of these rows' signals and their derivatives, as in `Curved`."""
        events, *derivatives = self.model(self.which[rows], parameters)
        if events.min() < 0:
            floor = self._floor(self.branches[0].likelihood.background) if is_null else self._least
            for each in derivatives:
                each *= (events > floor[rows])[:, None]
            events = np.maximum(events, floor[rows])
        return events, *derivatives

    @cached_property
    def _least(self) -> FloatArray:
        typical = self.branches[0].likelihood.background
        return self._floor(np.minimum(typical, self.null.background).clip(0))

    def _floor(self, background: FloatArray) -> FloatArray:
        """The least that each row's signal may add to each bin.

        In its tails a negative signal takes at most half of `background`. Otherwise one nearly
        empty bin far from the peak would keep the yield from going below 0. The dip of a signed
        signal likewise stops short of emptying a bin. Well-filled bins need no such floor, and
        with one the profile would gain a false, narrow minimum.
        """
        is_core, is_dip = self.is_core[self.which], self.seen[self.which] < 0
        is_free = (is_core & ~is_dip) | (background * self.inverse_weights > FILLED)
        return np.where(is_free, -np.inf, -background * np.where(is_core, _DEEPEST, 0.5))

    def _typical(self) -> FloatArray:
        starts = self.centres.copy()
        for start, (likelihood, own) in zip(starts, self.likelihoods, strict=True):
            start[:, own] = start[:, own] if self.source else likelihood.coefficients
        return starts

    @cached_property
    def errors(self) -> FloatArray:
        """Of the yield and the systematics in the best fit of the first row, from the curvature."""
        best, rank = self.best, self.rank
        likelihood, own = self.likelihoods[best.branch[0]]
        slopes = self.added(self.rows, best.parameters)[1]
        curvature = likelihood.curvature(best.background, best.expected.clip(1e-100), slopes)[0]
        curvature += np.diag(np.append(np.zeros(rank - own.start), self.precisions[0, rank:]))
        return np.sqrt(np.diag(solve(curvature, np.eye(len(curvature)))))[rank - own.start :]

    @cached_property
    def asimov(self) -> Profile:
        """The data that the fit without the signal expects, with every constraint centred on it."""
        null = self.null
        ideal = replace(self, values=null.expected, offsets=0 * null.nlls, source=self)
        if len(self.branches) == 1:
            return ideal
        # Each model stays as far behind the best one as the data put it.
        return replace(ideal, offsets=null.nlls - null.nll - ideal.null.nlls)

    def signal(self, point: ProfilePoint) -> FloatArray:
        """The signal's events in a fit of all rows."""
        return point.expected - self.background(point)

    def background(self, point: ProfilePoint) -> FloatArray:
        """In a fit of all rows, with any change that the systematics make."""
        if not (varied := self.model.background):
            return point.background
        change = varied.change(point.parameters)[0]
        return np.maximum(point.background + change, point.background / 100)

    def without_systematics(self) -> Profile:
        if not self.model.names:
            return self
        return replace(self, model=self.model.without(*self.model.names))

    def of_rows(self, rows: IntArray) -> Profile:
        """Some of the rows of a profile of the data."""
        if len(rows) == len(self.which):
            return self
        return replace(self, which=self.which[rows], values=self.values[rows])

    def alone(self, index: int) -> Profile:
        """With one of the background models."""
        own = self.branches[index : index + 1]
        return replace(self, branches=own) if len(self.branches) > 1 else self
