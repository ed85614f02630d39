"""A list of signals, sorted into curves against the mass."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.signals.signal import Shapes


def given_widths(
    signals: Sequence[Shapes], masses: FloatArray, widths: FloatArray
) -> tuple[str, FloatArray]:
    """The kind of width that tells the signals of one mass apart with the fewest values, and those.

    Failing that it is their `widths`, which are sigma / mass of the whole core.
    """
    kinds = []
    for symbol, name in (("Γ", "natural_width"), ("σ", "width")):
        own = np.array([max(getattr(shape, name, 0) for shape in each) for each in signals])
        for kind, values in ((f"{symbol} / m", own), (symbol, own * np.abs(masses))):
            rounded = np.array([float(f"{each:.10g}") for each in values.tolist()])
            kinds += [(len(set(rounded)), kind, rounded)] if own.all() else []
    for count, kind, values in sorted(kinds, key=lambda each: each[0]):
        are_apart = len(set(zip(masses, values, strict=True))) == len(masses)
        if are_apart and count <= np.unique(masses, return_counts=True)[1].max():
            return kind, values
    return "", widths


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
