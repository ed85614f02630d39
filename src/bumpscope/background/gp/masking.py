"""A tuning that leaves some peaks out, and the measurement of those peaks over its fit."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bumpscope.arrays import BoolArray
from bumpscope.background.gp.tuning import MIN_BINS, Tuner, Tuning
from bumpscope.likelihood.hypotheses import ladder
from bumpscope.likelihood.peaks import Peak, refine, shapes
from bumpscope.likelihood.poisson import Likelihood, solve
from bumpscope.likelihood.ratio import fit_peaks, joint_fits

_LEAST_UNMASKED = 1 / 3
# A new peak that falls below this significance is not worth another tuning.
_HOPELESS_Z = 3.5


@dataclass(frozen=True, eq=False)
class Masking:
    """`tuning` leaves out `peaks`, and the bins that the user has `masked`.

    `widths` are the least and the greatest that a peak may have.
    """

    tuner: Tuner
    masked: BoolArray
    widths: tuple[float, float]
    tuning: Tuning
    peaks: tuple[Peak, ...] = ()

    @staticmethod
    def without_peaks(tuner: Tuner, masked: BoolArray) -> Masking:
        rungs = ladder(tuner.channels, None)
        widths = rungs[0] / 8, 1.4 * max(rungs[-1], tuner.grid.widths.max())
        return Masking(tuner, masked, widths, tuner.tune(masked))

    def with_guesses(self, guesses: Sequence[Peak]) -> Masking | None:
        """Mask and re-tune. Where a width was guessed too small, the peak then stands out whole."""
        state = unsettled = replace(self, peaks=(*self.peaks, *guesses))
        for _ in range(4):
            covered = state.covered(state.peaks)
            if not (covered & ~state.tuning.masked).any() or not self._leaves_enough(covered):
                break
            state = replace(state, tuning=self.tuner.tune(covered))
            for index, peak in enumerate(state.peaks):
                state = state.with_peak(index, state.refined(peak, state.others(index)))
            if min(peak.z for peak in state.peaks[len(self.peaks) :]) < _HOPELESS_Z:
                break
        return None if state is unsettled else state

    def with_peak(self, index: int, peak: Peak) -> Masking:
        return replace(self, peaks=(*self.peaks[:index], peak, *self.peaks[index + 1 :]))

    def fitted_under_peaks(self) -> Masking:
        """Where Gaussians describe the peaks, the bins under them also fix the background.

        Across a wide mask, or one that reaches an edge, the side-bands alone leave it loose.
        """
        if not self.peaks:
            return self
        whole, signals = self.likelihood([]), shapes(self.tuner.channels, self.peaks)[None]
        best = fit_peaks(whole, self.tuner.spectrum.values(), signals)
        if not best.converged[0] or self.misfit(whole, best.cost[0]) > 0:
            return self
        background, rank = whole.basis.expected(best.coefficients), whole.basis.rank
        curvature = whole.curvature(background, background + best.yields @ signals[0], signals)[0]
        joint = copy.copy(self.tuning.likelihood)
        joint.coefficients, joint.background = best.coefficients[0], background[0]
        joint.covariance = solve(curvature, np.eye(len(curvature)))[:rank, :rank]
        return replace(self, tuning=replace(self.tuning, likelihood=joint))

    def refined(self, peak: Peak, others: Sequence[Peak]) -> Peak:
        """Other peaks are masked or, where that would hide this one too, fitted beside it."""
        own, channels = self.covered([peak]) & ~self.masked, self.tuner.channels
        beside = [other for other in others if (own & self.covered([other])).any()]
        likelihood = self.likelihood([other for other in others if other not in beside])
        floated, values = shapes(channels, beside), self.tuner.spectrum.values()
        # A guess from the fit's bulge is often so wide that its own best yield is negative.
        widths = np.maximum(peak.width * 0.7 ** np.arange(5), self.widths[0])
        templates = channels.templates(np.full(len(widths), peak.mass), widths)
        z = joint_fits(likelihood, values, templates, floated)[0]
        peak = replace(peak, width=widths[z.argmax()])
        return refine(likelihood, values, channels, peak, self.widths, floated)

    def misfit(self, likelihood: Likelihood, cost: float) -> float:
        """The χ² of the masked bins that `likelihood` takes in, beyond what noise could give."""
        masked = self.tuning.likelihood
        bins = np.count_nonzero(likelihood.inverse_weights > masked.inverse_weights)
        return float(2 * (cost - masked.cost) - bins - 3 * np.sqrt(2 * bins))

    def height(self, peak: Peak) -> float:
        """The ratio of the data to the fit, in the peak's core."""
        (template,) = shapes(self.tuner.channels, [peak])
        fitted = self.tuning.likelihood.background
        return float(template @ self.tuner.spectrum.values() / (template @ fitted))

    def likelihood(self, without: Sequence[Peak]) -> Likelihood:
        fitted = self.tuning.likelihood
        inverse_weights = self.tuner.inverse_weights * ~self.covered(without)
        return Likelihood(fitted.basis, inverse_weights, fitted.background)

    def others(self, index: int) -> tuple[Peak, ...]:
        return self.peaks[:index] + self.peaks[index + 1 :]

    def covered(self, peaks: Sequence[Peak]) -> BoolArray:
        """Each peak's extent or, where that would leave too few bins, only its core."""
        spectrum, shift = self.tuner.spectrum, self.tuner.shift
        for sigmas in (np.inf, 3, 2.5, 2):
            ranges = (peak.window(min(peak.reach, sigmas)) for peak in peaks)
            windows = [spectrum.overlapping(low - shift, high - shift) for low, high in ranges]
            if self._leaves_enough(covered := np.logical_or.reduce([self.masked, *windows])):
                break
        return covered

    def _leaves_enough(self, covered: BoolArray) -> bool:
        usable = self.tuner.inverse_weights > 0
        least = max(MIN_BINS, _LEAST_UNMASKED * np.count_nonzero(usable))
        return bool(np.count_nonzero(usable & ~covered) >= least)
