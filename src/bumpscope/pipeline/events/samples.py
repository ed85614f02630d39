"""The events of an analysis in memory: data, simulated signal and perhaps simulated background."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.errors import InputError

Range = tuple[float, float]

_FEWEST_EVENTS = 100
_TAIL = 0.25


@dataclass(frozen=True, eq=False)
class EventSet:
    """`values` has a row for each column.

    `origin` is a signal's nominal mass, the number of a background's sample, or else 0. Scaled
    down to below its `least_mass`, an event would fail the cuts on momenta. If a variation has
    changed the events, `unvaried` has their mass and `values` before that; or else no rows.
    """

    mass: FloatArray
    weights: FloatArray
    origin: FloatArray
    values: np.ndarray
    least_mass: FloatArray
    unvaried: np.ndarray

    def __len__(self) -> int:
        return len(self.mass)

    def __getitem__(self, rows: np.ndarray | slice) -> EventSet:
        return EventSet(*(array[..., rows] for array in vars(self).values()))

    @classmethod
    def joined(cls, sets: Sequence[EventSet]) -> EventSet:
        parts = zip(*(vars(each).values() for each in sets), strict=True)
        return cls(*(np.concatenate(arrays, axis=-1) for arrays in parts))

    def inside(self, span: Sequence[float]) -> BoolArray:
        return (self.mass >= span[0]) & (self.mass <= span[1])

    def apart_from(self, ranges: Sequence[Range]) -> BoolArray:
        """Marks the events outside the ranges."""
        return ~np.any([np.zeros(len(self), bool), *map(self.inside, ranges)], axis=0)

    def draws(self, seed: int) -> FloatArray:
        """A uniform number for each event, which depends only on the event and the seed.

        An event that appears twice, in one sample or in two, thus falls in the same fold, and a
        variation leaves it there.
        """
        state = np.full(len(self), seed, np.uint64)
        for column in self.unvaried if len(self.unvaried) else (self.mass, *self.values):
            # The sum takes the sign off a zero.
            state += (np.nan_to_num(column.astype(np.float32)) + 0).view(np.uint32)
            # The mixing function of SplitMix64.
            for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
                state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
        return (state >> np.uint64(11)).astype(float) / 2**53


@dataclass(frozen=True, eq=False)
class Samples:
    """The events within `span`, by role. `background` is the data, unless it is `simulated`.

    A signal event's weight is its share of its nominal mass's events, in `span` or not. The data
    have no events in the `blinded` range. The `resonant` ranges are vetoed or hold known peaks.
    Unless `decorrelated`, the classifier and its cuts are plain ones, which may learn the mass.
    """

    names: tuple[str, ...]
    span: Range
    data: EventSet
    signal: EventSet
    background: EventSet
    blinded: Range | None = None
    resonant: tuple[Range, ...] = ()
    decorrelated: bool = True

    @cached_property
    def continuum(self) -> Samples:
        """Without the data and the background in the resonant ranges."""
        if not self.resonant:
            return self
        data, background = (e[e.apart_from(self.resonant)] for e in (self.data, self.background))
        return replace(self, data=data, background=background if self.simulated else data)

    @cached_property
    def points(self) -> dict[float, BoolArray]:
        """Marks the signal events of each nominal mass."""
        nominal = self.signal.origin
        return {mass: nominal == mass for mass in np.unique(nominal).tolist()}

    @property
    def simulated(self) -> bool:
        return self.background is not self.data

    @cached_property
    def peaks(self) -> FloatArray:
        """(signals, 3): the masses below which 16%, 50% and 84% of each simulated signal lie."""
        signals = (self.signal[rows] for rows in self.points.values())
        return np.array([quantiles(s.mass, s.weights, [0.1587, 0.5, 0.8413]) for s in signals])

    @property
    def signal_width(self) -> float:
        """A typical simulated signal's sigma / mass."""
        low, _, high = np.log(self.peaks).T
        return max(float(np.median(high - low)) / 2, 1e-6)

    def table(self, events: EventSet) -> dict[str, np.ndarray]:
        return dict(zip(self.names, events.values, strict=True))


def is_blinded(mass: FloatArray, blinded: Range | None) -> BoolArray:
    low, high = blinded or (0, 0)
    return (mass >= low) & (mass < high)


def quantiles(
    values: FloatArray, weights: FloatArray, levels: Sequence[float] | FloatArray
) -> FloatArray:
    order = np.argsort(values)
    below = np.maximum.accumulate(np.cumsum(weights[order])) / weights.sum()
    return np.interp(levels, below, values[order])


def samples_of(
    sets: Mapping[str, EventSet], names: Sequence[str], span: Range, **more: Any
) -> Samples:
    """Without data, the background stands in. `more` has any further fields of `Samples`."""
    signal, data = sets["signal"], sets["data" if "data" in sets else "background"]
    data = _checked("data", data[~is_blinded(data.mass, more.get("blinded"))], span)
    background = _checked("background", sets["background"], span) if "background" in sets else data
    signal = _checked("signal", _as_shares(signal, span), span)
    samples = Samples(tuple(names), span, data, signal, background, **more)
    left = min(len(samples.continuum.data), len(samples.continuum.background))
    if left < _FEWEST_EVENTS:
        raise InputError(
            f"{left} events lie beside the known peaks and the vetoes, and {_FEWEST_EVENTS} are "
            "needed to take the mass out of the selection; widen the range"
        )
    return samples


def _checked(role: str, events: EventSet, span: Range) -> EventSet:
    events = events[events.inside(span)]
    if len(events) < _FEWEST_EVENTS or events.weights.sum() <= 0:
        raise InputError(
            f"{len(events)} {role} events, of weight {events.weights.sum():g}, have a mass from "
            f"{span[0]:g} to {span[1]:g}, and {_FEWEST_EVENTS} are needed; "
            "check the range and its unit"
        )
    return events


def _as_shares(signal: EventSet, span: Range) -> EventSet:
    """The events, weighted so that every simulated mass counts alike in training.

    A mass that only reaches the range with its tail is left out, unless it is the only one.
    """
    masses, points = np.unique(signal.origin, return_inverse=True)
    totals = np.bincount(points, signal.weights)
    if (totals <= 0).any():
        raise InputError("the signal's weights must have a positive sum at every simulated mass")
    weights = signal.weights / totals[points]
    shares = np.bincount(points, weights * signal.inside(span))
    return replace(signal, weights=weights)[(shares[points] > _TAIL) | (len(masses) == 1)]


def injected(
    sets: dict[str, EventSet], count: int, mass: float | None, seed: int
) -> dict[str, EventSet]:
    """With so many events of that nominal mass moved from the signal into the data."""
    signal, data = sets["signal"], sets["data" if "data" in sets else "background"]
    masses = np.unique(signal.origin)
    wanted = np.isclose(signal.origin, masses[0] if mass is None else mass, rtol=1e-6)
    if not wanted.any() or (mass is None and len(masses) > 1):
        raise InputError(
            f"[events] inject_mass must be one of {', '.join(f'{each:g}' for each in masses)}"
        )
    chances = np.maximum(signal.weights, 0) * wanted
    if 2 * count > (usable := np.count_nonzero(chances)):
        raise InputError(
            f"[events] inject may take at most half of the {usable:,} signal events; got {count:,}"
        )
    rows = np.random.default_rng(seed).choice(len(signal), count, False, chances / chances.sum())
    data = EventSet.joined([data, replace(signal[rows], weights=np.ones(count))])
    return sets | {"data": data, "signal": signal[np.delete(np.arange(len(signal)), rows)]}
