"""The joint fit of peaks and a background, and the profile of each parameter."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bumpscope.arrays import MEMORY_ELEMENTS, BoolArray, FloatArray, IntArray, batches
from bumpscope.background.goodness import Goodness, pearson_chi2
from bumpscope.inference.intervals import envelope_ends, interval_ends
from bumpscope.likelihood.poisson import Likelihood, solve
from bumpscope.measurement.peaks import Peaks

#: Below this significance, the mass and the shape of a peak may be those of a fluctuation.
WEAK = 4
# The ln L that a profile must gain to show that the fit was not the best.
_BETTER = 0.02
# The ln L that the best fit may leave: a thousandth of an error.
_FINE = 5e-7
# A fit that is in doubt also starts from each mass moved by so many sigmas.
_SHIFT = 2.5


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
    def of(cls, likelihood: Likelihood, peaks: Peaks, values: FloatArray) -> JointFit:
        """From the rough peaks, and if need be from other masses."""
        start = np.append(likelihood.coefficients, _rough_yields(likelihood, peaks, values))
        rough = cls(likelihood, peaks, values, start)
        near = rough._explored(start[None])
        least, left = near.significances.min(), near.goodness
        # Real lines seldom fit well, but one that was missed would leave far more than that.
        is_sound = least > WEAK and (left.p_value > 0.01 or left.chi2 - left.ndf < least**2 / 10)
        if is_sound and not peaks.are_swapped(near.coordinates[None])[0]:
            return near
        # The background may have taken in a tall peak that was not where it was said.
        shifts = _SHIFT * np.eye(len(start))[rough.rank + np.flatnonzero(peaks.names == "mass")]
        starts = start + np.vstack([0 * start, -shifts, shifts])
        starts, nll, _ = rough._fit(starts, peaks.is_shape)
        return rough._explored(starts[np.argsort(nll)[:3]])

    def again(self, start: FloatArray) -> JointFit:
        points, nll, converged = self._fit(start[None], tolerance=_FINE)
        return replace(self, point=points[0], nll=float(nll[0]), converged=bool(converged[0]))

    def on_bins(self, inverse_weights: FloatArray) -> JointFit:
        likelihood = replace(self.likelihood, inverse_weights=inverse_weights)
        return replace(self, likelihood=likelihood).again(self.point)

    @property
    def rank(self) -> int:
        return self.likelihood.basis.rank

    @property
    def coordinates(self) -> FloatArray:
        return self.point[self.rank :]

    @cached_property
    def background(self) -> FloatArray:
        return self.likelihood.basis.expected(self.point[: self.rank])

    @cached_property
    def signal(self) -> tuple[FloatArray, ...]:
        """The peaks' events (bins,), and their slopes (coordinates, bins)."""
        return tuple(each[0] for each in self.peaks(self.coordinates[None]))

    @cached_property
    def shapes(self) -> FloatArray:
        """(peaks, bins): the share of each peak's yield."""
        return self.signal[1][self.peaks.totals]

    @cached_property
    def expected(self) -> FloatArray:
        return (self.background + self.signal[0]).clip(1e-100)

    @property
    def with_noise(self) -> FloatArray:
        """The inverse weights of bins whose errors the noise of the peaks' templates widens."""
        inverse_weights, variances = self.likelihood.inverse_weights, 0 * self.values
        for peak in self.peaks.each:
            weights = np.repeat(peak.yields(self.coordinates) * peak.noise, peak.sizes)
            variances += np.abs(weights * peak(self.coordinates[None])[0][0])
        return inverse_weights / (1 + inverse_weights * variances / self.expected)

    @cached_property
    def covariance(self) -> FloatArray:
        """Of `point`, from the Hessian, or from its mean where that has no inverse."""
        basis, rank, slopes = self.likelihood.basis, self.rank, self.signal[1]
        hessian = self._curvature(self.expected**2 / self.values)
        excess = (self.values / self.expected - 1) * self.likelihood.inverse_weights
        bent = basis.functions.T * (~basis.marked * self.background * excess)
        hessian[:rank, :rank] -= bent @ basis.functions
        # The peaks' second derivatives, by steps towards the start so as to pass no bound.
        sizes = np.sqrt(np.diag(self._information)).clip(1e-50)
        steps = np.copysign(1e-3 / (sizes[rank:] + self.peaks.is_shape), -self.coordinates)
        moved = self.peaks(self.coordinates + np.diag(steps))[1]
        bends = (moved - slopes) @ excess / steps[:, None]
        hessian[rank:, rank:] -= (bends + bends.T) / 2
        scaled = hessian / np.outer(sizes, sizes)
        is_minimum = np.isfinite(scaled).all() and np.linalg.eigvalsh(scaled)[0] > 0
        # A mass and its scale cancel more exactly than those steps can show.
        is_sure = is_minimum and not self.peaks.sources
        return solve(hessian if is_sure else self._information, np.eye(len(sizes)))

    @cached_property
    def goodness(self) -> Goodness:
        basis, rank, precision = self.likelihood.basis, self.rank, self.peaks.precision
        chi2, terms = pearson_chi2(*self.likelihood.inverse_weights * [self.values, self.expected])
        # A constraint, as on the parameter of one bin of a template, is a second measurement with a
        # term of its own in the χ². So it costs no degree of freedom.
        own = np.count_nonzero(basis.functions, axis=0) == 1
        chi2 += float(self.point**2 @ np.append(basis.precision * own, precision))
        held = solve(self._information[:rank, :rank], np.diag(basis.precision))[~own][:, ~own]
        fitted = len(held) - np.trace(held @ held) + np.sum(precision == 0)
        return Goodness.of(chi2, max(terms - fitted, 1))

    @cached_property
    def significances(self) -> FloatArray:
        """Each peak's yield over the error that it has if every shape is held."""
        kept = np.append(np.ones(self.rank, bool), ~self.peaks.is_shape)
        wanted = np.eye(len(kept))[kept][:, self.rank + self.peaks.totals]
        variances = np.diag(wanted.T @ solve(self._information[kept][:, kept], wanted))
        return self.coordinates[self.peaks.totals] / np.sqrt(variances)

    @cached_property
    def impacts(self) -> FloatArray:
        """How `point` moves when each source is held one error lower, and then each one higher."""
        held = np.eye(len(self.point), dtype=bool)[len(self.point) - self.peaks.sources :]
        paths = self.covariance[held.any(axis=0)]
        paths /= np.sqrt(paths[held])[:, None]
        starts = self.point + np.vstack([-paths, paths])
        held = np.tile(held[:, self.rank :], (2, 1))
        return self._fit(starts, held, _FINE)[0] - self.point if len(starts) else starts

    def intervals(self, height: FloatArray) -> tuple[FloatArray, JointFit]:
        """Each coordinate's, (2, coordinates), and this fit or a better one that a profile met.

        An interval ends where -2 ln L has risen by `height` squared, or at a bound.
        """
        rank, named = self.rank, np.flatnonzero(self.peaks.names)
        columns, signs = rank + np.tile(named, 2), np.repeat([-1, 1], len(named))
        straight = np.eye(len(self.point))[columns]
        # How everything moves with the held coordinate: at first as the covariance says, and as the
        # impacts do, since a source that acts on one side only may have no slope at the best fit.
        pushes = (signs * self.impacts[:, columns]).clip(0)
        paths = signs[:, None] * self.covariance[columns] + pushes.T @ self.impacts
        paths /= np.vecdot(paths, straight)[:, None]
        lowest, better, held = self.nll - _BETTER, None, straight[:, rank:] > 0

        def rise(steps: FloatArray, rows: IntArray) -> FloatArray:
            nonlocal lowest, better
            points, nll, _ = self._fit(self.point + steps[:, None] * paths[rows], held[rows])
            # A long way along the path may be a poor start, or one with a negative bin.
            if len(far := np.flatnonzero(nll > self.nll + 2 * height**2)):
                starts = self.point + steps[far, None] * straight[rows[far]]
                others, again, _ = self._fit(starts, held[rows[far]])
                lower = again < nll[far]
                points[far[lower]], nll[far[lower]] = others[lower], again[lower]
            paths[rows] = (points - self.point) / steps[:, None]
            if nll.min() < lowest:
                lowest, better = nll.min(), points[nll.argmin()]
            return nll - self.nll

        errors = np.sqrt(np.diag(self.covariance))[rank:]
        errors = np.where(self.peaks.is_shape, errors.clip(max=1), errors)[named]
        ends, bounds = np.tile(self.coordinates, (2, 1)), self.peaks.bounds[:, named]
        ends[:, named] = interval_ends(rise, self.coordinates[named], errors, bounds, height)
        return ends, self if better is None else self.again(better)

    def _explored(self, starts: FloatArray) -> JointFit:
        """From the best of these leashed fits in which the peaks keep their order."""
        points, nll, _ = replace(self, peaks=self.peaks.leashed())._fit(starts, tolerance=_BETTER)
        are_swapped = self.peaks.are_swapped(points[:, self.rank :])
        return self.again(points[np.lexsort((nll, are_swapped, np.isinf(nll)))[0]])

    def _fit(
        self, starts: FloatArray, held: BoolArray | bool = False, tolerance: float = 1e-3
    ) -> tuple[FloatArray, FloatArray, BoolArray]:
        """Points, their -ln L, and whether they converged."""
        points, nll, converged = starts.copy(), np.empty(len(starts)), np.empty(len(starts), bool)
        peaks, rank, size = self.peaks, self.rank, self.values.size * points.shape[1]
        held = np.broadcast_to(held, points[:, rank:].shape)
        for rows in batches(np.arange(len(starts)), size, MEMORY_ELEMENTS):
            best = self.likelihood.maximise(
                self.values[None],
                start=starts[rows, :rank],
                yields=starts[rows, rank:],
                curved=lambda _, coordinates: peaks(coordinates),
                precision=peaks.precision,
                bounds=peaks.bounds,
                held=held[rows],
                tolerance=tolerance,
            )
            points[rows] = np.hstack([best.coefficients, best.yields])
            nll[rows], converged[rows] = best.nll, best.converged
        return points, nll, converged

    @cached_property
    def _information(self) -> FloatArray:
        return self._curvature(self.expected)

    def _curvature(self, variances: FloatArray) -> FloatArray:
        """With a slack prior, which keeps errors finite where the data say nothing of a shape."""
        parts = self.background, variances, self.signal[1]
        slack = self.peaks.is_shape / np.ptp(self.peaks.bounds, axis=0) ** 2
        prior = np.pad(self.peaks.precision + slack, (self.rank, 0))
        return self.likelihood.curvature(*(each[None] for each in parts))[0] + np.diag(prior)


def profiled(
    fits: Sequence[JointFit], penalties: FloatArray, restarts: int = 4
) -> tuple[FloatArray, JointFit, FloatArray]:
    """Each model's -2 ln L above the best, the best fit, and intervals that span all models'."""
    nlls, lowest = [fit.nll for fit in fits] + penalties, list(fits)

    def ends_of(number: int, height: FloatArray) -> FloatArray:
        ends, lowest[number] = fits[number].intervals(height)
        return ends

    ends, fit = envelope_ends(ends_of, nlls), fits[int(nlls.argmin())]
    if lowest != list(fits) and restarts:
        return profiled(lowest, penalties, restarts - 1)
    return 2 * (nlls - nlls.min()), fit if fit in lowest else replace(fit, converged=False), ends


def _rough_yields(likelihood: Likelihood, peaks: Peaks, values: FloatArray) -> FloatArray:
    """The excess under each peak, but enough events for its shape to matter."""
    start, background = np.zeros(len(peaks.names)), likelihood.background
    shapes = np.array([peak.nominal for peak in peaks.each]) * (likelihood.inverse_weights > 0)
    excess = shapes @ (values - background) / np.abs(shapes @ shapes.T).sum(axis=1)
    errors = (shapes**2 @ (likelihood.inverse_weights / background)) ** -0.5
    start[peaks.totals] = np.fmax(excess, errors)
    # The dip of a signed shape must leave every bin above 0.
    dip = (-(start[peaks.totals] @ shapes) / background.clip(1e-100)).max()
    return start / max(2 * dip, 1)
