"""Adding events to bins, several times faster than NumPy's search or sort of them."""

import numpy as np

from bumpscope.arrays import FloatArray, IntArray

_CELLS = 2**14
# So many events at a time stay in the processor's cache.
_BLOCK = 2**15


def tally(masses: np.ndarray, edges: FloatArray, weights: FloatArray | None = None) -> FloatArray:
    """Rows of entries, weights and squared weights; without `weights`, one row for all three.

    Each has the events below the bins, then the bins, the events above, and those that are NaN.
    """
    # In the precision of the masses, so that float32's 3.6 is not below 3.6.
    bounds = np.append(edges, np.nan).astype(np.float32 if masses.dtype == np.float32 else float)
    bounds[-2] = np.nextafter(bounds[-2], np.inf)
    # A cell that holds no edge lies in one bin. Only the events in the others need a search.
    split = _cells(bounds, edges)
    place_of_cell = np.searchsorted(split, np.arange(split[-1] + 1))
    place_of_cell[split] = -1
    totals = np.zeros((1 if weights is None else 3, len(bounds) + 1))
    step = max(_BLOCK, 4 * len(edges))
    for start in range(0, len(masses), step):
        block = slice(start, start + step)
        places = place_of_cell.take(_cells(masses[block], edges))
        doubtful = np.flatnonzero(places < 0)
        places[doubtful] = np.searchsorted(bounds, masses[block][doubtful], side="right")
        amounts = [None] if weights is None else [None, weights[block], weights[block] ** 2]
        totals += [np.bincount(places, each, totals.shape[1]) for each in amounts]
    return totals


@np.errstate(all="ignore")
def _cells(masses: np.ndarray, edges: FloatArray) -> IntArray:
    """Equal steps of mass, which never fall as it rises. Each outside, and NaN, is one more."""
    steps = np.subtract(masses, edges[0], dtype=float)
    steps *= _CELLS / (edges[-1] - edges[0])
    steps += 2
    return np.fmin(steps.clip(0, _CELLS + 4, out=steps), _CELLS + 5, out=steps).astype(np.intp)
