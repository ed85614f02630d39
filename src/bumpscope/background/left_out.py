"""The peaks that the other models keep out of their tuning, and of their toys."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from bumpscope.arrays import BoolArray
from bumpscope.background.gaussian_process import GaussianProcess
from bumpscope.background.peaks import FittedPeak
from bumpscope.data.masks import Mask, describe_peak, masked_bins
from bumpscope.errors import InputError
from bumpscope.spectrum import Spectrum


@dataclass(frozen=True, eq=False)
class LeftOut:
    """`masked` marks the bins of the user's mask, and `bins` adds `peaks`, at most `sigmas` out."""

    spectrum: Spectrum
    masked: BoolArray
    peaks: tuple[FittedPeak, ...] = ()
    sigmas: float = math.inf

    @staticmethod
    def only(spectrum: Spectrum, mask: Mask) -> LeftOut:
        return LeftOut(spectrum, masked_bins(spectrum, mask))

    @staticmethod
    def with_peaks(spectrum: Spectrum, mask: Mask, least_bins: int) -> LeftOut:
        """The default Gaussian process finds them: a stiffer model would report its own misfit.

        They have no rivals, since the user vouches for the form of the background.
        """
        plain = LeftOut.only(spectrum, mask)
        try:
            smooth = GaussianProcess(mask=mask).prepare(spectrum)
        except InputError:  # Too few bins to tell a peak from the background.
            return plain
        peaks = tuple(
            replace(p, claims=FittedPeak.claims, rival="") for p in smooth.peaks if p.mass > 0
        )
        usable = smooth.inverse_weights > 0
        for sigmas in (math.inf, 3, 2):
            found = LeftOut(spectrum, plain.masked, peaks, sigmas)
            if np.count_nonzero(usable & ~found.bins) >= max(least_bins, usable.sum() / 3):
                return found
        return plain

    @property
    def bins(self) -> BoolArray:
        under = (
            self.spectrum.overlapping(*p.window(min(p.reach, self.sigmas))) for p in self.peaks
        )
        return np.any([self.masked, *under], axis=0)

    @property
    def flags(self) -> list[str]:
        return [describe_peak(peak.mass, self.spectrum.unit) for peak in self.peaks]
