"""The likelihood ratio of signal plus background to background, over many signals."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array

from bumpscope.arrays import CACHE_ELEMENTS, MEMORY_ELEMENTS, FloatArray, IntArray, batches
from bumpscope.likelihood.poisson import Likelihood, Optimum

# The screen's weights are the best ones for a signal of about this significance.
_TYPICAL_Z = 3.0
# How many more signals a toy may have fitted, and the gain in Z that is not worth a fit.
_RIVALS, _NEGLIGIBLE_Z = 2, 0.1
# The fewest toys that are worth NumPy's cost per call in the screen.
_FEWEST_SCREENED = 16
_DENSE_BINS = 200
# Multiplications that one step of a scan's exact fits may take;
# weaker signals keep their screened value.
_EXACT_WORK = 200_000_000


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
        weights.data[weights.data < 1e-12] = 0  # Denormal numbers would slow the products.
        mean, variance = weights @ entries + 1e-200, weights**2 @ entries + 1e-200
        weights.data *= np.repeat(mean / variance, np.diff(templates.indptr))
        counted = mean * (mean / variance)
        slopes = (likelihood.basis.slope(background) * inverse)[:, None]
        overlap = weights @ (slopes * likelihood.basis.functions)
        absorbed = np.vecdot(overlap @ likelihood.covariance, overlap) / counted
        #: The share of a signal's significance that survives the background's freedom.
        self.efficiency = np.sqrt(np.clip(1 - absorbed, 1e-8, 1))
        self._yield_per_count = 1 / np.maximum((weights * templates) @ inverse, 1e-30)
        weights = (weights * inverse).tocsr().astype(np.float32).T
        self._weights = weights.toarray() if len(background) <= _DENSE_BINS else weights
        self._gain = np.where(seen > 1e-6 * inverse.max(), 2 / self.efficiency**2, 0).astype("f4")
        # The screen's error grows as the background under a signal thins out.
        self._margin = np.minimum(0.6 / np.sqrt(counted), 1.5).astype(np.float32)

    def largest(self, values: FloatArray, penalties: FloatArray) -> tuple[FloatArray, IntArray]:
        """The greatest Z less its penalty in each of `values` (toys, bins), and its signal."""
        likelihood = self.likelihood
        null = likelihood.maximise(values, quick=True)
        expected = likelihood.basis.expected(null.coefficients)
        each = min(len(penalties), CACHE_ELEMENTS // _FEWEST_SCREENED)
        pieces = (batches(whole, each, CACHE_ELEMENTS) for whole in (values, expected))
        parts = [self._leaders(seen, fit, penalties) for seen, fit in zip(*pieces, strict=True)]
        leaders, hopes, counts = (np.hstack(each) for each in zip(*parts, strict=True))
        best, where = np.zeros(len(values)), leaders[0].copy()
        rows = np.arange(len(values))
        for place in range(len(leaders)):
            if place and not len(rows := rows[hopes[place, rows] > best[rows] + _NEGLIGIBLE_Z]):
                break
            chosen = leaders[place, rows]
            yields = counts[place, rows] * self._yield_per_count[chosen]
            fitted = likelihood.maximise(
                values[rows],
                self.templates[chosen].toarray()[:, None],
                start=null.coefficients[rows],
                yields=yields[:, None],
                quick=True,
            )
            found = _significance(null.nll[rows], fitted) - penalties[chosen]
            where[rows] = np.where(found > best[rows], chosen, where[rows])
            best[rows] = np.maximum(best[rows], found)
        return best, where

    def each(self, values: FloatArray, most: int | None = None) -> FloatArray:
        """Every signal's Z in one spectrum.

        Only the `most` best of the screen are fitted, by default as many as is cheap.
        """
        null = self.likelihood.maximise(values[None])
        expected = self.likelihood.basis.expected(null.coefficients)
        z = self._screen(values[None], expected)[0][0].astype(float)
        bins, rank = self.likelihood.basis.functions.shape
        most = most or max(_EXACT_WORK // (bins * (rank + 4) ** 2), 20)
        chosen = np.argsort(-z)[: min(most, np.count_nonzero(z))]
        z[chosen] = joint_fits(self.likelihood, values, self.templates[chosen])[0]
        return z

    def _leaders(
        self, values: FloatArray, expected: FloatArray, penalties: FloatArray
    ) -> tuple[IntArray, FloatArray, FloatArray]:
        """The screen's best signal and its rivals, the Z that each may reach, and its excess.

        Each is (places, toys).
        """
        z, excess = self._screen(values, expected)
        z -= penalties.astype(np.float32)
        toys, leaders = np.arange(len(z)), [z.argmax(axis=1)]
        hopes = [z[toys, leaders[0]]]
        z += self._margin
        for _ in range(_RIVALS if self._margin.max() > _NEGLIGIBLE_Z else 0):
            z[toys, leaders[-1]] = -np.inf
            leaders.append(z.argmax(axis=1))
            hopes.append(z[toys, leaders[-1]])
        return np.array(leaders), np.array(hopes), excess[toys, leaders]

    def _screen(self, values: FloatArray, expected: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The estimated Z and the weighted excess count, each (toys, signals)."""
        excess = (values - expected).astype(np.float32) @ self._weights
        counted = (expected + 1e-20).astype(np.float32) @ self._weights
        counted += 1e-12
        np.maximum(excess, 0, out=excess)
        # 2 [(1 + x) ln(1 + x) - x] / x², which has no digits left in float32 below the floor.
        share = np.maximum(excess / counted, 0.005)
        z = np.log1p(share)
        z += z / share
        z -= 1
        z /= np.multiply(share, counted, out=share)
        z *= self._gain
        return np.multiply(np.sqrt(z, out=z), excess, order="C"), excess


def joint_fits(
    likelihood: Likelihood, values: FloatArray, templates: csr_array
) -> tuple[FloatArray, FloatArray]:
    """Z and the yield of each template in one spectrum."""
    null = likelihood.maximise(values[None])
    count, size = templates.shape[0], len(values) * (likelihood.basis.rank + 1)
    z, yields = np.zeros(count), np.zeros(count)
    for rows in batches(np.arange(count), size, MEMORY_ELEMENTS) if count else ():
        signals = templates[rows].toarray()
        start = likelihood.tall_yields(values, signals)[:, None]
        best = likelihood.maximise(values[None], signals[:, None], yields=start)
        z[rows] = _significance(null.nll, best)
        yields[rows] = best.yields[:, 0]
    return z, yields


def _significance(null_nll: FloatArray, best: Optimum) -> FloatArray:
    return np.sqrt(np.maximum(2 * (null_nll - best.nll), 0)) * (best.yields[:, 0] > 0)
