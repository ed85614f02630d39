"""Simulation or a control region as the shape that a background starts from."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy.ndimage import distance_transform_edt, median_filter

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.background.continuum import check_not_unblinded
from bumpscope.errors import InputError
from bumpscope.spectrum import Spectrum, as_spectrum
from bumpscope.toys.uncertainty import background_uncertainty

# A bin that expects this many entries is taken halfway between its content and the smooth fit.
# So a full bin is taken as it is, and an empty one does not forbid events.
_HALF_TRUSTED, _LEAST_ENTRIES = 10, 1e-3
# The ratio of the data to the template is first taken in this many stretches of this many entries.
_STRETCHES, _STRETCH_ENTRIES = 24, 10


@dataclass(frozen=True, eq=False)
class StartingShape:
    """A template in the data's bins: a `smooth` fit to it, times its `texture` from bin to bin.

    `dispersions` are the squared relative errors of their product.
    """

    smooth: FloatArray
    texture: FloatArray
    dispersions: FloatArray
    notes: tuple[str, ...] = ()

    def noise(self, spectrum: Spectrum, used: BoolArray) -> tuple[FloatArray, FloatArray]:
        """The texture in the data's events, and what its errors add to each bin's weight.

        Tuning takes these events off the data, and fits the smooth shape. Were they part of the
        model instead, a broad peak would win just by having none of the template's noise.
        """
        seen, smooth = spectrum.values() * used, self.smooth * used
        entries = np.cumsum(seen / spectrum.weights)
        starts = np.linspace(0, len(seen), _STRETCHES, endpoint=False).astype(int)
        starts = starts[np.unique(entries[starts] // _STRETCH_ENTRIES, return_index=True)[1]]
        data, ours = (np.add.reduceat(each, starts) for each in (seen, smooth))
        middles = (starts + np.append(starts[1:], len(seen)) - 1)[ours > 0] / 2
        ratios = (data + spectrum.weights[starts])[ours > 0] / ours[ours > 0]
        # The median passes over a peak, which has none of the template's noise.
        ratio = np.interp(np.arange(len(seen)), middles, median_filter(ratios, 5, mode="mirror"))
        background = ratio * self.smooth
        total = np.maximum(background, seen - 3 * np.sqrt(seen * spectrum.weights))
        variances = (background * self.texture) ** 2 * self.dispersions
        return background * (self.texture - 1), variances / total


def starting_shape(
    template: Any, spectrum: Spectrum, smoothed: Callable[[Spectrum], FloatArray]
) -> StartingShape:
    sample = summed(template, spectrum)
    if not sample.has_variances:
        ones = np.ones(len(sample))
        return StartingShape(
            _checked_exact(sample.values(), spectrum), ones, 0 * ones, sample.notes
        )
    entries = sample.counts()
    # No fit knows that the bins just past the last entry are quite empty.
    least = 2 / (distance_transform_edt(entries == 0) + 1) ** 2
    usual = np.maximum(smoothed(sample) / sample.weights, least * (entries == 0) + _LEAST_ENTRIES)
    trust = usual / (usual + _HALF_TRUSTED)
    texture = 1 + trust * (entries / usual - 1)
    dispersions = (trust / texture) ** 2 / usual
    return StartingShape(usual * sample.weights, texture, dispersions, sample.notes)


def summed(template: Any, spectrum: Spectrum) -> Spectrum:
    """A histogram, exact events per bin, or the sum of a list of those, in the data's bins."""
    is_sum = isinstance(template, list) and not all(isinstance(each, Real) for each in template)
    parts = [_part(each, spectrum) for each in (template if is_sum else [template])]
    for part in parts:
        check_not_unblinded(
            Spectrum(spectrum.edges, part[0].clip(0), part[1]), spectrum, "the template"
        )
    events, variances = np.sum([part[:2] for part in parts], axis=0)
    if not (events > 0).any():
        raise InputError("the background's template has no events in the range of the data")
    notes = list(dict.fromkeys(note for part in parts for note in part[2]))
    given = variances if variances.any() else None
    return Spectrum(spectrum.edges, events, given, notes=notes).clipped()


def _part(given: Any, spectrum: Spectrum) -> tuple[FloatArray, FloatArray, list[str]]:
    """Events and variances in the data's bins, and notes."""
    given = getattr(given, "expected", given)
    try:
        if not hasattr(given, "axes") and not isinstance(given, tuple):
            return Spectrum(spectrum.edges, given).values(), np.zeros(len(spectrum)), []
        histogram = as_spectrum(given)
        if spectrum.unit and histogram.unit and spectrum.unit != histogram.unit:
            histogram = histogram.in_unit(spectrum.unit)
        variances, notes = background_uncertainty(histogram)
        histogram = Spectrum(
            histogram.edges, histogram.sums, variances, blinded=histogram.blinded
        ).rebin(spectrum.edges)
    except InputError as error:
        raise InputError(
            f"the background's template must have the data's bins, or finer ones: {error}"
        ) from error
    if histogram.blinded.any():
        raise InputError("the background's template is blinded; give it whole")
    return histogram.sums, histogram.variances() * (variances is not None), notes


def _checked_exact(events: FloatArray, spectrum: Spectrum) -> FloatArray:
    if len(bad := np.flatnonzero((events <= 0) & (spectrum.values() > 0) & spectrum.usable)):
        raise InputError(
            f"the background's template has no errors and is 0 in {spectrum.describe_bin(bad[0])}, "
            "where events are seen; give its errors, rebin, or leave the bin out of the range"
        )
    return events.clip(1e-12 * events.max())
