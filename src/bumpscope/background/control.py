"""A control region or a simulated template, of which the background is a smooth multiple.

Each of its bins has a free mean. The data's background is that mean times a ratio r, which is the
Gaussian process, so whatever the two regions share drops out.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from scipy.ndimage import distance_transform_edt

from bumpscope.arrays import FloatArray
from bumpscope.background.continuum import Continuum, check_not_unblinded
from bumpscope.background.fit import Fit
from bumpscope.background.model import Model
from bumpscope.data.channels import naming
from bumpscope.errors import InputError
from bumpscope.likelihood.basis import Basis
from bumpscope.likelihood.poisson import Likelihood
from bumpscope.spectrum import Spectrum, as_spectrum
from bumpscope.toys.uncertainty import background_uncertainty

# A bin that expects this many entries is taken halfway between its content and a smooth fit.
# So a full bin is taken as it is, and an empty one does not forbid events.
_HALF_TRUSTED = 10
# No signal is tested where leakage leaves less than this share of it.
_LEAST_KEPT = 0.1


@dataclass(frozen=True, eq=False)
class Region:
    """The `events` of a control region in the data's bins, and their squared relative errors.

    A bin has 1 / `dispersions` effective entries. Each signal event in the data adds `leakage` to
    `events`.
    """

    events: FloatArray
    dispersions: FloatArray
    leakage: FloatArray
    notes: tuple[str, ...] = ()

    @staticmethod
    def exact(events: FloatArray, notes: tuple[str, ...] = ()) -> Region:
        return Region(events, 0 * events, 0 * events, notes)

    @staticmethod
    def of(
        sample: Spectrum, data: Spectrum, leakage: FloatArray, smoothed: Callable[[Spectrum], Fit]
    ) -> Region:
        """Sparse bins lean on the sample's own `smoothed` fit, and left-out ones are that fit."""
        if not sample.has_variances:
            return Region.exact(_checked_exact(sample.values(), data), sample.notes)
        entries, weights, gaps = sample.counts() * sample.usable, sample.weights, ~sample.usable
        if entries.min() > 20 * _HALF_TRUSTED:
            return Region(sample.values(), 1 / entries, leakage, sample.notes)
        fit = smoothed(sample)
        # No fit knows that the bins just past the last entry are quite empty.
        least = 2 * (entries == 0) / (distance_transform_edt(entries == 0) + 1) ** 2 + 1e-3
        smooth = np.maximum(fit.expected / weights, least)
        usual = np.maximum(fit.total / weights, least)
        trust = usual / (usual + _HALF_TRUSTED) * ~gaps
        entries = np.where(gaps, usual, trust * (entries + _HALF_TRUSTED))
        # Across a gap, the errors of the fit add up.
        errors = fit.errors / weights * gaps
        dispersions = (trust**2 + errors * errors.sum() / entries) / entries
        # A signal that the fit did not find as a peak shows only as far as a bin is trusted.
        shown = 1 - (1 - trust) * np.minimum(smooth / usual, 1)
        return Region(entries * weights, dispersions, leakage * shown, sample.notes)


@dataclass(frozen=True, eq=False)
class Control:
    """A `region` that is fitted with the data, and the likelihood once its means are profiled out.

    `plain` is the background r m that the region's events m predict, with their noise as variances.
    With ρ for that noise over the data's own, y = (1 + ρ) n has the mean r m + ρ n + signal and a
    Poisson variance. This is the binomial likelihood of the data n, given the sum of both regions,
    but for a slightly heavier upper tail. So every fit and toy is a Poisson one of y.

    A signal that leaks raises r m too, and shows only by the share `kept`, which y is divided by.
    The fit has multiplied the region's means by `factors`, beside the `found` and `known` peaks.
    """

    region: Region
    plain: Continuum
    factors: FloatArray
    found: FloatArray
    known: FloatArray

    @cached_property
    def rho(self) -> FloatArray:
        return self.plain.truth * self.region.dispersions / self.plain.fit.spectrum.weights

    @cached_property
    def kept(self) -> FloatArray:
        kept = 1 - self.region.leakage * self.plain.truth / self.region.events
        return kept.clip(_LEAST_KEPT)

    @cached_property
    def padding(self) -> FloatArray:
        """ρ n. Where the data are hidden, the prediction stands for them."""
        data, predicted = self.plain.fit.spectrum, self.plain.truth + self.known
        return self.rho * np.where(data.usable, data.values(), predicted)

    def continuum(self, plain: Continuum) -> Continuum:
        """That of y, from `self.plain` or its freed form."""
        basis, inverse = plain.basis, plain.used / plain.weights
        fitted = Likelihood.fitted(basis, inverse, plain.truth)
        padded = fitted.background + self.padding
        functions = basis.functions * (self.factors * fitted.background / padded)[:, None]
        offset = np.log(padded / self.kept) - functions @ fitted.coefficients
        # A peak has none of the region's noise. A significance must allow for its being background.
        peaks = np.clip(self.known + plain.is_free * self.found, 0, None)
        spared = peaks / (peaks + self.factors * plain.truth + 1e-300) * self.rho / (1 + self.rho)
        return replace(
            plain,
            basis=Basis(offset, functions, basis.precision),
            truth=(plain.truth + self.padding) / self.kept,
            weights=plain.weights * (1 - spared) / self.kept,
            used=plain.used & (self.kept > _LEAST_KEPT),
            variances=0 * plain.variances,
            control=self,
        )


def with_control(plain: Model, region: Region, factors: FloatArray, least_bins: int) -> Model:
    """The model of y, from that of the data, whose fit multiplied the `region` by `factors`."""
    (continuum,), none = plain.continua, 0 * factors
    found, known = (sum((p.expected for p in each), none) for each in (plain.peaks, plain.known))
    control = Control(region, continuum, factors, found, known)
    if (lost := continuum.used & (control.kept == _LEAST_KEPT)).any():
        note = (
            f"in {lost.sum()} bins the control region is nearly as rich in signal as the data are, "
            "so no signal is tested there"
        )
        if lost.sum() > continuum.used.sum() - least_bins:
            raise InputError(f"{note}; check the leakage")
        fit = replace(continuum.fit, flags=(*continuum.fit.flags, note))
        control = replace(control, plain=replace(continuum, fit=fit))
    peaks = tuple(peak.scaled(1 / control.kept) for peak in plain.all_peaks)
    return replace(plain, continua=(control.continuum(control.plain),), all_peaks=peaks)


def summed(given: Any, data: Spectrum, is_counted: bool) -> Spectrum:
    """A histogram, events per bin, or the sum of a list of those, in the data's bins.

    It has variances unless it is exact. A control region `is_counted`, so it never is.
    """
    name = "the control region" if is_counted else "the background's template"
    is_sum = isinstance(given, list) and not all(isinstance(each, Real) for each in given)
    parts = [_part(each, data, name, is_counted) for each in (given if is_sum else [given])]
    for part in parts:
        check_not_unblinded(part.clipped(), data, name)
    events = np.sum([part.sums for part in parts], axis=0)
    variances = np.sum([part.variances() * part.has_variances for part in parts], axis=0)
    gaps = np.any([part.blinded | (part.vetoed & is_counted) for part in parts], axis=0)
    if gaps.any() and not is_counted:
        raise InputError(f"{name} is blinded; give it whole")
    if not (events[~gaps] > 0).any():
        raise InputError(f"{name} has no events in the range of the data")
    notes = list(dict.fromkeys(note for part in parts for note in part.notes))
    errors = variances if variances.any() else None
    return Spectrum(data.edges, events, errors, notes=notes, blinded=gaps).clipped()


def _part(given: Any, data: Spectrum, name: str, is_counted: bool) -> Spectrum:
    given = getattr(given, "expected", given)
    is_array = not hasattr(given, "axes") and not isinstance(given, tuple)
    with naming(bins := f"{name} must have the data's bins, or finer ones"):
        part = Spectrum(data.edges, given) if is_array else as_spectrum(given)
        part = part.in_unit(data.unit) if data.unit and part.unit not in ("", data.unit) else part
    variances, notes = (None, []) if is_array and not is_counted else background_uncertainty(part)
    if is_counted:
        variances, notes = part.variances(), [each for each in part.notes if each != part.doubt]
    marks: dict[str, Any] = {"blinded": part.blinded, "vetoed": part.vetoed}
    with naming(bins):
        return Spectrum(part.edges, part.sums, variances, notes=notes, **marks).rebin(data.edges)


def _checked_exact(events: FloatArray, spectrum: Spectrum) -> FloatArray:
    if len(bad := np.flatnonzero((events <= 0) & (spectrum.values() > 0) & spectrum.usable)):
        raise InputError(
            f"the background's template has no errors and is 0 in {spectrum.describe_bin(bad[0])}, "
            "where events are seen; give its errors, rebin, or leave the bin out of the range"
        )
    return events.clip(1e-12 * events.max())
