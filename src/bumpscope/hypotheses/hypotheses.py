"""The signals that a scan tries: each of its families, on a grid of masses."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.errors import InputError
from bumpscope.hypotheses.channels import Channels
from bumpscope.hypotheses.grid import STEP, Ranges, scanned_masses, scanned_spans, widths_at
from bumpscope.hypotheses.templates import Templates
from bumpscope.signals.family import Family, Sliding
from bumpscope.signals.signal import Shapes

#: A signal is tested only if this share of its events lies in bins that are in use.
TESTABLE = 0.4
_FAIR_TRIALS = 400
# At this significance on a known background, a dip takes at most half of any bin.
_DEEPEST_Z = 5.0
_ALL = slice(None)


@dataclass(frozen=True, eq=False)
class Hypotheses:
    """Number i is the signal of `families[family_numbers[i]]` at `masses[i]`, within `ranges`.

    `widths` is its sigma / mass, in the channel where that is greatest.
    """

    channels: Channels
    families: Sequence[Family]
    ranges: Ranges
    family_numbers: IntArray
    masses: FloatArray
    widths: FloatArray
    templates: Templates

    @classmethod
    def grid(
        cls,
        channels: Channels,
        families: Sequence[Family],
        ranges: Ranges = ((0, math.inf),),
        ends: Collection[float] = (),
    ) -> Hypotheses:
        """Masses half a sigma apart, which include those `ends` that are ends of `ranges`."""
        masses = [scanned_masses(channels, family, ranges, ends) for family in families]
        widths = [
            widths_at(channels, *pair).max(axis=1) for pair in zip(families, masses, strict=True)
        ]
        # Where a rung of a ladder is much narrower than a bin, the next one already covers it.
        for rung in np.flatnonzero([isinstance(f, Sliding) for f in families])[:-1].tolist():
            kept = channels.bin_width(masses[rung]) < 1.75 * widths[rung]
            masses[rung], widths[rung] = masses[rung][kept], widths[rung][kept]
        if not len(joined := np.concatenate(masses)):
            raise _no_mass(ranges, channels.shift)
        numbers = np.repeat(np.arange(len(families)), list(map(len, masses)))
        templates = Templates.of(families, masses, channels.edges, channels.shares_at(joined))
        if not np.isfinite(templates.heights.data).all():
            raise InputError("a signal's in_bins must give a finite share for each bin")
        return cls(channels, families, ranges, numbers, joined, np.concatenate(widths), templates)

    def family(self, index: int) -> Family:
        return self.families[self.family_numbers.item(index)]

    def signal(self, index: int) -> Shapes:
        return self.family(index).at(float(self.masses[index]))

    @cached_property
    def signed(self) -> list[Shapes]:
        """A few of each family that has a dip, from all over the range."""
        found: list[Shapes] = []
        for number in np.unique(self.family_numbers).tolist() if not self.channels.shift else ():
            rows = np.flatnonzero(self.family_numbers == number)
            if self.templates.rows(rows).is_signed:
                found += map(self.signal, evenly(rows))
        return found

    def near(
        self,
        mass: float,
        distance: float = 0.0,
        sigmas: float = 0.0,
        steps: float = 1.0,
        among: IntArray | slice = _ALL,
    ) -> BoolArray:
        """Marks those within a `distance` of `mass`, or so many of their own sigmas or steps."""
        masses = self.masses[among]
        reach = np.maximum(sigmas * self.widths[among] * masses, steps * self.spacings[among])
        return np.abs(masses - mass) <= np.maximum(reach, distance)

    def span_of(self, family: Family, mass: float) -> tuple[float, float]:
        """The range about a scanned mass in which a family may be asked for a signal."""
        spans = scanned_spans(self.channels, family, self.ranges)
        low, high = spans[np.searchsorted(spans[:-1, 1], mass)].tolist()
        return low, high

    @cached_property
    def spacings(self) -> FloatArray:
        """From each one to the nearest other mass of its family, and 0 if it has none."""
        gaps = np.where(np.diff(self.family_numbers) == 0, np.abs(np.diff(self.masses)), np.inf)
        nearest = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
        return np.where(np.isinf(nearest), 0, nearest)

    @cached_property
    def penalties(self) -> FloatArray:
        """The look-elsewhere penalty on each one's Z in a ranking; 0 unless bins are very fine.

        A family with thousands of places to try would win by chance alone, and drown the others.
        It is set back by what its number of trials adds to a 3 sigma fluctuation.
        """
        own = self.family_numbers
        totals, counts = np.bincount(own, self.widths), np.bincount(own)
        trials = np.ptp(np.log(self.masses)) * counts[own] / (STEP * totals[own])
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
        if (kept := (seen >= TESTABLE * whole) & (seen > 0)).all():
            return self
        if not kept.any():
            raise _no_mass(self.ranges, self.channels.shift)
        names = "family_numbers", "masses", "widths"
        fields = {name: getattr(self, name)[kept] for name in names}
        return replace(self, templates=self.templates.rows(kept), **fields)


def evenly(rows: IntArray) -> list[int]:
    """Enough of these signals to follow how their shape changes with the mass."""
    return [part.item(len(part) // 2) for part in np.array_split(rows, 8) if len(part)]


def _no_mass(ranges: Ranges, shift: float) -> InputError:
    where = " or ".join(f"from {low - shift:g} to {high - shift:g}" for low, high in ranges)
    return InputError(f"no mass {where} has bins to test it and a signal to test")
