"""An exact test of whether two values of each event may be swapped.

If they may, then given the unordered pairs, which of the two is the larger is a fair coin in each
event. So in each cell of the folded plane the excess of one side is binomial, whatever the shape.
"""

import numpy as np
from scipy.linalg import orth

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.features.symmetries.combination import combined_p_value

GRID = 32


def swap_p_value(a: FloatArray, b: FloatArray, swaps: int, rng: np.random.Generator) -> float:
    """In cells of (larger value, smaller value), whose edges no swap changes."""
    edges = np.quantile(np.concatenate([a, b]), np.arange(1, GRID) / GRID)
    a, b = a[a != b], b[a != b]
    if not len(a):
        return 1.0
    larger, smaller = np.searchsorted(edges, [np.maximum(a, b), np.minimum(a, b)])
    cells, places, events = np.unique(
        GRID * larger + smaller, return_inverse=True, return_counts=True
    )
    families = _families(cells // GRID, cells % GRID, events)

    def statistics(excess: np.ndarray) -> FloatArray:
        pulls = excess / np.sqrt(events)
        projected = [np.sum((pulls @ basis) ** 2, axis=1) for basis in families]
        return np.array([*projected, np.sum(pulls**2, axis=1)])

    def draw(count: int) -> np.ndarray:
        return 2 * rng.binomial(events, 0.5, (count, len(events))) - events

    return combined_p_value(statistics, 2 * np.bincount(places, a > b) - events, draw, swaps)


def _families(larger: IntArray, smaller: IntArray, events: IntArray) -> list[FloatArray]:
    """Orthonormal patterns of asymmetry: shifts and scales, smooth shapes, and blocks."""
    u, v = ((2 * index + 1) / GRID - 1 for index in (larger, smaller))
    shift, scale = u - v, u**2 - v**2
    smooth = [u**i * v**j for i in range(4) for j in range(4 - i)]
    families = [[shift], [scale], [shift, scale, u**3 - v**3, u**4 - v**4], smooth]
    for width in (GRID // 4, GRID // 8):
        block = GRID * (larger // width) + smaller // width
        families.append([block == each for each in np.unique(block)])
    return [orth(np.array(each).T * np.sqrt(events)[:, None], 1e-9) for each in families]
