"""The likelihood ratio of signal plus background to background, over many signals."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.likelihood.poisson import Likelihood, Optimum

# The screen's weights are the best ones for a signal of about this significance.
_TYPICAL_Z = 3.0
# Elements in the largest array of one batch of exact fits.
_BATCH_ELEMENTS = 2_000_000
# Elements that the exact fits of one scan may take; weaker signals keep their screened value.
_EXACT_ELEMENTS = 20_000_000


class RatioScan:
    """Z = √(2 ln [L(ŝ, θ̂) / L(0, θ̂₀)]) for each of `templates` (signals, bins), and 0 if ŝ < 0.

    A screen estimates every Z from the background-only fit. It counts events with the weights
    h = ln(1 + s/b), takes that count as Poisson, and allows for the share of it that the background
    absorbs. Joint fits then settle the signals that matter.
    """

    def __init__(self, likelihood: Likelihood, templates: csr_array) -> None:
        self.likelihood, self.templates = likelihood, templates
        background, inverse = likelihood.background, likelihood.inverse_weights
        entries = background * inverse
        weights = templates.copy()
        ratios = templates.data / background[templates.indices]
        seen = np.maximum(templates @ inverse, 1e-100)
        # The floor keeps one empty bin at the template's foot from setting the scale.
        ideal = templates**2 @ (inverse**2 / (entries + 0.01)) + 1e-200
        typical = _TYPICAL_Z / np.sqrt(ideal) + 1 / seen
        weights.data = np.log1p(ratios * np.repeat(typical, np.diff(templates.indptr)))
        mean, variance = weights @ entries + 1e-200, weights**2 @ entries + 1e-200
        weights.data *= np.repeat(mean / variance, np.diff(templates.indptr))
        counted = mean * (mean / variance)
        slopes = (likelihood.basis.slope(background) * inverse)[:, None]
        overlap = weights @ (slopes * likelihood.basis.functions)
        absorbed = np.vecdot(overlap @ likelihood.covariance, overlap) / counted
        #: The share of a signal's significance that survives the background's freedom.
        self.efficiency = np.sqrt(np.clip(1 - absorbed, 1e-8, 1))
        self._yield_per_count = 1 / np.maximum((weights * templates) @ inverse, 1e-30)
        self._weights = (weights * inverse).tocsr().astype(np.float32)
        self._gain = np.where(seen > 1e-6 * inverse.max(), self.efficiency**-2, 0)
        # The screen's error grows as the background under a signal thins out.
        self._margin = np.minimum(0.6 / np.sqrt(counted), 1.5)

    def largest(self, values: FloatArray, handicaps: FloatArray) -> tuple[FloatArray, IntArray]:
        """The greatest Z less its handicap in each of `values` (toys, bins), and its signal."""
        null = self.likelihood.maximise(values, quick=True)
        screened, counts = self._screen(values, self.likelihood.basis.expected(null.coefficients))
        if handicaps.any():
            screened -= handicaps.astype(np.float32)
        best, rows = np.zeros(len(values)), np.arange(len(values))
        chosen = screened.argmax(axis=1)
        where = chosen.copy()
        rivals = np.flatnonzero(self._margin > 0.1)
        # Neighbours on the grid share most of their events, and so the screen's error.
        for _ in range(3):
            fitted = self.likelihood.maximise(
                values[rows],
                self.templates[chosen].toarray()[:, None],
                start=null.coefficients[rows],
                yields=(counts[rows, chosen] * self._yield_per_count[chosen])[:, None],
                quick=True,
            )
            found = _significance(null.cost[rows], fitted) - handicaps[chosen]
            where[rows] = np.where(found > best[rows], chosen, where[rows])
            best[rows] = np.maximum(best[rows], found)
            if not len(rivals):
                break
            screened[rows, chosen] = -np.inf
            hopes = screened[np.ix_(rows, rivals)] + self._margin[rivals]
            worth = hopes.max(axis=1) > best[rows] + 0.1
            rows, chosen = rows[worth], rivals[hopes.argmax(axis=1)[worth]]
            if not len(rows):
                break
        return best, where

    def each(self, values: FloatArray, others: FloatArray, most: int | None = None) -> FloatArray:
        """Every signal's Z in one spectrum, with the yields of `others` (peaks, bins) free too.

        Only the `most` best of the screen are fitted, by default as many as is cheap.
        """
        null = self.likelihood.maximise(values[None], others[None])
        expected = self.likelihood.basis.expected(null.coefficients) + null.yields @ others
        z = self._screen(values[None], expected)[0][0].astype(float)
        most = most or max(_EXACT_ELEMENTS // (self.likelihood.basis.functions.size + 1), 20)
        chosen = np.argsort(-z)[: min(most, np.count_nonzero(z))]
        z[chosen] = joint_fits(self.likelihood, values, self.templates[chosen], others)[0]
        return z

    def _screen(self, values: FloatArray, expected: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The estimated Z and the weighted excess count, each (toys, signals)."""
        excess = self._weights @ np.ascontiguousarray((values - expected).T, np.float32)
        counted = self._weights @ np.ascontiguousarray(expected.T, np.float32)
        counted += 1e-12
        np.maximum(excess, 0, out=excess)
        # 2 [(1 + x) ln(1 + x) - x] / x², which has no digits left in float32 below the floor.
        share = np.maximum(excess / counted, 0.005)
        skew = np.log1p(share)
        skew += skew / share - 1
        skew /= share
        skew /= counted
        skew *= 2 * self._gain[:, None].astype(np.float32)
        np.sqrt(skew, out=skew)
        skew *= excess
        return skew.T, excess.T


def joint_fits(
    likelihood: Likelihood, values: FloatArray, templates: csr_array, others: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Z and the yield of each template in one spectrum, with the yields of `others` free too."""
    null = likelihood.maximise(values[None], others[None])
    count, size = templates.shape[0], len(values) * (likelihood.basis.rank + len(others) + 1)
    z, yields = np.zeros(count), np.zeros(count)
    step = max(_BATCH_ELEMENTS // size, 1)
    for first in range(0, count, step):
        tested = templates[first : first + step].toarray()[:, None]
        signals = np.hstack([tested, np.broadcast_to(others, (len(tested), *others.shape))])
        best = likelihood.maximise(
            values[None], signals, start=null.coefficients, yields=np.append(0, null.yields)[None]
        )
        z[first : first + step] = _significance(null.cost, best)
        yields[first : first + step] = best.yields[:, 0]
    return z, yields


def _significance(null_cost: FloatArray, best: Optimum) -> FloatArray:
    return np.sqrt(np.maximum(2 * (null_cost - best.cost), 0)) * (best.yields[:, 0] > 0)
