"""Joining the samples of each role, with weights that follow their cross-sections."""

from __future__ import annotations

from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.io.sources import naming
from bumpscope.pipeline.events.inputs import Input, Inputs
from bumpscope.pipeline.events.reading import Arrays, read_sample, stored_sum
from bumpscope.pipeline.events.samples import EventSet
from bumpscope.pipeline.settings.tables import Settings
from bumpscope.pipeline.store import Store


@dataclass(frozen=True, eq=False)
class Varied:
    """The `nominal` events of a signal or a background, and their `forms` under a `source`."""

    role: str
    source: str
    nominal: EventSet
    forms: list[EventSet]


@dataclass(frozen=True, eq=False)
class Simulation:
    """What the samples tell beyond their events.

    `backgrounds` names each origin of the background. `acceptances` and `cross_sections`, in fb,
    are by nominal mass, where they are known. `flow` has the events of each role before any cut,
    and after each of `cuts`.
    """

    backgrounds: list[str] = field(default_factory=list)
    acceptances: dict[float, float] = field(default_factory=dict)
    cross_sections: dict[float, float] = field(default_factory=dict)
    variations: list[Varied] = field(default_factory=list)
    cuts: tuple[str, ...] = ()
    flow: dict[str, np.ndarray] = field(default_factory=dict)


def load(
    inputs: Inputs, store: Store, settings: Settings
) -> tuple[dict[str, EventSet], Simulation]:
    """The selected events, by role."""

    def read(sample: Input) -> Arrays:
        # The name of a kept step would depend on the blinded events, through the files' checksums.
        reading = sample.reading
        is_kept = not reading.blinded and all(each.table is None for each in reading.sources)
        with naming(sample.place):
            keeper = store if is_kept else replace(store, folder=None)
            return keeper.step("events", read_sample, inputs.recipe, reading)

    def varied(change: Input) -> EventSet:
        """Other weights for the same events change the efficiency by their sum too."""
        own, ratio = read(change), 1.0
        if lacking := np.setdiff1d(arrays["origin"], own["origin"]).tolist():
            raise InputError(f"{change.place} has no selected event of the mass {lacking[0]:g}")
        same = change.reading.sources is sample.reading.sources
        if not (same and change.settings.sum_of_weights == sample.settings.sum_of_weights):
            ratio = _total(sample, arrays, own["origin"]) / _total(change, own, own["origin"])
        return _events(own, scale * change.rate * ratio)

    parts: dict[str, list[EventSet]] = {}
    told = Simulation(cuts=settings.events.select)
    for sample in inputs.samples:
        arrays, role, size = read(sample), sample.role, sample.settings.femtobarns
        told.flow[role] = told.flow.get(role, 0) + arrays["flow"][: len(told.cuts) + 1]
        origin, scale = arrays["origin"][0], 1.0
        if role == "background" and size:
            # Beside data only the ratios of the backgrounds matter.
            luminosity = 1 if "data" in parts else settings.limits.luminosity or 1
            scale = size * luminosity / _total(sample, arrays, origin)
        elif size or sample.settings.sum_of_weights:
            told.acceptances[origin] = arrays["weights"].sum() / _total(sample, arrays, origin)
            told.cross_sections.update({origin: size} if size else {})
        events = _events(arrays, scale)
        for source, changes in sample.variations.items():
            told.variations.append(Varied(role, source, events, list(map(varied, changes))))
        if role == "labelled":
            parts["signal"] = [events[arrays["is_signal"]]]
            role, events = "background", events[~arrays["is_signal"]]
        if role == "background":
            events = replace(events, origin=np.full(len(events), float(len(told.backgrounds))))
            told.backgrounds.append(sample.name)
        parts.setdefault(role, []).append(events)
    return {role: EventSet.joined(each) for role, each in parts.items()}, told


def _events(arrays: Arrays, scale: float | FloatArray) -> EventSet:
    events = EventSet(*(arrays[each.name] for each in fields(EventSet)))
    return replace(events, weights=events.weights * scale)


def _total(sample: Input, arrays: Arrays, origin: FloatArray) -> Any:
    """The sum of a sample's weights before any selection, for the events of each `origin`."""
    with naming(sample.place):
        if isinstance(total := sample.settings.sum_of_weights, str):
            total = stored_sum(sample.reading, total)
        sums = np.interp(origin, arrays["origins"], arrays["sums"]) if total is None else total
        if not np.all(sums > 0):
            raise InputError("its weights must have a positive sum")
    return sums
