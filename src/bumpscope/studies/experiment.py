"""The experiment that a study repeats: what its toys are drawn from, and what is fitted to them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.channels import Spectra, naming
from bumpscope.background.fixed import as_background
from bumpscope.background.gaussian_process import GaussianProcess
from bumpscope.background.model import Background, Model
from bumpscope.background.preparing import (
    backgrounds_by_channel,
    known_by_channel,
    prepare_beside,
    prepare_channels,
)
from bumpscope.background.signal_input import share_notes
from bumpscope.background.template import summed
from bumpscope.signals import Signal
from bumpscope.signals.signal import Shapes
from bumpscope.spectrum import Spectrum
from bumpscope.studies.batches import FIT_ERRORS, Part, Records
from bumpscope.studies.placement import Placement
from bumpscope.studies.truth import like
from bumpscope.toys.source import ToySource

#: The figures of toys, (toys, bins), to which a model has been tuned.
Analysis = Callable[[Model, FloatArray, np.random.Generator], Records]
#: Toys of the truth are re-tuned in a "batch", or each "whole" from scratch. The model's "own" toys
#: come from its fit to the truth.
Toys = Literal["batch", "whole", "own"]

# Toys × bins in one seeded batch, which is large since each tunes the model anew. Another value
# would change every seeded result.
_BATCH_ELEMENTS = 2_000_000
# Whole analyses in one batch, which then takes about a second.
_WHOLE_BATCH = 10


@dataclass(frozen=True, eq=False)
class Experiment:
    """Each channel's `truth` and model, beside the `known` resonances.

    Arrays have the channels end to end. A template with errors is one draw of many, so here a model
    holds its expectation, from which whole toys draw it anew. A batch shares one model, so its toys
    take the template's noise themselves, as `variances`.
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
        shapes, inputs = known_by_channel(truth, known), backgrounds_by_channel(truth, background)
        found = []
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

    def notes(self, shares: Any) -> tuple[str, ...]:
        """What a result says besides the notes of its first channel's truth."""
        others = zip(self.truth.names[1:], self.truth[1:], strict=True)
        said = self.truth[0].notes
        notes = [f"{name}: {n}" for name, each in others for n in each.notes if n not in said]
        if np.any(self.variances):
            notes.append("the template fluctuates by its errors from toy to toy")
        if len(self.truth) > 1:
            notes.append(f"all {len(self.truth)} channels are analysed, and plots show the first")
        return *notes, *share_notes(self.truth, shares)

    def entries(self, signal: Placement) -> float:
        """The effective entries under a signal, which a template's noise makes fewer."""
        under, counting = np.abs(signal.shares), self.expected * self.weights
        return float(signal.entries * (under @ counting) / (under @ (counting + self.variances)))

    def tuned(self, signal: FloatArray | float = 0.0) -> Model:
        """To the truth itself, with these events added."""
        return self._tuned(np.maximum(self.expected + signal, 0), self.models)

    def draw(
        self, generator: np.random.Generator, toys: int, signal: FloatArray | float = 0.0
    ) -> FloatArray:
        """Events, (toys, bins). A dip empties a bin at most."""
        source = ToySource(np.maximum(self.expected + signal, 0), self.weights, self.variances)
        return source.draw(generator, toys)

    def part(
        self,
        analysis: Analysis,
        shapes: Mapping[str, tuple[int, ...]],
        toys: int,
        kind: Toys = "batch",
        signal: FloatArray | float = 0.0,
        most: int = 1000,
    ) -> Part:
        """`shapes` are those of one toy's figures, which are NaN where a fit fails."""
        batch = int(np.clip(_BATCH_ELEMENTS // len(self.expected), 20, most))
        work = partial(self._analysed, analysis, shapes, kind, signal)
        return Part(work, toys, _WHOLE_BATCH if kind == "whole" else batch)

    def _analysed(
        self,
        analysis: Analysis,
        shapes: Mapping[str, tuple[int, ...]],
        kind: Toys,
        signal: FloatArray | float,
        generator: np.random.Generator,
        toys: int,
    ) -> Records:
        records = {name: np.full((toys, *shape), np.nan) for name, shape in shapes.items()}

        def record(rows: slice, tuned: Model, values: FloatArray) -> None:
            if all(fit.converged for fit in tuned.fits):
                for name, figures in analysis(tuned, values, generator).items():
                    records[name][rows] = figures

        if kind == "whole":
            drawn = replace(self, variances=0.0).draw(generator, toys, signal)
            for row, values in enumerate(drawn):
                with suppress(*FIT_ERRORS):
                    tuned = self._tuned(values, [_redrawn(each, generator) for each in self.models])
                    record(slice(row, row + 1), tuned, values[None])
            return records
        with suppress(*FIT_ERRORS):
            tuned = self.tuned(signal)
            if kind == "own":
                record(slice(None), tuned, tuned.source().draw(generator, toys))
            else:
                values = self.draw(generator, toys, signal)
                record(slice(None), tuned, values)
        return records

    def _tuned(self, values: FloatArray, models: Sequence[Any]) -> Model:
        parts = np.split(values, np.cumsum(list(map(len, self.truth)))[:-1])
        spectra = self.truth.replaced(map(Spectrum.with_values, self.truth, parts))
        background = list(models) if len(models) > 1 else models[0]
        return prepare_channels(spectra, background, self.known, self.signed)


def describe_models(tuned: Model) -> str:
    return " + ".join(dict.fromkeys(fit.model for fit in tuned.fits))


def _redrawn(model: Any, generator: np.random.Generator) -> Any:
    if not (isinstance(mean := getattr(model, "template", None), Spectrum) and mean.has_variances):
        return model
    (drawn,) = ToySource(mean.values(), mean.weights).draw(generator, 1)
    return replace(model, template=mean.with_values(drawn))


def _on_expected_template(
    model: Background, truth: Spectrum, known: Sequence[Signal]
) -> tuple[Background, FloatArray]:
    """The model on its template's expectation, and the variances which its errors give the truth.

    The template as given has noise of its own, which must not count on top of the toys'. So it is
    fitted as the truth times a smooth ratio, and keeps only what differs by less than noise would.
    """
    if not isinstance(model, GaussianProcess) or model.template is None:
        return model, np.zeros(len(truth))
    if not (sample := summed(model.template, truth)).has_variances:
        return model, np.zeros(len(truth))
    shape = truth.values()
    if known:
        tuned = prepare_beside(model, truth, known)
        shape = shape * tuned.fits[0].expected / tuned.truth.clip(1e-80)
    unused = truth.vetoed | (shape == 0)
    sample = Spectrum(truth.edges, sample.values(), sample.variances(), vetoed=unused)
    fit = GaussianProcess(undersmoothing=1, template=shape).fit(sample)
    smooth = fit.expected + sum(peak.effect for peak in fit.peaks)
    kept = max(1 - fit.chi2_with_peaks / fit.ndf, 0)
    sample = like(sample, smooth + kept * (sample.values() - smooth))
    return replace(model, template=sample), shape**2 / (sample.counts() + 1)
