"""One exact p-value from several statistics."""

from collections.abc import Callable

import numpy as np

from bumpscope.arrays import FloatArray

_BLOCK = 1000


def combined_p_value(
    statistics: Callable[[np.ndarray], FloatArray],
    observed: np.ndarray,
    draw: Callable[[int], np.ndarray],
    trials: int,
) -> float:
    """The smallest p-value of several statistics, itself calibrated on the same random trials.

    `draw(n)` stacks n tables like `observed`, as they would be under the symmetry, and `statistics`
    turns such a stack into an array of shape (statistics, n). The data count as one more trial, so
    P(p ≤ α) ≤ α at any number of events and of trials.
    """
    blocks = [statistics(observed[None])]
    blocks += [statistics(draw(min(_BLOCK, trials - done))) for done in range(0, trials, _BLOCK)]
    # Rounded, so that equal tables tie however their sums were ordered.
    values = np.round(np.hstack(blocks), 8)
    at_least = [len(row) - np.searchsorted(np.sort(row), row) for row in values]
    rank = np.min(at_least, axis=0)
    # Each statistic has a trial at its top, so ranks tie. The furthest from its mean wins.
    spreads = np.maximum(values.std(axis=1, keepdims=True), 1e-6)
    distance = np.max((values - values.mean(axis=1, keepdims=True)) / spreads, axis=0)
    return float(np.mean((rank < rank[0]) | ((rank == rank[0]) & (distance >= distance[0]))))
