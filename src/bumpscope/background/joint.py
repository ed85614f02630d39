"""Several channels, each with its own background, as one likelihood."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.background.channels import by_channel, naming
from bumpscope.background.fixed import as_background
from bumpscope.background.known import known_by_channel, prepare_beside
from bumpscope.background.model import Background, Tuned
from bumpscope.errors import InputError
from bumpscope.likelihood.basis import Basis
from bumpscope.likelihood.ratio import paired_fits
from bumpscope.spectrum import Spectrum

# Toys pick among at most this many combinations of the channels' settings: those most often
# picked by this many.
_MOST_SETTINGS, _PILOT_TOYS = 36, 512


class Joint(Tuned):
    """The channels' bins end to end. Each channel re-tunes by itself; `fit` is the first one's."""

    _is_adapted = False

    def __init__(self, channels: Sequence[Tuned]) -> None:
        self._channels = tuple(channels)
        count, pairs = self.bins[-1].stop, zip(channels, self.bins, strict=True)
        super().__init__(
            channels[0].fit,
            Basis.joined([channel.basis(0) for channel in channels]),
            truth=np.concatenate([channel.truth for channel in channels]),
            inverse_weights=np.concatenate([channel.inverse_weights for channel in channels]),
            masked=np.concatenate([channel.masked for channel in channels]),
            peaks=[p.padded(bins.start, count - bins.stop) for c, bins in pairs for p in c.peaks],
        )
        self.weights = np.concatenate([channel.weights for channel in channels])
        if any(channel.variances is not None for channel in channels):
            parts = [c.truth * 0 if c.variances is None else c.variances for c in channels]
            self.variances = np.concatenate(parts)
            self.predictive = np.concatenate([c.predictive + 0 * c.truth for c in channels])

    @property
    def channels(self) -> Sequence[Tuned]:
        return self._channels

    @property
    def settings(self) -> int:
        return len(self._combinations)

    @cached_property
    def _combinations(self) -> IntArray:
        """(settings, channels), with the data's first."""
        return self._usual_combinations(None)

    def _usual_combinations(self, toys: FloatArray | None) -> IntArray:
        counts = [channel.settings for channel in self.channels]
        if math.prod(counts) <= _MOST_SETTINGS:
            return np.array(list(itertools.product(*map(range, counts))))
        if toys is None:
            toys = self.source().draw(np.random.default_rng(0), _PILOT_TOYS)
        picks, times = np.unique(self._picks(toys[:_PILOT_TOYS]), axis=0, return_counts=True)
        picks = picks[np.argsort(-times, kind="stable")]
        return np.vstack([0 * picks[:1], picks[picks.any(axis=1)]])[:_MOST_SETTINGS]

    def _picks(self, values: FloatArray) -> IntArray:
        return np.column_stack([channel.choose(part) for channel, part in self._split(values)])

    def choose(self, values: FloatArray) -> IntArray:
        """The combination that agrees with the most channels."""
        return (self._picks(values)[:, None] == self._combinations).sum(axis=2).argmax(axis=1)

    def basis(self, setting: int) -> Basis:
        if not setting:
            return self._basis
        picks = zip(self.channels, self._combinations[setting].tolist(), strict=True)
        return Basis.joined([channel.basis(pick) for channel, pick in picks])

    def contested(
        self, values: FloatArray, z: FloatArray, templates: csr_array, where: IntArray
    ) -> FloatArray:
        """As in data, each channel adds no more to Z² than its other backgrounds leave."""
        if not self._is_adapted:
            return z
        distinct, where = np.unique(where, return_inverse=True)
        signals, (own, left) = templates[distinct], np.zeros((2, len(self.channels), len(z)))
        for number, (channel, bins) in enumerate(zip(self.channels, self.bins, strict=True)):
            toys, parts = values[:, bins], signals[:, bins]
            for setting, rows in channel.groups(toys):
                likelihood = channel.likelihood(setting)
                own[number, rows] = paired_fits(likelihood, toys[rows], parts[where[rows]])
            left[number] = channel.contested(toys, own[number], parts, where)
        return np.where((left < own).any(axis=0), np.minimum(z, np.linalg.norm(left, axis=0)), z)

    def doubt(self, signal: FloatArray) -> float:
        pairs = zip(self.channels, self.bins, strict=True)
        return max(channel.doubt(signal[bins]) for channel, bins in pairs)

    def refit(self, values: FloatArray) -> FloatArray:
        return np.hstack([channel.refit(part) for channel, part in self._split(values)])

    def freed(self) -> Tuned:
        return Joint([channel.freed() for channel in self.channels])

    def without_known(self, numbers: Collection[int]) -> Tuned:
        return Joint([channel.without_known(numbers) for channel in self.channels])

    def adapted(self, values: FloatArray) -> Tuned:
        other = Joint([channel.adapted(part) for channel, part in self._split(values)])
        other._combinations = other._usual_combinations(values)
        other._is_adapted = True
        return other

    def _split(self, values: FloatArray) -> Iterator[tuple[Tuned, FloatArray]]:
        return zip(self.channels, (values[:, bins] for bins in self.bins), strict=True)


def prepare_channels(
    spectra: Sequence[Spectrum], background: Any, known: Any = None, as_declared: int = 0
) -> Tuned:
    """`background` is one model for every channel, or a list or dict with one for each.

    `known` lists the declared resonances, each as one shape or as one for each channel.
    The first `as_declared` of them take no other line shape.
    """
    is_shared = not isinstance(background, Mapping | list | tuple | np.ndarray)
    if is_shared and len(spectra) > 1 and not isinstance(background, Background | None):
        raise InputError(f"{len(spectra)} channels need one model, or a background for each")
    channels, shapes = [], iter(known_by_channel(spectra, known))
    for name, spectrum, given in by_channel(spectra, background, "background"):
        with naming(name if len(spectra) > 1 else ""):
            channels.append(
                prepare_beside(as_background(given), spectrum, next(shapes), as_declared)
            )
    return Joint(channels) if len(channels) > 1 else channels[0]
