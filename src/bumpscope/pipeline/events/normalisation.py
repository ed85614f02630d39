"""Joining the samples of each role, with weights that follow their cross-sections."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from bumpscope.errors import InputError
from bumpscope.io.sources import naming
from bumpscope.pipeline.events.inputs import Input, Inputs
from bumpscope.pipeline.events.reading import read_sample, sum_weights
from bumpscope.pipeline.events.samples import EventSet
from bumpscope.pipeline.store import Store


@dataclass(frozen=True, eq=False)
class Simulation:
    """What the samples tell beyond their events.

    `backgrounds` names each origin of the background. `acceptances` and `cross_sections`, in fb,
    are by nominal mass, where they are known. Each of `variations` is the name of its source, and
    events whose weights compare with those of the `nominal` signal.
    """

    backgrounds: tuple[str, ...] = ()
    acceptances: dict[float, float] = field(default_factory=dict)
    cross_sections: dict[float, float] = field(default_factory=dict)
    nominal: EventSet | None = None
    variations: tuple[tuple[str, EventSet], ...] = ()


class Loader:
    def __init__(self, inputs: Inputs, store: Store, luminosity: float | None) -> None:
        self._inputs, self._store, self._luminosity = inputs, store, luminosity

    def load(self) -> tuple[dict[str, EventSet], Simulation]:
        """The selected events, by role."""
        parts: dict[str, list[EventSet]] = {}
        backgrounds: list[str] = []
        variations = []
        acceptances, cross_sections = {}, {}
        for sample in self._inputs.samples:
            events, is_signal = self._read(sample)
            size = sample.settings.femtobarns
            if is_signal is not None:
                parts["signal"] = [events[is_signal]]
                parts["background"] = [_numbered(events[~is_signal], 0)]
                continue
            if sample.role == "background":
                if size:
                    # Beside data only the ratios of the backgrounds matter.
                    scale = size * ("data" in parts or self._luminosity or 1)
                    events = _divided(events, self._totals(sample), scale)
                events = _numbered(events, len(backgrounds))
                backgrounds.append(sample.name)
            elif sample.role == "signal":
                is_known = size or sample.settings.sum_of_weights
                if is_known or sample.variations:
                    events = _divided(events, self._totals(sample))
                if is_known:
                    acceptances[events.origin[0]] = float(events.weights.sum())
                if size:
                    cross_sections[events.origin[0]] = size
                variations += [
                    (n, self._varied(each, sample, events)) for n, each in sample.variations
                ]
            parts.setdefault(sample.role, []).append(events)
        sets = {role: EventSet.joined(each) for role, each in parts.items()}
        nominal = sets["signal"] if variations else None
        return sets, Simulation(
            tuple(backgrounds), acceptances, cross_sections, nominal, tuple(variations)
        )

    def _read(self, sample: Input) -> tuple[EventSet, np.ndarray | None]:
        # The name of a kept step would depend on the blinded events, through the files' checksums.
        store = self._store.without_folder() if sample.reading.blinded else self._store
        with naming(sample.place):
            arrays = dict(store.step("events", read_sample, self._inputs.recipe, sample.reading))
        is_signal = arrays.pop("is_signal", None)
        return EventSet(**arrays), is_signal

    def _totals(self, sample: Input) -> Mapping[float, float] | float:
        """The sum of the weights before any selection: one, or one for each origin."""
        given = sample.settings.sum_of_weights
        if isinstance(given, int | float):
            return given
        with naming(sample.place):
            found = self._store.step(
                "events", sum_weights, self._inputs.recipe, sample.reading, given
            )
            if not (found["sums"] > 0).all():
                raise InputError("its weights must have a positive sum")
        return dict(zip(found["origins"].tolist(), found["sums"].tolist(), strict=True))

    def _varied(self, sample: Input, nominal: Input, nominal_events: EventSet) -> EventSet:
        """Other weights for the same events change the efficiency by their sum too."""
        events, _ = self._read(sample)
        if lacking := np.setdiff1d(nominal_events.origin, events.origin).tolist():
            raise InputError(f"{sample.place} has no selected event of the mass {lacking[0]:g}")
        same = sample.reading.sources == nominal.reading.sources
        same &= sample.settings.sum_of_weights == nominal.settings.sum_of_weights
        events = events[np.isin(events.origin, nominal_events.origin)]
        return _divided(events, self._totals(nominal if same else sample))


def _numbered(events: EventSet, number: int) -> EventSet:
    return replace(events, origin=np.full(len(events), float(number)))


def _divided(events: EventSet, totals: Mapping[float, float] | float, scale: float = 1) -> EventSet:
    origins, places = np.unique(events.origin, return_inverse=True)
    sums = np.array([totals[each] if isinstance(totals, Mapping) else totals for each in origins])
    return replace(events, weights=events.weights * (scale / sums)[places])
