"""A background that is given, not fitted."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.continuum import Continuum, check_not_unblinded
from bumpscope.background.gaussian_process import GaussianProcess
from bumpscope.background.goodness import describe_fit
from bumpscope.background.model import Background, Model
from bumpscope.errors import InputError
from bumpscope.likelihood.basis import Basis
from bumpscope.likelihood.poisson import Likelihood
from bumpscope.spectrum import Spectrum, as_spectrum
from bumpscope.toys.uncertainty import background_uncertainty


@dataclass(frozen=True, eq=False)
class Fixed(Background):
    """Expected events per bin: an array, a `Fit`, or a histogram whose variances are its errors."""

    expected: Any

    def prepare(self, spectrum: Spectrum) -> Model:
        check_not_unblinded(given := self._on_bins_of(spectrum), spectrum, "the background")
        is_histogram = hasattr(self.expected, "axes")
        variances, notes = background_uncertainty(given) if is_histogram else (None, [])
        name = "fixed" if variances is None else "fixed, with errors"
        expected, used = given.values(), spectrum.usable
        check_possible(spectrum.values() * used, expected, spectrum.describe_bin)
        used, positive = used & (expected > 0), np.maximum(expected, 1e-80)
        variances = 0 * positive if variances is None else variances
        inverse_weights = used / (spectrum.weights + variances / positive)
        likelihood = Likelihood.fitted(
            basis := Basis.fixed(expected), inverse_weights, spectrum.values()
        )
        fit = replace(describe_fit(spectrum, likelihood, name, {}, notes), expected=expected)
        # Data are above an uncertain estimate more often than toys are. With one more effective
        # entry, the test of one bin is the exact binomial test of two Poisson counts.
        errors = {"variances": variances, "predictive": 1 + variances / positive**2}
        return Model((Continuum.of(fit, self, basis, used=used, **errors),))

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
        check_same_bins([spectrum.edges], [given.edges])
        return given


def as_background(background: Any) -> Background:
    """A model as it is, the default for None, and anything else held fixed."""
    if background is None:
        return GaussianProcess()
    if isinstance(background, type):
        raise InputError(
            f"background must be a model, not its class: write {background.__name__}()"
        )
    return background if isinstance(background, Background) else Fixed(background)


def check_same_bins(data: Sequence[FloatArray], background: Sequence[FloatArray]) -> None:
    """Each holds the edges of every axis."""
    ours, theirs = (" × ".join(str(len(edges) - 1) for edges in x) for x in (data, background))
    if ours != theirs:
        raise InputError(f"the data have {ours} bins and the background has {theirs}")
    for edges, others in zip(data, background, strict=True):
        if len(off := np.flatnonzero(np.abs(edges - others) > 1e-3 * np.diff(edges).min())):
            raise InputError(
                f"the data have an edge at {edges[off[0]]:.10g} "
                f"where the background has {others[off[0]]:.10g}; their bins must be the same"
            )


def check_possible(seen: FloatArray, expected: FloatArray, describe: Callable[[int], str]) -> None:
    """Refuse events in a bin where the background expects none."""
    if len(bad := np.flatnonzero((expected == 0) & (seen > 0))):
        raise InputError(
            f"the background is 0 in {describe(bad[0])}, where {seen[bad[0]]:g} events are seen; "
            "give it a value, rebin, or leave it out of the range"
        )
