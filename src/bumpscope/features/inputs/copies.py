"""Finding the rows that are copies of one event.

Oversampling, overlapping files and a grid of signal parameters all repeat events, whole or with a
column or two changed. A classifier that meets one copy in training knows the others by heart.
Rows of flags and counts also agree, but by chance, and those are separate events.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.features.inputs.table import Columns, glance, with_nan

# Copies that differ in fewer columns than this agree in at least one of so many sets of columns.
_SETS = 3
# A value that such a share of the rows have is a default or a category, and identifies no event.
_COMMON = 0.05
# The most rows that may be expected to match a given one by chance.
_CHANCE_MATCHES = 0.03
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def origins_of(columns: Columns, placeholders: Sequence[float]) -> IntArray | None:
    """A number for each row that its copies share, or None if no row has a copy."""
    rows = len(next(iter(columns.values())))
    keys = np.zeros((_SETS, rows), np.uint64)
    for place, values in enumerate(columns.values()):
        key = keys[place % _SETS]
        key ^= values.astype(np.float64).view(np.uint64)
        key *= _MIXER
        key ^= key >> np.uint64(32)
    pairs = np.hstack([_neighbours(key) for key in (keys.sum(axis=0), *keys[: len(columns)])])
    if pairs.size:
        pairs = pairs[:, _are_copies(columns, placeholders, pairs)]
    if not pairs.size:
        return None
    links = coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), (rows, rows))
    return connected_components(links, directed=False)[1].astype(np.int64)


def _neighbours(key: np.ndarray) -> IntArray:
    """Pairs of rows, shape (2, pairs), that chain together those of equal key."""
    ordered = np.sort(key)
    same = np.flatnonzero(ordered[1:] == ordered[:-1])
    order = np.argsort(key) if len(same) else same
    return np.array([order[same], order[same + 1]])


def _are_copies(columns: Columns, placeholders: Sequence[float], pairs: IntArray) -> BoolArray:
    """Two rows are copies if they agree in most columns, and chance cannot explain it."""
    agreeing, log_chance = np.zeros((2, pairs.shape[1]))
    for values in columns.values():
        first, second = with_nan(values[pairs], placeholders)
        known = with_nan(glance(values), placeholders)
        common, chance = _coincidence(known)
        agreeing += (first == second) | (np.isnan(first) & np.isnan(second))
        log_chance += np.log(chance) * ((first == second) & ~np.isin(first, common))
    return (agreeing > len(columns) / 2) & (log_chance < np.log(_CHANCE_MATCHES / len(values)))


def _coincidence(values: FloatArray) -> tuple[FloatArray, float]:
    """A column's common values, and the chance that two events agree in any other.

    That chance is the density times the step in which the values are stored. Unlike the share of
    rows that do agree, it does not grow when events are copied.
    """
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    common = (counts > max(_COMMON * len(values), 10)) | (levels == 0)
    rare, counts = levels[~common], counts[~common]
    if len(rare) < 2:
        return levels, 1.0
    # Files written in different precisions give one step of a coarse column two close values.
    rounding = np.finfo(np.float32).eps * np.maximum(np.abs(rare[1:]), np.median(np.abs(rare)))
    gaps = np.diff(rare)
    gaps = gaps[gaps > rounding] if np.any(gaps > rounding) else gaps
    agreement = np.sum((counts / counts.sum()) ** 2)
    return levels[common], float(agreement * gaps.min() / np.median(gaps))
