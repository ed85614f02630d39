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
        used, seen = spectrum.usable, spectrum.values() * spectrum.usable
        expected, variances = allow_events(seen, given.values(), variances, spectrum.describe_bin)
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


def allow_events(
    seen: FloatArray,
    expected: FloatArray,
    variances: FloatArray | None,
    describe: Callable[[int], str],
) -> tuple[FloatArray, FloatArray | None]:
    """The background and its variances, where it may be empty in a bin that holds events.

    A sample has half an entry there, as Jeffreys' prior gives, with the weight of its neighbours.
    An exact background is refused.
    """
    is_missed, filled = (expected == 0) & (seen > 0), np.flatnonzero(expected > 0)
    if not is_missed.any():
        return expected, variances
    if variances is None or not variances[filled].any():
        first = np.flatnonzero(is_missed)[0]
        raise InputError(
            f"the background is 0 in {describe(first)}, where {seen[first]:g} events are seen; "
            "give it a value, rebin, or leave it out of the range"
        )
    weights = np.interp(np.arange(len(seen)), filled, variances[filled] / expected[filled])
    added = np.where(is_missed, weights / 2, 0)
    return expected + added, variances + added * weights
