"""The numbers that a spectrum's plot shows: data and curves, in the bins that are displayed."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import gammaincinv, ndtr

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.poisson import bin_significance
from bumpscope.spectrum import Spectrum
from bumpscope.style import PlotStyle

if TYPE_CHECKING:
    from bumpscope.background.fit import Component, Fit

#: With more bins than this, error bars would merge into a smear.
FEW_BINS = 300
# No page resolves more bins than the first number. Nearly empty ones are merged down to the second.
_MOST_BINS, _MERGED_BINS, _NEARLY_EMPTY = 2500, 100, 25
#: The name of a background that was fitted together with a peak.
BESIDE_SIGNAL = "B of the S+B fit"
_SMALLER_UNITS = {"TeV": "GeV", "GeV": "MeV", "MeV": "keV"}


@dataclass(frozen=True, eq=False)
class Shown:
    """Events in each bin.

    `background`, which the legend calls `name`, holds no peak but the `known` ones, and is
    uncertain by `errors`. `total` is the fit with the `peaks`, whose own background may be another.
    `rival` is the curve of the model `rival_name`, which does without the peak. `features` are the
    background's turn-ons, kinks and so on. Any `template` is scaled to the background, to which its
    statistical errors add the variances `noise`. Each bin is `merged` from so many of the analysis.
    """

    spectrum: Spectrum
    background: FloatArray
    total: FloatArray
    peaks: Mapping[str, FloatArray] = field(default_factory=dict)
    name: str = "Background"
    errors: FloatArray | None = None
    known: FloatArray | None = None
    features: Sequence[Component] = ()
    template: FloatArray | None = None
    template_name: str = "Template"
    noise: FloatArray | None = None
    rival: FloatArray | None = None
    rival_name: str = ""
    merged: int = 1

    @staticmethod
    def of(
        spectrum: Spectrum,
        background: FloatArray,
        components: Sequence[Component] = (),
        errors: FloatArray | None = None,
    ) -> Shown:
        """`background` includes the known peaks among `components`. The others are on top of it."""
        found = [each for each in components if each.is_peak and not each.is_known]
        peaks = {
            f"Peak {number} at {at_mass(each.mass, spectrum)}": each.effect
            for number, each in enumerate(found, 1)
        }
        effects = [each.effect for each in components if each.is_known]
        known = np.sum(effects, axis=0) if effects else None
        features = [each for each in components if not each.is_peak]
        name, total = BESIDE_SIGNAL if peaks else "Background", background + sum(peaks.values())
        return Shown(spectrum, background, total, peaks, name, errors, known, features)

    @staticmethod
    def of_fit(fit: Fit) -> Shown:
        background = fit.expected + sum(each.effect for each in fit.peaks if each.is_known)
        shown = Shown.of(fit.spectrum, background, fit.components, fit.errors)
        if fit.template is None:
            return shown
        scale = (fit.expected @ fit.spectrum.usable) / (fit.template @ fit.spectrum.usable)
        shown = replace(shown, template_name="Control region") if fit.has_control else shown
        return replace(shown, template=scale * fit.template, noise=fit.template_variances)

    @property
    def signal(self) -> FloatArray:
        """The sum of the peaks."""
        return sum(self.peaks.values(), np.zeros(len(self.spectrum)))

    @property
    def fitted(self) -> BoolArray:
        """The bins that have a residual."""
        return self.spectrum.usable & (self.background > 1e-70)

    def curves(self) -> dict[str, Any]:
        """The fields that have a number for each bin."""
        return {name: each for name, each in vars(self).items() if isinstance(each, np.ndarray)}

    def for_display(self, style: PlotStyle) -> Shown:
        """By default, as many bins are merged as hide no peak and make it legible."""
        shown = self
        if style.panel == "subtracted" and self.peaks:
            shown = replace(self, background=self.total - self.signal, name=BESIDE_SIGNAL)
        if (by := style.rebin or self._legible()) == 1:
            return shown
        # Errors add up too, since those of neighbours are almost fully correlated.
        summed = partial(np.add.reduceat, indices=np.arange(0, len(self.spectrum), by))
        curves: dict[str, Any] = {name: summed(each) for name, each in shown.curves().items()}
        curves["peaks"] = {name: summed(each) for name, each in self.peaks.items()}
        return replace(shown, spectrum=self.spectrum.rebin(by).clipped(), merged=by, **curves)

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

    def significances(self, expected: FloatArray) -> FloatArray:
        noise = 0 if self.noise is None else self.noise / expected.clip(1e-80)
        z = bin_significance(self.spectrum.values(), expected, self.spectrum.weights + noise)
        return np.where(self.spectrum.usable & (expected > 1e-70), z, 0)

    def _legible(self) -> int:
        bins = len(self.spectrum)
        by = math.ceil(bins / _MOST_BINS)
        if bins <= FEW_BINS or (by == 1 and np.median(self.spectrum.counts()) >= _NEARLY_EMPTY):
            return by
        peaks = [np.abs(each) for each in self.peaks.values() if each.any()]
        # A Gaussian's sum over its height is 2.5 sigmas.
        sigmas = [each.sum() / each.max() / 2.5 for each in peaks]
        most = max(by, int(min([bins / _MERGED_BINS, *sigmas])))
        round_numbers = np.outer(10 ** np.arange(4), [1, 2, 4, 5]).ravel()
        return int(round_numbers[round_numbers <= most].max(initial=by))


def at_mass(mass: float, spectrum: Spectrum) -> str:
    return f"{mass:.5g} {spectrum.unit}".strip()
