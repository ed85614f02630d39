"""The recipe's regression, for many spectra at once and at a cost linear in the bins.

A smooth kernel is fixed by its values at a few bins, the nodes, from which the others follow by
interpolation. The data then reduce to as many numbers as there are nodes.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from scipy.linalg import qr

from bumpscope.arrays import CACHE_ELEMENTS, BoolArray, FloatArray, batches, principal_axes
from bumpscope.background.log_gp.evidence import Nodes, maximise, whitened
from bumpscope.background.log_gp.rbf import rbf_factor, series_factor, series_terms
from bumpscope.spectrum import Spectrum

Bounds = tuple[float, float]

AMPLITUDES: Bounds = (1e-5, 1e18)
# Steps in ln ℓ and ln c of the grid from which climbs start.
_LENGTH_STEP, _AMPLITUDE_STEP = 0.25, 0.7
# Every hill of the grid that comes this close to the highest is climbed.
_RIVAL = 2.0
# The nodes suit this amplitude, and leave out at most this share of the noise's variance.
_USUAL_AMPLITUDE, _UNSEEN = 100.0, 1e-6
_LEAST_TERMS, _MORE_TERMS = 6, 4


@dataclass(frozen=True)
class Solution:
    """One row for each spectrum. `points` are (ln c, ln ℓ), and `logs` the fit of ln y."""

    points: FloatArray
    logs: FloatArray


class LogRegression:
    """Fits of spectra that resemble `spectrum`, in its `used` bins, with ℓ within `lengths`.

    Its nodes stand for at least so many `terms` of a polynomial.
    """

    def __init__(
        self,
        spectrum: Spectrum,
        used: BoolArray,
        factors: FloatArray,
        lengths: Bounds,
        terms: int = _LEAST_TERMS,
    ) -> None:
        self.spectrum, self.used, self.factors, self.lengths = spectrum, used, factors, lengths
        self.middle = float(np.log(spectrum.centres[[0, -1]]).mean())
        self.offsets = np.log(spectrum.centres) - self.middle
        self.bounds, self.terms = np.log([AMPLITUDES, lengths]).T.copy(), terms
        (targets,), (self.precisions,) = self.transform(spectrum.values()[None])
        while self._needs_more(np.log([_USUAL_AMPLITUDE, lengths[0]])):
            self.terms += 1
        self.nodes = self.nodes_with(np.empty((len(used), 0)))
        self._tabulate(whitened(self.nodes.functions, self.precisions, targets)[:-1].T)

    @cached_property
    def own(self) -> Solution:
        """The fit of the spectrum itself."""
        return self.solve(self.spectrum.values()[None])

    def transform(self, values: FloatArray) -> tuple[FloatArray, FloatArray]:
        """ln y, padded with 0, and 1 / (f α) with α = σ / (y ln y), or 1 where ln y ≤ 0."""
        targets = np.log(values + (values == 0), order="C")
        precisions = np.where(targets > 0, np.sqrt(values / self.spectrum.weights) * targets, 1)
        return targets, precisions * (self.used / self.factors)

    def nodes_with(self, shapes: FloatArray) -> Nodes:
        """Those that fix the RBF, and any sum of these `shapes` (bins, shapes) too."""
        offsets = self.offsets
        smooth = chebvander(offsets / offsets[-1], self.terms - 1)
        smooth = np.eye(len(offsets)) if self.terms >= 2 * len(offsets) else smooth
        span, sizes, _ = np.linalg.svd(np.hstack([smooth, shapes]), full_matrices=False)
        span = span[:, sizes > 1e-13 * sizes[0]].T
        chosen = qr(span, mode="r", pivoting=True, check_finite=False)[1][: len(span)]
        axes = np.linalg.qr(chebvander(offsets[chosen] / offsets[-1], len(span) - 1))[0].T.copy()
        terms = max(series_terms(offsets, self.bounds[0, 1]), len(span))
        return Nodes(offsets[chosen], axes, axes @ np.linalg.solve(span[:, chosen], span), terms)

    def solve(self, values: FloatArray) -> Solution:
        """The greatest marginal likelihood for each of `values` (spectra, bins)."""
        parts = map(self._solve, batches(values, max(values.shape[1], 200), CACHE_ELEMENTS))
        return Solution(*map(np.concatenate, zip(*parts, strict=True)))

    def posterior(self, point: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The posterior's independent variations of ln y, (rank, bins), and their data share."""
        factor = rbf_factor(self.offsets, point, _UNSEEN / self.precisions.sum())
        sizes, axes = principal_axes(factor * np.sqrt(self.precisions)[:, None])
        return axes @ factor.T / np.hypot(1, sizes)[:, None], sizes**2 / (1 + sizes**2)

    def _solve(self, values: FloatArray) -> tuple[FloatArray, FloatArray]:
        targets, precisions = self.transform(values)
        starts = self._starts(targets)
        points, means, _ = maximise(self.nodes, precisions, targets, *starts, self.bounds)
        logs = means[0] @ self.nodes.functions
        if (coarse := self._needs_more(points)).any():
            points[coarse], logs[coarse] = self._finer._solve(values[coarse])
        return points, logs

    def _needs_more(self, points: FloatArray) -> BoolArray:
        """Whether the data could see the next term, of variance c (range / 4ℓ)^2k / k!."""
        power = 2 * self.terms * (math.log(np.ptp(self.offsets) / 4) - points[..., 1])
        variance = points[..., 0] + power - math.lgamma(self.terms + 1)
        incomplete = self.terms < 2 * len(self.precisions)
        return (variance > math.log(_UNSEEN / self.precisions.sum())) & incomplete

    @cached_property
    def _finer(self) -> LogRegression:
        """For spectra that the kernel can hardly follow, which drive c up."""
        terms = self.terms + _MORE_TERMS
        return LogRegression(self.spectrum, self.used, self.factors, self.lengths, terms)

    def _tabulate(self, root: FloatArray) -> None:
        """With the noise held at the spectrum's, the evidence on a whole grid is two products."""
        (low, high), nodes = self.bounds, self.nodes
        self._amplitudes = np.arange(low[0], high[0], _AMPLITUDE_STEP)
        self._lengths = np.linspace(low[1], high[1], math.ceil((high - low)[1] / _LENGTH_STEP) + 1)
        factors = [series_factor(nodes.offsets, 0.0, each, nodes.terms) for each in self._lengths]
        _, sizes, axes = np.linalg.svd(factors @ (root @ nodes.axes).T, full_matrices=False)
        variances = 1 + sizes[..., None] ** 2 * np.exp(self._amplitudes)
        self._reduce = np.linalg.solve(root.T, nodes.functions * self.precisions).T
        self._axes, self._inverses = axes.mT, 1 / variances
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
