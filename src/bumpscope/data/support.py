"""Finding bins that no density describes: emptied by a cut, or holding the overflow."""

import numpy as np
from scipy.special import betainc

from bumpscope.arrays import BoolArray, FloatArray, runs
from bumpscope.spectrum import Spectrum
from bumpscope.summary import span

# An empty bin beside this many entries has a chance of about 1e-9.
_FULL = 20
# What is less likely than this is no accident.
_CHANCE = 1e-6


def dead_bins(spectrum: Spectrum) -> BoolArray:
    """Runs of empty bins that end abruptly in filled ones, and a last bin far above the rest.

    A bin at the border of a gap may be only partly filled, and is left out with it.
    """
    seen = np.flatnonzero(spectrum.usable)
    entries = spectrum.counts()[seen]
    dead = np.zeros(len(spectrum), bool)
    plateau = max(int(np.count_nonzero(entries)) // 4, min(len(entries) // 4, 10), 4)
    for first, end in runs(entries == 0).tolist():
        sides = [side for side in (entries[:first][::-1], entries[end:]) if len(side)]
        inside = len(sides) == 2
        is_unlikely = _cannot_be_empty if inside else _cannot_end
        if sides and (_is_cut(sides, plateau) or all(is_unlikely(end - first, s) for s in sides)):
            dead[seen[first - inside : end + inside]] = True
    if len(seen) > 4 and spectrum.usable[-5:].all():
        dead[-1] |= _is_overflow(entries[-5:], (spectrum.widths / spectrum.weights)[-5:])
    return dead


def describe_dead(spectrum: Spectrum, dead: BoolArray) -> list[str]:
    notes = []
    for run in runs(dead):
        where = span(spectrum.edges[run], spectrum.unit)
        if spectrum.values()[slice(*run)].all():
            notes.append(f"the last bin, from {where}, seems to hold the overflow, and is not used")
        else:
            notes.append(f"the bins from {where} are cut off, and are not used")
    return notes


def _is_cut(sides: list[FloatArray], plateau: int) -> bool:
    """The filled side must go on for a while, or a peak in an empty tail would pass for it."""
    is_abrupt = all(side[:2].max() >= _FULL for side in sides)
    return is_abrupt and any(len(side) >= plateau and side[:plateau].min() >= 3 for side in sides)


def _cannot_be_empty(length: int, side: FloatArray) -> bool:
    """Whether a gap is too long for the level of the bins on this side, which are no peak's."""
    if not side[:2].any() or len(near := side[: max(length, 8)]) < 4:
        return False
    level = min(float(np.quantile(near, 0.3)), 1.5 * side[:2].max())
    return (len(near) / (len(near) + length)) ** (len(near) * level) < _CHANCE


def _cannot_end(length: int, side: FloatArray) -> bool:
    """Whether the first bins of an empty end are too empty for any fall in the bins beside it."""
    expected = []
    for size in (2, 4):
        near, far = side[:size].mean(), side[size : 2 * size].sum() / size
        fall = (near / max(near, far)) ** (1 / size)
        expected.append(
            min(near, far) * np.sum(fall ** (np.arange(min(length, 6)) + (size + 1) / 2))
        )
    return bool(min(expected) > -np.log(_CHANCE))


def _is_overflow(entries: FloatArray, sizes: FloatArray) -> bool:
    """Whether the last bin holds over twice what any rise of the bins before it leads to."""
    far, near, last = np.add.reduceat(entries, [0, 2, 4])
    far_size, near_size, size = np.add.reduceat(sizes, [0, 2, 4])
    share = 2 * size * max((near + 1) / near_size / ((far + 1) / far_size), 1)
    return bool(last and betainc(last, near + 1, share / (share + near_size)) < _CHANCE)
