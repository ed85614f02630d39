"""The events that a signal adds to each bin, as a function of its parameters."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.errors import InputError
from bumpscope.inference.systematics import Systematics
from bumpscope.likelihood.hypotheses import Channels
from bumpscope.signals import Signal

#: A signal's shape in each channel.
Shapes = tuple[Signal, ...]

_SHAPE_SOURCES = ("mass_scale", "resolution")
# The step, in standard deviations, of a shape's numerical derivative.
_NUDGE = 1e-5
_SCALE_REACH = 2.5


class SignalModel:
    """Several signals, each with the parameters (yield, then one α for each of `nuisances`).

    `nominal` (signals, bins) is the share of the yield in each bin, with the channels end to end.
    """

    def __init__(
        self, signals: Sequence[Shapes], channels: Channels, systematics: Systematics
    ) -> None:
        self.signals, self.channels = signals, channels
        self.masses, self.widths = np.transpose([locate(each, channels) for each in signals])
        self.nuisances = systematics.nuisances(self.masses, len(channels.edges))
        borders = np.cumsum([0, *(len(edges) - 1 for edges in channels.edges)]).tolist()
        self.bins = [slice(*pair) for pair in itertools.pairwise(borders)]
        self._shapes = [
            np.array([each[channel].in_bins(edges) for each in signals])
            for channel, edges in enumerate(channels.edges)
        ]
        pairs = zip(channels.shares, self._shapes, strict=True)
        self.nominal = np.hstack([share * shapes for share, shapes in pairs])

    def __call__(self, which: IntArray, parameters: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Events (rows, bins) and slopes (rows, parameters, bins), for each row's signal."""
        events = np.empty((len(which), self.nominal.shape[1]))
        slopes = np.zeros((len(which), parameters.shape[1], events.shape[1]))
        for channel, (bins, share) in enumerate(zip(self.bins, self.channels.shares, strict=True)):
            rates = self._rates(channel, which)
            moved = {
                source: rate * parameters[:, [column]] for source, (column, rate) in rates.items()
            }
            factor = share * np.exp(moved.get("luminosity", 0) + moved.get("efficiency", 0))
            amount, nominal = parameters[:, :1] * factor, self._shapes[channel][which]
            logs = {source: moved[source] for source in _SHAPE_SOURCES if source in moved}
            shape = self._moved(channel, which, logs) if logs else nominal
            events[:, bins] = amount * shape + moved.get("spurious_signal", 0) * nominal
            slopes[:, 0, bins] = factor * shape
            for source, (column, rate) in rates.items():
                if source in logs:
                    nudged = logs | {source: logs[source] + _NUDGE * rate}
                    slope = amount * (self._moved(channel, which, nudged) - shape) / _NUDGE
                else:
                    slope = rate * (nominal if source == "spurious_signal" else amount * shape)
                slopes[:, column, bins] = slope
        return events, slopes

    def scale_starts(self) -> list[tuple[int, float]]:
        """(column, α) to try, for each mass scale that can move a peak by more than its width."""
        starts: list[tuple[int, float]] = []
        for column, nuisance in enumerate(self.nuisances, 1):
            if (
                nuisance.source == "mass_scale"
                and (ratio := max(nuisance.sizes / self.widths)) > 0.5
            ):
                alphas = np.linspace(0, _SCALE_REACH, min(math.ceil(1.5 * ratio), 8) + 1)[1:]
                starts += [(column, sign * alpha) for alpha in alphas.tolist() for sign in (-1, 1)]
        return starts

    def _rates(self, channel: int, which: IntArray) -> dict[str, tuple[int, FloatArray]]:
        """Each source's column, and its effect per unit: on a logarithm, or in spurious events."""
        rates = {}
        for column, nuisance in enumerate(self.nuisances, 1):
            if nuisance.channels[channel]:
                sizes = nuisance.sizes[which, None]
                part = self.channels.shares[channel] if nuisance.channels.all() else 1
                is_absolute = nuisance.source == "spurious_signal"
                rates[nuisance.source] = column, part * sizes if is_absolute else np.log1p(sizes)
        return rates

    def _moved(self, channel: int, which: IntArray, logs: dict[str, FloatArray]) -> FloatArray:
        """The shapes with the mass scale and the resolution changed by these logarithms."""
        edges, unmoved = self.channels.edges[channel], np.zeros((len(which), 1))
        scale, resolution = (np.exp(logs.get(source, unmoved)) for source in _SHAPE_SOURCES)
        shapes = np.empty((len(which), len(edges) - 1))
        for index in np.unique(which).tolist():
            rows = which == index
            shapes[rows] = self.signals[index][channel].in_bins(
                edges, scale[rows], resolution[rows]
            )
        return shapes


def as_shapes(signal: Any, channels: int) -> Shapes:
    """One signal for every channel, or a list with its shape in each."""
    shapes = tuple(signal) if isinstance(signal, list | tuple) else (signal,) * channels
    for each in shapes:
        if not isinstance(each, Signal):
            raise InputError(
                "a signal must be a Gaussian, CrystalBall, Voigt or Template; "
                f"got {type(each).__name__}. Wrap events per bin in Template"
            )
    if len(shapes) != channels:
        raise InputError(
            f"expected one signal, or one for each of the {channels} channels; got {len(shapes)}"
        )
    return shapes


def locate(shapes: Shapes, channels: Channels) -> tuple[float, float]:
    """The mass in the channel that receives the most, and the greatest width in any."""
    places = [each.locate(edges) for each, edges in zip(shapes, channels.edges, strict=True)]
    return places[int(np.argmax(channels.shares))][0], max(width for _, width in places)


def describe(shapes: Shapes) -> str:
    return " + ".join(dict.fromkeys(map(repr, shapes)))
