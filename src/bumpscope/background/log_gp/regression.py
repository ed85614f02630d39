"""The recipe's regression, for many spectra at once and at a cost linear in the bins.

A smooth kernel is fixed by its values at a few bins, the nodes, from which the others follow by
interpolation. The data then reduce to values at the nodes, with a covariance.
"""

from __future__ import annotations

import copy
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from scipy.linalg import qr

from bumpscope.arrays import CACHE_ELEMENTS, BoolArray, FloatArray, batches, principal_axes
from bumpscope.background.log_gp.careful import maximise_carefully
from bumpscope.background.log_gp.evidence import compress, maximise
from bumpscope.background.log_gp.rbf import rbf, rbf_factor
from bumpscope.spectrum import Spectrum

Bounds = tuple[float, float]

AMPLITUDES: Bounds = (1e-5, 1e18)
# Steps in ln ℓ and ln c of the grid from which climbs start.
_LENGTH_STEP, _AMPLITUDE_STEP = 0.25, 0.7
# Every hill of the grid that comes this close to the highest is climbed.
_RIVAL = 2.0
# Beyond this amplitude × total precision, rounding in the kernel shows beside the noise.
_LARGEST_RATIO, _CAREFUL_ROWS = 1e13, 64
# The nodes suit this amplitude, and leave out at most this share of the noise's variance.
_USUAL_AMPLITUDE, _UNSEEN = 100.0, 1e-6
_LEAST_TERMS, _MORE_TERMS = 6, 4


@dataclass(frozen=True)
class Solution:
    """One row for each spectrum. `points` are (ln c, ln ℓ), and `logs` the fit of ln y."""

    points: FloatArray
    logs: FloatArray


@dataclass(frozen=True, eq=False)
class Nodes:
    """`positions` of the nodes, and `spread` (nodes, bins), which interpolates between them."""

    positions: FloatArray
    spread: FloatArray

    @classmethod
    def spanning(cls, positions: FloatArray, functions: FloatArray) -> Nodes:
        span, sizes, _ = np.linalg.svd(functions, full_matrices=False)
        span = span[:, sizes > 1e-13 * sizes[0]].T
        chosen = qr(span, mode="r", pivoting=True, check_finite=False)[1][: len(span)]
        return cls(positions[chosen], np.linalg.solve(span[:, chosen], span))


class LogRegression:
    """Fits of spectra that resemble `spectrum`, in its `used` bins, with ℓ within `lengths`."""

    def __init__(
        self, spectrum: Spectrum, used: BoolArray, factors: FloatArray, lengths: Bounds
    ) -> None:
        self.positions, self.used, self.lengths = np.log(spectrum.centres), used, lengths
        self.factors, self._roots = factors, np.sqrt(spectrum.weights[used])
        self.low, self.high = np.log([AMPLITUDES, lengths]).T.copy()
        self._values = spectrum.values()
        targets, precisions = self.transform(self._values[None])
        self._targets, self.precisions, self.terms = targets[0], precisions[0], _LEAST_TERMS
        while self._needs_more(np.log([_USUAL_AMPLITUDE, lengths[0]])):
            self.terms += 1
        self._set_up()

    @cached_property
    def own(self) -> Solution:
        """The fit of the spectrum itself."""
        return self.solve(self._values[None])

    def transform(self, values: FloatArray) -> tuple[FloatArray, FloatArray]:
        """ln y, padded with 0, and 1 / (f α) with α = σ / (y ln y), or 1 where ln y ≤ 0."""
        values = values.compress(self.used, axis=1)
        targets = np.log(values + (values == 0))
        precisions = np.where(targets > 0, np.sqrt(values) * targets / self._roots, 1)
        return targets, precisions / self.factors[self.used]

    def polynomials(self) -> FloatArray:
        """Functions that span the RBF, (used bins, terms)."""
        positions = self.positions[self.used]
        if self.terms >= 2 * len(positions):
            return np.eye(len(positions))
        return chebvander(2 * (positions - positions[0]) / np.ptp(positions) - 1, self.terms - 1)

    def solve(self, values: FloatArray) -> Solution:
        """The greatest marginal likelihood for each of `values` (spectra, bins)."""
        parts = map(self._solve, batches(values, max(values.shape[1], 200), CACHE_ELEMENTS))
        return Solution(*map(np.concatenate, zip(*parts, strict=True)))

    def everywhere(
        self, nodes: Nodes, points: FloatArray, weights: FloatArray, means: FloatArray
    ) -> FloatArray:
        """The RBF's posterior mean in every bin, from its `means` at the nodes."""
        if self.used.all():
            return means @ nodes.spread
        logs = np.empty((len(means), len(self.used)))
        logs[:, self.used] = means @ nodes.spread
        across = rbf(self.positions[~self.used], nodes.positions, points[:, 0], points[:, 1])
        logs[:, ~self.used] = np.vecdot(across, weights[:, None])
        return logs

    def posterior(self, point: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The posterior's independent variations of ln y, (rank, bins), and their data share."""
        factor = rbf_factor(self.positions, point, _UNSEEN / self.precisions.sum())
        whitened = factor[self.used] * np.sqrt(self.precisions)[:, None]
        sizes, axes = principal_axes(whitened)
        return axes @ factor.T / np.hypot(1, sizes)[:, None], sizes**2 / (1 + sizes**2)

    def _solve(self, values: FloatArray) -> tuple[FloatArray, FloatArray]:
        targets, precisions = self.transform(values)
        nodes = self.nodes
        points, weights, means, converged = maximise(
            nodes.positions,
            nodes.spread,
            precisions,
            targets,
            *self._starts(targets),
            self.low,
            self.high,
        )
        logs = self.everywhere(nodes, points, weights, means)
        coarse = self._needs_more(points)
        doubtful = np.flatnonzero(~coarse & (~converged | (points[:, 0] > self._largest_amplitude)))
        for rows in np.split(doubtful, range(_CAREFUL_ROWS, len(doubtful), _CAREFUL_ROWS)):
            if len(rows):
                reduced = (compress(nodes.spread, precisions[row], targets[row]) for row in rows)
                data, noise = map(np.array, zip(*reduced, strict=True))
                points[rows], logs[rows] = maximise_carefully(
                    self.positions, nodes.positions, data, noise, self.low, self.high
                )
        if (coarse := self._needs_more(points)).any():
            points[coarse], logs[coarse] = self._finer._solve(values[coarse])
        return points, logs

    def _needs_more(self, points: FloatArray) -> BoolArray:
        """Whether the data could see the next term, of variance c (range / 4ℓ)^2k / k!."""
        power = 2 * self.terms * (math.log(np.ptp(self.positions[self.used]) / 4) - points[..., 1])
        variance = points[..., 0] + power - math.lgamma(self.terms + 1)
        incomplete = self.terms < 2 * len(self.precisions)
        return (variance > math.log(_UNSEEN / self.precisions.sum())) & incomplete

    @cached_property
    def _finer(self) -> LogRegression:
        """For spectra that the kernel can hardly follow, which drive c up."""
        finer = copy.copy(self)
        finer.__dict__.pop("_finer", None)
        finer.terms += _MORE_TERMS
        finer._set_up()
        return finer

    def _set_up(self) -> None:
        self.nodes = Nodes.spanning(self.positions[self.used], self.polynomials())
        self._tabulate(compress(self.nodes.spread, self.precisions, self._targets)[1])

    def _tabulate(self, noise: FloatArray) -> None:
        """With the noise held at the spectrum's, the evidence on a whole grid is two products."""
        self._largest_amplitude = max(math.log(_LARGEST_RATIO / self.precisions.sum()), 0)
        self._amplitudes = np.arange(self.low[0], self._largest_amplitude + 1, _AMPLITUDE_STEP)
        steps = math.ceil((self.high[1] - self.low[1]) / _LENGTH_STEP)
        self._lengths = np.linspace(self.low[1], self.high[1], steps + 1)
        root = np.linalg.cholesky(noise)
        whiten, nodes = np.linalg.inv(root), self.nodes.positions
        sizes, axes = np.linalg.eigh(whiten @ rbf(nodes, nodes, 0, self._lengths) @ whiten.T)
        variances = 1 + np.maximum(sizes, 0)[..., None] * np.exp(self._amplitudes)
        self._reduce = (root.T @ self.nodes.spread * self.precisions).T
        self._axes, self._inverses = axes, 1 / variances
        self._determinants = np.log(variances).sum(axis=1, keepdims=True)

    def _starts(self, targets: FloatArray) -> tuple[FloatArray, BoolArray]:
        """The best point at each length, (spectra, lengths, 2), and which of them are hilltops."""
        costs = (targets @ self._reduce @ self._axes) ** 2 @ self._inverses
        costs += self._determinants
        best = costs.argmin(axis=2)
        profile = np.take_along_axis(costs, best[..., None], axis=2)[..., 0] / 2
        tried = profile < profile.min(axis=0) + _RIVAL
        tried[1:] &= profile[1:] < profile[:-1]
        tried[:-1] &= profile[:-1] <= profile[1:]
        starts = np.empty((len(targets), len(self._lengths), 2))
        starts[..., 0], starts[..., 1] = self._amplitudes[best.T], self._lengths
        return starts, tried.T.copy()
