"""The RBF kernel as a factor, which keeps twice as many digits as its matrix."""

import math

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.compiled import kernel


def rbf_factor(positions: FloatArray, point: FloatArray, floor: float) -> FloatArray:
    """F, (positions, rank), with F Fᵀ = c × RBF(ℓ) but for variances below `floor`."""
    terms, half = series_terms(positions, point[1]), np.ptp(positions) / 2
    # The leading combinations of the series are found on a few points.
    sample = series_factor(np.linspace(-half, half, 2 * terms), point[0], point[1], terms)
    axes, sizes, _ = np.linalg.svd(sample, full_matrices=False)
    kept = axes[:, : max(np.count_nonzero(sizes**2 > floor), 1)]
    return series_factor(positions - positions[0] - half, point[0], point[1], terms).T @ kept


@kernel
def series_factor(
    offsets: FloatArray, log_amplitude: float, log_length: float, terms: int
) -> FloatArray:
    """F, (terms, offsets), with Fᵀ F = c × RBF(ℓ), from the power series of exp(x x' / ℓ²).

    `offsets` are x, from the middle of the range.
    """
    factor, rate = np.empty((terms, len(offsets))), math.exp(-log_length)
    for place in range(len(offsets)):
        factor[0, place] = math.exp((log_amplitude - (offsets[place] * rate) ** 2) / 2)
    for power in range(1, terms):
        for place in range(len(offsets)):
            ratio = offsets[place] * rate / math.sqrt(power)
            factor[power, place] = factor[power - 1, place] * ratio
    return factor


def series_terms(positions: FloatArray, log_length: float) -> int:
    """Enough for double precision in the factor."""
    farthest = np.ptp(positions) / 2 / math.exp(log_length)
    return math.ceil(farthest**2 + 10 * farthest + 12)
