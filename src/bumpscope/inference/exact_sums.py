"""The distribution of a likelihood ratio at low counts, by exact sums over Poisson outcomes."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from scipy import fft

from bumpscope.arrays import CACHE_ELEMENTS, FloatArray, IntArray
from bumpscope.roots import crossing

_POINTS = 2048
_FREQUENCIES = np.arange(_POINTS // 2 + 1) / _POINTS
_DAMPING = 2 * (np.pi * _FREQUENCIES.astype(np.float32)) ** 2
_CACHED = CACHE_ELEMENTS // (2 * _POINTS)
_OFFSETS = np.arange(_POINTS) - _POINTS // 2
# A transform times this is that of the cumulative sum, which then lacks only a ramp.
_SUMMING = np.append(0, -1 / np.expm1(-2j * np.pi * _FREQUENCIES[1:])).astype(np.complex64)
_RAMP = np.arange(1, _POINTS + 1, dtype=np.float32) / _POINTS
# A smaller probability needs a tilt, to rise above the rounding errors.
_SHALLOW = 2e-4
_GREATEST_WEIGHT = 20.0
# In lattice steps: weights that rounding would distort, and the least spread that it resolves.
_SMALL_WEIGHT, _LEAST_SPREAD = 3, 1.5
_TINY = 1e-300
# A tilt brings the mean within this many sigmas, and changes no rate by a greater logarithm.
_NEAR, _STEEPEST = 0.3, 180
# Entries this close to a whole number are one.
_WHOLE = 1e-6


@dataclass(frozen=True, eq=False)
class Ratio:
    """ln L₁/L₀ of two fitted hypotheses, as a function of the data, for each row.

    Up to a constant it is t = Σ nᵢ ln(μ₁ᵢ/μ₀ᵢ) + (p₁ - p₀)·(a - p₀). The entries n are Poisson with
    means μ, and the constraints' centres a are unit Gaussians about the pulls p. With the weights
    rounded to a fine lattice, a Fourier transform sums over all outcomes. Bins whose weights are
    too small for the lattice join the Gaussian term.

    In steps of that lattice, t has the distribution `null` or `signal`, and the data gave
    `observed`. Outcomes lie `count` apart. Weighted bins hold fractional entries, which are no
    outcome. Their ln p is interpolated: they lie a `fraction` of a `stride` beyond one.
    """

    null: _Sum
    signal: _Sum
    observed: FloatArray
    count: FloatArray
    stride: FloatArray
    fraction: FloatArray

    @classmethod
    def of(cls, means: FloatArray, pulls: FloatArray, entries: FloatArray) -> Ratio:
        """`means` (2, rows, bins) and `pulls` are of the two fits. The centres were seen at 0."""
        weights = np.log(means[1] + _TINY) - np.log(means[0] + _TINY)
        weights = weights.clip(-_GREATEST_WEIGHT, _GREATEST_WEIGHT)
        shift = pulls[1] - pulls[0]
        distance, fullest = np.vecdot(shift, shift), np.maximum(means.max(axis=0), entries)
        spread = np.sqrt(np.vecdot(fullest, weights**2) + distance)
        step = (16 * spread + 4 * np.abs(weights).max(axis=1) + 1e-100) / _POINTS
        weights /= step[:, None]
        small = weights * (np.abs(weights) < _SMALL_WEIGHT)
        variance = np.vecdot(means, small**2) + distance / step**2
        is_smooth = variance.min(axis=0) > _LEAST_SPREAD**2
        small *= is_smooth[:, None]
        jumps = np.rint(weights - small)
        drift = np.vecdot(means, small) + np.outer([0, 1], is_smooth * distance / step)
        null, signal = (
            _Sum(jumps, *each) for each in zip(means, drift, variance * is_smooth, strict=True)
        )
        observed = np.vecdot(entries, jumps + small) - is_smooth * np.vecdot(shift, pulls[0]) / step
        # If all events weigh the same, outcomes tie with the observed one. A tie counts against
        # rejection, and cutting halfway to the next count keeps it so under a small systematic.
        sizes = np.abs(jumps)
        first, second, third = (
            np.vecdot(fullest * sizes, x) for x in (jumps != 0, sizes, sizes**2)
        )
        count = np.where(second**2 > 0.999 * first * third, second / (first + _TINY), 1)
        return cls(null, signal, observed, count, *_between_outcomes(jumps, means[0], entries))

    def log_cls(self, quantiles: FloatArray | None = None) -> FloatArray:
        """ln [P₁(t ≤ x) / P₀(t ≤ x)], at the observed x or at these quantiles of P₀."""
        if quantiles is None:
            return self._at_observed(self._log_cls)
        return self._log_cls(np.rint(self.null.quantile(quantiles) / self.count) * self.count)

    def log_p(self) -> FloatArray:
        """ln P₀(t ≥ observed)."""
        return self._at_observed(lambda x: self.null.log_tails(x - self.count / 2)[1])

    def _log_cls(self, x: FloatArray) -> FloatArray:
        cut = x + self.count / 2
        return np.minimum(self.signal.log_below(cut) - self.null.log_below(cut), 0)

    def _at_observed(self, log_p: Callable[[FloatArray], FloatArray]) -> FloatArray:
        if not self.fraction.any():
            return log_p(self.observed)
        fewer = self.observed - self.fraction * self.stride
        return (1 - self.fraction) * log_p(fewer) + self.fraction * log_p(fewer + self.stride)


@dataclass(eq=False)
class _Sum:
    """In each row, t = Σ `jumps` × Poisson(`means`) + a Gaussian of mean `drift` and `variance`."""

    jumps: FloatArray
    means: FloatArray
    drift: FloatArray
    variance: FloatArray
    _below: tuple[FloatArray, FloatArray] | None = None

    def quantile(self, quantiles: FloatArray) -> FloatArray:
        first, below = self._distribution()
        return first + (below >= quantiles.astype(np.float32)[:, None]).argmax(axis=1)

    def log_below(self, cut: FloatArray) -> FloatArray:
        """ln P(t < cut)."""
        first, below = self._distribution()
        places = np.floor(cut - first).clip(0, _POINTS - 1).astype(np.int64)
        found = np.log(below[np.arange(len(cut)), places].clip(_SHALLOW / 2, 1), dtype=float)
        if len(deep := np.flatnonzero(found < math.log(_SHALLOW))):
            part = _Sum(self.jumps[deep], self.means[deep], self.drift[deep], self.variance[deep])
            found[deep] = part.log_tails(cut[deep])[0]
        return found

    def log_tails(self, cut: FloatArray) -> tuple[FloatArray, FloatArray]:
        """ln P(t < cut) and ln P(t > cut), from the distribution tilted to have its mean there."""
        jumps, means, drift, variance = self.jumps, self.means, self.drift, self.variance
        tilt, centre = _tilt(jumps, means, variance, cut - drift), np.floor(cut)
        logs, is_upper = tilt[:, None] * jumps, tilt > 0
        tilted = _Sum(jumps, means * np.exp(logs), drift + tilt * variance, variance)
        chances = tilted._inverted(centre + _OFFSETS[0], 1)
        chances *= (_OFFSETS > 0) == is_upper[:, None]
        untilt = np.exp(-np.abs(tilt[:, None] * _OFFSETS).clip(0, 40), dtype=np.float32)
        scale = np.vecdot(means, np.expm1(logs)) + tilt * (drift - centre + tilt * variance / 2)
        tail = np.log(np.maximum(np.vecdot(chances, untilt), _TINY, dtype=float)) + scale
        tail = np.minimum(tail, -1e-16)
        rest = np.log(-np.expm1(tail))
        return np.where(is_upper, rest, tail), np.where(is_upper, tail, rest)

    def _distribution(self) -> tuple[FloatArray, FloatArray]:
        """The first point of a lattice about the mean, and P(t ≤ each point), (rows, points)."""
        if self._below is None:
            first = np.rint(np.vecdot(self.means, self.jumps) + self.drift) + _OFFSETS[0]
            below = self._inverted(first, _SUMMING)
            below += _RAMP - below[:, -1:]
            self._below = first, below
        return self._below

    def _inverted(self, first: FloatArray, factor: Any) -> FloatArray:
        """The inverse transform of `factor` times the characteristic function of t - `first`.

        Its exponent needs double precision. Single precision then makes the rest much quicker.
        """
        found = np.empty((len(first), _POINTS), np.float32)
        for start in range(0, len(first), _CACHED):
            rows = slice(start, start + _CACHED)
            places = self.jumps[rows].astype(np.int64) & _POINTS - 1
            means = self.means[rows] * (places > 0)
            places += _POINTS * np.arange(len(places))[:, None]
            rates = np.bincount(places.ravel(), means.ravel(), len(places) * _POINTS)
            rates[::_POINTS] = -means.sum(axis=1)
            exponent = fft.rfft(rates.reshape(-1, _POINTS))
            sizes = exponent.real.astype(np.float32)
            sizes -= self.variance[rows, None].astype(np.float32) * _DAMPING
            np.exp(sizes.clip(-40, 0, out=sizes), out=sizes)  # Denormal numbers would be slow.
            turns = exponent.imag * (1 / (2 * np.pi))
            turns -= (self.drift - first)[rows, None] * _FREQUENCIES
            turns -= np.rint(turns)
            phases = np.multiply(turns, 2 * np.pi, dtype=np.float32)
            transform = np.empty(sizes.shape, np.complex64)
            np.multiply(sizes, np.cos(phases), out=transform.real)
            np.multiply(sizes, np.sin(phases), out=transform.imag)
            transform *= factor
            found[rows] = fft.irfft(transform)
        return cast(FloatArray, found)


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
    parts = (entries - np.floor(entries)) * (np.abs(entries - np.rint(entries)) > _WHOLE)
    leading = (parts * (1 - parts) * jumps**2).argmax(axis=1)
    stride = np.take_along_axis(jumps, leading[:, None], 1)
    sizes = np.divide(jumps, stride, out=np.zeros_like(jumps), where=stride != 0)
    return stride[:, 0], np.vecdot(parts, sizes * (sizes > np.where(means < 1, 0, 0.5))) % 1
