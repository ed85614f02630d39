"""The optimum for a spectrum that drives c so high that rounding swamps the kernel's matrix.

A factor of the kernel keeps twice as many digits. With its singular values, every c is cheap.
"""

from collections.abc import Callable

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.log_gp.rbf import series_factor, series_terms

# Points of the first grid in each parameter, and the halvings of its step that follow.
_GRID, _HALVINGS = 16, 11


def maximise_carefully(
    positions: FloatArray,
    nodes: FloatArray,
    data: FloatArray,
    noise: FloatArray,
    low: FloatArray,
    high: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """(ln c, ln ℓ) and the posterior mean at `positions`, for each row of `data` at the `nodes`."""
    middle = (positions[0] + positions[-1]) / 2
    terms = max(series_terms(positions, low[1]), len(nodes))
    whiten = np.linalg.inv(np.linalg.cholesky(noise))
    whitened = whiten @ data[..., None]

    def decomposed(log_lengths: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        factor = whiten @ series_factor(nodes - middle, log_lengths, terms)
        left, sizes, right = np.linalg.svd(factor, full_matrices=False)
        return (left.mT @ whitened)[..., 0], sizes, right

    def best_amplitude(parts: FloatArray, sizes: FloatArray) -> tuple[FloatArray, FloatArray]:
        def cost(log_amplitudes: FloatArray) -> FloatArray:
            variances = np.exp(log_amplitudes)[..., None] * sizes**2
            return np.sum(np.log1p(variances) + parts**2 / (1 + variances), axis=-1)

        return _minimise(cost, low[0], high[0], sizes.shape[:-1])

    log_lengths, _ = _minimise(
        lambda each: best_amplitude(*decomposed(each)[:2])[1], low[1], high[1], (len(data),)
    )
    parts, sizes, right = decomposed(log_lengths)
    log_amplitudes = best_amplitude(parts, sizes)[0]
    gains = sizes / (sizes**2 + np.exp(-log_amplitudes)[:, None])
    coefficients = right.mT @ (gains * parts)[..., None]
    means = series_factor(positions - middle, log_lengths, terms) @ coefficients
    return np.column_stack([log_amplitudes, log_lengths]), means[..., 0]


def _minimise(
    cost: Callable[[FloatArray], FloatArray], low: float, high: float, shape: tuple[int, ...]
) -> tuple[FloatArray, FloatArray]:
    """Where each of an array of costs is least, and that cost. `cost` takes (trials, *shape).

    It is nested in itself, where the overhead of SciPy's elementwise search would dominate.
    """
    grid, step = np.linspace(low, high, _GRID, retstep=True)
    tried = np.add.outer(grid, np.zeros(shape))
    costs = cost(tried)
    for _ in range(_HALVINGS + 1):
        found, least = np.take_along_axis(tried, costs.argmin(axis=0)[None], 0), costs.min(axis=0)
        step /= 2
        beside = np.clip(np.concatenate([found - step, found + step]), low, high)
        tried, costs = np.concatenate([found, beside]), np.concatenate([least[None], cost(beside)])
    return found[0], least
