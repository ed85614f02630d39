"""What named variations do to a tuned background: to its template, and to its known peaks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.control import summed
from bumpscope.background.fixed import Fixed
from bumpscope.background.model import Model
from bumpscope.data.channels import Spectra, naming
from bumpscope.errors import InputError
from bumpscope.hypotheses.hypotheses import evenly
from bumpscope.inference.interpolation import Sample
from bumpscope.inference.signal_model import SignalModel
from bumpscope.inference.variations import Variation, each_channel
from bumpscope.signals import Signal

# The share of a Gaussian that is gained or lost when it moves by one sigma.
_ROUGH = 0.77


def varied_background(
    variations: Sequence[Variation], names: Sequence[str], tuned: Model, spectra: Spectra
) -> Sample | None:
    """For parameters that are the yield, and then those with these `names`."""
    if not (variations := [each for each in variations if each.on != "signal"]):
        return None
    rates = np.ones((2, 1, 1 + len(names), len(spectra)))
    changes: dict[int, FloatArray] = {}
    # Any other background, and any known peak, has a free yield, which a rate does not change.
    is_fixed = np.array([isinstance(each.form, Fixed) for each in tuned.continua])
    for each in variations:
        column, is_peak = 1 + names.index(each.name), each.on != "background"
        rates[:, :, column] *= each.rates(spectra, np.full(1, np.nan)) ** (is_fixed & (not is_peak))
        for signs, given in each.sides:
            with naming(f"the variation {each.name}"):
                pairs = zip(tuned.channels, each_channel(spectra, given), strict=True)
                parts = [_of_peak(*p, each.on) if is_peak else _of_template(*p) for p in pairs]
                if all(part is None for part in parts):
                    raise InputError(f"no known peak in the range lies at {each.on!r}")
            change = np.zeros((1, len(tuned.truth)))
            for bins, part in zip(tuned.bins, parts, strict=True):
                change[0, bins] = 0 if part is None else part
            changes[column] = changes.get(column, 0) + np.multiply.outer(signs, change)
    return Sample(tuned.each_bin("truth")[None], list(map(len, spectra)), rates, changes)


def variation_notes(
    variations: Sequence[Variation], model: SignalModel, tuned: Model
) -> Iterator[str]:
    is_fixed = any(isinstance(each.form, Fixed) for each in tuned.continua)
    for each in variations:
        if each.rate is not None and each.on not in ("signal", "background" if is_fixed else ""):
            yield f"the rate of {each.name} does nothing to a background whose yield is fitted"
    few = model.rows(np.array(evenly(np.arange(len(model.masses)))))
    for column, changes in few.sample.changes.items() if model.varied else ():
        if np.abs(changes).sum(axis=2).max() > _ROUGH:
            yield (
                f"{model.names[column - 1]} changes the signal's shape so much that "
                "interpolation in each bin is rough; mass_scale and resolution have no such limit"
            )


def _of_template(channel: Model, given: Any) -> FloatArray | float:
    """The fitted background changes in the same proportion as its template."""
    ((continuum,), (fit,)) = channel.continua, channel.fits
    form = continuum.form
    template = form.expected if isinstance(form, Fixed) else getattr(form, "template", None)
    if given is None:
        return 0.0
    if template is None:
        raise InputError("a background's shape can be varied only if it is fixed or has a template")
    nominal, varied = (summed(each, fit.spectrum, False).values() for each in (template, given))
    shares = np.divide(varied - nominal, nominal, out=0 * nominal, where=nominal > 0)
    return channel.plain().continua[0].truth * shares / continuum.kept


def _of_peak(channel: Model, given: Any, on: Any) -> FloatArray | None:
    """The varied shape is moved and widened as the fit did to the declared one."""
    edges = channel.fits[0].spectrum.edges
    wanted = on.locate(edges)[0] if isinstance(on, Signal) else on
    if not isinstance(given, Signal | None):
        raise InputError(f"up and down of a known peak are shapes; got {given!r:.60}")
    for peak in sorted(channel.known, key=lambda each: abs(each.declared_mass - wanted))[:1]:
        declared: Any = channel.declared[0][peak.number or 0]
        mass, width = declared.locate(edges)
        if given is not None and abs(mass - wanted) <= abs(mass) * width:
            factors = peak.mass / mass, peak.width / width
            nominal, varied = (each.in_bins(edges, *factors) for each in (declared, given))
            return (varied - nominal) * peak.expected.sum() / nominal.sum()
    return None
