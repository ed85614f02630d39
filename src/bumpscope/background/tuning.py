"""Tuning a Gaussian process on one spectrum, while keeping its peaks out of the fit."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.background.evidence import Evidence, Judge, Setting
from bumpscope.background.fit import Fit
from bumpscope.background.goodness import describe_fit
from bumpscope.background.kernels import Kernel, all_parameters, default_kernel
from bumpscope.background.model import check_fittable, usable_inverse_weights
from bumpscope.background.process import Process
from bumpscope.background.quadrature import Quadrature
from bumpscope.background.support import dead_bins
from bumpscope.likelihood.basis import Basis
from bumpscope.likelihood.hypotheses import Channels, Hypotheses, ladder
from bumpscope.likelihood.peaks import SIGNIFICANT_Z, Peak, refine, shapes
from bumpscope.likelihood.poisson import Likelihood
from bumpscope.likelihood.ratio import RatioScan
from bumpscope.spectrum import Spectrum
from bumpscope.summary import span

MIN_BINS = 8
# The evidence is judged on at most this many groups of bins, and of signals.
_GROUPS, _SIGNALS = 160, 160
# The RBF's least length in sigmas of the signal; a shorter one could follow a peak.
_SHORTEST = 4
_MAX_PEAKS = 8
_MAX_MASKED = 2 / 3


class Tuning:
    """The tuned `setting`, the `peaks` found on the way, and the `likelihood` without them."""

    def __init__(
        self,
        spectrum: Spectrum,
        kernel: Kernel | None,
        undersmoothing: float,
        masked: BoolArray,
        widths: Sequence[float] | None,
    ) -> None:
        self.spectrum, self._scale = spectrum, undersmoothing
        self._live = ~dead_bins(spectrum)
        self.inverse_weights = usable_inverse_weights(spectrum) * self._live
        check_fittable(spectrum, self.inverse_weights * ~masked, MIN_BINS)
        first, last = np.flatnonzero(self._live)[[0, -1]]
        low, high = spectrum.edges[[first, last + 1]].tolist()
        self._limits = low, high, max(4 * float(spectrum.widths[first]) - low, 0.0)
        self.group_starts = self._group_starts()
        # Peaks are sought on the axis that the kernels use, which is positive throughout.
        self._shift = self._limits[2] if spectrum.edges[first] <= 0 and widths is None else 0.0
        self._channels = Channels([spectrum.edges + self._shift])
        self._rungs = ladder(self._channels, None)
        self._grid = Hypotheses.grid(self._channels, widths or self._rungs)
        shortest = _SHORTEST * float(np.median(widths or self._rungs))
        fine = self._process(np.arange(len(spectrum)), masked)
        self._terms = (kernel or default_kernel(fine.quadrature.span, shortest)).terms()

        self.peaks: list[Peak] = []
        self._masked, self._user_masked = masked, masked
        self.setting: Setting = tuple(term[0] for term in self._terms)
        self._tune()
        while len(self.peaks) < _MAX_PEAKS and (peak := self._next_peak()):
            self.peaks.append(peak)
            # Where the first guess at a width was too small, the peak now stands out whole.
            for _ in range(3):
                if not self._mask_peaks():
                    break
                self._tune()
                self.peaks[-1] = self._refined(self.peaks[-1], self.peaks[:-1])

    def describe(self, model: str) -> Fit:
        unit = self.spectrum.unit
        flags = [
            f"a peak at {peak.mass - self._shift:.5g} {unit}".strip()
            + " is left out of the background fit"
            for peak in self.peaks
        ]
        runs = np.flatnonzero(np.diff(~self._live, prepend=False, append=False)).reshape(-1, 2)
        flags += [
            f"the bins from {span(self.spectrum.edges[run], unit)} are cut off, and are not used"
            for run in runs
        ]
        tested = self.inverse_weights * ~self._user_masked
        parameters = all_parameters(self.setting)
        return describe_fit(self.spectrum, self.likelihood, model, parameters, flags, tested)

    def truth(self) -> FloatArray:
        """The fit without undersmoothing, which holds the least of the data's noise."""
        return self._fine.fit(self.setting, min(self._scale, 1), self._log_density)[0].background

    def shortlist(self) -> tuple[list[Basis], Judge]:
        settings, judge = self._evidence.shortlist(self.setting)
        others = [self._fine.basis(each, self._scale, self._log_density) for each in settings[1:]]
        return [self.likelihood.basis, *(basis for basis, _ in others)], judge

    def _tune(self) -> None:
        """Pick the kernels, linearising about each pick's fit until the pick stays."""
        coarse = self._process(self.group_starts, self._masked)
        stride = max(2, -(-len(self._grid.masses) // _SIGNALS))
        channels = Channels([coarse.quadrature.edges + self._shift])
        signals = channels.templates(self._grid.masses[::stride], self._grid.widths[::stride])
        log_density = coarse.rough_log_density()
        forwards, stiffest = range(len(self._terms)), tuple(term[0] for term in self._terms)
        for attempt in range(5):
            self._evidence = Evidence(coarse, log_density, signals.toarray())
            previous = self.setting
            found = [self._evidence.climb(self._terms, previous, forwards)]
            if attempt == 1:  # A second start, with the edges first, avoids most local optima.
                found.append(self._evidence.climb(self._terms, stiffest, np.roll(forwards, -2)))
            self.setting = max(found, key=self._evidence.score)
            if attempt and self._evidence.score(self.setting) < self._evidence.score(previous) + 1:
                break
            log_density = coarse.fit(self.setting, 1, log_density)[1]
        self._fine = self._process(np.arange(len(self.spectrum)), self._masked)
        guess = np.interp(
            self._fine.quadrature.positions,
            coarse.quadrature.positions.ravel(),
            log_density.ravel(),
        )
        self.likelihood, self._log_density = self._fine.fit(self.setting, self._scale, guess)

    def _next_peak(self) -> Peak | None:
        templates = self._grid.templates
        scan = RatioScan(self.likelihood, templates)
        # A peak inside a mask has no data left to be judged by.
        z = scan.each(self.spectrum.values(), np.empty((0, len(self.spectrum))), most=8)
        if z[best := z.argmax()] < SIGNIFICANT_Z:
            return None
        peak = Peak(float(self._grid.masses[best]), float(self._grid.widths[best]), float(z[best]))
        peak = self._refined(peak, self.peaks)
        return peak if self._fits_in_mask([*self.peaks, peak]) else None

    def _refined(self, peak: Peak, others: list[Peak]) -> Peak:
        inverse_weights = self.inverse_weights * ~self._covered(others)
        likelihood = Likelihood(self.likelihood.basis, inverse_weights, self.likelihood.background)
        widths = self._rungs[0] / 2, max(1.5 * self._rungs[-1], self._grid.widths.max())
        values, none = self.spectrum.values(), shapes(self._channels, [])
        return refine(likelihood, values, self._channels, peak, widths, none)

    def _covered(self, peaks: list[Peak]) -> BoolArray:
        extents = (np.subtract(peak.extent(), self._shift) for peak in peaks)
        windows = [self.spectrum.overlapping(*extent) for extent in extents]
        return np.any([self._user_masked, *windows], axis=0)

    def _fits_in_mask(self, peaks: list[Peak]) -> bool:
        usable = np.count_nonzero(self.inverse_weights)
        left = self.inverse_weights * ~self._covered(peaks)
        return np.count_nonzero(left) >= max(MIN_BINS, usable * (1 - _MAX_MASKED))

    def _mask_peaks(self) -> bool:
        """Whether the mask has grown."""
        covered = self._covered(self.peaks)
        if grown := bool((covered & ~self._masked).any()) and self._fits_in_mask(self.peaks):
            self._masked = covered
        return grown

    def _group_starts(self) -> IntArray:
        """The first bin of each group. Groups are finest at the edges, where turn-ons lie."""
        if len(self.spectrum) <= _GROUPS:
            return np.arange(len(self.spectrum))
        quadrature = Quadrature.of(self.spectrum.edges, *self._limits)
        wanted = quadrature.span * (1 - np.cos(np.linspace(0, np.pi, _GROUPS))) / 2
        starts = np.searchsorted(quadrature.position(self.spectrum.edges[:-1]), wanted[:-1])
        borders = np.flatnonzero(np.diff(self.inverse_weights > 0)) + 1
        return np.union1d(np.minimum(starts, len(self.spectrum) - 1), borders)

    def _process(self, starts: IntArray, masked: BoolArray) -> Process:
        spectrum = self.spectrum
        edges = np.append(spectrum.edges[starts], spectrum.edges[-1])
        values = np.add.reduceat(spectrum.values(), starts)
        weights = np.add.reduceat(spectrum.weights, starts) / np.diff(starts, append=len(spectrum))
        used = np.logical_and.reduceat((self.inverse_weights > 0) & ~masked, starts)
        level = np.log((spectrum.values() + spectrum.weights / 2) / spectrum.widths)
        return Process(
            quadrature=Quadrature.of(edges, *self._limits),
            values=values,
            weights=weights,
            inverse_weights=used / weights,
            live=self._live[starts],
            level=float(level[self.inverse_weights > 0].mean()),
        )
