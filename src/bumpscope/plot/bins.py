"""The numbers that a spectrum's plot shows: data and curves, in the bins that are displayed."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import gammaincinv, ndtr

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.poisson import bin_significance
from bumpscope.spectrum import Spectrum

if TYPE_CHECKING:
    from bumpscope.background.fit import Component, Fit

#: The kind of a component that the analyst declared.
KNOWN = "peak (known)"
#: With more bins than this, error bars would merge into a smear.
FEW_BINS = 300
# No page resolves more bins than the first number. Nearly empty ones are merged down to the second.
_MOST_BINS, _MERGED_BINS, _NEARLY_EMPTY = 2500, 100, 25
_SMALLER_UNITS = {"TeV": "GeV", "GeV": "MeV", "MeV": "keV"}


@dataclass(frozen=True, eq=False)
class Shown:
    """Events in each bin. `background` includes the `known` peaks, and is uncertain by `errors`.

    `total` is the fit with the `signal`, whose own background may be another, and `peaks` are its
    peaks one by one. `features` are the background's turn-ons, kinks and so on. Any `template` is
    scaled to the background, to which its statistical errors add the variances `noise`. Each bin is
    `merged` from this many of the analysis.
    """

    spectrum: Spectrum
    background: FloatArray
    errors: FloatArray | None = None
    signal: FloatArray | None = None
    total: FloatArray | None = None
    known: FloatArray | None = None
    peaks: Sequence[FloatArray] = ()
    features: Sequence[Component] = ()
    template: FloatArray | None = None
    noise: FloatArray | None = None
    merged: int = 1

    @staticmethod
    def of(
        spectrum: Spectrum,
        background: FloatArray,
        errors: FloatArray | None = None,
        signal: FloatArray | None = None,
        components: Sequence[Component] = (),
    ) -> Shown:
        total = None if signal is None else background + signal
        known = _summed([each for each in components if each.kind == KNOWN])
        peaks = [each.effect for each in found_peaks(components)]
        features = [each for each in components if not each.is_peak]
        return Shown(spectrum, background, errors, signal, total, known, peaks, features)

    @staticmethod
    def of_fit(
        fit: Fit, background: FloatArray | None = None, signal: FloatArray | None = None
    ) -> Shown:
        """By default with its own background, and the peaks that it found as the signal."""
        if background is None:
            background = fit.expected + sum(c.effect for c in fit.peaks if c.kind == KNOWN)
            signal = _summed(found_peaks(fit.components))
        shown, template = (
            Shown.of(fit.spectrum, background, fit.errors, signal, fit.components),
            None,
        )
        if fit.template is not None:
            used = fit.spectrum.usable
            template = fit.template * (fit.expected @ used) / (fit.template @ used)
        return replace(shown, template=template, noise=fit.template_variances)

    @property
    def fitted(self) -> BoolArray:
        """The bins that have a residual."""
        return self.spectrum.usable & (self.background > 1e-70)

    def for_display(self, by: int | None = None) -> Shown:
        """With every `by` bins merged. By default, as many as hide no peak and make it legible."""
        if (by := by or self._legible()) == 1:
            return self
        starts = np.arange(0, len(self.spectrum), by)

        def summed(events: FloatArray | None) -> FloatArray | None:
            return None if events is None else np.add.reduceat(events, starts)

        return replace(
            self,
            spectrum=self.spectrum.rebin(by).clipped(),
            background=np.add.reduceat(self.background, starts),
            errors=summed(self.errors),  # Neighbours' errors are almost fully correlated.
            signal=summed(self.signal),
            total=summed(self.total),
            known=summed(self.known),
            peaks=[np.add.reduceat(each, starts) for each in self.peaks],
            template=summed(self.template),
            noise=summed(self.noise),
            merged=by,
        )

    def per_mass(self) -> tuple[FloatArray, str]:
        """The factor from events to heights, and what the heights are counted in."""
        widths, unit = self.spectrum.widths, self.spectrum.unit
        whole = widths[:-1] if self.merged > 1 and len(widths) > 1 else widths
        if np.ptp(whole) >= 1e-3 * whole[0]:
            return 1 / widths, unit or "unit of mass"
        size = whole[0]
        if size < 0.1 and unit in _SMALLER_UNITS:
            size, unit = 1000 * size, _SMALLER_UNITS[unit]
        per = f"{size:.4g} {unit}".strip() if unit or self.merged > 1 else "bin"
        return whole[0] / widths, per

    def bars(self) -> FloatArray:
        """(2, bins), down and up: the central 68% Poisson interval of the effective entries."""
        entries = self.spectrum.counts()
        low = np.where(entries > 0, gammaincinv(np.maximum(entries, 1e-3), ndtr(-1)), 0)
        high = gammaincinv(entries + 1, ndtr(1))
        return np.abs([entries - low, high - entries]) * self.spectrum.weights

    def band(self) -> FloatArray | None:
        """One standard deviation of the background, if it has any."""
        if self.errors is None:
            return None
        band = self.errors if self.noise is None else np.sqrt(self.errors**2 + self.noise)
        if self.known is not None:
            # Under a known peak the continuum is far less certain than their sum, which is drawn.
            band = np.where(self.known > 0.01 * self.background, np.nan, band)
        return band if (band > 0).any() else None

    def significances(self) -> FloatArray:
        noise = 0 if self.noise is None else self.noise / self.background.clip(1e-80)
        z = bin_significance(self.spectrum.values(), self.background, self.spectrum.weights + noise)
        return np.where(self.fitted, z, 0)

    def _legible(self) -> int:
        bins = len(self.spectrum)
        by = math.ceil(bins / _MOST_BINS)
        if bins <= FEW_BINS or (by == 1 and np.median(self.spectrum.counts()) >= _NEARLY_EMPTY):
            return by
        peaks = [
            np.abs(each) for each in (self.signal, *self.peaks) if each is not None and each.any()
        ]
        # A Gaussian's sum over its height is 2.5 sigmas.
        sigmas = [each.sum() / each.max() / 2.5 for each in peaks]
        most = max(by, int(min([bins / _MERGED_BINS, *sigmas])))
        round_numbers = np.outer(10 ** np.arange(4), [1, 2, 4, 5]).ravel()
        return int(round_numbers[round_numbers <= most].max(initial=by))


def found_peaks(components: Sequence[Component]) -> list[Component]:
    """Those that the data showed."""
    return [each for each in components if each.is_peak and each.kind != KNOWN]


def _summed(peaks: Sequence[Component]) -> FloatArray | None:
    return np.sum([each.effect for each in peaks], axis=0) if peaks else None
