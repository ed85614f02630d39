"""Keeping significant peaks out of the background, by masking them and tuning again."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bumpscope.arrays import BoolArray
from bumpscope.background.gp.bulges import bulges
from bumpscope.background.gp.tuning import MIN_BINS, Tuner, Tuning
from bumpscope.likelihood.hypotheses import ladder
from bumpscope.likelihood.peaks import SIGNIFICANT_Z, Peak, refine, shapes
from bumpscope.likelihood.poisson import Likelihood
from bumpscope.likelihood.ratio import RatioScan

_MAX_PEAKS = 8
_LEAST_UNMASKED = 1 / 3
# The share of the misfit in its window that a Gaussian must explain for a bulge to be a peak.
_EXPLAINED = 0.8
# An excess of this significance, where the fit leaves a signal only this share of its own, may be
# what remains of a peak that is this much higher than its background.
_HINT_Z, _ABSORBING, _TALL = 2.5, 0.6, 1.3


class PeakMasking:
    """`tuning` leaves out `peaks`, and the bins that the user has `masked`."""

    def __init__(self, tuner: Tuner, masked: BoolArray) -> None:
        self._tuner, self._masked, self._values = tuner, masked, tuner.spectrum.values()
        self._no_others = np.empty((0, len(self._values)))
        rungs = ladder(tuner.channels, None)
        self._widths = rungs[0] / 2, 1.4 * max(rungs[-1], tuner.grid.widths.max())
        self.tuning: Tuning = tuner.tune(masked)
        self.peaks: list[Peak] = []
        while len(self.peaks) < _MAX_PEAKS and (self._release_bulges() or self._mask_next_peak()):
            pass

    def _mask_next_peak(self) -> bool:
        """Whether a scan of the unmasked bins finds one more."""
        grid, likelihood = self._tuner.grid, self.tuning.likelihood
        scan = RatioScan(likelihood, grid.templates)
        z = scan.each(self._values, self._no_others, most=8)
        best = z.argmax()
        peak = Peak(grid.masses[best], grid.widths[best], z[best])
        if peak.z >= SIGNIFICANT_Z:
            peak = self._refined(peak, self.peaks)
            if not self._can_mask([*self.peaks, peak]):
                return False
            self.peaks.append(peak)
            self._settle()
            return True
        # The evidence is linearised, and misjudges a peak that stands high above its background.
        absorbing = scan.efficiency[best] < _ABSORBING
        guess = replace(peak, width=1.2 * peak.width)
        return bool(peak.z >= _HINT_Z and absorbing) and self._try([guess], _TALL)

    def _release_bulges(self) -> bool:
        """Whether the fit has followed a peak. Weak bulges may be the ripples of a strong one."""
        found = bulges(self.tuning.coarse, self.tuning.smooth, self._tuner.shift)
        strong = [peak for peak in found if peak.z > found[0].z / 8][:_MAX_PEAKS]
        return self._try([peak for peak in strong if peak.width < 1.5 * self._widths[1]])

    def _can_mask(self, peaks: list[Peak]) -> bool:
        covered = self._covered(peaks)
        return bool((covered & ~self.tuning.masked).any()) and self._leaves_enough(covered)

    def _settle(self) -> None:
        """Mask and re-tune. Where a width was guessed too small, the peak then stands out whole."""
        for _ in range(4):
            if not self._can_mask(self.peaks):
                break
            self.tuning = self._tuner.tune(self._covered(self.peaks))
            for index, peak in enumerate(self.peaks):
                self.peaks[index] = self._refined(peak, self._except(index))

    def _try(self, guesses: list[Peak], height: float = 1) -> bool:
        """Mask these, and keep those that prove to be significant Gaussians of this height."""
        known, tuning = self.peaks, self.tuning
        while guesses:
            failed = list(range(len(guesses)))
            if self._can_mask(known + guesses):
                self.peaks = known + guesses
                self._settle()
                if not (failed := [i for i in failed if not self._holds(len(known) + i, height)]):
                    return True
                self.peaks, self.tuning = known, tuning
            del guesses[failed[-1]]
        return False

    def _holds(self, index: int, height: float) -> bool:
        peak, without = self.peaks[index], self.tuning.likelihood
        within = self._likelihood(self._except(index))
        bins = np.count_nonzero(within.inverse_weights > without.inverse_weights)
        misfit = 2 * (within.maximise(self._values[None]).cost[0] - without.cost)
        explained = peak.z**2 > _EXPLAINED * (misfit - bins - 3 * np.sqrt(2 * bins))
        clear = peak.z >= SIGNIFICANT_Z + 0.5 and self._height(peak) > height
        return bool(explained and clear and peak.width < self._widths[1])

    def _height(self, peak: Peak) -> float:
        """The ratio of the data to the fit, in the peak's core."""
        (template,) = shapes(self._tuner.channels, [peak])
        return float(template @ self._values / (template @ self.tuning.likelihood.background))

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
        """Each peak's extent or, where that would leave too few bins, only its core."""
        spectrum, shift = self._tuner.spectrum, self._tuner.shift
        for sigmas in (np.inf, 3, 2.5, 2):
            ranges = (peak.window(min(peak.reach, sigmas)) for peak in peaks)
            windows = [spectrum.overlapping(low - shift, high - shift) for low, high in ranges]
            if self._leaves_enough(covered := np.logical_or.reduce([self._masked, *windows])):
                break
        return covered

    def _leaves_enough(self, covered: BoolArray) -> bool:
        usable = self._tuner.inverse_weights > 0
        least = max(MIN_BINS, _LEAST_UNMASKED * np.count_nonzero(usable))
        return bool(np.count_nonzero(usable & ~covered) >= least)
