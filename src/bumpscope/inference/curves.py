"""A list of signals, sorted into curves against the mass."""

from __future__ import annotations

import numpy as np

from bumpscope.arrays import FloatArray, IntArray


def curves(masses: FloatArray, widths: FloatArray) -> list[IntArray]:
    """The signals' numbers by rising mass: one list for each width, or family of signals."""
    order = np.lexsort((widths, masses))
    kinds, is_repeated = np.unique(widths), (np.diff(masses[order]) == 0).any()
    are_mixed = is_repeated or np.count_nonzero(np.diff(widths[order])) >= len(kinds)
    if are_mixed and len(kinds) <= len(order) / 2:
        return [order[widths[order] == width] for width in kinds]
    # Widths that drift with the mass are told apart by where the masses start again, or by rank.
    parts = np.split(np.arange(len(order)), np.flatnonzero(np.diff(masses) <= 0) + 1)
    if min(map(len, parts)) > len(parts) and all(
        masses[p[0]] < masses[parts[0][-1]] for p in parts
    ):
        return parts
    ranks = np.arange(len(order)) - np.searchsorted(masses[order], masses[order])
    return [order[ranks == rank] for rank in np.unique(ranks)]
