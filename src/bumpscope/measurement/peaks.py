"""The events that the measured peaks put into each bin, as a function of their parameters."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.measurement.parameters import LIMITS, Parameter
from bumpscope.signals import Signal

# The step, in a coordinate, of a numerical derivative.
_NUDGE = 1e-6


@dataclass(frozen=True, eq=False)
class MovingPeak:
    """A peak with one of `shapes` on each channel's `edges`.

    Its coordinates are its yields, and then those of its `free` parameters. The first yield is the
    total, and each row of `shares` (yields, channels) says where one event of a yield goes.
    `starts` are the parameters of the leading channel, with which the others' move in proportion.
    """

    shapes: Sequence[Signal]
    edges: Sequence[FloatArray]
    shares: FloatArray
    starts: dict[str, float]
    free: Sequence[Parameter]

    @property
    def names(self) -> list[str]:
        """Of its coordinates. Yields that only move events between channels have none."""
        return ["events", *[""] * (len(self.shares) - 1), *(each.name for each in self.free)]

    @cached_property
    def nominal(self) -> FloatArray:
        """Its share in each bin at the start."""
        parts = zip(self.shares[0], self.shapes, self.edges, strict=True)
        return np.concatenate([share * shape.in_bins(edges) for share, shape, edges in parts])

    def __call__(self, coordinates: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Events (rows, bins), and their slopes (rows, coordinates, bins)."""
        yields, moved = coordinates[:, : len(self.shares)], coordinates[:, len(self.shares) :]
        # Towards the start, so that no nudge passes a limit.
        nudges = np.where(moved > 0, -_NUDGE, _NUDGE)[..., None]
        tried = moved[:, None] + np.eye(len(self.free) + 1)[:, 1:] * nudges.mT
        shapes = self.in_bins(tried.reshape(len(moved) * tried.shape[1], -1))
        shapes = shapes.reshape(*tried.shape[:2], -1)
        amounts, centre = yields @ self._shares_by_bin, shapes[:, :1]
        slopes = self._shares_by_bin * centre, (shapes[:, 1:] - centre) / nudges * amounts[:, None]
        return amounts * centre[:, 0], np.concatenate(slopes, axis=1)

    def in_bins(self, moved: FloatArray) -> FloatArray:
        """The shape in every channel, (rows, bins), at these coordinates of the free parameters."""
        values = {each.name: each.value(moved[:, k]) for k, each in enumerate(self.free)}
        scale, resolution = (
            values.pop(name)[:, None] / self.starts[name]
            if name in values
            else np.ones((len(moved), 1))
            for name in ("mass", "width")
        )
        # A shape takes arrays of those two. Each set of its other parameters is a shape of its own.
        groups: dict[tuple[float, ...], Any] = {} if values else {(): slice(None)}
        for row, key in enumerate(zip(*(each.tolist() for each in values.values()), strict=True)):
            groups.setdefault(key, []).append(row)
        parts = [np.empty((len(moved), len(edges) - 1)) for edges in self.edges]
        for key, rows in groups.items():
            for shape, edges, part in zip(self.shapes, self.edges, parts, strict=True):
                changed = self._changed(shape, dict(zip(values, key, strict=True)))
                part[rows] = changed.in_bins(edges, scale[rows], resolution[rows])
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def window(self, sigmas: float) -> tuple[float, float]:
        """The masses within so many sigmas of its start, in the first channel."""
        mass, width = self.shapes[0].locate(self.edges[0])
        return mass - sigmas * width * abs(mass), mass + sigmas * width * abs(mass)

    def core(self, values: dict[str, float]) -> float:
        """The sigma / mass of a Gaussian like the narrowest channel's, with these parameters."""
        others = {name: value for name, value in values.items() if name != "mass"}
        shapes = (self._changed(shape, others) for shape in self.shapes)
        return min(shape.locate(edges)[1] for shape, edges in zip(shapes, self.edges, strict=True))

    def _changed(self, shape: Any, values: dict[str, float]) -> Signal:
        changes = {}
        for name, value in values.items():
            if (own := getattr(shape, name, None)) is not None:
                low, high = LIMITS.get(name, (-np.inf, np.inf))
                ratio = own / self.starts[name] if self.starts[name] else 1
                changes[name] = min(max(value * ratio, min(low, own)), max(high, own))
        return replace(shape, **changes) if changes else shape

    @cached_property
    def _shares_by_bin(self) -> FloatArray:
        return np.repeat(self.shares, [len(edges) - 1 for edges in self.edges], axis=1)


class Peaks(tuple[MovingPeak, ...]):
    """The peaks of one fit, with their coordinates end to end."""

    def __call__(self, coordinates: FloatArray) -> tuple[FloatArray, FloatArray]:
        parts = [peak(coordinates[:, own]) for peak, own in zip(self, self.columns, strict=True)]
        if len(parts) == 1:
            return parts[0]
        events, slopes = zip(*parts, strict=True)
        return np.sum(events, axis=0), np.concatenate(slopes, axis=1)

    @cached_property
    def columns(self) -> list[slice]:
        """Of each peak's coordinates."""
        ends = np.cumsum([len(peak.names) for peak in self]).tolist()
        return [slice(*pair) for pair in zip([0, *ends], ends, strict=False)]

    @cached_property
    def names(self) -> np.ndarray:
        return np.array([name for peak in self for name in peak.names])

    @cached_property
    def bounds(self) -> FloatArray:
        """(2, coordinates). A peak that could turn into a dip would go off after the background."""
        pairs: list[Any] = []
        for peak in self:
            pairs += [(0 if peak.free else -np.inf, np.inf)]
            pairs += [(-np.inf, np.inf)] * (len(peak.shares) - 1)
            pairs += [each.bounds for each in peak.free]
        return np.array(pairs, float).T

    def each(self, coordinates: FloatArray) -> FloatArray:
        """Every peak's events, (peaks, bins), at one point."""
        pairs = zip(self, self.columns, strict=True)
        return np.array([peak(coordinates[None, own])[0][0] for peak, own in pairs])

    def are_swapped(self, coordinates: FloatArray) -> BoolArray:
        """Marks the rows in which a peak has passed one that it started below."""
        given = np.array([peak.starts["mass"] for peak in self])
        masses = np.tile(given, (len(coordinates), 1))
        for index, (peak, own) in enumerate(zip(self, self.columns, strict=True)):
            if peak.free and peak.free[0].name == "mass":
                masses[:, index] = peak.free[0].value(coordinates[:, own.start + len(peak.shares)])
        passed = (given[:, None] < given) & (masses[:, :, None] > masses[:, None])
        return np.asarray(passed.any(axis=(1, 2)))
