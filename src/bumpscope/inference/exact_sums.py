"""The distribution of a likelihood ratio at low counts, by exact sums over Poisson outcomes."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import fft

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.roots import crossing

_POINTS = 2048
_FREQUENCIES = 2 * np.pi * np.arange(_POINTS // 2 + 1) / _POINTS
_OFFSETS = np.arange(_POINTS) - _POINTS // 2
_GREATEST_WEIGHT = 20.0
# In lattice steps: weights that rounding would distort, and the least spread that it resolves.
_SMALL_WEIGHT, _LEAST_SPREAD = 3, 1.5
_TINY = 1e-300
# A tilt brings the mean within this many sigmas, and changes no rate by a greater logarithm.
_NEAR, _STEEPEST = 0.3, 180
# Entries this close to a whole number are one.
_WHOLE = 1e-6


class Ratio:
    """ln L₁/L₀ of two fitted hypotheses, as a function of the data, for each row.

    Up to a constant it is t = Σ nᵢ ln(μ₁ᵢ/μ₀ᵢ) + (p₁ - p₀)·(a - p₀). The entries n are Poisson with
    `means` μ, (2, rows, bins). The constraints' centres a are unit Gaussians about `pulls` p, and
    were observed at 0. With the weights rounded to a fine lattice, a Fourier transform sums over
    all outcomes. Bins whose weights are too small for the lattice join the Gaussian term.

    Weighted bins hold fractional `entries`, which are no outcome of that distribution. Their ln p
    is interpolated between the outcomes on either side.
    """

    def __init__(self, means: FloatArray, pulls: FloatArray, entries: FloatArray) -> None:
        weights = np.log(means[1] + _TINY) - np.log(means[0] + _TINY)
        weights = weights.clip(-_GREATEST_WEIGHT, _GREATEST_WEIGHT)
        shift = pulls[1] - pulls[0]
        distance, fullest = np.vecdot(shift, shift), np.maximum(means.max(axis=0), entries)
        spread = np.sqrt(np.vecdot(fullest, weights**2) + distance)
        step = (16 * spread + 4 * np.abs(weights).max(axis=1) + 1e-100) / _POINTS
        weights /= step[:, None]
        small = np.where(np.abs(weights) < _SMALL_WEIGHT, weights, 0)
        variance = np.vecdot(means, small**2) + distance / step**2
        is_smooth = variance.min(axis=0) > _LEAST_SPREAD**2
        small *= is_smooth[:, None]
        self._means, self._jumps = means, np.rint(weights - small)
        self._variance = variance * is_smooth
        self._drift = np.vecdot(means, small) + np.outer([0, 1], is_smooth * distance / step)
        self._observed = np.vecdot(entries, self._jumps + small)
        self._observed -= is_smooth * np.vecdot(shift, pulls[0]) / step
        # If all events weigh the same, outcomes tie with the observed one. A tie counts against
        # rejection, and cutting halfway to the next count keeps it so under a small systematic.
        sizes = np.abs(self._jumps)
        first, second, third = (np.vecdot(fullest, sizes**power) for power in (1, 2, 3))
        self._is_counting = second**2 > 0.999 * first * third
        self._count = np.where(self._is_counting, second / (first + _TINY), 1)
        self._stride, self._fraction = _between_outcomes(self._jumps, means[0], entries)

    def log_cls(self, quantiles: FloatArray | None = None) -> FloatArray:
        """ln [P₁(t ≤ x) / P₀(t ≤ x)], at the observed x or at these quantiles of P₀."""
        if quantiles is None:
            return self._at_observed(self._log_cls)
        return self._log_cls(self._quantile(quantiles))

    def log_p(self) -> FloatArray:
        """ln P₀(t ≥ observed)."""
        return self._at_observed(lambda x: self._log_tails(0, x - self._count / 2)[1])

    def _log_cls(self, x: FloatArray) -> FloatArray:
        cut = x + self._count / 2
        return np.minimum(self._log_tails(1, cut)[0] - self._log_tails(0, cut)[0], 0)

    def _at_observed(self, log_p: Callable[[FloatArray], FloatArray]) -> FloatArray:
        if not self._fraction.any():
            return log_p(self._observed)
        fewer = self._observed - self._fraction * self._stride
        return (1 - self._fraction) * log_p(fewer) + self._fraction * log_p(fewer + self._stride)

    def _quantile(self, quantiles: FloatArray) -> FloatArray:
        means, drift = self._means[0], self._drift[0]
        centre = np.rint(np.vecdot(means, self._jumps) + drift)
        below = self._probabilities(means, drift - centre, self._variance[0]).cumsum(axis=1)
        x = centre + _OFFSETS[(below >= quantiles[:, None]).argmax(axis=1)]
        return np.rint(x / self._count) * self._count

    def _log_tails(self, hypothesis: int, cut: FloatArray) -> tuple[FloatArray, FloatArray]:
        """ln P(t < cut) and ln P(t > cut), from the distribution tilted to have its mean there."""
        means, drift = self._means[hypothesis], self._drift[hypothesis]
        variance, jumps = self._variance[hypothesis], self._jumps
        tilt = _tilt(jumps, means, variance, cut - drift)
        tilted, centre = means * np.exp(tilt[:, None] * jumps), np.floor(cut)
        chances = self._probabilities(tilted, drift + tilt * variance - centre, variance)
        is_upper = tilt > 0
        in_tail = (_OFFSETS > 0) == is_upper[:, None]
        untilt = np.exp(-np.abs(tilt[:, None] * _OFFSETS))
        scale = np.vecdot(means, np.expm1(tilt[:, None] * jumps))
        scale += tilt * (drift - centre + tilt * variance / 2)
        tail = np.log(np.maximum(np.vecdot(chances * in_tail, untilt), _TINY)) + scale
        tail = np.minimum(tail, -1e-16)
        rest = np.log(-np.expm1(tail))
        return np.where(is_upper, rest, tail), np.where(is_upper, tail, rest)

    def _probabilities(
        self, means: FloatArray, drift: FloatArray, variance: FloatArray
    ) -> FloatArray:
        """Of t at each of the lattice's offsets, (rows, points)."""
        rows = len(means)
        places = self._jumps.astype(np.int64) % _POINTS + _POINTS * np.arange(rows)[:, None]
        rates = np.bincount(places.ravel(), (means * (self._jumps != 0)).ravel(), rows * _POINTS)
        exponent = fft.rfft(rates.reshape(rows, _POINTS))
        exponent -= exponent[:, :1] + np.outer(variance, _FREQUENCIES**2 / 2)
        exponent -= 1j * np.outer(drift + _POINTS // 2, _FREQUENCIES)
        return fft.irfft(np.exp(exponent, out=exponent))


def _tilt(
    jumps: FloatArray, means: FloatArray, variance: FloatArray, wanted: FloatArray
) -> FloatArray:
    """The exponential tilt that brings the mean of t near `wanted`, or as far as t can go."""
    longest = np.abs(jumps).max(axis=1) + np.sqrt(variance) / 9 + 1
    miss, spread = wanted - np.vecdot(means, jumps), np.vecdot(means, jumps**2) + variance + 1
    far, tilt = np.flatnonzero(miss**2 > _NEAR**2 * spread), np.zeros(len(wanted))
    sign, steepest = np.sign(miss), _STEEPEST / longest

    def beyond(size: FloatArray, left: IntArray) -> FloatArray:
        rows = far[left]
        slope, own = sign[rows] * np.minimum(size, steepest[rows]), jumps[rows]
        terms = means[rows] * np.exp(slope[:, None] * own) * own
        excess = terms.sum(axis=1) + slope * variance[rows] - wanted[rows]
        z = sign[rows] * excess / np.sqrt(np.vecdot(terms, own) + variance[rows] + 1)
        is_done = (np.abs(z) < _NEAR) | ((z < 0) & (size >= steepest[rows]))
        return np.where(is_done, 0, np.arcsinh(z))

    start = (np.log1p(np.abs(miss) / spread * longest) / longest)[far]
    tilt[far] = crossing(beyond, start, start / np.arcsinh(np.abs(miss) / np.sqrt(spread))[far])
    return sign * np.minimum(tilt, steepest)


def _between_outcomes(
    jumps: FloatArray, means: FloatArray, entries: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """What one entry adds to t in the bin whose fraction matters most, and the fraction of that.

    The fractions of nearly empty bins, and of bins with a like jump, add up. Elsewhere the outcomes
    lie so close together that a fraction does no harm.
    """
    parts = np.where(np.abs(entries - np.rint(entries)) > _WHOLE, entries % 1, 0)
    leading = (parts * (1 - parts) * jumps**2).argmax(axis=1)
    stride = np.take_along_axis(jumps, leading[:, None], 1)
    sizes = np.divide(jumps, stride, out=np.zeros_like(jumps), where=stride != 0)
    return stride[:, 0], np.vecdot(parts, sizes * (sizes > np.where(means < 1, 0, 0.5))) % 1
