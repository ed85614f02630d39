"""The smooth expectation that a study draws its pseudo-experiments from."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import chdtri, kl_div

from bumpscope.arrays import FloatArray
from bumpscope.background.fit import Fit
from bumpscope.background.gaussian_process import GaussianProcess
from bumpscope.background.model import Background, Model
from bumpscope.background.preparing import backgrounds_by_channel, known_by_channel, prepare_beside
from bumpscope.data.channels import Spectra, as_spectra, naming
from bumpscope.data.masks import Mask
from bumpscope.errors import InputError
from bumpscope.signals import Signal
from bumpscope.spectrum import Spectrum, as_spectrum
from bumpscope.toys.uncertainty import background_uncertainty

# Noise sets a fit this far from the smoothed data in all but this share of data sets.
_NOISE_TAIL = 0.05


def as_truth(
    given: Any, smooth: bool | None, background: Any, known: Any, veto: Mask
) -> tuple[Spectra, list[Fit | None]]:
    """For each channel, a `Fit` or expected events as they are, and data smoothed first.

    Also gives the fits that smoothed them, on `background`'s template or control region, and beside
    the `known` peaks and those that a frozen `background` declares. With `smooth=None`, data are
    what has variances, blinded bins, or whole numbers that scatter.
    """
    inputs, spectra = backgrounds_by_channel(given, background), {}
    for name, each, _ in inputs:
        with naming(name):
            spectra[name] = as_spectrum(each.spectrum if isinstance(each, Fit) else each)
    # Expected events need not look like counts, so only their bins are checked as data.
    bins = as_spectra({name: s.with_values(0 * s.values()) for name, s in spectra.items()}, veto)
    found, shapes = [], known_by_channel(bins, known)
    for (name, histogram, model), marked, own in zip(inputs, bins, shapes, strict=True):
        spectrum = _changed(spectra[name], vetoed=marked.vetoed)
        with naming(name):
            found.append(_truth(histogram, spectrum, smooth, model, own))
    return bins.replaced(truth for truth, _ in found), [fit for _, fit in found]


def _truth(
    given: Any, spectrum: Spectrum, smooth: bool | None, model: Any, known: Sequence[Signal]
) -> tuple[Spectrum, Fit | None]:
    if isinstance(given, Fit):
        expected = given.expected + sum(p.effect for p in given.peaks if p.is_known)
        return like(spectrum, expected, [f"the truth is the fit by {given.model}"]), None
    if not spectrum.values().any():
        raise InputError("the truth has no events to draw pseudo-experiments from")
    if smooth is None:
        smooth = bool(spectrum.blinded.any()) or background_uncertainty(spectrum)[0] is not None
    if not smooth:
        if spectrum.blinded.any():
            raise InputError("a truth with blinded bins must be smoothed, which fills them in")
        # Expected events are not meant to be whole numbers.
        notes = [note for note in spectrum.notes if note != spectrum.doubt]
        return _changed(spectrum, notes=notes), None
    # Undersmoothing would leave more of the data's noise in the truth.
    samples: Any = {name: getattr(form_of(model), name, None) for name in ("template", "control")}
    smoother = in_form(model, GaussianProcess(undersmoothing=1, **samples))
    tuned = prepare_beside(smoother, spectrum, known).plain()
    notes = ["the truth is the input, smoothed by a Gaussian process", *tuned.fits[0].flags]
    if spectrum.blinded.any():
        notes.append("in the blinded range the truth is interpolated from the bins around it")
    live = (tuned.inverse_weights > 0) | spectrum.blinded
    return like(spectrum, np.where(live, tuned.truth, 0), notes), tuned.fits[0]


def without_noise(tuned: Model, smoothing: Fit | None, parameters: float) -> Spectrum:
    """The truth that a model was `tuned` on, moved towards its fit as far as noise explains.

    A truth that took `parameters` from data holds their noise, and a stiffer model would be blamed
    for not following it: the very function that made the data would fail most of the time.
    """
    truth, values, fitted = tuned.fits[0].spectrum, tuned.values, fitted_truth(tuned).values()
    taken = 0 if smoothing is None else min(parameters, smoothing.effective_dof)
    if smoothing is None or (spare := taken - tuned.fits[0].effective_dof) <= 0:
        return truth
    distance = np.sum((2 * kl_div(values, fitted) / truth.weights)[smoothing.spectrum.usable])
    share = min(math.sqrt(chdtri(max(spare, 1), _NOISE_TAIL) / max(distance, 1e-9)), 1)
    return like(truth, values + share * (fitted - values))


def fitted_truth(tuned: Model) -> Spectrum:
    """One channel's fit with its known peaks, wherever the spectrum itself has events."""
    expected = tuned.fits[0].expected + sum(peak.expected for peak in tuned.known)
    return like(tuned.fits[0].spectrum, np.where(tuned.values > 0, expected, 0))


def like(spectrum: Spectrum, expected: FloatArray, notes: Sequence[str] = ()) -> Spectrum:
    """Expected events with the same weights. Vetoed bins keep theirs, and none stays blinded."""
    expected = np.where(spectrum.vetoed, spectrum.values(), expected)
    variances = expected * spectrum.weights if spectrum.has_variances else None
    kept: dict[str, Any] = {name: getattr(spectrum, name) for name in ("label", "unit", "vetoed")}
    return Spectrum(spectrum.edges, expected, variances, notes=(*spectrum.notes, *notes), **kept)


def form_of(background: Any) -> Any:
    """One channel's background, or the form that it holds if it is a frozen model."""
    return background.continua[0].form if isinstance(background, Model) else background


def sample_of(background: Any) -> Any:
    """Its control region or template, if it has one."""
    return getattr(form_of(background), "sample", None)


def in_form(background: Any, form: Background) -> Background:
    """That form, with the range and the known resonances of `background` if that is frozen."""
    if not isinstance(background, Model):
        return form
    return replace(background, continua=(replace(background.continua[0], form=form),))


def _changed(spectrum: Spectrum, **fields: Any) -> Spectrum:
    return Spectrum(**spectrum.to_dict() | fields).clipped()
