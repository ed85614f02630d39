"""The joint fit of peaks and a background, and the profile of each parameter."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bumpscope.arrays import MEMORY_ELEMENTS, BoolArray, FloatArray, IntArray, batches
from bumpscope.background.goodness import Goodness, goodness_of
from bumpscope.likelihood.poisson import Likelihood, solve
from bumpscope.measurement.peaks import Peaks
from bumpscope.roots import crossing

#: Below this significance, the mass and the shape of a peak may be those of a fluctuation.
WEAK = 4
# A first fit holds each shape's coordinates near their starts, with a Gaussian of this sigma.
_LEASH = 2.0
# It lets a mass move by at most so many sigmas, and any other coordinate by so much.
_MASS_REACH, _SHAPE_REACH = 5.0, 1.5
# If it is in doubt, it also starts from each mass moved by so many sigmas.
_SHIFTS = (-2.5, 2.5)
# A fit is in doubt below this p-value.
_POOR = 0.01
# The ln L that a profile must gain to show that the fit was not the best, and how often it may.
_BETTER, _MOST_RESTARTS = 0.02, 4
# The ln L that the best fit may leave, and any other: a thousandth of an error, or of its size.
_FINE, _ROUGH = 5e-7, 1e-3


@dataclass(frozen=True, eq=False)
class _Signal:
    """The peaks as the likelihood takes them. Those `held` (problems, coordinates) stay put.

    So does one that has stepped over a bound, and counts as lying on it.
    """

    peaks: Peaks
    bounds: FloatArray
    held: BoolArray
    used: BoolArray
    precision: FloatArray

    def __call__(self, rows: IntArray, parameters: FloatArray) -> tuple[FloatArray, FloatArray]:
        inside = np.fmin(np.fmax(parameters, self.bounds[0]), self.bounds[1])
        events, slopes = self.peaks(inside)
        slopes[self.held[rows] | (inside != parameters)] = 0
        return events * self.used, slopes


@dataclass(frozen=True, eq=False)
class JointFit:
    """`point` holds the background's coefficients, and then the peaks' coordinates."""

    likelihood: Likelihood
    peaks: Peaks
    values: FloatArray
    point: FloatArray
    nll: float = np.inf
    converged: bool = False

    @classmethod
    def of(
        cls,
        likelihood: Likelihood,
        peaks: Peaks,
        values: FloatArray,
        start: FloatArray | None = None,
    ) -> JointFit:
        """From the point `start` if that gives a sound fit, or from the rough values."""
        rough = np.append(likelihood.coefficients, _rough_yields(likelihood, peaks, values))
        fit = cls(likelihood, peaks, values, rough)
        near = fit._from(fit._explored(()) if start is None else start)
        return near if near._is_sound() else fit._from(fit._explored(_SHIFTS))

    def on_bins(self, inverse_weights: FloatArray) -> JointFit:
        return replace(self, likelihood=self.likelihood.on_bins(inverse_weights))._from(self.point)

    @property
    def coefficients(self) -> FloatArray:
        return self.point[: self.likelihood.basis.rank]

    @property
    def coordinates(self) -> FloatArray:
        return self.point[self.likelihood.basis.rank :]

    @cached_property
    def background(self) -> FloatArray:
        return self.likelihood.basis.expected(self.coefficients)

    @cached_property
    def signal(self) -> tuple[FloatArray, FloatArray]:
        """The peaks' events (bins,), and their slopes (coordinates, bins)."""
        events, slopes = self.peaks(self.coordinates[None])
        return events[0], slopes[0]

    @cached_property
    def covariance(self) -> FloatArray:
        """Of `point`, from the Hessian, or from its mean where that has no inverse.

        A slack leash keeps it finite where the data say nothing of a shape.
        """
        slack = np.diag(np.append(0 * self.coefficients, self._leash / 25))
        mean = _inverse(self._information + slack)
        errors = np.sqrt(np.diag(mean))
        hessian = self._hessian(errors[len(self.coefficients) :]) + slack
        if (
            np.isfinite(hessian).all()
            and np.linalg.eigvalsh(hessian * errors * errors[:, None])[0] > 0
        ):
            return _inverse(hessian)
        return mean

    @cached_property
    def goodness(self) -> Goodness:
        curvature = self._information[: len(self.coefficients), : len(self.coefficients)]
        covariance = solve(curvature, np.eye(len(curvature)))
        likelihood = replace(self.likelihood, coefficients=self.coefficients, covariance=covariance)
        as_one = goodness_of(
            likelihood, self.values, self.signal[0] * (likelihood.inverse_weights > 0)
        )
        # The parameter of one bin stands for a second measurement, a template's, with a term of its
        # own in the χ². So it costs no degree of freedom.
        basis = likelihood.basis
        own = np.count_nonzero(basis.functions, axis=0) == 1
        hat = np.eye(basis.rank) - covariance * basis.precision
        whole, rest = (np.trace(2 * h - h @ h) for h in (hat, hat[np.ix_(~own, ~own)]))
        ndf = as_one.ndf + 1 - len(self.coordinates) + whole - rest
        return Goodness.of(
            as_one.chi2 + self.coefficients**2 @ (basis.precision * own), max(ndf, 1)
        )

    @property
    def akaike(self) -> float:
        """The information criterion, which here also charges for widened errors."""
        weights = self.likelihood.inverse_weights
        return 2 * (self.nll + len(self.point)) - float(np.log(weights[weights > 0]).sum())

    @cached_property
    def significances(self) -> FloatArray:
        """Each peak's yield over the error that it has if every shape is held."""
        rank, is_total = len(self.coefficients), self.peaks.names == "events"
        kept = np.append(np.ones(rank, bool), self._leash == 0)
        covariance = solve(self._information[np.ix_(kept, kept)], np.eye(kept.sum()))
        variances = np.diag(covariance)[rank:][is_total[kept[rank:]]]
        return self.coordinates[is_total] / np.sqrt(np.abs(variances))

    def profiled(self, height: float = 1.0) -> tuple[JointFit, FloatArray]:
        """The best fit that profiles lead to, and each coordinate's interval, (2, coordinates).

        It ends where -2 ln L has risen by `height` squared, or at a bound.
        """
        fit = self
        for _ in range(_MOST_RESTARTS):
            ends, better = fit._interval(height)
            if better is None:
                return fit, ends
            fit = fit._from(better)
        return replace(fit, converged=False), fit._interval(height)[0]

    def _interval(self, height: float) -> tuple[FloatArray, FloatArray | None]:
        """The ends, and any better point that turned up."""
        rank, named = len(self.coefficients), np.flatnonzero(self.peaks.names)
        columns, sides = np.tile(named, 2), np.repeat([0, 1], len(named))
        signs, best = 2 * sides - 1, self.coordinates[columns]
        room = np.abs(self.peaks.bounds[sides, columns] - best)
        errors = np.sqrt(np.diag(self.covariance))[rank + columns]
        # How everything moves with the held coordinate: at first as the covariance says.
        paths = self.covariance[rank + columns] * (signs / errors**2)[:, None]
        held = np.eye(len(self.coordinates), dtype=bool)[columns]
        lowest, better = self.nll - _BETTER, None

        def rise(distances: FloatArray, left: IntArray) -> FloatArray:
            nonlocal lowest, better
            rows = open_[left]
            steps = np.minimum(distances, room[rows])[:, None]
            points, nll, _ = self._fit(self.point + steps * paths[rows], held[rows])
            # A long way along the path may be a poor start, or one with a negative bin.
            if len(far := np.flatnonzero(nll > self.nll + 2 * height**2)):
                plain = np.pad(held[rows[far]], ((0, 0), (rank, 0))) * signs[rows[far], None]
                others, again, _ = self._fit(self.point + steps[far] * plain, held[rows[far]])
                lower = again < nll[far]
                points[far[lower]], nll[far[lower]] = others[lower], again[lower]
            paths[rows] = (points - self.point) / steps
            if nll.min() < lowest:
                lowest, better = nll.min(), points[nll.argmin()]
            rises = np.sqrt(2 * np.maximum(nll - self.nll, 0)) - height
            return np.where((distances >= room[rows]) & (rises < 0), 0, rises)

        open_, distances = np.flatnonzero(room > 1e-6 * errors), room.copy()
        units = np.minimum(errors, np.where(self._leash[columns] > 0, 1, np.inf))[open_]
        distances[open_] = crossing(rise, np.minimum(height * units, room[open_]), units)
        ends = np.tile(self.coordinates, (2, 1))
        ends[sides, columns] += signs * distances
        return ends.clip(*self.peaks.bounds), better

    def _explored(self, shifts: Sequence[float]) -> FloatArray:
        """The best of several leashed fits in which the peaks keep their order."""
        rank = len(self.coefficients)
        masses = np.eye(len(self.point))[rank + np.flatnonzero(self.peaks.names == "mass")]
        starts = self.point + np.vstack([0 * self.point, *(shift * masses for shift in shifts)])
        if shifts:  # The background may have taken in a tall peak that was not where it was said.
            starts = self._fit(starts, np.tile(self._leash > 0, (len(starts), 1)))[0]
        points, nll, _ = self._fit(starts, leashed=True)
        return points[np.lexsort((nll, self.peaks.are_swapped(points[:, rank:]), np.isinf(nll)))[0]]

    def _is_sound(self) -> bool:
        moved = np.abs(self.coordinates[self.peaks.names == "mass"]).max(initial=0)
        if moved >= _MASS_REACH or self.peaks.are_swapped(self.coordinates[None])[0]:
            return False
        return self.significances.min() > WEAK and self.goodness.p_value > _POOR

    def _from(self, start: FloatArray) -> JointFit:
        points, nll, converged = self._fit(start[None], tolerance=_FINE)
        return replace(self, point=points[0], nll=float(nll[0]), converged=bool(converged[0]))

    def _fit(
        self,
        starts: FloatArray,
        held: BoolArray | None = None,
        leashed: bool = False,
        tolerance: float = _ROUGH,
    ) -> tuple[FloatArray, FloatArray, BoolArray]:
        """Points, their -ln L, and whether they converged."""
        likelihood, rank, bounds = self.likelihood, len(self.coefficients), self.peaks.bounds
        if leashed:
            reach = np.where(self.peaks.names == "mass", _MASS_REACH, _SHAPE_REACH)
            bounds = np.where(self._leash > 0, bounds.clip(-reach, reach), bounds)
        points, nll, converged = starts.copy(), np.empty(len(starts)), np.empty(len(starts), bool)
        held = np.zeros(points[:, rank:].shape, bool) if held is None else held
        used = likelihood.inverse_weights > 0
        size = len(self.values) * points.shape[1]
        points[:, rank:] = points[:, rank:].clip(*bounds)
        for rows in batches(np.arange(len(starts)), size, MEMORY_ELEMENTS):
            # A coordinate that stepped over its bound may come back once the rest is fitted.
            for _ in range(3):
                if not len(rows):
                    break
                best = likelihood.maximise(
                    self.values[None],
                    start=points[rows, :rank],
                    yields=points[rows, rank:],
                    curved=_Signal(self.peaks, bounds, held[rows], used, self._leash * leashed),
                    tolerance=tolerance,
                )
                inside = best.yields.clip(*bounds)
                is_new = (inside != best.yields) & (inside != points[rows, rank:])
                points[rows] = np.hstack([best.coefficients, inside])
                nll[rows], converged[rows] = best.nll, best.converged
                rows = rows[is_new.any(axis=1)]
        return points, nll, converged

    @np.errstate(all="ignore")
    def _hessian(self, errors: FloatArray) -> FloatArray:
        """Of -ln L. The peaks' second derivatives are taken over a small part of their `errors`."""
        likelihood, rank, (events, slopes) = self.likelihood, len(self.coefficients), self.signal
        background, functions = self.background, likelihood.basis.functions
        ratios = self.values / (expected := (background + events).clip(1e-100))
        hessian = likelihood.curvature(background[None], (expected / ratios)[None], slopes[None])[0]
        excess = (ratios - 1) * likelihood.inverse_weights
        hessian[:rank, :rank] -= (
            functions.T * (likelihood.basis.bend(background) * excess) @ functions
        )
        steps = (
            np.where(self.coordinates > 0, -1, 1)
            * np.minimum(errors, np.where(self._leash, 1, np.inf))
            / 30
        )
        bends = (
            (self.peaks(self.coordinates + np.diag(steps))[1] - slopes) @ excess / steps[:, None]
        )
        hessian[rank:, rank:] -= (bends + bends.T) / 2
        return hessian

    @cached_property
    def _information(self) -> FloatArray:
        events, slopes = self.signal
        expected = (self.background + events).clip(1e-100)
        return self.likelihood.curvature(self.background[None], expected[None], slopes[None])[0]

    @cached_property
    def _leash(self) -> FloatArray:
        return ~np.isin(self.peaks.names, ["events", ""]) / _LEASH**2


def _inverse(curvature: FloatArray) -> FloatArray:
    """Rounding leaves no variance negative, even where a few events make it nearly singular."""
    scale = 1 / np.sqrt(np.diag(curvature).clip(1e-100))
    sizes, axes = np.linalg.eigh(curvature * scale * scale[:, None])
    root = scale[:, None] * axes / np.sqrt(sizes.clip(1e-14))
    return root @ root.T


def _rough_yields(likelihood: Likelihood, peaks: Peaks, values: FloatArray) -> FloatArray:
    """The excess under each peak, but enough events for its shape to matter."""
    start, is_total = np.zeros(len(peaks.names)), peaks.names == "events"
    weights, background = likelihood.inverse_weights, likelihood.background
    shapes = np.array([peak.nominal for peak in peaks]) * (weights > 0)
    sizes = np.vecdot(shapes, shapes)
    noise = np.sqrt(shapes**2 @ (background / np.where(weights > 0, weights, 1))) / sizes
    overlaps = np.abs(shapes @ shapes.T).sum(axis=1)
    start[is_total] = np.maximum(shapes @ (values - background) / overlaps, noise)
    # The dip of a signed shape must leave every bin above 0.
    dip = (-(start[is_total] @ shapes) / background.clip(1e-100)).max()
    return start / max(2 * dip, 1)
