"""Features as small whole numbers, and entropies of their weighted counts."""

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.features.inputs.table import glance


def quantile_codes(values: FloatArray, bins: int) -> np.ndarray:
    """Each value's bin among at most `bins` (up to 255); missing values have the code `bins`.

    Bins hold about equally many events. A value that fills a bin has one to itself, and so has
    each value of a column with few.
    """
    known = glance(values)
    levels, counts = np.unique(known[~np.isnan(known)], return_counts=True)
    edges = levels[1:]
    if len(levels) > bins:
        # Capping the counts leaves the bins that a common value cannot use to the other values.
        capped = np.minimum(counts, counts.sum() / bins)
        middles = (np.cumsum(capped) - capped / 2) * (bins / capped.sum())
        edges = edges[np.diff(middles.astype(int)) > 0]
    codes = np.searchsorted(edges, values, side="right").astype(np.uint8)
    codes[np.isnan(values)] = bins
    return codes


def entropy(codes: np.ndarray, weights: FloatArray | None = None) -> tuple[float, float]:
    """The entropy of the codes in nats, and how far a finite sample leaves it too low.

    The second is Miller and Madow's term, widened to weights: the sum over cells of var(p) / 2p.
    """
    counts = np.bincount(codes, weights)
    squares = counts if weights is None else np.bincount(codes, weights**2)
    filled = counts > 0
    counts, squares = counts[filled], squares[filled]
    total = counts.sum()
    shares = counts / total
    shortfall = np.sum((1 - shares) * squares / np.maximum(counts, np.sqrt(squares))) / (2 * total)
    return float(-shares @ np.log(shares)), float(shortfall)


def mutual_information(
    first: np.ndarray, second: np.ndarray, weights: FloatArray | None = None
) -> float:
    """I = H(first) + H(second) - H(both), in nats, less its bias and within its bounds."""
    apart = entropy(first, weights), entropy(second, weights)
    return shared_entropy(*apart, entropy(joint_codes(first, second), weights))


def shared_entropy(*entropies: tuple[float, float]) -> float:
    """The mutual information, from `entropy` of each of two variables and then of both."""
    first, second, both = entropies
    return float(np.clip(sum(first) + sum(second) - sum(both), 0, min(first[0], second[0])))


def joint_codes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first.astype(np.uint16) * (int(second.max()) + 1) + second
