"""The signals that a scan tries: each of its families, on a grid of masses."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.errors import InputError
from bumpscope.likelihood.templates import Templates
from bumpscope.signals.family import Family, Sliding
from bumpscope.signals.signal import Shapes

#: Ranges of mass, (low, high), that are in order and apart.
Ranges = Sequence[tuple[float, float]]

# The grid's step in sigmas. A peak between two points loses about 2% of its significance.
_STEP = 0.5
_RUNG = 1.5
_FAIR_TRIALS = 400
# A wider peak than this share of the range cannot be told from a smooth background.
_WIDEST = 1 / 11
# The masses at which a family's width is looked up, to space its grid.
_PROBES = 17
# At this significance on a known background, a dip takes at most half of any bin.
_DEEPEST_Z = 5.0


@dataclass(frozen=True, eq=False)
class Channels:
    """The edges of each channel, and the share of the signal that it receives.

    Where that depends on the mass, `by_mass` gives it, and `shares` holds its value in the middle.
    The edges have had `shift` added, and so have all masses that refer to them.
    """

    edges: Sequence[FloatArray]
    shares: Sequence[float] = (1.0,)
    shift: float = 0.0
    by_mass: Callable[[float], Sequence[float]] | None = None

    def shares_at(self, masses: Any) -> FloatArray:
        """(masses, channels), and each row sums to 1."""
        if self.by_mass is None:
            return np.tile(self.shares, (len(masses), 1))
        return np.array([self.by_mass(float(mass) - self.shift) for mass in masses])

    def in_bins(self, signals: Sequence[Shapes], masses: Any) -> FloatArray:
        """The share of each signal in each bin, (signals, bins), with the channels end to end."""
        parts = zip(self.shares_at(masses).T, zip(*signals, strict=True), self.edges, strict=True)
        return np.hstack(
            [
                share[:, None] * [shape.in_bins(edges) for shape in shapes]
                for share, shapes, edges in parts
            ]
        )

    def widths(self, signal: Shapes) -> list[float]:
        """Sigma / mass in each channel."""
        return [shape.locate(edges)[1] for shape, edges in zip(signal, self.edges, strict=True)]

    def bin_width(self, masses: Any) -> Any:
        """Of the finest bin at each mass, in ln m."""
        edges = self.positive_edges()
        index = np.searchsorted(edges[1:-1], masses)
        return np.log(edges[index + 1] / edges[index])

    @cached_property
    def _positive_edges(self) -> FloatArray:
        kept = np.empty(0)
        for edges in sorted(self.edges, key=lambda edges: np.median(np.diff(edges))):
            outside = (edges < kept.min(initial=np.inf)) | (edges > kept.max(initial=-np.inf))
            kept = np.union1d(kept, edges[outside & (edges > 0)])
        if len(kept) < 2:
            raise InputError(
                "a peak's width is sigma / mass, so the bins must lie at positive masses"
            )
        return kept

    def positive_edges(self) -> FloatArray:
        """At each mass the finest binning; a width in proportion to the mass needs it above 0."""
        return self._positive_edges


@dataclass(frozen=True, eq=False)
class Hypotheses:
    """Number i is the signal of `families[rungs[i]]` at `masses[i]`, which lies within `ranges`.

    `widths` is its sigma / mass, in the channel where that is greatest.
    """

    channels: Channels
    families: Sequence[Family]
    ranges: Ranges
    rungs: IntArray
    masses: FloatArray
    widths: FloatArray
    templates: Templates

    @classmethod
    def grid(
        cls, channels: Channels, families: Sequence[Family], ranges: Ranges = ((0, math.inf),)
    ) -> Hypotheses:
        """Masses half a sigma apart."""
        masses = [_masses(channels, family, ranges) for family in families]
        widths = [
            _widths(channels, *pair).max(axis=1) for pair in zip(families, masses, strict=True)
        ]
        # Where a rung of a ladder is much narrower than a bin, the next one already covers it.
        ladder = [isinstance(f, Sliding) for f in families]
        for rung in np.flatnonzero(ladder)[:-1].tolist():
            kept = channels.bin_width(masses[rung]) < 1.75 * widths[rung]
            masses[rung], widths[rung] = masses[rung][kept], widths[rung][kept]
        if not len(joined := np.concatenate(masses)):
            raise _no_mass(ranges, channels.shift)
        rungs = np.repeat(np.arange(len(families)), list(map(len, masses)))
        templates = Templates.of(families, masses, channels.edges, channels.shares_at(joined))
        if not np.isfinite(templates.heights.data).all():
            raise InputError("a signal's in_bins must give a finite share for each bin")
        return cls(channels, families, ranges, rungs, joined, np.concatenate(widths), templates)

    def signal(self, index: int) -> Shapes:
        return self.families[self.rungs[index]].at(float(self.masses[index]))

    def span_of(self, family: Family, mass: float) -> tuple[float, float]:
        """The range about a scanned mass in which a family may be asked for a signal."""
        spans = _spans(self.channels, family, self.ranges)
        low, high = spans[np.searchsorted(spans[:-1, 1], mass)].tolist()
        return low, high

    @cached_property
    def spacings(self) -> FloatArray:
        """From each one to the nearest other mass of its family, and 0 if it has none."""
        gaps = np.where(np.diff(self.rungs) == 0, np.abs(np.diff(self.masses)), np.inf)
        nearest = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
        return np.where(np.isinf(nearest), 0, nearest)

    @cached_property
    def penalties(self) -> FloatArray:
        """The look-elsewhere penalty on each one's Z in a ranking; 0 unless bins are very fine.

        A family with thousands of places to try would win by chance alone, and drown the others.
        It is set back by what its number of trials adds to a 3 sigma fluctuation.
        """
        totals, counts = np.bincount(self.rungs, self.widths), np.bincount(self.rungs)
        trials = np.ptp(np.log(self.masses)) * counts[self.rungs] / (_STEP * totals[self.rungs])
        return np.log(np.maximum(trials / max(trials.min(), _FAIR_TRIALS), 1)) / 3

    def over(self, background: FloatArray, inverse_weights: FloatArray) -> Hypotheses:
        """Those that can be tested on a `background`, with no dip too deep for it.

        Otherwise one nearly empty bin in a dip's tail would forbid any yield.
        """
        grid = self.testable(inverse_weights > 0)
        if not (templates := grid.templates).is_signed:
            return grid
        errors = (templates**2 @ (inverse_weights**2 / (background * inverse_weights + 1))) ** -0.5
        floor = -templates.under(background) / templates.spread(2 * _DEEPEST_Z * errors)
        return replace(grid, templates=templates.maximum(np.minimum(floor, 0)))

    def testable(self, used: BoolArray) -> Hypotheses:
        """Those that lie mostly in `used` bins."""
        sizes = abs(self.templates)
        seen, whole = (sizes @ np.column_stack([used, np.ones(len(used))])).T
        if (kept := (seen >= 0.4 * whole) & (seen > 0)).all():
            return self
        if not kept.any():
            raise _no_mass(self.ranges, self.channels.shift)
        fields = {name: getattr(self, name)[kept] for name in ("rungs", "masses", "widths")}
        return replace(self, templates=self.templates.rows(kept), **fields)


def ladder(channels: Channels) -> tuple[float, ...]:
    """The widths to scan if none is given: from about one bin up."""
    bins = np.diff(np.log(channels.positive_edges()))
    widest = min(bins.sum() * _WIDEST, 0.15)
    narrowest = min(0.6 * np.quantile(bins, 0.1), widest)
    rungs = 1 + math.ceil(math.log(widest / narrowest, _RUNG) - 0.25)
    return tuple(float(f"{width:.3g}") for width in np.geomspace(narrowest, widest, rungs))


def _widths(channels: Channels, family: Family, masses: FloatArray) -> FloatArray:
    """(masses, channels)."""
    if isinstance(family, Sliding):
        return np.tile(channels.widths(family.shapes), (len(masses), 1))
    widths = [channels.widths(family.at(mass)) for mass in masses.tolist()]
    return np.reshape(widths, (len(masses), len(channels.edges)))


def _spans(channels: Channels, family: Family, ranges: Ranges) -> FloatArray:
    """(spans, 2): the parts of `ranges` that have both bins and a signal."""
    edges = channels.positive_edges()
    spans = np.clip(ranges, max(edges[0], family.span[0]), min(edges[-1], family.span[1]))
    return spans[spans[:, 0] < spans[:, 1]]


def _masses(channels: Channels, family: Family, ranges: Ranges) -> FloatArray:
    """At most two in a bin. The family is asked for no mass outside `ranges`."""
    if not len(limits := _spans(channels, family, ranges)):
        return np.empty(0)
    logs = np.log(edges := channels.positive_edges())
    bins = np.diff(logs)
    if isinstance(family, Sliding):
        widths: Any = min(channels.widths(family.shapes))
    else:
        probes = np.geomspace(limits[:, 0], limits[:, 1], 2 * _PROBES + 1, axis=1)[:, 1::2].ravel()
        _check_follows(family, probes[[0, -1]], channels.edges[0])
        probed = np.log(_widths(channels, family, probes).min(axis=1))
        widths = np.exp(np.interp(logs[:-1] + bins / 2, np.log(probes), probed))
    steps = np.append(0, np.cumsum(np.minimum(bins / (_STEP * widths), 2)))
    count = math.ceil(steps[-1] - 1e-6)
    masses = np.exp(np.interp(np.linspace(0, steps[-1], count + 1), steps, logs))
    masses = masses[1:-1] if count > 1 else masses.clip(edges[0], edges[-1])
    within = (masses[(masses >= low) & (masses <= high)] for low, high in limits)
    pairs = zip(within, limits, strict=True)
    return np.concatenate([own if len(own) else [ends.mean()] for own, ends in pairs])


def _check_follows(family: Family, masses: FloatArray, edges: FloatArray) -> None:
    places = [family.at(mass)[0].locate(edges) for mass in masses.tolist()]
    if not np.all(np.isfinite(places) & (np.array(places) > 0)):
        raise InputError(f"a signal's locate must give a mass and a width above 0; got {places}")
    if places[0][0] == places[1][0]:
        raise InputError(
            f"the signal must move with the mass that its function is given, but it stays at "
            f"{places[0][0]:g}. To test one mass, use extract"
        )


def _no_mass(ranges: Ranges, shift: float) -> InputError:
    where = " or ".join(f"from {low - shift:g} to {high - shift:g}" for low, high in ranges)
    return InputError(f"no mass {where} has bins to test it and a signal to test")
