"""The interface of every background model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.background.fit import Fit
from bumpscope.errors import InputError
from bumpscope.likelihood.basis import Basis
from bumpscope.likelihood.poisson import Likelihood
from bumpscope.spectrum import Spectrum
from bumpscope.toys.source import ToySource

if TYPE_CHECKING:
    from bumpscope.likelihood.peaks import Peak

# Toys are fitted in pieces of at most this many numbers, which bounds the memory of a large block.
_PIECE_ELEMENTS = 400_000


class Background(ABC):
    """A model of the background: frozen settings, from which `fit` makes a `Fit`."""

    def fit(self, spectrum: Any) -> Fit:
        """Fit a `Spectrum` or any UHI histogram."""
        return self.prepare(spectrum).fit

    @abstractmethod
    def prepare(self, spectrum: Any, widths: Sequence[float] | None = None) -> Tuned:
        """Fit, and get ready for signals of these widths (sigma / mass) and for toys."""


class Tuned:
    """A model fitted to one spectrum, which can be re-tuned and refitted to many toys at once.

    Each setting that tuning may pick has a number and a `Basis`; number 0 is the data's. A model
    that tunes itself overrides `choose` and `basis`. `truth` is the mean of background-only toys,
    and `peaks` are those that the fit left out. `inverse_weights` is 0 in bins that no likelihood
    uses, and `masked` marks those that only a fit with a signal uses.
    """

    #: An uncertainty on `truth` that toys must carry.
    variances: FloatArray | None = None
    #: How many settings there are.
    settings = 1

    def __init__(
        self,
        fit: Fit,
        basis: Basis,
        *,
        truth: FloatArray | None = None,
        inverse_weights: FloatArray | None = None,
        masked: BoolArray | None = None,
        peaks: Sequence[Peak] = (),
    ) -> None:
        self.fit, self.peaks, self._basis = fit, tuple(peaks), basis
        self.truth = fit.expected if truth is None else truth
        self.inverse_weights = (
            usable_inverse_weights(fit.spectrum) if inverse_weights is None else inverse_weights
        )
        self.masked = np.zeros(len(self.truth), bool) if masked is None else masked

    @property
    def fits(self) -> tuple[Fit, ...]:
        """One for each channel."""
        return (self.fit,)

    @property
    def values(self) -> FloatArray:
        """The data."""
        return np.concatenate([fit.spectrum.values() for fit in self.fits])

    def source(self, signal: FloatArray | float = 0.0) -> ToySource:
        """Toys of the background, plus these expected events."""
        weights = np.concatenate([fit.spectrum.weights for fit in self.fits])
        expected = (self.truth * self._predictive + signal) * (self.inverse_weights > 0)
        variances = None if self.variances is None else self.variances * self._predictive
        return ToySource(expected, weights, variances)

    def adapted(self, values: FloatArray) -> Tuned:
        """Ready to re-tune on toys like `values`, which need not be background alone."""
        return self

    def choose(self, values: FloatArray) -> IntArray:
        """The setting that tuning picks for each of `values` (toys, bins)."""
        return np.zeros(len(values), np.int64)

    def basis(self, setting: int) -> Basis:
        return self._basis

    def likelihood(self, setting: int = 0, masked: bool = False) -> Likelihood:
        """The likelihood under a setting, centred on `truth`."""
        key = setting, masked and bool(self.masked.any())
        if key not in self._likelihoods:
            inverse_weights = self.inverse_weights * ~(self.masked & masked)
            basis = self.basis(setting)
            if self.variances is not None:
                basis = replace(basis, offset=basis.offset + np.log(self._predictive))
            self._likelihoods[key] = Likelihood(basis, inverse_weights, self.truth)
        return self._likelihoods[key]

    def groups(self, values: FloatArray) -> Iterator[tuple[int, IntArray]]:
        """Re-tune on each toy, and give each setting with the rows that picked it, in pieces."""
        pieces = np.array_split(values, values.size // _PIECE_ELEMENTS + 1)
        settings = np.concatenate([self.choose(piece) for piece in pieces])
        for setting in np.unique(settings).tolist():
            rows = np.flatnonzero(settings == setting)
            for piece in np.array_split(rows, len(rows) * values.shape[1] // _PIECE_ELEMENTS + 1):
                yield setting, piece

    def refit(self, values: FloatArray) -> FloatArray:
        """The background, re-tuned and refitted without a signal, for each toy: (toys, bins)."""
        expected = np.empty(values.shape)
        for setting, rows in self.groups(values):
            likelihood = self.likelihood(setting, masked=True)
            best = likelihood.maximise(values[rows], quick=True)
            expected[rows] = likelihood.basis.expected(best.coefficients)
        return expected

    @property
    def _predictive(self) -> FloatArray | float:
        """The factor that adds one effective entry to each bin of an uncertain background.

        Data are above such an estimate more often than toys are. With that entry, the test of one
        bin is the exact binomial test of two Poisson counts.
        """
        if self.variances is None:
            return 1.0
        return 1 + self.variances / np.maximum(self.truth, 1e-100) ** 2

    @cached_property
    def _likelihoods(self) -> dict[tuple[int, bool], Likelihood]:
        return {}


def usable_inverse_weights(spectrum: Spectrum) -> FloatArray:
    """Effective entries per event, and 0 in blinded bins."""
    return ~spectrum.blinded / spectrum.weights


def check_fittable(spectrum: Spectrum, inverse_weights: np.ndarray, least_bins: int) -> None:
    """Refuse a spectrum that has too few usable bins, or no events in them."""
    if (usable := np.count_nonzero(inverse_weights)) < least_bins:
        rest = "" if usable == len(spectrum) else " outside the blinded and masked ranges"
        raise InputError(f"too few bins: this background needs {least_bins}; got {usable}{rest}")
    if not spectrum.values() @ inverse_weights:
        raise InputError("the spectrum has no events to fit a background to")
