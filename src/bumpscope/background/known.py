"""Known resonances, which join any background as part of the null hypothesis."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.special import chdtrc

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.background.channels import by_channel, named
from bumpscope.background.gaussian_process import GaussianProcess
from bumpscope.background.goodness import goodness_of, pearson_chi2
from bumpscope.background.model import Background, Tuned
from bumpscope.background.peaks import FittedPeak, with_peaks
from bumpscope.errors import InputError
from bumpscope.likelihood.basis import Basis
from bumpscope.likelihood.poisson import Likelihood
from bumpscope.signals import Signal
from bumpscope.spectrum import Spectrum

MAX_KNOWN = 30


class WithKnown(Tuned):
    """A background that was fitted `alone`, plus `known` peaks, as one background.

    Unless it `retunes`, toys keep the data's setting, as they do beside any other peak.
    """

    def __init__(self, alone: Tuned, known: Sequence[FittedPeak], retunes: bool = True) -> None:
        self.alone, self.known, self.retunes = alone, tuple(known), retunes
        truth = alone.truth + sum(peak.expected for peak in known)
        extra = 0 if alone.variances is None else alone.variances / truth.clip(1e-80)
        super().__init__(
            alone.fit,
            alone.basis(0),
            truth=truth,
            inverse_weights=(alone.inverse_weights > 0) / (alone.weights + extra),
            masked=alone.masked,
            peaks=alone.peaks,
        )
        self.weights, self.variances, self.weighed = alone.weights, alone.variances, alone.weighed
        self.is_free = alone.is_free
        self.texture = 1 / (1 - (1 - 1 / alone.texture) * alone.truth / truth.clip(1e-80))
        self.predictive = 1 + (alone.predictive - 1) * alone.truth / truth.clip(1e-80)

    @property
    def settings(self) -> int:
        return self.alone.settings if self.retunes else 1

    def basis(self, setting: int) -> Basis:
        basis = self.alone.basis(setting)
        if not self.known:
            return basis
        fitted = Likelihood.fitted(basis, self.inverse_weights, self.alone.truth)
        return with_peaks(basis, fitted.coefficients, self.known)

    def choose(self, values: FloatArray) -> IntArray:
        return self.alone.choose(values) if self.retunes else super().choose(values)

    def contested(
        self, values: FloatArray, z: FloatArray, templates: csr_array, where: IntArray
    ) -> FloatArray:
        return self.alone.contested(values, z, templates, where)

    def doubt(self, signal: FloatArray) -> float:
        return self.alone.doubt(signal)

    def adapted(self, values: FloatArray) -> Tuned:
        return self.changed(alone=self.alone.adapted(values))

    def freed(self) -> Tuned:
        alone = self.alone.freed()
        return self.changed(alone=alone, is_free=alone.is_free)

    def without_known(self, numbers: Collection[int]) -> Tuned:
        kept = [peak for peak in self.known if peak.number not in numbers]
        return WithKnown(self.alone, kept, retunes=False).changed(peaks=self.peaks)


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
    model: Background, spectrum: Spectrum, known: Sequence[Signal], as_declared: int = 0
) -> Tuned:
    """The Gaussian process fits the peaks, since a stiffer model would lend them its misfit."""
    if not _any_shape(known):
        return model.prepare(spectrum)
    if isinstance(model, GaussianProcess):
        return WithKnown(*model.prepare_beside(spectrum, known, as_declared))
    smooth, peaks = GaussianProcess().prepare_beside(spectrum, known, as_declared)
    events = sum((peak.expected for peak in peaks), np.zeros(len(spectrum)))
    # What is left of a bin is as noisy as the whole of it was.
    weights = spectrum.weights * (1 + events / (smooth.truth + spectrum.weights))
    alone = model.prepare(spectrum.with_values((spectrum.values() - events).clip(0), weights))
    tuned = WithKnown(alone.changed(weights=spectrum.weights), peaks, retunes=False)
    whole = goodness_of(tuned.holding(tuned.peaks), spectrum.values())
    inverse = tuned.inverse_weights
    chi2 = pearson_chi2(spectrum.values() * inverse, alone.fit.expected * inverse)[0]
    tuned.fit = tuned.alone.fit = replace(
        alone.fit,
        spectrum=spectrum,
        chi2=chi2,
        ndf=whole.ndf,
        p_value=float(chdtrc(whole.ndf, chi2)),
        components=tuple(peak.component() for peak in (*peaks, *tuned.peaks)),
        whole_chi2=whole.chi2,
    )
    return tuned
