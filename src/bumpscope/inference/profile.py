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
from bumpscope.inference.tested_signal import TestedSignal
from bumpscope.likelihood.poisson import TOLERANCE, solve

#: The values of the parameters that are not free, by their number.
Held = dict[int, FloatArray | float]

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

    For the `asimov` data of a `source`, `centres` are those of each background model's constraints,
    and `offsets` (models, rows) replace the models' penalties.
    """

    branches: Sequence[Branch]
    model: SignalModel
    which: IntArray
    values: FloatArray
    centres: list[FloatArray] | None = None
    offsets: FloatArray | None = None
    source: Profile | None = None

    @property
    def inverse_weights(self) -> FloatArray:
        return self.branches[0].likelihood.inverse_weights

    @property
    def rows(self) -> IntArray:
        return np.arange(len(self.which))

    @cached_property
    def null(self) -> ProfilePoint:
        """The fit without the signal."""
        return self.fit(self.rows, self._typical(), {0: 0.0}, is_null=True)

    @cached_property
    def best(self) -> ProfilePoint:
        """The fit with a free yield, which may be negative."""
        if self.source:
            return self.null
        # Not from the fit without the signal, which a large peak distorts.
        starts = [each.copy() for each in self._typical()]
        for branch, start in zip(self.branches, starts, strict=True):
            tall = branch.likelihood.tall_yields(self.values, self.model.nominal[self.which])
            start[:, branch.likelihood.basis.rank] = tall
        point, is_below = self.null, self._sinks()
        if len(rows := np.flatnonzero(~is_below)):
            point = point.with_rows(rows, self._explored(rows, [each[rows] for each in starts], {}))
        if not len(below := np.flatnonzero(is_below | (point.events < self.lowest))):
            return point
        starts = [each[below] for each in self.null.each]
        bounded = self.fit(below, starts, {0: self.lowest[below]})
        found = np.flatnonzero(np.isfinite(bounded.nll))
        return point.with_rows(below[found], bounded, found)

    def _sinks(self) -> BoolArray:
        """Marks the rows whose ln L still rises steeply at `lowest`, where a fit would creep."""
        if self.model.nuisances or len(self.branches) > 1:
            return np.zeros(len(self.which), bool)
        is_bound, shapes = np.isfinite(self.lowest), self.seen[self.which]
        events = np.maximum(np.where(is_bound, self.lowest, 0)[:, None] * shapes, self._least)
        gains = self.values / (self.null.expected + events).clip(1e-100) - 1 / 2
        return is_bound & (shapes * gains @ self.inverse_weights < 0) & (shapes.min(axis=1) >= 0)

    @cached_property
    def lowest(self) -> FloatArray:
        """The yield that would empty one of the signal's bins, if the background stayed as it is.

        An exponential background could rise to cancel ever more of a negative signal. Where its
        modes add, nothing goes wrong, and there is no bound.
        """
        basis, seen = self.branches[0].likelihood.basis, self.seen[self.which]
        binding = self.is_core[self.which] & (True if basis.tangent is None else ~basis.tangent)
        binding &= seen > 0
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

    def null_of(self, branches: IntArray, rows: IntArray) -> tuple[FloatArray, FloatArray]:
        """The expected events and the pulls of these rows without a signal, each by its model."""
        null = self.null
        if (branches == null.branch[rows]).all():
            return null.expected[rows], null.pulls[rows]
        own = self.fit(rows, [each[rows] for each in null.each], {0: 0.0}, True, branches)
        return own.expected, own.pulls

    def at(self, events: FloatArray, rows: IntArray) -> ProfilePoint:
        """The fits of these rows with the yield held."""
        starts = []
        for branch, best, null in zip(self.branches, self.best.each, self.null.each, strict=True):
            likelihood, rank = branch.likelihood, branch.likelihood.basis.rank
            from_best = np.abs(events - best[rows, rank]) < np.abs(events)
            start = np.where(from_best[:, None], best[rows], null[rows])
            # With less signal than at the start, the background rises to keep every bin positive.
            less = np.flatnonzero(events < start[:, rank])
            shapes, before = self.seen[self.which[rows[less]]], start[less, rank]
            pull = likelihood.response(shapes, before.clip(0))[0]
            start[less, :rank] += pull * (before - events[less])[:, None]
            starts.append(start)
        point = self._explored(rows, starts, {0: events})
        # Where that left a bin negative, the fit without the signal is a safe start.
        if len(again := np.flatnonzero(np.isinf(point.nlls).any(axis=0) & (events >= 0))):
            starts = [each[rows[again]] for each in self.null.each]
            point = point.with_rows(again, self._explored(rows[again], starts, {0: events[again]}))
        return point

    def fit(
        self,
        rows: IntArray,
        starts: Sequence[FloatArray],
        held: Held,
        is_null: bool = False,
        taken: IntArray | None = None,
    ) -> ProfilePoint:
        """From each model's `starts` for these rows. The best model counts, or that `taken`."""
        signal, fits = self._signal(rows, list(held), is_null), []
        for index, branch in enumerate(self.branches):
            start, parameters = np.hsplit(starts[index].copy(), [branch.likelihood.basis.rank])
            for column, value in held.items():
                parameters[:, column] = value
            centres = None if self.centres is None else self.centres[index][rows]
            fits.append(
                branch.likelihood.maximise(
                    self.values[rows],
                    start=start,
                    yields=parameters,
                    curved=signal,
                    centres=centres,
                    tolerance=_HELD_TOLERANCE if 0 in held and not is_null else TOLERANCE,
                )
            )
        penalties = np.array([[branch.penalty] for branch in self.branches])
        nlls = np.array([fit.nll for fit in fits])
        nlls += penalties if self.offsets is None else self.offsets[:, rows]
        chosen = nlls.argmin(axis=0) if taken is None else taken, np.arange(len(rows))
        each = [np.hstack([fit.coefficients, fit.yields]) for fit in fits]
        pulls, backgrounds = [], []
        for index, (branch, fit) in enumerate(zip(self.branches, fits, strict=True)):
            basis = branch.likelihood.basis
            moved = each[index] - (0 if self.centres is None else self.centres[index][rows])
            pulls.append(moved * np.sqrt(np.append(basis.precision, signal.precision)))
            backgrounds.append(basis.expected(fit.coefficients))
        parameters = np.array([fit.yields for fit in fits])[chosen]
        background, size = np.array(backgrounds)[chosen], parameters.shape[1]
        own = [pull[:, :-size] * (chosen[0] == index)[:, None] for index, pull in enumerate(pulls)]
        return ProfilePoint(
            nll=nlls[chosen],
            branch=chosen[0],
            parameters=parameters,
            background=background,
            expected=background + signal(chosen[1], parameters)[0],
            pulls=np.hstack([*own, np.array([pull[:, -size:] for pull in pulls])[chosen]]),
            converged=np.array([fit.converged for fit in fits])[chosen],
            each=each,
            nlls=nlls,
        )

    def _explored(self, rows: IntArray, starts: Sequence[FloatArray], held: Held) -> ProfilePoint:
        """A mass scale that is less certain than the peak is wide has several minima."""
        if not self.screens:
            return self.fit(rows, starts, held)
        seen, means = np.array([self.values[rows], self.null.expected[rows]]) * self.inverse_weights
        events = None if not held else np.asarray(held[0])
        minima = [each.minima(self.which[rows], seen, means, events) for each in self.screens]

        def fitted(chosen: IntArray, rival: int | None) -> ProfilePoint:
            moved = [each[chosen] for each in starts]
            for index, (screen, found) in enumerate(zip(self.screens, minima, strict=True)):
                alphas, yields = (each[int(index == rival), chosen] for each in found)
                for start, branch in zip(moved, self.branches, strict=True):
                    has_one, rank = ~np.isnan(alphas), branch.likelihood.basis.rank
                    start[has_one, rank + screen.column] = alphas[has_one]
                    start[has_one, rank] = yields[has_one]
            return self.fit(rows[chosen], moved, {} if events is None else {0: events[chosen]})

        point = fitted(np.arange(len(rows)), None)
        for index, (alphas, _) in enumerate(minima):
            if len(chosen := np.flatnonzero(~np.isnan(alphas[1]))):
                other = fitted(chosen, index)
                better = np.flatnonzero((other.nll < point.nll[chosen] - 1e-6) & (other.events > 0))
                point = point.with_rows(chosen[better], other, better)
        return point

    @cached_property
    def screens(self) -> list[ScaleScreen]:
        if self.source:
            return self.source.screens
        likelihood, loose = self.branches[0].likelihood, loose_scales(self.model)
        return [ScaleScreen.of(self.model, likelihood, *each) for each in loose.items()]

    def _signal(self, rows: IntArray, held: list[int], is_null: bool = False) -> TestedSignal:
        floor = self._floor(self.branches[0].likelihood.background) if is_null else self._least
        precision = np.append(0.0, np.ones(len(self.model.nuisances)))
        precision[held] = 0
        used = self.inverse_weights > 0
        return TestedSignal(self.model, self.which[rows], held, precision, floor[rows], used)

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

    def _typical(self) -> list[FloatArray]:
        size = 1 + len(self.model.nuisances)
        typical = [np.append(b.likelihood.coefficients, np.zeros(size)) for b in self.branches]
        return self.centres or [np.tile(each, (len(self.which), 1)) for each in typical]

    def errors(self, point: ProfilePoint) -> FloatArray:
        """Of the yield and the systematics in a fit of all rows, from the curvature there."""
        signal = self._signal(self.rows, [])
        slopes, size = signal(self.rows, point.parameters)[1], len(signal.precision)
        errors = np.empty((len(self.which), 1 + len(self.model.nuisances)))
        for index, branch in enumerate(self.branches):
            rows, rank = point.branch == index, branch.likelihood.basis.rank
            curvature = branch.likelihood.curvature(
                point.background[rows], point.expected[rows].clip(1e-100), slopes[rows]
            )
            curvature[:, rank:, rank:] += np.diag(signal.precision)
            wanted = slice(rank, rank + errors.shape[1])
            covariance = solve(curvature, np.eye(rank + size)[:, wanted])[:, wanted]
            errors[rows] = np.sqrt(np.abs(np.diagonal(covariance, axis1=1, axis2=2)))
        return errors

    @cached_property
    def asimov(self) -> Profile:
        """The data that the fit without the signal expects, with every constraint centred on it."""
        null = self.null
        ideal = replace(
            self, values=null.expected, centres=null.each, offsets=0 * null.nlls, source=self
        )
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
        change = varied(0 * self.which, point.parameters)[0] - varied.nominal
        return np.maximum(point.background + change, point.background / 100)

    def without_systematics(self) -> Profile:
        if not self.model.nuisances:
            return self
        return replace(self, model=self.model.without(*self.model.sizes))

    def of_rows(self, rows: IntArray) -> Profile:
        """Some of the rows of a profile of the data."""
        if len(rows) == len(self.which):
            return self
        return replace(self, which=self.which[rows], values=self.values[rows])

    def alone(self, index: int) -> Profile:
        """With one of the background models."""
        return replace(self, branches=self.branches[index : index + 1])
