"""The default background: a Gaussian process that tunes itself."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.background.fit import Fit
from bumpscope.background.goodness import describe_fit
from bumpscope.background.gp.masking import Masking
from bumpscope.background.gp.peaks import mask_peaks
from bumpscope.background.gp.tuning import MIN_BINS, Tuner
from bumpscope.background.masks import Mask, describe_peak, masked_bins, windows
from bumpscope.background.model import Background, Tuned, check_fittable
from bumpscope.background.support import describe_dead
from bumpscope.errors import InputError
from bumpscope.kernels.base import Kernel, all_parameters
from bumpscope.likelihood.basis import Basis
from bumpscope.spectrum import Spectrum, as_spectrum
from bumpscope.toys.blocks import one_blas_thread

_ADAPTING_TOYS = 128


@dataclass(frozen=True)
class GaussianProcess(Background):
    """Poisson counts, with a Gaussian process for the logarithm of the density.

    Tuning picks among the alternatives of `kernel` by their evidence. The default has a trend, an
    RBF and a term for each edge. The tuned kernel is then multiplied by `undersmoothing`, which
    trades a little sensitivity for much less spurious signal. `mask` is a (low, high) window, or a
    list of them, that tuning and the background-only fit leave out. They also leave out any peak
    above 4.5 sigma.
    """

    kernel: Kernel | None = None
    mask: Mask = None
    undersmoothing: float = 40.0

    def __post_init__(self) -> None:
        if not isinstance(self.kernel, Kernel | None):
            raise InputError(
                f"kernel must come from bumpscope.kernels; got {type(self.kernel).__name__}. "
                "Wrap a function k(a, b) in kernels.Custom"
            )
        if not 0 < self.undersmoothing < np.inf:
            raise InputError(f"undersmoothing must be above 0; got {self.undersmoothing}")
        windows(self.mask)

    def fit(self, spectrum: Any) -> Fit:
        return self._tuned(as_spectrum(spectrum), None)[2]

    def prepare(self, spectrum: Any, widths: Sequence[float] | None = None) -> Tuned:
        return _Retuned(self, as_spectrum(spectrum), widths)

    def _tuned(
        self, spectrum: Spectrum, widths: Sequence[float] | None
    ) -> tuple[Tuner, Masking, Fit]:
        masked = masked_bins(spectrum, self.mask)
        check_fittable(spectrum, ~spectrum.blinded & ~masked, MIN_BINS)
        tuner = Tuner(spectrum, self.kernel, self.undersmoothing, widths)
        tested = tuner.inverse_weights * ~masked
        check_fittable(spectrum, tested, MIN_BINS)
        with one_blas_thread():  # The matrices are too small to gain from more.
            masking = mask_peaks(tuner, masked)
        flags = [describe_peak(peak.mass - tuner.shift, spectrum.unit) for peak in masking.peaks]
        flags += describe_dead(spectrum, ~tuner.live)
        likelihood = masking.tuning.likelihood
        parameters = all_parameters(tuner.kernels(masking.tuning.setting))
        fit = describe_fit(spectrum, likelihood, self._name(), parameters, flags, tested)
        return tuner, masking, fit

    def _name(self) -> str:
        changes = [f"kernel {self.kernel}"] if self.kernel else []
        changes += [f"masked {low:g} to {high:g}" for low, high in windows(self.mask)]
        if self.undersmoothing != GaussianProcess.undersmoothing:
            changes.append(f"undersmoothing {self.undersmoothing:g}")
        return f"Gaussian process ({', '.join(changes)})" if changes else "Gaussian process"


class _Retuned(Tuned):
    """Toys pick among a shortlist of the settings."""

    def __init__(
        self,
        model: GaussianProcess,
        spectrum: Spectrum,
        widths: Sequence[float] | None,
        toys: FloatArray | None = None,
    ) -> None:
        tuner, masking, fit = model._tuned(spectrum, widths)
        self._model, self._widths, self._starts = model, widths, tuner.group_starts
        self._bases, self._judge = tuner.shortlist(masking.tuning, toys)
        self.settings = len(self._bases)
        super().__init__(
            fit,
            self._bases[0],
            inverse_weights=tuner.inverse_weights,
            masked=masked_bins(spectrum, model.mask),
            peaks=[replace(peak, mass=peak.mass - tuner.shift) for peak in masking.peaks],
        )

    def adapted(self, values: FloatArray) -> Tuned:
        return _Retuned(self._model, self.fit.spectrum, self._widths, values[:_ADAPTING_TOYS])

    def choose(self, values: FloatArray) -> IntArray:
        if self.settings == 1:
            return super().choose(values)
        if len(self._starts) < values.shape[1]:
            values = np.add.reduceat(values, self._starts, axis=1)
        return self._judge.choose(values)

    def basis(self, setting: int) -> Basis:
        return self._bases[setting]
