"""Fitting peaks over any kind of background."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from bumpscope.arrays import FloatArray
from bumpscope.background.channels import Spectra, by_channel
from bumpscope.background.functions.exponentials import LogLinear
from bumpscope.background.functions.family import Family
from bumpscope.background.functions.user_function import Function
from bumpscope.background.gaussian_process import GaussianProcess
from bumpscope.background.masks import windows
from bumpscope.background.model import Background, Model
from bumpscope.background.peaks import SAME
from bumpscope.background.preparing import prepare_channels
from bumpscope.inference.backgrounds import Branch, branch_of
from bumpscope.likelihood.poisson import Likelihood
from bumpscope.measurement.fitting import WEAK, JointFit
from bumpscope.measurement.modes import with_needed_modes
from bumpscope.measurement.peaks import MovingPeak, Peaks
from bumpscope.signals import Signal
from bumpscope.spectrum import Spectrum

# A function is expanded about the joint fit again until its ln L changes by less than this.
_SETTLED, _MOST_PASSES = 0.01, 8
# At first, it is fitted to a bridge over so many sigmas on each side of a peak.
_BRIDGED = 3
# Tuning leaves out so many sigmas on each side of a signed shape.
_MASKED = 6
# Below this p-value a background is tuned in a second way.
_DOUBTFUL = 0.01
# In Akaike's criterion, a feature's kind, place and scale are three more parameters.
_FEATURE_PRICE = 6
# Two equal Gaussians are correlated this much 4 sigmas apart.
_ALIKE = 0.02
# A declared peak of this significance has found its events.
_CLEAR = 3


def fit_over(
    background: Any, spectra: Spectra, peaks: Peaks, known: Sequence[Sequence[Signal]]
) -> tuple[Branch, JointFit]:
    """`background` is one model, or has one for each channel, as each of `known` has."""
    values = np.concatenate([each.values() for each in spectra])
    models = [model for _, _, model in by_channel(spectra, background, "background")]
    if not known and all(isinstance(model, Family | Function) for model in models):
        return _over_functions(models, spectra, peaks, values)
    if signed := [peak for peak in peaks if peak.nominal.min() < 0]:
        models = [
            _masking(model, each, signed) for model, each in zip(models, spectra, strict=True)
        ]
        background = models if len(models) > 1 else models[0]
    over = partial(_over_tuned, spectra, peaks, values, known)
    if not any(isinstance(model, Background | None) for model in models):
        return over(background, [])
    plain = [index for index, peak in enumerate(peaks) if peak.nominal.min() >= 0]
    found = over(background, plain)
    if not _is_doubtful(*found):
        return found
    choices = [found]
    if _features(found[0]):  # A faint one may only be vying with the peaks for their events.
        smooth = [_without_features(model) for model in models]
        choices.append(over(smooth if len(smooth) > 1 else smooth[0], plain))
    # A known peak has no price, so it may have taken the place of a turn-on or a step.
    other = over(background, [])
    # If a peak has another shape than was given, features take its place, and that is no remedy.
    if not (found[1].goodness.failed and other[1].significances.min() < WEAK):
        choices.append(other)
    return min(choices, key=lambda each: each[1].akaike + _FEATURE_PRICE * _features(each[0]))


def _features(branch: Branch) -> int:
    return sum(not each.is_peak for fit in branch.tuned.fits for each in fit.components)


def _without_features(model: Any) -> Any:
    model = GaussianProcess() if model is None else model
    return replace(model, features="none") if isinstance(model, GaussianProcess) else model


def _is_doubtful(branch: Branch, fit: JointFit) -> bool:
    was_stiff = len(fit.coefficients) > branch.likelihood.basis.rank
    return bool(_features(branch)) or was_stiff or fit.goodness.p_value < _DOUBTFUL


def _masking(model: Any, spectrum: Spectrum, signed: Sequence[MovingPeak]) -> Any:
    """No known peak has a dip, so a Gaussian process, which would follow one, is tuned without."""
    if not isinstance(model := GaussianProcess() if model is None else model, GaussianProcess):
        return model
    more = [
        each
        for each in (peak.window(_MASKED) for peak in signed)
        if spectrum.overlapping(*each).any()
    ]
    return replace(model, mask=[*map(tuple, windows(model.mask)), *more])


def _over_tuned(
    spectra: Spectra,
    peaks: Peaks,
    values: FloatArray,
    known: Sequence[Sequence[Signal]],
    background: Any,
    declared: Sequence[int],
) -> tuple[Branch, JointFit]:
    """The `declared` ones of the peaks are known while the background is tuned, and then make way.

    Peaks that tuning finds stay in the fit, unless they are among those to measure.
    """
    every = (*(peaks[index].shapes for index in declared), *known)
    tuned = prepare_channels(spectra, background, [s if len(s) > 1 else s[0] for s in every])
    clear = {p.number for channel in tuned.channels for p in channel.known if p.z > _CLEAR}
    placed = {index for number, index in enumerate(declared) if number in clear}
    kept = tuple(peak for peak in tuned.all_peaks if peak.number not in range(len(declared)))
    tuned = replace(tuned, all_peaks=kept).freed()
    likeness = tuned.correlations(csr_array([peak.nominal for peak in peaks]), tuned.peaks)
    replaced = likeness.max(axis=0) > SAME
    # From a rough start, a peak may not look like the one that the data show.
    for index, own in enumerate(likeness):
        if peaks[index].free and index not in placed:
            replaced |= own >= own.max(initial=_ALIKE)
    branch = branch_of(tuned, replaced)
    likelihood = branch.likelihood
    # Modes that add, as they do for a yield, would let a wide peak stand on a negative background.
    if tuned.holding(branch.peaks).basis.is_exponential:
        likelihood = likelihood.in_basis(replace(likelihood.basis, tangent=None, origin=0.0))
    return branch, with_needed_modes(JointFit.of(likelihood, peaks, values), tuned)


def _over_functions(
    models: Sequence[Family | Function], spectra: Spectra, peaks: Peaks, values: FloatArray
) -> tuple[Branch, JointFit]:
    """A function's basis may follow it only near its fit, so that fit has to be the joint one.

    It is, for the background's share of each bin's events.
    """
    shares = [
        _Share(model, _bridged(each, peaks)) for model, each in zip(models, spectra, strict=True)
    ]
    last, nll = None, np.inf
    is_exact = all(isinstance(model, LogLinear) and model.order != "auto" for model in models)
    for _ in range(_MOST_PASSES):
        tuned = prepare_channels(spectra, shares if len(shares) > 1 else shares[0])
        start = None if last is None else np.append(tuned.likelihood().coefficients, last)
        fit = JointFit.of(tuned.likelihood(), peaks, values, start)
        if is_exact or abs(fit.nll - nll) < _SETTLED:
            break
        (events, slopes), last, nll = fit.signal, fit.coordinates, fit.nll
        own = values * (fit.background / (fit.background + events).clip(1e-100)).clip(0)
        shares = [
            _Share(
                model, own[bins], partial(_deviance, values[bins], events[bins], slopes[:, bins])
            )
            for model, bins in zip(models, tuned.bins, strict=True)
        ]
    return Branch(tuned, (), fit.likelihood), fit


@dataclass(frozen=True, eq=False)
class _Share(Background):
    """A function for these `events` of a spectrum, whose order `deviance` decides."""

    function: Family | Function
    events: FloatArray
    deviance: Callable[[Likelihood], float] | None = None

    def prepare(self, spectrum: Any) -> Model:
        return self.function.fitted_to(spectrum, self.events, self.deviance)


def _deviance(
    values: FloatArray, events: FloatArray, slopes: FloatArray, likelihood: Likelihood
) -> float:
    """Of the background together with the peaks, which move to first order."""
    return 2 * float(likelihood.maximise(values[None], slopes[None], fixed=events[None]).nll[0])


def _bridged(spectrum: Spectrum, peaks: Peaks) -> FloatArray:
    """The events, with a straight line in place of those under the peaks."""
    under = ~spectrum.usable
    for peak in peaks:
        under |= spectrum.overlapping(*peak.window(_BRIDGED))
    density = spectrum.values() / spectrum.widths
    if not density[~under].any():
        return np.full(len(density), density.mean() / 10) * spectrum.widths
    # The ends of a bridge stand on several bins, as one alone may be empty.
    window = np.ones(np.count_nonzero(~under) // 50 + 1)
    smooth = np.convolve(density[~under], window / len(window), "same")
    bridge = np.interp(spectrum.centres, spectrum.centres[~under], smooth)
    return np.where(under, bridge * spectrum.widths, spectrum.values())
