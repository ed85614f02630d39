"""The events of an analysis in memory: data, simulated signal and perhaps simulated background."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.errors import InputError

_FEWEST_EVENTS = 100


@dataclass(frozen=True, eq=False)
class EventSet:
    """`values` has a row for each column. `nominal` is a signal's simulated mass, or else 0."""

    mass: FloatArray
    weights: FloatArray
    nominal: FloatArray
    values: np.ndarray

    def __len__(self) -> int:
        return len(self.mass)

    def __getitem__(self, rows: np.ndarray) -> EventSet:
        return EventSet(*(array[..., rows] for array in self.arrays().values()))

    def arrays(self) -> dict[str, np.ndarray]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @classmethod
    def joined(cls, sets: Sequence[EventSet]) -> EventSet:
        parts = zip(*(each.arrays().values() for each in sets), strict=True)
        return cls(*(np.concatenate(arrays, axis=-1) for arrays in parts))

    def within(self, span: Sequence[float]) -> EventSet:
        return self[(self.mass >= span[0]) & (self.mass <= span[1])]

    def beside(self, ranges: Sequence[tuple[float, float]]) -> BoolArray:
        """Marks the events outside the ranges, or all if that would leave under a third."""
        outside = np.ones(len(self), bool)
        for low, high in ranges:
            outside &= (self.mass < low) | (self.mass > high)
        return outside | (outside.mean() < 1 / 3)

    def draws(self, seed: int) -> FloatArray:
        """A uniform number for each event, which depends only on the event and the seed.

        An event that appears twice, in one sample or in two, thus falls in the same fold.
        """
        state = np.full(len(self), seed, np.uint64)
        for column in (self.mass, *self.values):
            state += np.nan_to_num(column.astype(np.float32)).view(np.uint32)
            # The mixing function of SplitMix64.
            for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
                state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
        return (state >> np.uint64(11)) / 2**53


@dataclass(frozen=True, eq=False)
class Samples:
    """The events within `span`, by role. `background` is the data, unless it is `simulated`.

    `points` gives the weight of all the signal of each nominal mass, outside `span` too.
    """

    names: tuple[str, ...]
    span: tuple[float, float]
    data: EventSet
    signal: EventSet
    background: EventSet
    points: Mapping[float, float]

    @property
    def simulated(self) -> bool:
        return self.background is not self.data

    def table(self, events: EventSet) -> dict[str, np.ndarray]:
        return dict(zip(self.names, events.values, strict=True))


def samples_of(
    sets: Mapping[str, EventSet],
    names: Sequence[str],
    span: tuple[float, float],
    inject: int = 0,
    seed: int = 0,
) -> Samples:
    """Without data, the background stands in. `inject` signal events move into the data."""
    signal, data = sets["signal"], sets["data" if "data" in sets else "background"]
    if inject:
        chosen = _drawn(signal, inject, np.random.default_rng(seed))
        data = EventSet.joined([data, replace(signal[chosen], weights=np.ones(inject))])
        signal = signal[np.delete(np.arange(len(signal)), chosen)]
    inside = {"data": data.within(span), "signal": signal.within(span)}
    inside["background"] = (
        sets["background"].within(span) if "background" in sets else inside["data"]
    )
    for role, events in inside.items():
        if len(events) < _FEWEST_EVENTS or events.weights.sum() <= 0:
            raise InputError(
                f"{len(events)} {role} events, of weight {events.weights.sum():g}, have a mass "
                f"from {span[0]:g} to {span[1]:g}, and training needs {_FEWEST_EVENTS}; "
                "check the range and its unit"
            )
    masses = np.unique(inside["signal"].nominal).tolist()
    points = {mass: float(signal.weights[signal.nominal == mass].sum()) for mass in masses}
    return Samples(tuple(names), span, points=points, **inside)


def _drawn(signal: EventSet, count: int, rng: np.random.Generator) -> np.ndarray:
    chances = np.maximum(signal.weights, 0)
    if 2 * count > (usable := np.count_nonzero(chances)):
        raise InputError(
            f"[events] inject may take at most half of the {usable:,} signal events; got {count:,}"
        )
    return rng.choice(len(signal), count, replace=False, p=chances / chances.sum())
