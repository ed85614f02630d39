"""A signal on a truth: its size in units of s/√b, and what counts as finding it."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.errors import InputError
from bumpscope.signals import Gaussian, Signal, Template
from bumpscope.spectrum import Spectrum

MAX_SIGNALS, MAX_STRENGTHS = 300, 100
# Just short of 2, so that a bin which only borders on the range is left out.
_PLACE_SIGMAS = np.array([-1, 1]) * (2 - 1e-6)


@dataclass(frozen=True, eq=False)
class Placement:
    """At strength 1, s = √b within ±1 sigma of the mass, and the signal has `events` in all.

    `shares` is its part in each bin. The background has `entries` effective entries within
    ±1 sigma, and `place` is the bins that ±2 sigma touch.
    """

    signal: Signal
    label: str
    mass: float
    width: float
    shares: FloatArray
    events: float
    entries: float
    place: tuple[float, float]

    @classmethod
    def of(cls, signal: Signal, truth: Spectrum) -> Placement:
        edges = truth.edges
        mass, width = signal.locate(edges)
        label = f"{mass:.4g} {truth.unit}".strip() + f", {100 * width:.3g}%"
        label += "" if isinstance(signal, Gaussian) else f" {type(signal).__name__}"
        sigma = max(abs(mass) * width, 1e-9 * truth.widths.min())
        core = np.clip([mass - sigma, mass + sigma], edges[0], edges[-1])
        shares = signal.in_bins(edges) * (truth.values() > 0)
        variance = within(edges, truth.values() * truth.weights, core)
        # A template that is a plain array is known only in whole bins.
        is_array = isinstance(signal, Template) and signal.edges is None
        inside = within(edges, shares, core) if is_array else signal.in_bins(core)[0]
        if not (variance > 0 and inside > 0):
            raise InputError(f"the signal at {label} has no background under it in {truth}")
        first, last = np.searchsorted(edges[1:-1], mass + sigma * _PLACE_SIGMAS)
        place = float(edges[first]), float(edges[last + 1])
        events, entries = float(math.sqrt(variance) / inside), within(edges, truth.counts(), core)
        return cls(signal, label, mass, width, shares, events, entries, place)

    def added_to(self, truth: Spectrum, strength: float) -> Spectrum:
        return truth.with_values(truth.values() + strength * self.events * self.shares)

    def holds(self, intervals: FloatArray) -> BoolArray:
        """Marks the flagged intervals, (toys, 2), whose centres lie in the right place."""
        centres, slack = intervals.mean(axis=1), 1e-9 * np.ptp(self.place)
        return (centres >= self.place[0] - slack) & (centres <= self.place[1] + slack)


def within(edges: FloatArray, contents: FloatArray, window: FloatArray) -> float:
    """The sum of `contents` in a window, with a bin that it cuts counted in part."""
    return float(np.diff(np.clip(edges, *window)) / np.diff(edges) @ contents)


def placed(signals: Any, truth: Spectrum) -> list[Placement]:
    """One signal, or any number of them."""
    signals = list(signals) if isinstance(signals, Iterable) else [signals]
    if not signals or not all(isinstance(each, Signal) for each in signals):
        got = next((type(s).__name__ for s in signals if not isinstance(s, Signal)), "none")
        raise InputError(
            f"expected signals such as Gaussian(mass, width) or Template(events); got {got}"
        )
    if len(signals) > MAX_SIGNALS:
        raise InputError(f"a study takes up to {MAX_SIGNALS} signals; got {len(signals):,}")
    return [Placement.of(signal, truth) for signal in signals]


def checked_strengths(strengths: Any) -> tuple[float, ...]:
    """In rising order, without 0, which every study covers anyway."""
    try:
        given = np.unique(np.array(strengths, float))
    except (TypeError, ValueError):
        given = np.array([np.nan])
    if not np.all((given >= 0) & (given <= 1e4)):
        raise InputError(f"strengths are s/√b, each from 0 to 10,000; got {strengths!r}")
    if len(given) > MAX_STRENGTHS:
        raise InputError(f"a study takes up to {MAX_STRENGTHS} strengths; got {len(given):,}")
    return tuple(given[given > 0].tolist())
