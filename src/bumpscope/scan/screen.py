"""A quick estimate of the significance of every signal of a scan, in many spectra at once."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from bumpscope.arrays import MEMORY_ELEMENTS, FloatArray, batches
from bumpscope.hypotheses.templates import Templates
from bumpscope.likelihood.poisson import Likelihood

# The weights are the best ones for a signal of about this significance.
_TYPICAL_Z = 3.0
# A matrix with this share of its entries filled is quicker dense, and so is one with few bins.
_DENSE_SHARE, _DENSE_BINS = 0.15, 200


@dataclass(frozen=True, eq=False)
class Screen:
    """Counts events with the weights h = ln(1 + s/b), takes that count as Poisson, and allows for
    the share of it that the background absorbs.

    `weights` are (cells, signals), and `sizes` their absolute values. `summing` (bins, cells) is
    None if the cells are the bins. A signed count has only `skews` times a Poisson count's skew.
    `efficiency` is the share of a signal's significance that
    survives the background's freedom, and `margin` what an exact fit may add to the estimate. That
    fit differs from the estimate by less than `slack`, in all but a few toys in 1,000.
    """

    summing: Any
    weights: Any
    sizes: Any
    skews: FloatArray | None
    efficiency: FloatArray
    yield_per_count: FloatArray
    gain: FloatArray
    margin: FloatArray
    slack: FloatArray

    @staticmethod
    def of(likelihood: Likelihood, templates: Templates) -> Screen:
        background, inverse = likelihood.background, likelihood.inverse_weights
        entries, heights = background * inverse, templates.heights.data
        seen = np.maximum(abs(templates) @ inverse, 1e-100)
        # The floor keeps one empty bin at the template's foot from setting the scale.
        ideal = templates**2 @ (inverse**2 / (entries + 0.01)) + 1e-200
        logs = heights / templates.under(background)
        logs *= templates.spread(_TYPICAL_Z / np.sqrt(ideal) + 1 / seen)
        np.log1p(np.maximum(logs, -0.9, out=logs), out=logs)
        logs[np.abs(logs) < 1e-12] = 0  # Denormal numbers would slow the products.
        weights = templates.with_heights(logs)
        mean, variance = abs(weights) @ entries + 1e-200, weights**2 @ entries + 1e-200
        logs *= templates.spread(mean / variance)
        weights, counted = templates.with_heights(logs), mean * (mean / variance)
        slopes = (likelihood.basis.slope(background) * inverse)[:, None]
        overlap = weights @ (slopes * likelihood.basis.functions)
        pulls = overlap @ likelihood.covariance
        efficiency = np.sqrt(np.clip(1 - np.vecdot(pulls, overlap) / counted, 1e-8, 1))
        # The screen's error grows as the background under a signal thins out.
        margin = np.minimum(0.6 / np.sqrt(counted), 1.5)
        slack = 0.03 + 3 * margin / efficiency
        # Where the background absorbs most of a signal, its curvature matters at any count.
        for rows in batches(np.flatnonzero(efficiency < 0.5), len(entries), MEMORY_ELEMENTS):
            steps = pulls[rows] / (np.sqrt(counted) * efficiency)[rows, None]
            slack[rows] += np.minimum(2 * _second_order(likelihood, steps), 2)
        per_yield = templates.with_heights(logs * heights) @ inverse
        summing = skews = None
        if templates.is_signed:
            skews = (weights**3 @ entries / (abs(weights) ** 3 @ entries + 1e-200)).astype("f4")
        if templates.are_bins:
            logs *= templates.under(inverse)
        else:
            summing = (templates.cells * inverse).tocsr().astype(np.float32).T
        matrix = templates.with_heights(logs.astype(np.float32)).heights.T
        if len(background) <= _DENSE_BINS or matrix.nnz > _DENSE_SHARE * np.prod(matrix.shape):
            matrix = matrix.toarray()
        return Screen(
            summing,
            matrix,
            abs(matrix) if templates.is_signed else matrix,
            skews,
            efficiency,
            1 / np.maximum(per_yield, 1e-30),
            np.where(seen > 1e-6 * inverse.max(), 2 / efficiency**2, 0).astype(np.float32),
            margin.astype(np.float32),
            slack,
        )

    def __call__(self, values: FloatArray, expected: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The estimated Z and the weighted excess count, each (toys, signals)."""
        # In bins that are left out, a fit may run beyond the range of float32.
        expected = expected.clip(1e-20, 1e30)
        excess = self._in_cells(values - expected) @ self.weights
        counted = self._in_cells(expected) @ self.sizes
        counted += 1e-12
        np.maximum(excess, 0, out=excess)
        # 2 [(1 + x) ln(1 + x) - x] / x², which has no digits left in float32 below the floor.
        share = excess / counted if self.skews is None else excess / counted * self.skews
        share += 1  # Unlike log1p, log is vectorised. Adding 1 rounds x alike for both its uses.
        z = np.log(np.maximum(share, 1.005, out=share))
        share -= 1
        z += z / share
        z -= 1
        z /= np.multiply(share, counted, out=share)
        z *= self.gain
        return np.multiply(np.sqrt(z, out=z), excess, order="C"), excess

    def _in_cells(self, values: FloatArray) -> Any:
        single = values.astype(np.float32)
        return single if self.summing is None else single @ self.summing


def _second_order(likelihood: Likelihood, steps: FloatArray) -> FloatArray:
    """By how many sigmas the background leaves its tangent after each of these `steps` of θ."""
    expected, background = likelihood.basis.expected, likelihood.background
    beyond = expected(likelihood.coefficients + steps) + expected(likelihood.coefficients - steps)
    beyond = beyond / 2 - background
    return np.sqrt(beyond**2 @ (likelihood.inverse_weights / background))
