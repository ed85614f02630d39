"""A signal on a truth: its size in units of s/√b, and what counts as finding it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.data.channels import Spectra
from bumpscope.errors import InputError
from bumpscope.hypotheses.hypotheses import Hypotheses
from bumpscope.hypotheses.signal_input import Shares, as_channels, as_hypotheses, shapes_in
from bumpscope.signals import Gaussian, Signal, Template
from bumpscope.signals.signal import Shapes, describe_kind
from bumpscope.spectrum import Spectrum

MAX_SIGNALS, MAX_STRENGTHS = 300, 100
#: With fewer entries than this within ±1 sigma, a yield is too skewed for its pull to be normal.
NORMAL_ENTRIES = 20
# Just short of 2, so that a bin which only borders on the range is left out.
_PLACE_SIGMAS = np.array([-1, 1]) * (2 - 1e-6)
_MOST_MASSES, _INJECTED_MASSES = 24, 5


@dataclass(frozen=True, eq=False)
class Placement:
    """At strength 1, s = √b within ±1 sigma of the mass, and the signal has `events` in all.

    Channels add their s/√b in quadrature, and s counts the events of a dip as well. `shares` is the
    signal's part in each bin. The background has `entries`
    effective entries within ±1 sigma, and `place` is the bins that ±2 sigma touch.
    """

    signal: Shapes
    label: str
    mass: float
    width: float
    shares: FloatArray
    events: float
    entries: float
    place: tuple[float, float]

    @classmethod
    def of(cls, signal: Any, truth: Spectrum | Spectra, shares: Shares = None) -> Placement:
        spectra: Any = [truth] if isinstance(truth, Spectrum) else truth
        shapes = shapes_in(spectra, signal)
        located = [shape.locate(each.edges) for shape, each in zip(shapes, spectra, strict=True)]
        masses, widths = np.transpose(located)
        mass, width = float(masses[0]), float(widths.max())
        label = f"{mass:.4g} {spectra[0].unit}".strip() + f", {100 * width:.3g}%"
        label += "" if are_gaussian(shapes) else f" {describe_kind(shapes).split('(')[0]}"
        parts = as_channels(spectra, shares).shares_at([mass])[0].tolist()
        in_bins, squares, entries, places = [], 0.0, 0.0, []
        for shape, each, part, at, own in zip(shapes, spectra, parts, masses, widths, strict=True):
            sigma = max(abs(at) * own, 1e-9 * each.widths.min())
            in_bins.append(np.where(each.values() > 0, part * shape.in_bins(each.edges), 0))
            inside, variance, count = _in_core(shape, each, at - sigma, at + sigma)
            if part * inside * variance > 0:
                squares, entries = squares + (part * inside) ** 2 / variance, entries + count
                first, last = np.searchsorted(each.edges[1:-1], at + sigma * _PLACE_SIGMAS)
                places += each.edges[[first, last + 1]].tolist()
        if not places:
            raise InputError(
                f"the signal at {label} has no background under it in {spectra[0]}, or is vetoed"
            )
        place, events = (min(places), max(places)), squares**-0.5
        return cls(shapes, label, mass, width, np.hstack(in_bins), events, entries, place)

    def added(self, strength: float) -> FloatArray:
        """Events in each bin."""
        return strength * self.events * self.shares

    def added_to(self, truth: Spectrum, strength: float) -> Spectrum:
        return truth.with_values(truth.values() + self.added(strength))

    def holds(self, intervals: FloatArray) -> BoolArray:
        """Marks the flagged intervals, (toys, 2), whose centres lie in the right place."""
        centres, slack = intervals.mean(axis=1), 1e-9 * np.ptp(self.place)
        return (centres >= self.place[0] - slack) & (centres <= self.place[1] + slack)


def are_gaussian(shapes: Shapes) -> bool:
    """Labels name only the other kinds of signal."""
    return all(isinstance(shape, Gaussian) for shape in shapes)


def _in_core(shape: Signal, truth: Spectrum, low: float, high: float) -> tuple[float, ...]:
    """The signal's share, the background's variance and its entries, in the bins that are used."""
    edges = truth.edges
    covered = np.where(truth.usable, np.diff(np.clip(edges, low, high)) / truth.widths, 0)
    # A template that is a plain array is known only in whole bins.
    inside = np.abs(shape.in_bins(edges)) @ covered
    if covered.any() and not (isinstance(shape, Template) and shape.edges is None):
        fine = np.linspace(max(low, edges[0]), min(high, edges[-1]), 41)
        used = truth.usable[np.searchsorted(edges[1:-1], (fine[1:] + fine[:-1]) / 2)]
        inside = np.abs(shape.in_bins(fine)) @ used
    variance, entries = truth.values() * truth.weights @ covered, truth.counts() @ covered
    return float(inside), float(variance), float(entries)


def placed(
    signals: Any, truth: Spectra, width: Any, signal: Any, shares: Shares, mass_range: Any
) -> list[Placement]:
    """`signals` are shapes, or masses for the search's signal; by default some across the range."""
    is_one = isinstance(signals, Mapping) or not isinstance(signals, Iterable)
    listed = [signals] if is_one else list(signals)
    are_masses = all(isinstance(each, Real) for each in listed)
    if not listed or (are_masses and width is None and signal is None):
        raise InputError(
            "expected signals such as Gaussian(mass, width), or masses together with a width or a "
            f"signal; got {type(listed[0]).__name__ if listed else 'none'}"
        )
    if callable(listed[0]):
        raise InputError("give a function of the mass as signal=, and the masses as signals")
    if signals is None or are_masses:
        grid = as_hypotheses(truth, width, signal, shares, mass_range, may_shift=False)
        if signals is None:
            return _spread(grid, truth, shares)
    if (count := len(listed) * (len(grid.families) if are_masses else 1)) > MAX_SIGNALS:
        raise InputError(f"a study takes up to {MAX_SIGNALS} signals; got {count:,}")
    if are_masses:
        listed = [family.at(mass) for family in grid.families for mass in listed]
    return [Placement.of(each, truth, shares) for each in listed]


def injected_among(placements: Sequence[Placement], signals: Any) -> list[int]:
    """All that a user gave, and a few of the default ones."""
    return _evenly(len(placements), _INJECTED_MASSES if signals is None else len(placements))


def _spread(grid: Hypotheses, truth: Spectra, shares: Shares) -> list[Placement]:
    """The search's middle signal, wherever there are events to fit on both sides of it.

    Each lies outside the place of the next.
    """
    family, masses = grid.families[(len(grid.families) - 1) // 2], np.unique(grid.masses)
    found, ranks = [], []
    for mass in masses[_evenly(len(masses), MAX_SIGNALS)].clip(*family.span).tolist():
        with suppress(InputError):
            found.append(each := Placement.of(family.at(mass), truth, shares))
            window = mass * (1 + _PLACE_SIGMAS * each.width)
            is_filled = any(_is_filled(channel, *window) for channel in truth)
            ranks.append((is_filled, min(each.entries, NORMAL_ENTRIES)))
    if not (found := [each for each, rank in zip(found, ranks, strict=True) if rank == max(ranks)]):
        raise InputError(f"no mass that the search tests has a background under it in {truth[0]}")
    sigmas = math.log(found[-1].mass / found[0].mass) / np.median([each.width for each in found])
    count = min(int(sigmas / _PLACE_SIGMAS[1]) + 1, _MOST_MASSES)
    return [found[index] for index in _evenly(len(found), count)]


def _is_filled(truth: Spectrum, low: float, high: float) -> bool:
    is_inside, filled = truth.edges[0] <= low and high <= truth.edges[-1], truth.values() > 0
    return bool(is_inside and (truth.usable & filled)[truth.overlapping(low, high)].all())


def _evenly(length: int, count: int) -> list[int]:
    """Up to `count` indices from the first to the last, or the middle one."""
    places = np.linspace(0, length - 1, count) if count > 1 else [(length - 1) / 2]
    return np.unique(np.rint(places)).astype(int).tolist()


def checked_strengths(strengths: Any) -> tuple[float, ...]:
    """In rising order, without 0, which every study covers anyway."""
    given = np.array([np.nan])
    with suppress(TypeError, ValueError):
        given = np.unique(np.array(strengths, float))
    if not np.all((given >= 0) & (given <= 1e4)):
        raise InputError(f"strengths are s/√b, each from 0 to 10,000; got {strengths!r}")
    if len(given) > MAX_STRENGTHS:
        raise InputError(f"a study takes up to {MAX_STRENGTHS} strengths; got {len(given):,}")
    return tuple(given[given > 0].tolist())
