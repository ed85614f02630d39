"""Keeping significant peaks out of the background, by masking them and tuning again."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.background.gp.bulges import blurred_data, bulges
from bumpscope.background.gp.tuning import MIN_BINS, Tuner, Tuning
from bumpscope.likelihood.hypotheses import ladder
from bumpscope.likelihood.peaks import SIGNIFICANT_Z, Peak, refine, shapes
from bumpscope.likelihood.poisson import Likelihood, solve
from bumpscope.likelihood.ratio import RatioScan, fit_peaks, joint_fits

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
        self._widths = rungs[0] / 8, 1.4 * max(rungs[-1], tuner.grid.widths.max())
        self.tuning: Tuning = tuner.tune(masked)
        self.peaks: list[Peak] = []
        self._tried: list[float] = []
        while len(self.peaks) < _MAX_PEAKS:
            if not (self._release_bulges(self.tuning.smooth) or self._mask_next_peak()):
                break
        if self.peaks:
            self._fit_under_peaks()

    def _fit_under_peaks(self) -> None:
        """Where Gaussians describe the peaks, the bins under them also fix the background.

        Across a wide mask, or one that reaches an edge, the side-bands alone leave it loose.
        """
        masked, whole = self.tuning.likelihood, self._likelihood([])
        signals = shapes(self._tuner.channels, self.peaks)[None]
        best = fit_peaks(whole, self._values, signals)
        if not best.converged[0] or self._misfit(whole, best.cost[0]) > 0:
            return
        background, rank = whole.basis.expected(best.coefficients), whole.basis.rank
        curvature = whole.curvature(background, background + best.yields @ signals[0], signals)[0]
        joint = copy.copy(masked)
        joint.coefficients, joint.background = best.coefficients[0], background[0]
        joint.covariance = solve(curvature, np.eye(len(curvature)))[:rank, :rank]
        self.tuning = replace(self.tuning, likelihood=joint)

    def _mask_next_peak(self) -> bool:
        """Whether a scan of the unmasked bins finds one more."""
        grid, likelihood = self._tuner.grid, self.tuning.likelihood
        scan = RatioScan(likelihood, grid.templates)
        z = scan.each(self._values, self._no_others, most=8)
        best = z.argmax()
        peak = Peak(grid.masses[best], grid.widths[best], z[best])
        if peak.z >= SIGNIFICANT_Z:
            # Over a fit that has followed the peak, refining it can lead astray.
            guesses = self._refined(peak, self.peaks), peak
            masked = any(self._try([guess], self._is_significant) for guess in guesses)
            # The excess may be only a ripple beside a peak that the fit has half followed.
            return masked or self._release_bulges(blurred_data(self.tuning.coarse))
        # The evidence is linearised, and misjudges a peak that stands high above its background.
        absorbing = scan.efficiency[best] < _ABSORBING
        guess = replace(peak, width=1.2 * peak.width)
        return bool(peak.z >= _HINT_Z and absorbing) and self._try([guess], self._is_tall)

    def _release_bulges(self, log_density: FloatArray) -> bool:
        """Whether this curve shows a peak. Weak bulges may be the ripples of a strong one."""
        found = bulges(self.tuning.coarse, log_density, self._tuner.shift)
        strong = [peak for peak in found if peak.z > found[0].z / 8][:_MAX_PEAKS]
        guesses = [
            peak
            for peak in strong
            if peak.width < 1.5 * self._widths[1]
            and not any(abs(peak.mass / mass - 1) < peak.width for mass in self._tried)
        ]
        self._tried += [peak.mass for peak in guesses]
        return self._try(guesses, self._is_gaussian)

    def _can_mask(self, peaks: list[Peak]) -> bool:
        covered = self._covered(peaks)
        return bool((covered & ~self.tuning.masked).any()) and self._leaves_enough(covered)

    def _settle(self, known: int) -> None:
        """Mask and re-tune. Where a width was guessed too small, the peak then stands out whole."""
        for _ in range(4):
            if not self._can_mask(self.peaks):
                break
            self.tuning = self._tuner.tune(self._covered(self.peaks))
            for index, peak in enumerate(self.peaks):
                self.peaks[index] = self._refined(peak, self._except(index))
            if min(peak.z for peak in self.peaks[known:]) < _HINT_Z + 1:
                break

    def _try(self, guesses: list[Peak], holds: Callable[[int], bool]) -> bool:
        """Mask these, and keep those for which `holds` is then true."""
        known, tuning = self.peaks, self.tuning
        while guesses:
            kept = []
            if self._can_mask(known + guesses):
                self.peaks = known + guesses
                self._settle(len(known))
                kept = [each for index, each in enumerate(guesses, len(known)) if holds(index)]
                if len(kept) == len(guesses):
                    return True
                self.peaks, self.tuning = known, tuning
            guesses = kept or guesses[: min(len(guesses) - 1, 1)]
        return False

    def _is_significant(self, index: int) -> bool:
        return self.peaks[index].z >= SIGNIFICANT_Z

    def _is_gaussian(self, index: int) -> bool:
        peak = self.peaks[index]
        if peak.z < SIGNIFICANT_Z + 0.5 or peak.width >= self._widths[1]:
            return False
        within = self._likelihood(self._except(index))
        misfit = self._misfit(within, within.maximise(self._values[None]).cost[0])
        return peak.z**2 > _EXPLAINED * misfit

    def _is_tall(self, index: int) -> bool:
        return self._height(self.peaks[index]) > _TALL and self._is_gaussian(index)

    def _misfit(self, likelihood: Likelihood, cost: float) -> float:
        """The χ² of the masked bins that `likelihood` takes in, beyond what noise could give."""
        masked = self.tuning.likelihood
        bins = np.count_nonzero(likelihood.inverse_weights > masked.inverse_weights)
        return float(2 * (cost - masked.cost) - bins - 3 * np.sqrt(2 * bins))

    def _height(self, peak: Peak) -> float:
        """The ratio of the data to the fit, in the peak's core."""
        (template,) = shapes(self._tuner.channels, [peak])
        return float(template @ self._values / (template @ self.tuning.likelihood.background))

    def _refined(self, peak: Peak, others: list[Peak]) -> Peak:
        """Other peaks are masked or, where that would hide this one too, fitted beside it."""
        own, channels = self._covered([peak]) & ~self._masked, self._tuner.channels
        beside = [other for other in others if (own & self._covered([other])).any()]
        likelihood = self._likelihood([other for other in others if other not in beside])
        floated = shapes(channels, beside)
        # A guess from the fit's bulge is often so wide that its own best yield is negative.
        widths = np.maximum(peak.width * 0.7 ** np.arange(5), self._widths[0])
        templates = channels.templates(np.full(len(widths), peak.mass), widths)
        z = joint_fits(likelihood, self._values, templates, floated)[0]
        peak = replace(peak, width=widths[z.argmax()])
        return refine(likelihood, self._values, channels, peak, self._widths, floated)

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
