"""An exact test of whether two values of each event may be swapped.

If they may, then given the unordered pairs, which of the two is the larger is a fair coin in each
event. So in each cell of the folded plane the excess of one side is binomial, whatever the shape.
"""

from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.features.symmetries.combination import combined_p_value

GRID = 32


@dataclass(frozen=True)
class Folded:
    """Cells of (larger value, smaller value), with their events and the excess where a > b."""

    larger: IntArray
    smaller: IntArray
    events: IntArray
    excess: IntArray

    @classmethod
    def of(cls, a: FloatArray, b: FloatArray) -> "Folded":
        """The edges are quantiles of both values together, which no swap changes."""
        edges = np.quantile(np.concatenate([a, b]), np.arange(1, GRID) / GRID)
        a, b = a[a != b], b[a != b]
        cell = GRID * np.searchsorted(edges, np.maximum(a, b)) + np.searchsorted(
            edges, np.minimum(a, b)
        )
        events = np.bincount(cell, minlength=GRID**2)
        excess = 2 * np.bincount(cell[a > b], minlength=GRID**2) - events
        filled = np.flatnonzero(events)
        return cls(filled // GRID, filled % GRID, events[filled], excess[filled])


def swap_p_value(folded: Folded, swaps: int, rng: np.random.Generator) -> float:
    if len(folded.events) == 0:
        return 1.0
    families = _families(folded)

    def statistics(excess: np.ndarray) -> FloatArray:
        pulls = excess / np.sqrt(folded.events)
        projected = [np.sum((pulls @ basis) ** 2, axis=1) for basis in families]
        return np.array([*projected, np.sum(pulls**2, axis=1)])

    def draw(count: int) -> np.ndarray:
        return 2 * rng.binomial(folded.events, 0.5, (count, len(folded.events))) - folded.events

    return combined_p_value(statistics, folded.excess, draw, swaps)


def _families(folded: Folded) -> list[FloatArray]:
    """Orthonormal patterns of asymmetry: shifts and scales, smooth shapes, and blocks."""
    u, v = ((2 * index + 1) / GRID - 1 for index in (folded.larger, folded.smaller))
    shift, scale = u - v, u**2 - v**2
    smooth = [u**i * v**j for i in range(4) for j in range(4 - i)]
    families = [[shift], [scale], [shift, scale, u**3 - v**3, u**4 - v**4], smooth]
    for width in (GRID // 4, GRID // 8):
        block = GRID * (folded.larger // width) + folded.smaller // width
        families.append([block == each for each in np.unique(block)])
    return [
        _orthonormal(np.array(family).T * np.sqrt(folded.events)[:, None]) for family in families
    ]


def _orthonormal(patterns: FloatArray) -> FloatArray:
    basis, sizes, _ = np.linalg.svd(patterns, full_matrices=False)
    return basis[:, sizes > 1e-9 * sizes.max()]
