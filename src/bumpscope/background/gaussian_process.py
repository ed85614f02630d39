"""The default background: a Gaussian process that tunes itself."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.background.fit import Fit
from bumpscope.background.kernels import Kernel
from bumpscope.background.model import Background, Tuned
from bumpscope.background.tuning import Tuning
from bumpscope.errors import InputError
from bumpscope.likelihood.basis import Basis
from bumpscope.spectrum import Spectrum, as_spectrum

Window = tuple[float, float]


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
    mask: Window | Sequence[Window] | None = None
    undersmoothing: float = 40.0

    def __post_init__(self) -> None:
        if not isinstance(self.kernel, Kernel | None):
            raise InputError(
                f"kernel must come from bumpscope.kernels; got {type(self.kernel).__name__}. "
                "Wrap a function k(a, b) in kernels.Custom"
            )
        if not 0 < self.undersmoothing < np.inf:
            raise InputError(f"undersmoothing must be above 0; got {self.undersmoothing}")
        if np.size(self.mask or ()) % 2 or np.any(np.diff(self._windows()) <= 0):
            raise InputError(f"mask must be (low, high) or a list of such pairs; got {self.mask}")

    def fit(self, spectrum: Any) -> Fit:
        return self._tuning(as_spectrum(spectrum), None).describe(self._name())

    def prepare(self, spectrum: Any, widths: Sequence[float] | None = None) -> Tuned:
        spectrum = as_spectrum(spectrum)
        tuning = self._tuning(spectrum, widths)
        return _Retuned(tuning, tuning.describe(self._name()), self._masked(spectrum))

    def _tuning(self, spectrum: Spectrum, widths: Sequence[float] | None) -> Tuning:
        return Tuning(spectrum, self.kernel, self.undersmoothing, self._masked(spectrum), widths)

    def _name(self) -> str:
        return "Gaussian process" if self == GaussianProcess() else repr(self)

    def _windows(self) -> FloatArray:
        return np.reshape(np.array(self.mask or (), float), (-1, 2))

    def _masked(self, spectrum: Spectrum) -> BoolArray:
        masked = np.zeros(len(spectrum), bool)
        for low, high in self._windows():
            if not (inside := spectrum.overlapping(low, high)).any():
                raise InputError(f"the mask from {low:g} to {high:g} covers no bin of {spectrum}")
            masked |= inside
        return masked


class _Retuned(Tuned):
    """Toys pick among the settings that come close to the data's."""

    def __init__(self, tuning: Tuning, fit: Fit, masked: BoolArray) -> None:
        self._bases, self._judge = tuning.shortlist()
        self._starts, self.settings = tuning.group_starts, len(self._bases)
        super().__init__(
            fit,
            self._bases[0],
            truth=tuning.truth(),
            inverse_weights=tuning.inverse_weights,
            masked=masked,
            peaks=tuning.peaks,
        )

    def choose(self, values: FloatArray) -> IntArray:
        if self.settings == 1:
            return super().choose(values)
        if len(self._starts) < values.shape[1]:
            values = np.add.reduceat(values, self._starts, axis=1)
        return self._judge.choose(values)

    def basis(self, setting: int) -> Basis:
        return self._bases[setting]
