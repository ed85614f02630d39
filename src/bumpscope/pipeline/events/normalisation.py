"""Joining the samples of each role, with weights that follow their cross-sections."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.io.sources import naming
from bumpscope.pipeline.events.inputs import Input, Inputs
from bumpscope.pipeline.events.reading import Arrays, read_sample, sum_weights
from bumpscope.pipeline.events.samples import EventSet
from bumpscope.pipeline.settings.tables import Settings
from bumpscope.pipeline.store import Store


@dataclass(frozen=True, eq=False)
class Simulation:
    """What the samples tell beyond their events.

    `backgrounds` names each origin of the background. `acceptances` and `cross_sections`, in fb,
    are by nominal mass, where they are known. Each of `variations` is the name of its source, and
    events whose weights compare with those of the `nominal` signal. `flow` has the events of each
    role before any cut, and after each of `cuts`.
    """

    backgrounds: list[str] = field(default_factory=list)
    acceptances: dict[float, float] = field(default_factory=dict)
    cross_sections: dict[float, float] = field(default_factory=dict)
    nominal: EventSet | None = None
    variations: list[tuple[str, EventSet]] = field(default_factory=list)
    cuts: tuple[str, ...] = ()
    flow: dict[str, np.ndarray] = field(default_factory=dict)


def load(
    inputs: Inputs, store: Store, settings: Settings
) -> tuple[dict[str, EventSet], Simulation]:
    """The selected events, by role."""

    def step(sample: Input, work: Callable[..., Arrays], *more: object) -> Arrays:
        # The name of a kept step would depend on the blinded events, through the files' checksums.
        is_kept = not sample.reading.blinded and all(
            s.table is None for s in sample.reading.sources
        )
        with naming(sample.place):
            keeper = store if is_kept else replace(store, folder=None)
            return keeper.step("events", work, inputs.recipe, sample.reading, *more)

    def divided(events: EventSet, sample: Input, scale: float = 1) -> EventSet:
        """By the sum of that sample's weights before any selection, for each origin."""
        total: Any = sample.settings.sum_of_weights
        if not isinstance(total, int | float):
            found = step(sample, sum_weights, total)
            if not (found["sums"] > 0).all():
                raise InputError(f"{sample.place}: its weights must have a positive sum")
            order = np.argsort(found["origins"])
            total = np.interp(events.origin, found["origins"][order], found["sums"][order])
        return replace(events, weights=events.weights * (scale / total))

    def varied(sample: Input, nominal: Input, masses: FloatArray) -> EventSet:
        """Other weights for the same events change the efficiency by their sum too."""
        events = _events(step(sample, read_sample))
        if lacking := np.setdiff1d(masses, events.origin).tolist():
            raise InputError(f"{sample.place} has no selected event of the mass {lacking[0]:g}")
        same = sample.reading.sources is nominal.reading.sources
        same &= sample.settings.sum_of_weights == nominal.settings.sum_of_weights
        return divided(events[np.isin(events.origin, masses)], nominal if same else sample)

    parts: dict[str, list[EventSet]] = {}
    told = Simulation(cuts=settings.events.select)
    for sample in inputs.samples:
        arrays, size = step(sample, read_sample), sample.settings.femtobarns
        events, flow = _events(arrays), arrays["flow"][: len(told.cuts) + 1]
        told.flow[sample.role] = told.flow.get(sample.role, 0) + flow
        if sample.role == "labelled":
            parts["signal"] = [events[arrays["is_signal"]]]
            parts["background"] = [_numbered(events[~arrays["is_signal"]], 0)]
            continue
        if sample.role == "background":
            if size:
                # Beside data only the ratios of the backgrounds matter.
                events = divided(
                    events,
                    sample,
                    size * (settings.limits.luminosity or 1) if "data" not in parts else size,
                )
            events = _numbered(events, len(told.backgrounds))
            told.backgrounds.append(sample.name)
        elif sample.role == "signal":
            is_known = size or sample.settings.sum_of_weights
            if is_known or sample.variations:
                events = divided(events, sample)
            if is_known:
                told.acceptances[events.origin[0]] = float(events.weights.sum())
            if size:
                told.cross_sections[events.origin[0]] = size
            told.variations.extend(
                (e.name, varied(e, sample, events.origin)) for e in sample.variations
            )
        parts.setdefault(sample.role, []).append(events)
    sets = {role: EventSet.joined(each) for role, each in parts.items()}
    return sets, replace(told, nominal=sets["signal"] if told.variations else None)


def _events(arrays: Arrays) -> EventSet:
    return EventSet(*(arrays[each.name] for each in fields(EventSet)))


def _numbered(events: EventSet, number: int) -> EventSet:
    return replace(events, origin=np.full(len(events), float(number)))
