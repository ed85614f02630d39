"""Which masses lie in a veto."""

from collections.abc import Sequence

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray, IntArray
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
