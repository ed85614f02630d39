"""Several channels, each with its own background, as one likelihood."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.background.fit import Fit
from bumpscope.background.fixed import as_background
from bumpscope.background.model import Background, Tuned
from bumpscope.errors import InputError
from bumpscope.likelihood.basis import Basis
from bumpscope.likelihood.hypotheses import Channels
from bumpscope.spectrum import Spectrum, as_data, as_spectrum


class Joint(Tuned):
    """The channels' bins end to end. Each channel re-tunes by itself; `fit` is the first one's."""

    def __init__(self, channels: Sequence[Tuned]) -> None:
        self.channels = tuple(channels)
        self._borders = np.cumsum([len(channel.truth) for channel in channels])[:-1]
        self._radices = [channel.settings for channel in channels]
        super().__init__(
            channels[0].fit,
            self.basis(0),
            truth=np.concatenate([channel.truth for channel in channels]),
            inverse_weights=np.concatenate([channel.inverse_weights for channel in channels]),
            masked=np.concatenate([channel.masked for channel in channels]),
            peaks=[peak for channel in channels for peak in channel.peaks],
        )
        self.settings = int(np.prod(self._radices))
        if any(channel.variances is not None for channel in channels):
            parts = [c.truth * 0 if c.variances is None else c.variances for c in channels]
            self.variances = np.concatenate(parts)

    @property
    def fits(self) -> tuple[Fit, ...]:
        return tuple(channel.fit for channel in self.channels)

    def choose(self, values: FloatArray) -> IntArray:
        picks = tuple(channel.choose(part) for channel, part in self._split(values))
        return np.asarray(np.ravel_multi_index(picks, self._radices))

    def basis(self, setting: int) -> Basis:
        picks = zip(self.channels, np.unravel_index(setting, self._radices), strict=True)
        return Basis.joined([channel.basis(int(pick)) for channel, pick in picks])

    def refit(self, values: FloatArray) -> FloatArray:
        return np.hstack([channel.refit(part) for channel, part in self._split(values)])

    def adapted(self, values: FloatArray) -> Tuned:
        return Joint([channel.adapted(part) for channel, part in self._split(values)])

    def _split(self, values: FloatArray) -> Iterator[tuple[Tuned, FloatArray]]:
        return zip(self.channels, np.split(values, self._borders, axis=1), strict=True)


def as_spectra(given: Any) -> list[Spectrum]:
    """One histogram, or a list of them with one for each channel."""
    several = isinstance(given, list) or (
        isinstance(given, tuple) and all(hasattr(each, "axes") for each in given)
    )
    if several and not len(given):
        raise InputError("expected a spectrum, or a list of them; got an empty list")
    return as_data([as_spectrum(each) for each in (given if several else [given])])


def as_channels(spectra: Sequence[Spectrum], shares: Sequence[float] | None) -> Channels:
    """`shares` are the channels' parts of the signal, in any normalisation; equal by default."""
    parts = np.ones(len(spectra)) if shares is None else np.asarray(shares, float)
    if parts.shape != (len(spectra),) or not (np.all(parts >= 0) and 0 < parts.sum() < np.inf):
        raise InputError(f"shares must be {len(spectra)} numbers, none negative; got {shares}")
    return Channels([spectrum.edges for spectrum in spectra], (parts / parts.sum()).tolist())


def prepare_channels(
    spectra: Sequence[Spectrum], background: Any, widths: Sequence[float] | None
) -> Tuned:
    """`background` is one model for every channel, or a list with a background for each."""
    if len(spectra) == 1:
        return as_background(background).prepare(spectra[0], widths)
    if background is None or isinstance(background, Background):
        background = [background] * len(spectra)
    if len(background) != len(spectra):
        raise InputError(f"{len(spectra)} channels need one model, or a background for each")
    pairs = zip(spectra, background, strict=True)
    return Joint([as_background(each).prepare(spectrum, widths) for spectrum, each in pairs])
