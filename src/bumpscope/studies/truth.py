"""The smooth expectation that a study draws its pseudo-experiments from."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import chdtri, kl_div

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.background.fit import Fit
from bumpscope.background.gaussian_process import GaussianProcess
from bumpscope.errors import InputError
from bumpscope.spectrum import Spectrum, as_spectrum
from bumpscope.toys.source import ToySource
from bumpscope.toys.uncertainty import background_uncertainty

# Noise sets a fit this far from the smoothed data in all but this share of data sets.
_NOISE_TAIL = 0.05


def as_truth(given: Any, smooth: bool | None = None) -> tuple[Spectrum, Fit | None]:
    """A `Fit` or a histogram of expected events as it is, and data smoothed first.

    Also gives the fit that smoothed it, if one did.
    With `smooth=None`, data are what has variances, blinded bins, or whole numbers that scatter.
    """
    if isinstance(given, Fit):
        note = f"the truth is the fit by {given.model}"
        return like(given.spectrum, given.expected, [note]), None
    spectrum = as_spectrum(given)
    if not spectrum.values().any():
        raise InputError("the truth has no events to draw pseudo-experiments from")
    if smooth is None:
        smooth = bool(spectrum.blinded.any()) or background_uncertainty(spectrum)[0] is not None
    if not smooth:
        if spectrum.blinded.any():
            raise InputError("a truth with blinded bins must be smoothed, which fills them in")
        return spectrum, None
    # Undersmoothing would leave more of the data's noise in the truth.
    tuned = GaussianProcess(undersmoothing=1).prepare(spectrum)
    notes = ["the truth is the input, smoothed by a Gaussian process", *tuned.fit.flags]
    if spectrum.blinded.any():
        notes.append("in the blinded range the truth is interpolated from the bins around it")
    live = (tuned.inverse_weights > 0) | spectrum.blinded
    return like(spectrum, tuned.truth * live, notes), tuned.fit


def without_noise(truth: Spectrum, fit: Fit, parameters: float, blinded: BoolArray) -> Spectrum:
    """`truth` moved towards a model's `fit` to it, by as much as noise may have set them apart.

    A truth that took `parameters` from data holds their noise, and a stiffer model would be blamed
    for not following it: the very function that made the data would fail most of the time.
    """
    if (spare := parameters - fit.effective_dof) <= 0:
        return truth
    values = truth.values()
    deviances = 2 * kl_div(values, fit.expected) / truth.weights
    distance = deviances[(values > 0) & ~blinded].sum()
    share = min(math.sqrt(chdtri(max(spare, 1), _NOISE_TAIL) / max(distance, 1e-9)), 1)
    return like(truth, (values + share * (fit.expected - values)) * (values > 0))


def like(spectrum: Spectrum, expected: FloatArray, notes: Sequence[str] = ()) -> Spectrum:
    """Expected events in the same bins and with the same weights. No bin stays blinded."""
    variances = expected * spectrum.weights if spectrum.has_variances else None
    names: dict[str, Any] = {"label": spectrum.label, "unit": spectrum.unit}
    return Spectrum(spectrum.edges, expected, variances, notes=(*spectrum.notes, *notes), **names)


def draw(expected: Spectrum, generator: np.random.Generator, toys: int) -> FloatArray:
    """Pseudo-experiments, (toys, bins)."""
    return ToySource(expected.values(), expected.weights).draw(generator, toys)
