"""Which masses of a spectrum that was filled from events are fitted, and which are scanned.

A mass is the objects' scale of pT times a ratio that their angles give. Cuts on pT make a peak in
the scale, and so in the mass, which no fit can tell from a resonance. The events can: in a
resonance the ratio makes up for the scale, so it melts away when the two are paired at random,
while the peak that the cuts make stays as it is.
"""

import numpy as np
from scipy.ndimage import binary_dilation

from bumpscope.arrays import BoolArray, FloatArray

# The lightest of the events, which trail off over decades of mass, are left out.
_LOWEST_SHARE = 1e-3
# A tail is followed by this many empty bins, and ends in a bin with fewer events than this.
_EMPTY_BINS, _TAIL_EVENTS = 6, 10
# In ln m: the full widths at which a resonance is sought, and the sideband that its fit gets.
_CORES, _SIDEBAND = (0.02, 0.04, 0.08, 0.16), 0.3
# It must stand out by so many errors, which include this relative one of the paired spectrum.
_STANDS_OUT, _MIXING_ERROR = 5, 0.05


def masses_to_search(
    sums: FloatArray,
    squares: FloatArray,
    kinematics: tuple[FloatArray, FloatArray] | None,
    step: float,
) -> tuple[BoolArray, BoolArray]:
    """Marks the bins to fit and those to scan, of bins `step` wide in ln m and a few beyond them.

    `kinematics` has the spectrum of the scales, and that of scales and ratios paired at random.
    With them, the bins below the median scale are left out, but for those around a resonance.
    A cut on the mass may have emptied a part of the first and the last bin, so those go too.
    """
    bins, last = np.arange(len(sums) + _EMPTY_BINS), np.flatnonzero(squares)[-1]
    end = last + 1 + _EMPTY_BINS if sums[last] ** 2 < _TAIL_EVENTS * squares[last] else last
    whole = (bins > _quantile(sums, _LOWEST_SHARE)) & (bins < end)
    if kinematics is None:
        return whole, whole
    scales, mixed = kinematics
    above = bins > _quantile(scales, 0.5)
    peaks = np.pad(_resonances(sums, squares, mixed, step), (0, _EMPTY_BINS))
    around = binary_dilation(peaks, iterations=max(round(_SIDEBAND / step), _EMPTY_BINS))
    return whole & (above | around), whole & (above | peaks)


@np.errstate(all="ignore")
def _resonances(sums: FloatArray, squares: FloatArray, mixed: FloatArray, step: float) -> BoolArray:
    """Marks the windows that exceed both neighbours, as they stand and also over `mixed`."""
    found, weight = np.zeros(len(sums), bool), squares.sum() / np.abs(sums).sum()
    for size in {max(round(core / step), 1) for core in _CORES}:
        padded = np.pad([sums, squares, mixed], ((0, 0), (size, size)))
        events, variance, paired = (np.convolve(each, np.ones(size), "valid") for each in padded)
        # One event more, so that an empty neighbour has a ratio and an error.
        events = events.clip(0) + weight
        logs, errors = np.log([events, events / paired]), (variance + weight**2) / events**2
        core, excess = slice(size, -size), np.inf
        for side in (slice(None, -2 * size), slice(2 * size, None)):
            error = np.sqrt(errors[core] + errors[side] + _MIXING_ERROR**2)
            excess = np.minimum(excess, (logs[:, core] - logs[:, side]).min(axis=0) / error)
        for first in np.flatnonzero(excess > _STANDS_OUT):
            found[first : first + size] = True
    return found


def _quantile(contents: FloatArray, share: float) -> int:
    below = np.abs(contents).cumsum()
    return int(np.searchsorted(below, share * below[-1]))
