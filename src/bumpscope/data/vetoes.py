"""Which masses lie in a veto, and which are left to scan."""

from collections.abc import Iterable, Sequence

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray, IntArray, runs
from bumpscope.data.masks import Mask, windows
from bumpscope.errors import InputError
from bumpscope.spectrum import Spectrum


def in_veto(spectra: Sequence[Spectrum], masses: FloatArray) -> BoolArray:
    """Marks the masses that are vetoed in every channel that covers them."""
    vetoed, is_open = np.zeros((2, len(masses)), bool)
    for spectrum in spectra:
        # On the edge of a veto a mass is still open.
        bins = [np.searchsorted(spectrum.edges, masses, side) for side in ("left", "right")]
        vetoed |= np.pad(spectrum.vetoed, 1)[bins].any(axis=0)
        is_open |= np.pad(~spectrum.vetoed, 1)[bins].any(axis=0)
    return vetoed & ~is_open


def stretches(spectra: Sequence[Spectrum], masses: FloatArray) -> IntArray:
    """A number for each mass, which is the same for those with no veto between them."""
    centres = np.sort(np.concatenate([each.centres[each.vetoed] for each in spectra]))
    return np.searchsorted(centres[in_veto(spectra, centres)], masses)


def open_ranges(spectra: Sequence[Spectrum], mass_range: Mask) -> list[tuple[float, float]]:
    """One (low, high), several or by default all masses, without those that are `in_veto`."""
    if all(each.vetoed.all() for each in spectra):
        raise InputError("every bin is vetoed, so there is no mass to test; narrow the veto")
    if not len(wanted := windows(mass_range, "mass_range")):
        wanted = np.array([[-np.inf, np.inf]])
    borders = [each.edges[np.append([0, -1], runs(each.vetoed))] for each in spectra]
    cuts = np.unique(np.concatenate([wanted.ravel(), *borders]))
    lows, highs = cuts[:-1], cuts[1:]
    is_wanted = ((lows[:, None] >= wanted[:, 0]) & (highs[:, None] <= wanted[:, 1])).any(axis=1)
    if not (kept := is_wanted & ~in_veto(spectra, (lows + highs) / 2)).any():
        raise InputError(f"every mass of mass_range {mass_range} is vetoed")
    return [(low, high) for low, high in cuts[runs(kept)].tolist()]


def blinded_bins(spectra: Iterable[Spectrum]) -> BoolArray:
    """Those that unblinding would bring into use, with the channels end to end."""
    return np.concatenate([each.blinded & ~each.vetoed for each in spectra])
