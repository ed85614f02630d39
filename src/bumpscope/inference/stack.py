"""The shapes of many signals in one channel, evaluated together."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.signals import Gaussian, Interference, Signal
from bumpscope.signals.lines import LineShape

# The bulk of a line ends this many sigmas out, and that of a template at this share of its height.
_BULK, _FOOT = 4, 1e-5
# Beyond the bulk, each group of bins is wider than the last by this factor.
_GROWTH, _GROWTH_IN_TAILS = 2, 1.08
# The step, in widths of the signal, of a numerical derivative.
_NUDGE = 1e-3
# Nothing is left of a Gaussian this many sigmas out.
_FAR = 8.5


@dataclass(frozen=True, eq=False)
class Stack:
    """Signal i is `kinds[numbers[i]]`, with its mass and its resolution times `factors[i]`.

    Lines that differ only in those two are one kind, and take one call. The shapes are summed
    between each of `edges[borders]` and the next.
    """

    kinds: Sequence[Signal]
    edges: FloatArray
    borders: IntArray
    numbers: IntArray
    factors: FloatArray
    masses: FloatArray
    widths: FloatArray

    @classmethod
    def of(cls, shapes: Sequence[Signal], edges: FloatArray) -> Stack:
        kinds: dict[Any, tuple[int, Any]] = {}
        numbers, factors = np.empty(len(shapes), np.int64), np.ones((len(shapes), 2))
        for index, shape in enumerate(shapes):
            key: Any = id(shape)
            if isinstance(shape, LineShape):
                key = type(shape), *(vars(shape) | {"mass": 0, "width": 0}).values()
            numbers[index], first = kinds.setdefault(key, (len(kinds), shape))
            if isinstance(shape, LineShape):
                factors[index] = shape.mass / first.mass, shape.width / first.width
        masses, widths = np.transpose([shape.locate(edges) for shape in shapes])
        listed = [shape for _, shape in kinds.values()]
        return cls(listed, edges, np.arange(len(edges)), numbers, factors, masses, widths)

    def rows(self, chosen: IntArray) -> Stack:
        names = "numbers", "factors", "masses", "widths"
        return replace(self, **{name: getattr(self, name)[chosen] for name in names})

    @cached_property
    def nominal(self) -> FloatArray:
        return self.moved(np.arange(len(self.numbers)))

    def moved(self, which: IntArray, mass_scale: Any = 0.0, resolution: Any = 0.0) -> FloatArray:
        """(rows, groups), with these two changed by logarithms (rows, 1)."""
        if self._is_gaussian:  # Most bins are out of reach, and need no error function.
            z = self._distances(which, mass_scale, resolution)
            below, is_near = (z > 0).astype(float), np.abs(z) < _FAR
            below[is_near] = ndtr(z[is_near])
            return np.diff(below)
        scales = self.factors[which, :1] * np.exp(mass_scale)
        smearings = self.factors[which, 1:] * np.exp(resolution)
        numbers, shapes = self.numbers[which], np.empty((len(which), len(self.borders) - 1))
        for number in np.unique(numbers).tolist():
            rows, kind = numbers == number, self.kinds[number]
            smearing = smearings[rows] if np.ptp(smearings[rows]) else smearings[rows].item(0)
            shapes[rows] = kind.in_groups(self.edges, self.borders, scales[rows], smearing)
        return shapes

    def derivatives(
        self, which: IntArray, shapes: FloatArray, logs: dict[str, FloatArray]
    ) -> Iterator[tuple[str, FloatArray, FloatArray]]:
        """The first and second by each of `logs`, where `moved` gives `shapes`."""
        widths = self.widths[which, None] * np.exp(logs.get("resolution", 0))
        if not self._is_gaussian:
            for source, log in logs.items():
                step = _NUDGE * (widths.clip(max=1) if source == "mass_scale" else 1)
                down, up = (self.moved(which, **logs | {source: log + s}) for s in (-step, step))
                yield source, (up - down) / (2 * step), (up + down - 2 * shapes) / step**2
        elif logs:
            z = self._distances(which, **logs).clip(-_FAR, _FAR)
            density = np.exp(-0.5 * z * z) / -math.sqrt(2 * math.pi)
            pace = np.sign(self.masses[which, None]) / widths
            for source in logs:
                fall = z + pace if source == "mass_scale" else z
                slope = density * fall
                yield source, np.diff(slope), np.diff(slope * (z * fall - 1))

    @property
    def is_signed(self) -> BoolArray:
        """Marks the signals that have a dip."""

        def has_dip(kind: Signal) -> bool:
            if isinstance(kind, LineShape):
                return isinstance(kind, Interference)
            return bool(kind.in_bins(self.edges).min() < 0)

        return np.array(list(map(has_dip, self.kinds)))[self.numbers]

    @cached_property
    def _is_gaussian(self) -> bool:
        return all(type(self.kinds[number]) is Gaussian for number in np.unique(self.numbers))

    def _distances(self, which: IntArray, mass_scale: Any = 0, resolution: Any = 0) -> FloatArray:
        """Of the borders from each mass, in sigmas."""
        masses = self.masses[which, None] * np.exp(mass_scale)
        sigmas = np.abs(masses) * self.widths[which, None] * np.exp(resolution)
        return (self.edges[self.borders] - masses) * (1 / sigmas)

    def windows(self, mass_scale: Any = 0.0, resolution: Any = 0.0) -> IntArray:
        """(signals, 2): the bins that hold each bulk, if these logarithms go either way."""
        masses = self.masses[:, None]
        reaches = _BULK * np.abs(masses) * self.widths[:, None] * [-1, 1]
        for number in np.unique(self.numbers).tolist():
            if not isinstance(kind := self.kinds[number], LineShape):
                sizes, rows = np.abs(kind.in_bins(self.edges)), self.numbers == number
                filled = np.flatnonzero(sizes >= _FOOT * sizes.max())
                reaches[rows] = self.edges[[filled[0], filled[-1] + 1]] - masses[rows]
        ends = masses + reaches * np.exp(resolution)
        low, high = (ends + np.abs(ends) * np.expm1(mass_scale * np.array([-1, 1]))).T
        found = np.searchsorted(self.edges[1:], low), np.searchsorted(self.edges[:-1], high)
        return np.column_stack(found)

    def merged(self, span: IntArray, cuts: BoolArray) -> IntArray:
        """The borders of single bins within `span`, and of groups that grow, but stop at `cuts`."""
        kinds = (self.kinds[number] for number in np.unique(self.numbers).tolist())
        has_tails = any(isinstance(k, LineShape) and not isinstance(k, Gaussian) for k in kinds)
        growth = _GROWTH_IN_TAILS if has_tails else _GROWTH
        half = max(np.diff(self.windows()).min() / 2, 1)
        steps = half * (growth ** np.arange(math.log(1 + len(cuts) / half, growth) + 1) - 1)
        borders = [np.flatnonzero(cuts), np.arange(*span), span[0] - steps, span[1] + steps]
        rounded = np.concatenate([[0, len(cuts)], *borders]).clip(0, len(cuts)).astype(np.int64)
        return np.unique(rounded)
