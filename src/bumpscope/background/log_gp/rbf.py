"""The RBF kernel, as a matrix and as a factor."""

import math

import numpy as np
from scipy.special import gammaln

from bumpscope.arrays import FloatArray


def rbf(
    rows: FloatArray,
    columns: FloatArray,
    log_amplitude: FloatArray | float,
    log_length: FloatArray | float,
) -> FloatArray:
    """c × RBF(ℓ), (..., rows, columns), for each of the parameters' values."""
    rate = np.exp(-2 * np.asarray(log_length))[..., None, None] / 2
    squares = (rows[:, None] - columns) ** 2
    return np.exp(np.asarray(log_amplitude)[..., None, None] - rate * squares)


def rbf_factor(positions: FloatArray, point: FloatArray, floor: float) -> FloatArray:
    """F, (positions, rank), with F Fᵀ = c × RBF(ℓ) but for variances below `floor`."""
    terms, half = series_terms(positions, point[1]), np.ptp(positions) / 2
    # The leading combinations of the series are found on a few points.
    sample = series_factor(np.linspace(-half, half, 2 * terms), point[1], terms)
    _, sizes, axes = np.linalg.svd(sample * math.exp(point[0] / 2), full_matrices=False)
    kept = axes[: max(np.count_nonzero(sizes**2 > floor), 1)] * math.exp(point[0] / 2)
    return series_factor(positions - positions[0] - half, point[1], terms) @ kept.T


def series_factor(offsets: FloatArray, log_length: FloatArray | float, terms: int) -> FloatArray:
    """F, (..., offsets, terms), with F Fᵀ = RBF(ℓ), from the power series of exp(x x' / ℓ²).

    `offsets` are x, from the middle of the range.
    """
    lengths, powers = np.exp(log_length), np.arange(terms)
    x = offsets[:, None] / np.reshape(lengths, (*np.shape(lengths), 1, 1))
    sizes = np.exp(powers * np.log(np.abs(x) + 1e-300) - (x**2 + gammaln(powers + 1)) / 2)
    return np.where((x < 0) & (powers % 2 == 1), -sizes, sizes)


def series_terms(positions: FloatArray, log_length: float) -> int:
    """Enough for double precision in the factor."""
    farthest = np.ptp(positions) / 2 / math.exp(log_length)
    return math.ceil(farthest**2 + 10 * farthest + 12)
