"""Keeping significant peaks out of the background, by masking them and tuning again."""

from __future__ import annotations

import itertools

import numpy as np

from bumpscope.arrays import BoolArray
from bumpscope.background.gp.bulges import bulges
from bumpscope.background.gp.tuning import MIN_BINS, Tuner, Tuning
from bumpscope.likelihood.hypotheses import ladder
from bumpscope.likelihood.peaks import SIGNIFICANT_Z, Peak, refine
from bumpscope.likelihood.poisson import Likelihood
from bumpscope.likelihood.ratio import RatioScan

_MAX_PEAKS = 8
_LEAST_UNMASKED = 1 / 3
# The share of the misfit in its window that a Gaussian must explain for a bulge to be a peak.
_EXPLAINED = 0.8


class PeakMasking:
    """`tuning` leaves out `peaks`, and the bins that the user has `masked`."""

    def __init__(self, tuner: Tuner, masked: BoolArray) -> None:
        self._tuner, self._masked, self._values = tuner, masked, tuner.spectrum.values()
        self._no_others = np.empty((0, len(self._values)))
        rungs = ladder(tuner.channels, None)
        self._widths = rungs[0] / 2, 1.4 * max(rungs[-1], tuner.grid.widths.max())
        self.tuning: Tuning = tuner.tune(masked)
        self.peaks: list[Peak] = []
        self._release_swallowed()
        while len(self.peaks) < _MAX_PEAKS and (peak := self._next_peak()):
            self.peaks.append(peak)
            self._settle()
            self._release_swallowed()

    def _next_peak(self) -> Peak | None:
        grid = self._tuner.grid
        z = RatioScan(self.tuning.likelihood, grid.templates).each(self._values, self._no_others, 8)
        if z[best := z.argmax()] < SIGNIFICANT_Z:
            return None
        peak = self._refined(Peak(grid.masses[best], grid.widths[best], z[best]), self.peaks)
        grows = (self._covered([peak]) & ~self.tuning.masked).any()
        return peak if grows and self._leave_enough([*self.peaks, peak]) else None

    def _settle(self) -> None:
        """Mask and re-tune. Where a width was guessed too small, the peak then stands out whole."""
        for _ in range(4):
            covered = self._covered(self.peaks)
            if not (covered & ~self.tuning.masked).any() or not self._leave_enough(self.peaks):
                break
            self.tuning = self._tuner.tune(covered)
            for index, peak in enumerate(self.peaks):
                self.peaks[index] = self._refined(peak, self._except(index))

    def _release_swallowed(self) -> None:
        """Mask the fit's bulges, and keep those that then prove to be significant Gaussians."""
        known, tuning = self.peaks, self.tuning
        tried = bulges(tuning.coarse, tuning.smooth, self._tuner.shift)[:_MAX_PEAKS]
        tried = [peak for peak in tried if peak.width < 1.5 * self._widths[1]]
        while tried:
            if not self._leave_enough(known + tried):
                tried.pop()
                continue
            self.peaks = known + tried
            self._settle()
            sound = [self._is_gaussian(len(known) + index) for index in range(len(tried))]
            if all(sound):
                return
            tried = list(itertools.compress(tried, sound))
            self.peaks, self.tuning = known, tuning

    def _is_gaussian(self, index: int) -> bool:
        peak, without = self.peaks[index], self.tuning.likelihood
        within = self._likelihood(self._except(index))
        bins = np.count_nonzero(within.inverse_weights > without.inverse_weights)
        misfit = 2 * (within.maximise(self._values[None]).cost[0] - without.cost)
        explained = peak.z**2 > _EXPLAINED * (misfit - bins - 3 * np.sqrt(2 * bins))
        return bool(explained and peak.z >= SIGNIFICANT_Z and peak.width < self._widths[1])

    def _refined(self, peak: Peak, others: list[Peak]) -> Peak:
        likelihood, channels = self._likelihood(others), self._tuner.channels
        return refine(likelihood, self._values, channels, peak, self._widths, self._no_others)

    def _likelihood(self, without: list[Peak]) -> Likelihood:
        fitted = self.tuning.likelihood
        inverse_weights = self._tuner.inverse_weights * ~self._covered(without)
        return Likelihood(fitted.basis, inverse_weights, fitted.background)

    def _except(self, index: int) -> list[Peak]:
        return self.peaks[:index] + self.peaks[index + 1 :]

    def _covered(self, peaks: list[Peak]) -> BoolArray:
        extents = (np.subtract(peak.extent(), self._tuner.shift) for peak in peaks)
        windows = [self._tuner.spectrum.overlapping(*extent) for extent in extents]
        return np.logical_or.reduce([self._masked, *windows])

    def _leave_enough(self, peaks: list[Peak]) -> bool:
        usable = self._tuner.inverse_weights > 0
        left = np.count_nonzero(usable & ~self._covered(peaks))
        return left >= max(MIN_BINS, _LEAST_UNMASKED * np.count_nonzero(usable))
