"""Fitting peaks over any kind of background."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.sparse import csr_array

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.background.functions.exponentials import LogLinear
from bumpscope.background.functions.family import Family
from bumpscope.background.functions.user_function import Function
from bumpscope.background.model import Model
from bumpscope.background.peaks import SAME, SIGNIFICANT_Z
from bumpscope.background.preparing import backgrounds_by_channel, prepare_channels
from bumpscope.data.channels import Spectra
from bumpscope.inference.backgrounds import Branch, branch_of, penalty_of
from bumpscope.likelihood.poisson import Likelihood
from bumpscope.measurement.fitting import JointFit
from bumpscope.measurement.peaks import Peaks
from bumpscope.spectrum import Spectrum

# Two equal Gaussians are correlated this much 4 and 1.7 sigmas apart.
_ALIKE, _PART = 0.02, 0.5


def tuned_beside(background: Any, spectra: Spectra, peaks: Peaks, known: Sequence[Any]) -> Model:
    """`background` is one model, or has one for each channel, as each of `known` has."""
    models = [model for *_, model in backgrounds_by_channel(spectra, background)]
    if peaks.is_shape.any() and not known and all(isinstance(m, Family | Function) for m in models):
        return _functions(models, spectra, peaks)
    signed = [peak.shapes for peak in peaks.each if peak.nominal.min() < 0]
    return prepare_channels(spectra, background, known, signed)


def fit_over(tuned: Model, peaks: Peaks, background: Any) -> tuple[Branch, JointFit]:
    """The model under its prior, with the other peaks that it holds, and the fit on it, freed.

    It is one of those that the user's `background` has.
    """
    likeness = tuned.correlations(csr_array([peak.nominal for peak in peaks.each]), tuned.peaks)
    # From a rough start, a peak may not look like the one that the data show in each channel. And
    # tuning may have built it, or its tails, from several.
    moving = likeness[[bool(peak.free) for peak in peaks.each]]
    nearest = likeness.max(axis=0) > SAME
    for bins in tuned.bins:
        own = moving * [each.core[bins].any() for each in tuned.peaks]
        nearest |= (own >= own.max(axis=1, initial=_ALIKE, keepdims=True)).any(axis=0)
    patterns = {tuple(each) for each in (nearest, nearest | (moving > _ALIKE).any(axis=0))}
    freed, fits = tuned.freed(), {}
    freed = tuned if freed.continua == tuned.continua else freed  # It keeps its likelihoods.
    for replaced in sorted(patterns):
        likelihood = branch_of(freed, np.array(replaced, bool)).likelihood
        # Modes that add, as they do for a yield, would let a peak grow on a negative background.
        if len(moving) and tuned.likelihood().basis.is_exponential:
            likelihood = replace(likelihood, basis=replace(likelihood.basis, tangent=None))
        fits[replaced] = JointFit.of(likelihood, peaks, tuned.values)
    # Another peak stays only if it is still significant beside those that are measured.
    best = min(fits, key=lambda replaced: 2 * fits[replaced].nll - SIGNIFICANT_Z**2 * sum(replaced))
    return branch_of(tuned, np.array(best, bool), 0, penalty_of(background, freed)), fits[best]


def shortfall(branch: Branch, fit: JointFit) -> float:
    """By how many errors a yield lies below that of the peaks that tuning found there, at most.

    Tuning fitted those with any tails, on a stiffer background. A freed background can take in what
    a wrong shape leaves of a peak, and the χ² then hardly shows it.
    """
    found, totals = branch.tuned.peaks, fit.rank + fit.peaks.totals
    likeness = branch.tuned.correlations(csr_array(fit.shapes), found)
    links, events = likeness > _PART, [each.expected.sum() for each in found]
    groups = links @ (likeness > _ALIKE).T  # One that was found may cover several.
    errors = np.sqrt(np.vecdot(groups @ fit.covariance[np.ix_(totals, totals)], groups))
    lost = links @ events - groups @ fit.point[totals]
    return float(np.max(lost / errors, where=errors > 0, initial=0))


def _functions(models: Sequence[Family | Function], spectra: Spectra, peaks: Peaks) -> Model:
    """A function's basis follows it only near its fit, so that fit has to be the joint one.

    It is, for the background's share of each bin's events, and a few passes settle that.
    """

    def fitted_to(shares: Iterable[Any]) -> Model:
        each = zip(spectra.names, models, spectra, shares, strict=True)
        return Model.joined({name: m.fitted_to(s, *share) for name, m, s, share in each})

    cores = np.any([np.abs(p.nominal) > p.nominal.max() / 50 for p in peaks.each], axis=0)
    under = np.split(cores, np.cumsum(peaks.each[0].sizes))
    tuned, last = fitted_to((each, None) for each in map(_bridged, spectra, under)), np.inf
    is_exact = all(isinstance(model, LogLinear) and model.order != "auto" for model in models)
    for _ in range(0 if is_exact else 7):
        fit = JointFit.of(tuned.likelihood(), peaks, values := tuned.values)
        if abs(fit.nll - last) < (fit.nll if fit.goodness.failed else 1) / 100:
            break
        slopes, yields, last = fit.signal[1], fit.coordinates * ~peaks.is_shape, fit.nll
        # A function that had to follow a share of next to nothing would lose all its digits.
        own = np.fmax(values * fit.background / fit.expected, values.clip(max=tuned.weights / 1000))
        tuned = fitted_to(
            (own[k], partial(_deviance, values[k], yields, slopes[:, k])) for k in tuned.bins
        )
    return tuned


def _deviance(
    values: FloatArray, yields: FloatArray, slopes: FloatArray, likelihood: Likelihood
) -> float:
    """Of the background together with the peaks, which move to first order."""
    return 2 * float(likelihood.maximise(values[None], slopes[None], yields=yields[None]).nll[0])


def _bridged(spectrum: Spectrum, under: BoolArray) -> FloatArray:
    """The events, with a straight line in place of those `under` the peaks."""
    under, density = under | ~spectrum.usable, spectrum.values() / spectrum.widths
    if not density[~under].any():
        return density.mean() / 10 * spectrum.widths
    # The ends of a bridge stand on several bins, as one alone may be empty.
    smooth = uniform_filter1d(density[~under], len(density) // 50 + 1).clip(0)
    bridge = np.interp(spectrum.centres, spectrum.centres[~under], smooth)
    return np.where(under, bridge * spectrum.widths, spectrum.values())
