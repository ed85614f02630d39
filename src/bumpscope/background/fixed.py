"""A background that is given, not fitted."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bumpscope.background.gaussian_process import GaussianProcess
from bumpscope.background.goodness import describe_fit
from bumpscope.background.model import Background, Tuned
from bumpscope.errors import InputError
from bumpscope.likelihood.basis import Basis
from bumpscope.likelihood.poisson import Likelihood
from bumpscope.spectrum import Spectrum, as_spectrum
from bumpscope.toys.uncertainty import background_uncertainty


@dataclass(frozen=True, eq=False)
class Fixed(Background):
    """Expected events per bin: an array, a `Fit`, or a histogram whose variances are its errors."""

    expected: Any

    def prepare(self, spectrum: Any) -> Tuned:
        spectrum = as_spectrum(spectrum)
        given = self._on_bins_of(spectrum)
        is_histogram = hasattr(self.expected, "axes")
        variances, notes = background_uncertainty(given) if is_histogram else (None, [])
        expected, used = given.values(), ~spectrum.blinded
        if len(bad := np.flatnonzero((expected == 0) & (spectrum.values() > 0))):
            raise InputError(
                f"the background is 0 in {spectrum.describe_bin(bad[0])}, where "
                f"{spectrum.values()[bad[0]]:g} events are seen; give it a value or leave it out"
            )
        used &= expected > 0
        positive = np.maximum(expected, 1e-80)
        # An independent error on each bin widens its Poisson spread as a larger weight would.
        extra = 0 if variances is None else variances / positive
        inverse_weights = used / (spectrum.weights + extra)
        basis = Basis(np.log(positive), np.empty((len(spectrum), 0)), np.empty(0))
        likelihood = Likelihood(basis, inverse_weights, spectrum.values())
        name = "fixed" if variances is None else "fixed, with errors"
        fit = replace(describe_fit(spectrum, likelihood, name, {}, notes), expected=expected)
        tuned = Tuned(fit, basis, inverse_weights=inverse_weights)
        tuned.variances = variances
        return tuned

    def _on_bins_of(self, spectrum: Spectrum) -> Spectrum:
        given = getattr(self.expected, "expected", self.expected)
        if not hasattr(given, "axes"):
            if np.shape(given) != (len(spectrum),):
                raise InputError(
                    f"the data have {len(spectrum)} bins, but the background has shape "
                    f"{np.shape(given)}; it is a model, or expected events for each bin"
                )
            return Spectrum(spectrum.edges, given)
        given = as_spectrum(given)
        if len(given) != len(spectrum):
            raise InputError(f"the data have {len(spectrum)} bins and the background {len(given)}")
        if not np.allclose(given.edges, spectrum.edges, rtol=0, atol=1e-3 * spectrum.widths.min()):
            raise InputError("the data and the background have different bin edges")
        return given


def as_background(background: Any) -> Background:
    """A model as it is, the default for None, and anything else held fixed."""
    if background is None:
        return GaussianProcess()
    return background if isinstance(background, Background) else Fixed(background)
