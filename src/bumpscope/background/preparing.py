"""From a user's background and known resonances to the model of the data in every channel."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import chdtrc

from bumpscope.background.fixed import as_background
from bumpscope.background.gaussian_process import GaussianProcess
from bumpscope.background.goodness import goodness_of, pearson_chi2
from bumpscope.background.model import Background, Model
from bumpscope.data.channels import Spectra, by_category, by_channel, named, naming
from bumpscope.errors import InputError
from bumpscope.signals import Signal
from bumpscope.signals.signal import Shapes
from bumpscope.spectrum import Spectrum
from bumpscope.summary import span

MAX_KNOWN = 30


def prepare_channels(
    spectra: Spectra, background: Any, known: Any = None, signed: Sequence[Shapes] = ()
) -> Model:
    """`background` is one model for every channel, or a list or dict with one for each.

    `known` lists the declared resonances, each as one shape or as one for each channel. Tuning
    knows peaks and no dips, so it is told of any `signed` signals, which it could take for steps.
    """
    is_shared = not isinstance(background, Mapping | list | tuple | np.ndarray)
    if is_shared and len(spectra) > 1 and not isinstance(background, Background | None):
        raise InputError(f"{len(spectra)} channels need one model, or a background for each")
    channels, shapes = {}, known_by_channel(spectra, known)
    for number, (name, spectrum, given) in enumerate(backgrounds_by_channel(spectra, background)):
        own = [each[number] for each in signed]
        with naming(name if len(spectra) > 1 else ""):
            channels[name] = prepare_beside(as_background(given), spectrum, shapes[number], own)
    return Model.joined(channels)


def frozen_model(spectra: Spectra, background: Any, known: Any) -> Model:
    """Its fits are those of the form that it holds."""
    return prepare_channels(spectra, prepare_channels(spectra, background, known))


def backgrounds_by_channel(histograms: Any, background: Any) -> list[tuple[str, Any, Any]]:
    """As `by_channel`. A model that was tuned on several channels has one for each, by name."""
    if isinstance(background, Model) and len(background.names) > 1:
        are_named = "channel 1" not in (*background.names, *named(histograms))
        pairs = zip(background.names, background.channels, strict=True)
        background = dict(pairs) if are_named else list(background.channels)
    if isinstance(background, GaussianProcess) and background.control is not None:
        if isinstance(controls := by_category(background.control), Mapping):
            background = {name: replace(background, control=c) for name, c in controls.items()}
        elif len(named(histograms)) > 1:
            raise InputError(
                "each channel needs its own control region, since a shared one would count several "
                "times; give a dict of them, or a GaussianProcess for each channel"
            )
    return by_channel(histograms, background, "background")


def known_by_channel(spectra: Sequence[Spectrum], known: Any) -> list[list[Any]]:
    """Each of `known` is one shape for all channels, or a list or dict of shapes and None."""
    if isinstance(known, Signal | Mapping | str) or not isinstance(known, Iterable):
        known = [] if known is None else [known]
    if len(known := list(known)) > MAX_KNOWN:
        raise InputError(f"at most {MAX_KNOWN} resonances can be known; got {len(known)}")
    # A dict may leave out the channels that lack the resonance.
    absent = dict.fromkeys(named(spectra))
    known = [
        absent | {str(k): v for k, v in each.items()} if isinstance(each, Mapping) else each
        for each in known
    ]
    shapes = [[shape for *_, shape in by_channel(spectra, each, "known shape")] for each in known]
    for each in shapes:
        if not all(isinstance(shape, Signal | None) for shape in each) or not _any_shape(each):
            raise InputError(
                f"known takes shapes, as in known=[Gaussian(3.097, 0.01)]; got {each[0]!r:.60}"
            )
    return [[each[channel] for each in shapes] for channel in range(len(spectra))]


def _any_shape(shapes: Sequence[Signal | None]) -> bool:
    return any(shape is not None for shape in shapes)


def prepare_beside(
    background: Background,
    spectrum: Spectrum,
    known: Sequence[Signal | None] = (),
    signed: Sequence[Signal] = (),
) -> Model:
    """The Gaussian process fits known peaks, since a stiffer model would lend them its misfit."""
    if isinstance(background, Model):
        return _frozen(background, spectrum, known, signed)
    if isinstance(background, GaussianProcess):
        return background.prepare(spectrum, known, signed)
    if not _any_shape(known):
        return background.prepare(spectrum)
    smooth = GaussianProcess().prepare(spectrum, known)
    events = sum((peak.expected for peak in smooth.known), np.zeros(len(spectrum)))
    # What is left of a bin is as noisy as the whole of it was.
    weights = spectrum.weights * (1 + events / (smooth.continua[0].truth + spectrum.weights))
    alone = background.prepare(spectrum.with_values((spectrum.values() - events).clip(0), weights))
    continuum = replace(alone.continua[0].held(), weights=spectrum.weights)
    model = Model((continuum,), (*smooth.known, *alone.all_peaks), smooth.declared)
    whole, inverse = (
        goodness_of(model.holding(model.peaks), spectrum.values()),
        model.inverse_weights,
    )
    chi2 = pearson_chi2(spectrum.values() * inverse, continuum.fit.expected * inverse)[0]
    fit = replace(
        continuum.fit,
        spectrum=spectrum,
        chi2=chi2,
        ndf=whole.ndf,
        p_value=float(chdtrc(whole.ndf, chi2)),
        components=tuple(peak.component() for peak in model.all_peaks),
        whole_chi2=whole.chi2,
    )
    return replace(model, continua=(replace(continuum, fit=fit),))


def _frozen(
    model: Model, spectrum: Spectrum, known: Sequence[Signal | None], signed: Sequence[Signal]
) -> Model:
    """The form of `model`, fitted to this spectrum. A resonance that both declare counts once."""
    if len(model.names) > 1:
        raise InputError(f"the model has the channels {list(model.names)}; got one histogram")
    (tuned,), edges = model.continua, spectrum.edges
    sample, slack = tuned.fit.spectrum, 1e-3 * spectrum.widths.min()
    is_other_unit = bool(sample.unit and spectrum.unit) and sample.unit != spectrum.unit
    if is_other_unit or edges[0] < sample.edges[0] - slack or edges[-1] > sample.edges[-1] + slack:
        ours, theirs = (
            span(each.edges[[0, -1]].tolist(), each.unit) for each in (sample, spectrum)
        )
        raise InputError(
            f"the model was tuned from {ours}, and these data run from {theirs}; "
            "tune it on their whole range, in their unit"
        )
    more = (shape for shape in model.declared[0] if shape not in known)
    fitted = prepare_beside(tuned.form, spectrum, [*known, *more], signed)
    (continuum,), name = fitted.continua, tuned.fit.model.removesuffix(", frozen")
    fit = replace(continuum.fit, model=f"{name}, frozen")
    return replace(fitted, continua=(replace(continuum, fit=fit),))
