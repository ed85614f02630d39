"""The experiment that a study repeats: what its toys are drawn from, and what is fitted to them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from bumpscope.arrays import MEMORY_ELEMENTS, FloatArray
from bumpscope.background.fixed import as_background
from bumpscope.background.gaussian_process import GaussianProcess
from bumpscope.background.model import Background, Model
from bumpscope.background.preparing import (
    backgrounds_by_channel,
    known_by_channel,
    prepare_beside,
    prepare_channels,
)
from bumpscope.data.channels import Spectra, naming
from bumpscope.hypotheses.signal_input import share_notes
from bumpscope.signals import Signal
from bumpscope.signals.signal import Shapes
from bumpscope.spectrum import Spectrum
from bumpscope.studies.batches import PILOT_TOYS, TOYS, Part, Records
from bumpscope.studies.placement import Placement
from bumpscope.studies.truth import form_of, in_form, sample_of
from bumpscope.toys.source import ToySource

#: The figures of toys, (toys, bins), under a model that was tuned on their truth. With None for the
#: toys, it was tuned on one toy.
Measure = Callable[[Model, Any, Generator], Records]
#: The shapes of one toy's figures, which are NaN where a fit fails.
Sizes = Mapping[str, tuple[int, ...]]
#: What a fit to an unlucky toy may raise. `InputError` is among them.
FIT_ERRORS = (ArithmeticError, RuntimeError, ValueError)


@dataclass(frozen=True, eq=False)
class Experiment:
    """Each channel's `truth` and model, beside the `known` resonances.

    Arrays have the channels end to end. A control region or a template with errors is one draw of
    many, so here a model holds its expectation, from which whole toys draw it anew. Its noise adds
    `variances` to the truth.
    """

    truth: Spectra
    models: Sequence[Any]
    known: Any = None
    variances: FloatArray | float = 0.0
    #: The signals with a dip, which have a say in the tuning.
    signed: Sequence[Shapes] = ()

    @classmethod
    def of(
        cls, truth: Spectra, background: Any, known: Any, signed: Sequence[Shapes] = ()
    ) -> Experiment:
        shapes, found = known_by_channel(truth, known), []
        inputs = backgrounds_by_channel(truth, background)
        for (name, spectrum, given), own in zip(inputs, shapes, strict=True):
            with naming(name):
                found.append(_on_expected_template(as_background(given), spectrum, own))
        models, variances = zip(*found, strict=True)
        return cls(truth, models, known if any(shapes) else None, np.hstack(variances), signed)

    @property
    def expected(self) -> FloatArray:
        return np.hstack([each.values() for each in self.truth])

    @property
    def weights(self) -> FloatArray:
        return np.hstack([each.weights for each in self.truth])

    @property
    def needs_whole_fits(self) -> bool:
        """A Gaussian process picks features, peaks and rivals, which a batch cannot do anew."""
        return any(isinstance(form_of(each), GaussianProcess) for each in self.models)

    def notes(self, shares: Any) -> tuple[str, ...]:
        """What a result says besides the notes of its first channel's truth."""
        others = zip(self.truth.names[1:], self.truth[1:], strict=True)
        said = self.truth[0].notes
        notes = [f"{name}: {n}" for name, each in others for n in each.notes if n not in said]
        if np.any(self.variances):
            notes.append("the control region or template fluctuates by its errors from toy to toy")
        if len(self.truth) > 1:
            notes.append(f"all {len(self.truth)} channels are analysed, and plots show the first")
        return *notes, *share_notes(self.truth, shares)

    def entries(self, signal: Placement) -> float:
        """The effective entries under a signal, which a template's noise makes fewer."""
        under, counting = np.abs(signal.shares), self.expected * self.weights
        return float(signal.entries * (under @ counting) / (under @ (counting + self.variances)))

    def adding(self, events: FloatArray) -> Experiment:
        """With a signal in the truth, and in any control region. A dip empties a bin at most."""
        truth = self._holding(np.maximum(self.expected + events, 0))
        return replace(self, truth=truth, models=list(map(_leaked, self.models, self.truth, truth)))

    def tuned(self) -> Model:
        """To the truth itself."""
        return self._tuned(self.truth, self.models)

    def toy(self, generator: Generator) -> Model:
        """Tuned from scratch to new data, and on a new control region or template."""
        (values,) = ToySource(self.expected, self.weights).draw(generator, 1)
        return self._tuned(self._holding(values), [_redrawn(m, generator) for m in self.models])

    def part(self, measure: Measure, sizes: Sizes, toys: int, whole: bool = False) -> Part:
        """Toys that are refitted together, or each tuned from scratch as a `whole`."""
        most = max(min(MEMORY_ELEMENTS // len(self.expected), TOYS), PILOT_TOYS)
        work, size = partial(self._batch, measure, sizes, whole), PILOT_TOYS if whole else most
        return [partial(work, min(size, toys - done)) for done in range(0, toys, size)]

    def _batch(
        self, measure: Measure, sizes: Sizes, whole: bool, toys: int, generator: Generator, _: int
    ) -> Records:
        records = {name: np.full((toys, *shape), np.nan) for name, shape in sizes.items()}
        for rows in np.split(np.arange(toys), toys if whole else 1):
            with suppress(*FIT_ERRORS):
                tuned = self.toy(generator) if whole else self.tuned()
                source = ToySource(tuned.values, tuned.weights)
                values = None if whole else source.draw(generator, toys)
                if all(fit.converged for fit in tuned.fits):
                    for name, figures in measure(tuned, values, generator).items():
                        records[name][rows] = figures
        return records

    def _holding(self, values: FloatArray) -> Spectra:
        parts = np.split(values, np.cumsum(list(map(len, self.truth)))[:-1])
        return self.truth.replaced(map(Spectrum.with_values, self.truth, parts))

    def _tuned(self, spectra: Spectra, models: Sequence[Any]) -> Model:
        background = list(models) if len(models) > 1 else models[0]
        return prepare_channels(spectra, background, self.known, self.signed)


def describe_models(tuned: Model) -> str:
    return " + ".join(dict.fromkeys(fit.model for fit in tuned.fits))


def _redrawn(model: Any, generator: Generator) -> Any:
    if not (isinstance(mean := sample_of(model), Spectrum) and mean.has_variances):
        return model
    (drawn,) = ToySource(mean.values(), mean.weights).draw(generator, 1)
    return _on_template(model, mean.with_values(drawn))


def _leaked(model: Any, before: Spectrum, after: Spectrum) -> Any:
    if not getattr(form := form_of(model), "leakage", 0):
        return model
    more = form.leakage_in(before) * (after.values() - before.values())
    return _on_template(model, form.control.with_values((form.control.values() + more).clip(0)))


def _on_expected_template(
    model: Background, truth: Spectrum, known: Sequence[Signal]
) -> tuple[Background, FloatArray]:
    """The model on its template's expectation, and the variances which its errors give the truth.

    The template as given has noise of its own, which must not count on top of the toys'. So it is
    fitted as the truth times a smooth ratio, and keeps only what differs by less than noise would.
    """
    if sample_of(model) is None or not (sample := form_of(model).sample_for(truth)).has_variances:
        return model, np.zeros(len(truth))
    shape = truth.values()
    if known or isinstance(model, Model):
        tuned = prepare_beside(model, truth, known).plain()
        shape = shape * tuned.fits[0].expected / tuned.truth.clip(1e-80)
    gaps, unused = sample.blinded, truth.vetoed | (shape == 0)
    sample = Spectrum(truth.edges, sample.values(), sample.variances(), vetoed=unused | gaps)
    fit = GaussianProcess(undersmoothing=1, template=shape).fit(sample)
    smooth, kept = fit.total, max(1 - fit.chi2_with_peaks / fit.ndf, 0)
    expected = np.where(sample.usable, smooth + kept * (sample.values() - smooth), smooth)
    sample = Spectrum(truth.edges, expected, expected * sample.weights, blinded=gaps)
    return _on_template(model, sample), shape**2 / (sample.counts() + 1)


def _on_template(model: Background, template: Spectrum) -> Background:
    name = "template" if form_of(model).control is None else "control"
    return in_form(model, replace(form_of(model), **{name: template}))
