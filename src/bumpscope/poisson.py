"""Poisson tail probabilities as logarithms, which never underflow, and their significances."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bumpscope.arrays import FloatArray

# SciPy's incomplete gamma function underflows in the far tail, and beyond 4.5 sigma it stops its
# series too early at large means. Past this many sigma a short continued fraction takes over.
_FAR_SIGMA = 3.5
_FRACTION_TERMS = 60


def z_from_log_p(log_p: ArrayLike) -> FloatArray:
    """The one-sided Gaussian significance, which is negative for p above 1/2."""
    return 0.0 - special.ndtri_exp(log_p)


def log_p_from_z(z: ArrayLike) -> FloatArray:
    """The natural logarithm of the one-sided Gaussian tail."""
    return special.log_ndtr(np.negative(z))


def p_from_log_p(log_p: float) -> float:
    """The p-value, or the smallest normal float where it would underflow to 0."""
    return max(float(np.exp(log_p)), float(np.finfo(float).tiny))


def p_from_z(z: float) -> float:
    """The one-sided Gaussian tail, which is never 0."""
    return p_from_log_p(float(log_p_from_z(z)))


def log_tail(counts: ArrayLike, mean: ArrayLike, upper: Any = True) -> FloatArray:
    """ln P(X ≥ counts) where `upper`, and elsewhere ln P(X ≤ counts), for X ~ Poisson(mean).

    Counts need not be whole.
    """
    n, mu = np.broadcast_arrays(np.asarray(counts, float), np.asarray(mean, float))
    p = np.where(upper, np.where(n > 0, special.gammainc(n, mu), 1), special.gammaincc(n + 1, mu))
    with np.errstate(divide="ignore"):
        log_p = np.asarray(np.log(p))
    far = (mu > 0) & (np.where(upper, n - mu, mu - n) > _FAR_SIGMA * np.sqrt(mu))
    log_p[far] = _log_far_tail(n[far], mu[far])
    return log_p


def bin_significance(
    values: ArrayLike, expected: ArrayLike, weights: ArrayLike | None = None
) -> FloatArray:
    """The significance of each bin: positive for an excess and negative for a deficit.

    A bin is `weights` × Poisson(`expected` / `weights`). Where its tail probability is above 1/2
    it agrees with the expectation, and gets 0.
    """
    scale = 1.0 if weights is None else np.asarray(weights, float)
    counts, mean = np.asarray(values, float) / scale, np.asarray(expected, float) / scale
    log_p = log_tail(counts, mean, upper=counts > mean)
    return np.sign(counts - mean) * np.maximum(z_from_log_p(log_p), 0) + 0.0


def _log_far_tail(n: FloatArray, mu: FloatArray) -> FloatArray:
    """ln P of `n` or any count further from the mean."""
    gap, is_deficit = np.abs(n - mu), n < mu
    fraction = gap + (1 + is_deficit) * _FRACTION_TERMS
    for term in range(_FRACTION_TERMS, 0, -1):
        above = term * np.where(is_deficit, n + 1 - term, mu)
        fraction = gap + (1 + is_deficit) * (term - 1) + above / fraction
    # A deviance and Stirling's series, because n ln μ and ln n! cancel at large counts.
    large = np.maximum(n, 100)
    stirling = np.log(2 * np.pi * large) / 2 + (1 - 1 / (30 * large**2)) / (12 * large)
    deviance = large * np.log1p((large - mu) / mu) - (large - mu)
    log_pmf = np.where(n < 100, n * np.log(mu) - mu - special.gammaln(n + 1), -deviance - stirling)
    return log_pmf + np.log(np.maximum(n, mu) / fraction)
