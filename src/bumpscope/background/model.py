"""The interface of every background model."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from bumpscope.arrays import MEMORY_ELEMENTS, BoolArray, FloatArray, IntArray, batches
from bumpscope.background.fit import Fit
from bumpscope.background.peaks import SAME, FittedPeak, correlations, with_peaks
from bumpscope.errors import InputError
from bumpscope.likelihood.basis import Basis
from bumpscope.likelihood.poisson import Likelihood
from bumpscope.spectrum import Spectrum
from bumpscope.toys.source import ToySource

# A fit of toys holds about this many arrays of their size.
_COPIES = 4


class Background(ABC):
    """A model of the background: frozen settings, from which `fit` makes a `Fit`."""

    def fit(self, spectrum: Any) -> Fit:
        """Fit a `Spectrum` or any UHI histogram."""
        return self.prepare(spectrum).fit

    @abstractmethod
    def prepare(self, spectrum: Any) -> Tuned:
        """Fit, and get ready for signals and for toys."""


class Tuned:
    """A model fitted to one spectrum, which can be re-tuned and refitted to many toys at once.

    Each setting that tuning may pick has a number and a `Basis`; number 0 is the data's. A model
    that tunes itself overrides `choose` and `basis`. `truth` is the mean of background-only toys,
    and `peaks` are the significant ones beside it. `inverse_weights` is 0 in bins that no
    likelihood uses, and `masked` marks those that only a fit with a signal uses.
    """

    #: An uncertainty on `truth` that toys must carry.
    variances: FloatArray | None = None
    #: A factor on `truth` that toys of an uncertain background take.
    predictive: FloatArray | float = 1.0
    #: The factor by which a template's noise has made `truth` rougher than its smooth form.
    texture: FloatArray | float = 1.0
    #: The declared resonances, which are part of `truth` and of every basis.
    known: tuple[FittedPeak, ...] = ()
    #: Whether `freed` has made its modes free.
    is_free = False
    #: The peaks, significant or not, that were weighed against other forms of background.
    weighed: tuple[FittedPeak, ...] = ()

    def __init__(
        self,
        fit: Fit,
        basis: Basis,
        *,
        truth: FloatArray | None = None,
        inverse_weights: FloatArray | None = None,
        masked: BoolArray | None = None,
        peaks: Sequence[FittedPeak] = (),
    ) -> None:
        self.fit, self.peaks, self._basis = fit, tuple(peaks), basis
        self.truth = fit.expected if truth is None else truth
        self.inverse_weights = (
            usable_inverse_weights(fit.spectrum) if inverse_weights is None else inverse_weights
        )
        self.masked = np.zeros(len(self.truth), bool) if masked is None else masked
        #: The data's variance over their mean.
        self.weights = fit.spectrum.weights
        self._likelihoods: dict[object, Likelihood] = {}

    @property
    def settings(self) -> int:
        """How many there are."""
        return 1

    @property
    def channels(self) -> Sequence[Tuned]:
        return (self,)

    @property
    def bins(self) -> list[slice]:
        """Of each channel."""
        ends = itertools.accumulate((len(each.truth) for each in self.channels), initial=0)
        return [slice(*pair) for pair in itertools.pairwise(ends)]

    @property
    def fits(self) -> tuple[Fit, ...]:
        return tuple(channel.fit for channel in self.channels)

    @property
    def values(self) -> FloatArray:
        """The data."""
        return np.concatenate([fit.spectrum.values() for fit in self.fits])

    def source(self, signal: FloatArray | float = 0.0) -> ToySource:
        """Toys of the background, plus these expected events."""
        expected = (self.truth * self.predictive + signal) * (self.inverse_weights > 0)
        variances = None if self.variances is None else self.variances * self.predictive
        return ToySource(expected, self.weights, variances)

    def adapted(self, values: FloatArray) -> Tuned:
        """Ready to re-tune on toys like `values`, which need not be background alone."""
        return self

    def freed(self) -> Tuned:
        """As yields and limits use it, with no prior that could bias them."""
        return self

    def without_known(self, numbers: Collection[int]) -> Tuned:
        """Without the known resonances that have these places in the user's list."""
        return self

    def choose(self, values: FloatArray) -> IntArray:
        """The setting that tuning picks for each of `values` (toys, bins)."""
        return np.zeros(len(values), np.int64)

    def contested(
        self, values: FloatArray, z: FloatArray, templates: csr_array, where: IntArray
    ) -> FloatArray:
        """What other backgrounds leave of the `z` that each toy has for its template `where`.

        Only the toys of a study, to which the model is `adapted`, are judged so.
        """
        return z

    def doubt(self, signal: FloatArray) -> float:
        """What a weak signal's Z² is lowered by, as faint features could have given it."""
        return 0.0

    def basis(self, setting: int) -> Basis:
        return self._basis

    def likelihood(self, setting: int = 0, masked: bool = False) -> Likelihood:
        """The likelihood under a setting, centred on `truth`."""
        key = "masked" if masked and self.masked.any() else "whole", setting
        if key not in self._likelihoods:
            inverse_weights = self.inverse_weights * ~(self.masked & masked)
            basis = self.basis(setting)
            if self.variances is not None:
                basis = replace(basis, offset=basis.offset + np.log(self.predictive))
            self._likelihoods[key] = Likelihood.fitted(basis, inverse_weights, self.truth)
        return self._likelihoods[key]

    def holding(self, peaks: Sequence[FittedPeak], setting: int = 0) -> Likelihood:
        """The likelihood of the background together with these peaks."""
        alone, key = self.likelihood(setting), (setting, *peaks)
        if peaks and key not in self._likelihoods:
            basis = with_peaks(alone.basis, alone.coefficients, peaks)
            typical = alone.background + sum(peak.expected for peak in peaks)
            self._likelihoods[key] = Likelihood.fitted(basis, alone.inverse_weights, typical)
        return self._likelihoods[key] if peaks else alone

    def changed(self, **attributes: Any) -> Tuned:
        """A copy with these attributes, which makes its likelihoods anew."""
        other = object.__new__(type(self))
        other.__dict__ |= self.__dict__ | attributes | {"_likelihoods": {}}
        return other

    def replaced_by(
        self, signals: csr_array, peaks: Sequence[FittedPeak] | None = None
    ) -> BoolArray:
        """(signals, peaks): which of the model's peaks each signal stands for."""
        return self.correlations(signals, self.peaks if peaks is None else peaks) > SAME

    def correlations(self, signals: csr_array, peaks: Sequence[FittedPeak]) -> FloatArray:
        expected = self.truth + sum(peak.expected for peak in peaks) + self.weights / 10
        return correlations(signals, peaks, self.bins, self.inverse_weights / expected)

    def groups(self, values: FloatArray) -> Iterator[tuple[int, IntArray]]:
        """Re-tune on each toy, and give each setting with the rows that picked it, in pieces."""
        each = _COPIES * values.shape[1]
        pieces = batches(values, each, MEMORY_ELEMENTS)
        settings = np.concatenate([self.choose(piece) for piece in pieces])
        for setting in np.unique(settings).tolist():
            for piece in batches(np.flatnonzero(settings == setting), each, MEMORY_ELEMENTS):
                yield setting, piece

    def refit(self, values: FloatArray) -> FloatArray:
        """The background, re-tuned and refitted without a signal, for each toy: (toys, bins)."""
        expected = np.empty(values.shape)
        for setting, rows in self.groups(values):
            likelihood = self.likelihood(setting, masked=True)
            best = likelihood.maximise(values[rows], quick=True)
            expected[rows] = likelihood.basis.expected(best.coefficients)
        return expected


def usable_inverse_weights(spectrum: Spectrum) -> FloatArray:
    """Effective entries per event, and 0 in blinded and vetoed bins."""
    return spectrum.usable / spectrum.weights


def check_fittable(spectrum: Spectrum, inverse_weights: np.ndarray, least_bins: int) -> None:
    """Refuse a spectrum that has too few usable bins, or no events in them."""
    if (usable := np.count_nonzero(inverse_weights)) < least_bins:
        rest = "" if usable == len(spectrum) else " outside the blinded, vetoed and masked ranges"
        raise InputError(f"too few bins: this background needs {least_bins}; got {usable}{rest}")
    if not spectrum.values() @ inverse_weights:
        raise InputError("the spectrum has no events to fit a background to")
