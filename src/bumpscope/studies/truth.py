"""The smooth expectation that a study draws its pseudo-experiments from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.fit import Fit
from bumpscope.background.gaussian_process import GaussianProcess
from bumpscope.errors import InputError
from bumpscope.spectrum import Spectrum, as_spectrum
from bumpscope.toys.source import ToySource
from bumpscope.toys.uncertainty import background_uncertainty


def as_truth(given: Any, smooth: bool | None = None) -> Spectrum:
    """A `Fit` or a histogram of expected events as it is, and data smoothed first.

    With `smooth=None`, data are what has variances, blinded bins, or whole numbers that scatter.
    """
    if isinstance(given, Fit):
        return like(given.spectrum, given.expected, [f"the truth is the fit by {given.model}"])
    spectrum = as_spectrum(given)
    if not spectrum.values().any():
        raise InputError("the truth has no events to draw pseudo-experiments from")
    if smooth is None:
        smooth = spectrum.blinded.any() or background_uncertainty(spectrum)[0] is not None
    if not smooth:
        if spectrum.blinded.any():
            raise InputError("a truth with blinded bins must be smoothed, which fills them in")
        return spectrum
    tuned = GaussianProcess().prepare(spectrum)
    notes = ["the truth is the input, smoothed by the default Gaussian process", *tuned.fit.flags]
    if spectrum.blinded.any():
        notes.append("in the blinded range the truth is interpolated from the bins around it")
    return like(spectrum, tuned.truth * ((tuned.inverse_weights > 0) | spectrum.blinded), notes)


def like(spectrum: Spectrum, expected: FloatArray, notes: Sequence[str] = ()) -> Spectrum:
    """Expected events in the same bins and with the same weights. No bin stays blinded."""
    variances = expected * spectrum.weights if spectrum.has_variances else None
    names: dict[str, Any] = {"label": spectrum.label, "unit": spectrum.unit}
    return Spectrum(spectrum.edges, expected, variances, notes=(*spectrum.notes, *notes), **names)


def draw(expected: Spectrum, generator: np.random.Generator, toys: int) -> FloatArray:
    """Pseudo-experiments, (toys, bins)."""
    return ToySource(expected.values(), expected.weights).draw(generator, toys)
