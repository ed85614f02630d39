"""The interface of every background, and the one tuned model that all analyses stand on."""

from __future__ import annotations

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from bumpscope.arrays import MEMORY_ELEMENTS, BoolArray, FloatArray, IntArray, batches
from bumpscope.background.continuum import Continuum
from bumpscope.background.fit import Fit
from bumpscope.background.peaks import SAME, SIGNIFICANT_Z, FittedPeak, correlations, with_peaks
from bumpscope.errors import InputError
from bumpscope.inputs import Histogram, Histograms, Known
from bumpscope.likelihood.basis import Basis
from bumpscope.likelihood.poisson import Likelihood
from bumpscope.result import Drawing, Result
from bumpscope.signals import Signal
from bumpscope.spectrum import Spectrum, as_spectrum
from bumpscope.summary import Summary
from bumpscope.toys.source import ToySource

# Toys pick among at most this many combinations of the channels' forms: those most often picked by
# this many.
_MOST_FORMS, _PILOT_TOYS = 36, 512


class Background(ABC):
    """A kind of background, with its settings. `fit` and `tune` leave it as it is."""

    def fit(self, spectrum: Histogram) -> Fit:
        """Fit a `Spectrum` or any UHI histogram."""
        return self.prepare(as_spectrum(spectrum)).fits[0]

    def tune(self, spectrum: Histograms, known: Known = None) -> Model:
        """Choose the background's form, to be held in any analysis that gets it as `background`.

        `spectrum` is simulation, a control sample or blinded data, or a list or dict of channels.
        The `known` resonances, as in `search`, become part of the model.

        >>> import bumpscope as bs
        >>> model = bs.GaussianProcess().tune(bs.demo_spectrum().blind(800, 1000))
        >>> found = bs.search(bs.demo_spectrum(), 0.04, background=model, toys=100, rng=0)
        """
        from bumpscope.background.preparing import frozen_model
        from bumpscope.data.channels import as_spectra

        return frozen_model(as_spectra(spectrum), self, known)

    @abstractmethod
    def prepare(self, spectrum: Spectrum) -> Model:
        """Fit one channel, and get ready for signals and for toys."""


@dataclass(frozen=True, repr=False, eq=False)
class Model(Background, Result):
    """A tuned background: in each channel a continuum, and any peaks on top of that.

    `Background.tune` makes one. Given as `background` to an analysis, its form is held, and its
    parameters are fitted again. `fits` has each channel's fit to the sample that it was tuned on.
    `save` writes it, and `bumpscope.load` and the option `--background` read it.

    Its arrays have the channels end to end. Toys may pick among several forms of it, each with a
    number, and number 0 is the data's.

    `names` are those of the channels. `continua` are their backgrounds without peaks, `all_peaks`
    the known and the found peaks, and `declared` each channel's known shapes as they were given.
    """

    continua: tuple[Continuum, ...]
    #: Known and found ones. At most one that was found in a channel is not significant.
    all_peaks: tuple[FittedPeak, ...] = ()
    #: For each channel, the shape that the user gave for each known resonance, or None.
    declared: tuple[tuple[Signal | None, ...], ...] = ((),)
    names: tuple[str, ...] = ("",)
    _likelihoods: dict[object, Likelihood] = field(default_factory=dict, init=False)

    @staticmethod
    def joined(channels: Mapping[str, Model]) -> Model:
        models, ends = list(channels.values()), [0]
        ends += itertools.accumulate(len(each.truth) for each in models)
        peaks = (
            peak.padded(start, ends[-1] - end)
            for model, (start, end) in zip(models, itertools.pairwise(ends), strict=True)
            for peak in model.all_peaks
        )
        continua, declared = zip(*((m.continua[0], m.declared[0]) for m in models), strict=True)
        return Model(continua, tuple(peaks), declared, tuple(channels))

    def prepare(self, spectrum: Spectrum) -> Model:
        from bumpscope.background.preparing import prepare_beside

        return prepare_beside(self, spectrum)

    def summary(self) -> Summary:
        summaries = [fit.summary() for fit in self.fits]
        if len(summaries) == 1:
            return replace(summaries[0], title="Tuned model")
        facts = {name: fit.describe() for name, fit in zip(self.names, self.fits, strict=True)}
        pairs = zip(self.names, summaries, strict=True)
        notes = [f"{name}: {note}" for name, each in pairs for note in (each.verdict, *each.notes)]
        tables = [t for n, fit in zip(self.names, self.fits, strict=True) for t in fit.tables(n)]
        return Summary("Tuned model", f"It has {len(facts)} channels.", facts, tables, notes)

    def plots(self) -> Mapping[str, Drawing]:
        return self.fits[0].plots()

    @property
    def fits(self) -> tuple[Fit, ...]:
        return tuple(each.fit for each in self.continua)

    @cached_property
    def known(self) -> tuple[FittedPeak, ...]:
        """The declared resonances, which are part of `truth` and of every likelihood."""
        return tuple(peak for peak in self.all_peaks if peak.number is not None)

    @cached_property
    def found(self) -> tuple[FittedPeak, ...]:
        return tuple(peak for peak in self.all_peaks if peak.number is None)

    @cached_property
    def peaks(self) -> tuple[FittedPeak, ...]:
        """The significant ones that were found."""
        return tuple(peak for peak in self.found if peak.z >= SIGNIFICANT_Z)

    @cached_property
    def bins(self) -> list[slice]:
        """Of each channel."""
        ends = itertools.accumulate((len(each.truth) for each in self.continua), initial=0)
        return [slice(*pair) for pair in itertools.pairwise(ends)]

    @cached_property
    def channels(self) -> Sequence[Model]:
        if len(self.continua) == 1:
            return (self,)
        return [
            Model(
                (continuum,),
                tuple(p.within(bins) for p in self.all_peaks if p.core[bins].any()),
                (own,),
            )
            for continuum, bins, own in zip(self.continua, self.bins, self.declared, strict=True)
        ]

    def each_bin(self, name: str) -> np.ndarray:
        """An array of the continua, by its name."""
        return np.concatenate([getattr(each, name) for each in self.continua])

    @cached_property
    def values(self) -> FloatArray:
        """The data, as the likelihood sees them."""
        events = np.hstack([fit.spectrum.values() for fit in self.fits])
        return (events + self.each_bin("padding")) / self.each_bin("kept")

    def in_events(self, background: FloatArray, signal: FloatArray | float = 0.0) -> FloatArray:
        """A background that was fitted to `values` beside this signal, in the data's own events."""
        kept, padding = self.each_bin("kept"), self.each_bin("padding")
        return np.maximum(kept * background - padding - (1 - kept) * signal, background.clip(max=0))

    def plain(self) -> Model:
        """In the data's own events: any control region only predicts them, with its noise."""
        if not any(each.control for each in self.continua):
            return self
        continua = tuple(each.control.plain if each.control else each for each in self.continua)
        kept = self.each_bin("kept")
        peaks = tuple(peak.scaled(kept) for peak in self.all_peaks)
        return replace(self, continua=continua, all_peaks=peaks)

    @cached_property
    def truth(self) -> FloatArray:
        """The mean of background-only toys."""
        return self.each_bin("truth") + sum(peak.expected for peak in self.known)

    @cached_property
    def weights(self) -> FloatArray:
        return self.each_bin("weights")

    @cached_property
    def masked(self) -> BoolArray:
        return self.each_bin("masked")

    @cached_property
    def variances(self) -> FloatArray | None:
        """An uncertainty on `truth` that toys must carry."""
        return variances if (variances := self.each_bin("variances")).any() else None

    @cached_property
    def predictive(self) -> FloatArray:
        """The factor on `truth` that toys of an uncertain background take."""
        added = (self.each_bin("predictive") - 1) * self.each_bin("truth")
        return 1 + added / self.truth.clip(1e-80)

    @cached_property
    def inverse_weights(self) -> FloatArray:
        """An independent error on a bin widens its Poisson spread as a larger weight would."""
        widening = self.each_bin("variances") / self.truth.clip(1e-80)
        return self.each_bin("used") / (self.weights + widening)

    def source(self, signal: FloatArray | float = 0.0) -> ToySource:
        """Toys of the background, plus these expected events."""
        expected = (self.truth * self.predictive + signal) * (self.inverse_weights > 0)
        variances = None if self.variances is None else self.variances * self.predictive
        return ToySource(expected, self.weights, variances)

    def freed(self) -> Model:
        """As yields and limits use it, with no prior that could bias them."""
        return replace(self, continua=tuple(each.freed() for each in self.continua))

    def likelihood(self, form: int = 0, masked: bool = False) -> Likelihood:
        """Of the background and the known peaks, centred on `truth`."""
        key = "masked" if masked and self.masked.any() else "whole", form
        if key not in self._likelihoods:
            picks = self.forms[form].tolist() if form else [0] * len(self.continua)
            basis = Basis.joined(list(map(_basis, self.channels, picks)))
            if self.variances is not None:
                basis = replace(basis, offset=basis.offset + np.log(self.predictive))
            inverse_weights = self.inverse_weights * ~(self.masked & masked)
            self._likelihoods[key] = Likelihood.fitted(basis, inverse_weights, self.truth)
        return self._likelihoods[key]

    def holding(self, peaks: Sequence[FittedPeak], form: int = 0) -> Likelihood:
        """The likelihood with these peaks as well."""
        alone, key = self.likelihood(form), (form, *peaks)
        if peaks and key not in self._likelihoods:
            basis = with_peaks(alone.basis, alone.coefficients, peaks)
            typical = basis.expected(
                np.concatenate([alone.coefficients, *(p.coefficients for p in peaks)])
            )
            self._likelihoods[key] = Likelihood.fitted(basis, alone.inverse_weights, typical)
        return self._likelihoods[key] if peaks else alone

    def replaced_by(self, signals: csr_array) -> BoolArray:
        """(signals, peaks): which of the significant peaks each signal stands for."""
        return self.correlations(signals, self.peaks) > SAME

    def correlations(self, signals: csr_array, peaks: Sequence[FittedPeak]) -> FloatArray:
        expected = self.truth + sum(peak.expected.clip(0) for peak in peaks) + self.weights / 10
        return correlations(signals, peaks, self.bins, self.inverse_weights / expected)

    @cached_property
    def forms(self) -> IntArray:
        """(forms, channels): the form that each channel has in each that toys may pick."""
        counts = [each.forms for each in self.continua]
        if math.prod(counts) <= max(_MOST_FORMS, *counts):
            return np.array(list(itertools.product(*map(range, counts))))
        toys = self.source().draw(np.random.default_rng(0), _PILOT_TOYS)
        picks, times = np.unique(self._picks(toys), axis=0, return_counts=True)
        picks = picks[np.argsort(-times, kind="stable")]
        return np.vstack([0 * picks[:1], picks[picks.any(axis=1)]])[:_MOST_FORMS]

    def groups(self, values: FloatArray) -> Iterator[tuple[int, IntArray]]:
        """Re-tune on each toy, and give each form with the rows that picked it, in pieces."""
        size, forms = 4 * values.shape[1], np.zeros(len(values), np.int64)
        for rows in (
            batches(np.arange(len(values)), size, MEMORY_ELEMENTS) if len(self.forms) > 1 else ()
        ):
            # The form that agrees with the most channels.
            forms[rows] = (
                (self._picks(values[rows])[:, None] == self.forms).sum(axis=2).argmax(axis=1)
            )
        for form in np.unique(forms).tolist():
            for rows in batches(np.flatnonzero(forms == form), size, MEMORY_ELEMENTS):
                yield form, rows

    def refit(self, values: FloatArray) -> FloatArray:
        """The background, re-tuned and refitted without a signal, for each toy: (toys, bins)."""
        if len(self.continua) > 1:
            pairs = zip(self.channels, self.bins, strict=True)
            return np.hstack([channel.refit(values[:, bins]) for channel, bins in pairs])
        if (expected := self.continua[0].refit(values)) is not None:
            return expected
        expected = np.empty(values.shape)
        for form, rows in self.groups(values):
            likelihood = self.likelihood(form, masked=True)
            best = likelihood.maximise(values[rows], quick=True)
            expected[rows] = likelihood.basis.expected(best.coefficients)
        return expected

    def _picks(self, values: FloatArray) -> IntArray:
        pairs = zip(self.continua, self.bins, strict=True)
        return np.column_stack([each.choose(values[:, bins]) for each, bins in pairs])


def comparable(models: Sequence[Model]) -> list[Model]:
    """Models of the same data, with the same `values`."""
    if len(models) > 1 and any(model.each_bin("kept").min() < 1 for model in models):
        raise InputError("a control region with leakage cannot be one of an Envelope's models")
    return [model.plain() for model in models] if len(models) > 1 else list(models)


def _basis(channel: Model, form: int) -> Basis:
    (continuum,) = channel.continua
    basis = continuum.basis_of(form) if form else continuum.basis
    if not channel.known:
        return basis
    fitted = Likelihood.fitted(basis, channel.inverse_weights, continuum.truth)
    return with_peaks(basis, fitted.coefficients, channel.known)
