"""The compiled local p-value of one window, as t = −ln p.

The scans compile these functions in, so after a change here remove numba's cached `*.nbi` files.
"""

import math

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.compiled import kernel

_PRECISION = 1e-10
_MAX_TERMS = 1_000_000
_TERMS_PER_CHECK = 8


@kernel
def deviation(count: float, mean: float, dispersion: float) -> float:
    """−ln P(X ≥ count) above the mean, and −ln P(X ≤ count) below it.

    X is Poisson, and its mean is gamma-distributed with relative variance `dispersion`.
    """
    if count == mean or mean <= 0:
        return 0.0
    if dispersion * mean < 1e-12:
        return _poisson_deviation(count, mean)
    shape = 1 / dispersion
    x, y = mean / (mean + shape), shape / (mean + shape)
    if count > mean:
        return _beta_deviation(count, shape, x, y, (count - mean) * y)
    return _beta_deviation(shape, count + 1, y, x, (mean - count - 1) * y)


@kernel
def deviations(counts: FloatArray, means: FloatArray, dispersions: FloatArray) -> FloatArray:
    found = np.empty(len(counts))
    for index in range(len(found)):
        found[index] = deviation(counts[index], means[index], dispersions[index])
    return found


@kernel
def sigma_below(t: float) -> float:
    """A significance just below that of p = exp(−t) (Abramowitz and Stegun, 26.2.23)."""
    if t < math.log(2):
        return -math.inf
    s = math.sqrt(2 * t)
    correction = (2.515517 + s * (0.802853 + s * 0.010328)) / (
        1 + s * (1.432788 + s * (0.189269 + s * 0.001308))
    )
    return s - correction - 0.01 if s > 38 else s - correction - 0.001


@kernel
def _poisson_deviation(count: float, mean: float) -> float:
    """The continued fractions of `bumpscope.poisson`, summed forwards until they settle."""
    if count == 0:
        return mean
    gap = abs(count - mean)
    step, factor, fall = (1.0, mean, 0.0) if count > mean else (2.0, count + 1, 1.0)
    top, bottom, last_top, last_bottom = gap, 1.0, 1.0, 0.0
    term, fraction = 0.0, 0.0
    while abs(top - fraction) > _PRECISION * top and term < _MAX_TERMS:
        fraction = top
        for _ in range(_TERMS_PER_CHECK):
            term += 1
            a, b = term * (factor - fall * term), gap + step * term
            top, last_top = b * top + a * last_top, top
            bottom, last_bottom = b * bottom + a * last_bottom, bottom
        scale = 1 / bottom
        top, bottom, last_top, last_bottom = top * scale, 1.0, last_top * scale, last_bottom * scale
    prefactor = top * math.sqrt(2 * math.pi * count) / max(count, mean)
    return _half_deviance(count, mean, count - mean) + _stirling(count) + math.log(prefactor)


@kernel
def _beta_deviation(a: float, b: float, x: float, y: float, gap: float) -> float:
    """−ln I_x(a, b), with y = 1 − x and gap = ay − bx (DiDonato and Morris's fraction)."""
    fraction = upper = a * (gap + 1) / (a + 1)
    lower = 0.0
    for m in range(1, _MAX_TERMS):
        shared = m * (b - m) * x / (a + 2 * m - 1)
        top = shared * (a + m - 1) * (a + b + m - 1) * x / (a + 2 * m - 1)
        bottom = m + shared + (a + m) * (gap + 1 + m * (1 + y)) / (a + 2 * m + 1)
        upper, lower = bottom + top / upper, 1 / (bottom + top * lower)
        fraction *= upper * lower
        if abs(upper * lower - 1) < _PRECISION / 10:
            break
    deviance = _half_deviance(a, (a + b) * x, gap) + _half_deviance(b, (a + b) * y, -gap)
    stirling = _stirling(a) + _stirling(b) - _stirling(a + b)
    return deviance + stirling + math.log(fraction * math.sqrt(2 * math.pi * (a + b) / (a * b)))


@kernel
def _half_deviance(count: float, mean: float, gap: float) -> float:
    if abs(gap) < 1e-3 * mean:
        return count * math.log1p(gap / mean) - gap
    return count * math.log(count / mean) - gap


@kernel
def _stirling(n: float) -> float:
    """What Stirling's formula leaves out of ln n!."""
    if n < 8:
        return math.lgamma(n + 1) - (n + 0.5) * math.log(n) + n - math.log(2 * math.pi) / 2
    square = 1 / (n * n)
    return (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square / 1680))) / n
