"""The events that the measured peaks put into each bin, as a function of their parameters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.inference.interpolation import Sample
from bumpscope.measurement.parameters import ABSOLUTE, Parameter, starting_values
from bumpscope.signals.lines import LineShape
from bumpscope.signals.signal import Shapes

#: A rough mass is expected within this many of its sigmas.
LEASH = 5


@dataclass(frozen=True, eq=False)
class MovingPeak:
    """A peak with one of `shapes` on each channel's `edges`.

    Its coordinates are a fit's `columns`: its yields, and then its `free` parameters. The first
    yield is the total, and each row of `shares` (yields, channels) says where one event of a yield
    goes. It is reported by the `starts` of one channel, and the others move in proportion.
    """

    shapes: Shapes
    edges: Sequence[FloatArray]
    shares: FloatArray
    starts: dict[str, float]
    free: Sequence[Parameter]
    columns: IntArray

    def __call__(self, coordinates: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Events (rows, bins), and their slopes (rows, its own coordinates, bins)."""
        own, count, nudge = coordinates[:, self.columns], len(self.shares), 1e-6
        tried = own[:, None, count:] + nudge * np.eye(len(self.columns) - count + 1)[:, 1:]
        shapes = self.in_bins(np.concatenate(tried)).reshape(*tried.shape[:2], -1)
        amounts, centre = own[:, :count] @ self.shares_by_bin, shapes[:, :1]
        slopes = self.shares_by_bin * centre, (shapes[:, 1:] - centre) * (amounts[:, None] / nudge)
        return amounts * centre[:, 0], np.concatenate(slopes, axis=1)

    def in_bins(self, moved: FloatArray, factors: FloatArray | float = 1.0) -> FloatArray:
        """The shape in every channel, (rows, bins), at these coordinates of the free parameters.

        The `factors` (2, rows, channels) multiply every mass, and the resolution.
        """
        parts, factors = [], np.ones((2, len(moved), len(self.edges))) * factors
        for k, (shape, edges) in enumerate(zip(self.shapes, self.edges, strict=True)):
            starts, pairs = self._starts[k], zip(self.free, moved.T[..., None], strict=True)
            values = {p.name: p.value(own, starts[p.name]) for p, own in pairs if p.name in starts}
            mass, (scale, resolution) = values.pop("mass", starts["mass"]), factors[..., k, None]
            resolution = resolution * values.pop("width", starts["width"]) / starts["width"]
            varied = shape.varied(**values) if isinstance(shape, LineShape) else shape
            if self.slides:
                parts.append(varied.in_bins(edges / scale - (mass - starts["mass"]), 1, resolution))
            else:
                parts.append(varied.in_bins(edges, scale * mass / starts["mass"], resolution))
        return np.hstack(parts)

    @cached_property
    def slides(self) -> bool:
        """Whether its widths stay as they are, in the unit of the mass, while its mass moves."""
        return any(each.name == "mass" and each.power is None for each in self.free)

    @cached_property
    def nominal(self) -> FloatArray:
        """Its share in each bin at the start."""
        start = np.zeros((1, len(self.columns) - len(self.shares)))
        return self.shares_by_bin[0] * self.in_bins(start)[0]

    @cached_property
    def shares_by_bin(self) -> FloatArray:
        return np.repeat(self.shares, self.sizes, axis=1)

    @property
    def sizes(self) -> list[int]:
        return [len(edges) - 1 for edges in self.edges]

    @property
    def noise(self) -> FloatArray:
        """In each channel, that of a template."""
        return np.array([getattr(shape, "noise", 0) for shape in self.shapes])

    def yields(self, coordinates: FloatArray) -> FloatArray:
        """In each channel, at a fit's coordinates."""
        return coordinates[self.columns[: len(self.shares)]] @ self.shares

    def values(self, points: FloatArray) -> dict[str, FloatArray]:
        """The total yield and every parameter, at each of a fit's `points`.

        Widths are shares of the mass at the middle one.
        """
        own = points[:, self.columns].T
        found = {name: np.full(len(points), start) for name, start in self.starts.items()}
        for each, coordinates in zip(self.free, own[len(self.shares) :], strict=False):
            found[each.name] = each.value(coordinates, self.starts[each.name])
        for name in found.keys() & ABSOLUTE.values() if self.slides else ():
            found[name] *= abs(self.starts["mass"] / found["mass"][len(points) // 2])
        return found | {"events": own[0]}

    def cut(self, marked: BoolArray) -> list[tuple[str, int]]:
        """The free parameters and their sides that are `marked` (2, coordinates)."""
        pairs = np.argwhere(marked[:, self.columns[len(self.shares) :]]).tolist()
        return [(self.free[index].name, side) for side, index in pairs]

    @cached_property
    def _starts(self) -> list[dict[str, float]]:
        return list(map(starting_values, self.shapes, self.edges))


@dataclass(frozen=True, eq=False)
class Peaks:
    """`each` peak of one fit, as the likelihood takes them, with a coordinate for each parameter.

    They stay within `bounds` (2, coordinates). The last coordinates are those of so many systematic
    `sources`, whose change of the `background` counts as events.
    """

    each: Sequence[MovingPeak]
    names: np.ndarray
    bounds: FloatArray
    precision: FloatArray
    count_step: Callable[[], object] = lambda: None
    sources: int = 0
    background: Sample | None = None

    def __call__(self, coordinates: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Events (rows, bins), and their slopes (rows, coordinates, bins)."""
        self.count_step()
        slopes = np.zeros((*coordinates.shape, len(self.each[0].nominal)))
        events = np.zeros((len(slopes), slopes.shape[2]))
        for peak in self.each:
            own, changes = peak(coordinates)
            events += own
            slopes[:, peak.columns] += changes
        if self.background:
            last = slice(-self.sources - 1, None)  # A sample's first parameter is idle.
            own, changes, *_ = self.background.change(coordinates[:, last])
            events += own
            slopes[:, last] += changes
        return events, slopes

    @cached_property
    def is_shape(self) -> BoolArray:
        """Marks the coordinates of the peaks' shapes."""
        return ~np.isin(self.names, ["events", ""])

    @property
    def totals(self) -> IntArray:
        """The coordinate of each peak's total yield."""
        return np.flatnonzero(self.names == "events")

    def leashed(self) -> Peaks:
        """For a first fit, which keeps masses and shapes near their starts."""
        reach = np.where(self.names == "mass", LEASH, np.where(self.is_shape, 1.5, np.inf))
        precision = self.precision + self.is_shape / 4
        return replace(self, bounds=self.bounds.clip(-reach, reach), precision=precision)

    def are_swapped(self, coordinates: FloatArray) -> BoolArray:
        """Marks the rows in which a peak has passed one that it started below."""
        given = np.array([peak.starts["mass"] for peak in self.each])
        masses = np.transpose([peak.values(coordinates)["mass"] for peak in self.each])
        passed = (given[:, None] < given) & (masses[:, :, None] > masses[:, None])
        return np.asarray(passed.any(axis=(1, 2)))
