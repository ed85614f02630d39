"""The steps of an analysis, each with exactly the inputs and settings that can change it."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

import numpy as np

from bumpscope.background.joint import as_channels
from bumpscope.background.model import Background
from bumpscope.features.models.network import Network
from bumpscope.inference.analysis import scan_points
from bumpscope.inference.limits_result import Limits
from bumpscope.inference.systematics import Systematics
from bumpscope.inference.upper_limits import limits
from bumpscope.io.provenance import record
from bumpscope.likelihood.hypotheses import ladder
from bumpscope.pipeline.classification import Classification, construct_feature
from bumpscope.pipeline.cut import Cut
from bumpscope.pipeline.inputs import Inputs
from bumpscope.pipeline.samples import EventSet, Samples, samples_of
from bumpscope.pipeline.sculpting import Sculpting, judge_sculpting
from bumpscope.pipeline.selection import Selection, select
from bumpscope.pipeline.settings import Settings
from bumpscope.pipeline.store import Arrays, Step, Store
from bumpscope.scan.search import search
from bumpscope.scan.search_result import Search
from bumpscope.signals import Gaussian, Template
from bumpscope.spectrum import Spectrum
from bumpscope.studies.validation import validate
from bumpscope.studies.validation_result import Validation

# Enough to place a p-value on either side of the check's threshold.
_CONTROL_TOYS = 2000


class EventSteps:
    """From the files to the spectra. Each `Step` runs only when its value is needed."""

    def __init__(self, settings: Settings, inputs: Inputs, store: Store) -> None:
        self._settings, self._inputs = settings, inputs
        events, features, cut = settings.events, settings.features, settings.cut
        seed = settings.seed
        self._span = tuple(settings.histogram.edges[[0, -1]].tolist())
        sizes = settings.classifier
        self._network = Network(sizes.width, sizes.depth, sizes.steps)
        self.checksums = record(inputs=inputs.paths()).inputs
        files = {
            role: [(self.checksums[str(source.path)], source.part) for source, _ in tables]
            for role, tables in inputs.tables.items()
        }
        # A file counts by its content, wherever it lies and whenever it was written.
        reading = asdict(events) | files | {"inject": None, "inject_mass": None}
        needs: tuple[Any, ...] = (reading, settings.define, inputs.names)
        self.events = Step(store, "events", needs, self._read)

        needs = (self.events, events.inject, events.inject_mass, self._span, cut.decorrelate, seed)
        self.construct = (
            Step(store, "construct", needs, self._construct) if inputs.constructs else None
        )
        self._drop_leaks = not (events.data or features.columns)
        needs += (self.construct, inputs.features, inputs.unscaled, self._drop_leaks, self._network)
        self.rank = (
            None
            if "rank" in settings.skip
            else Step(store, "rank", (*needs, features.method), self._rank)
        )
        needs += (None if features.use == "all" else self.rank, features.use, sizes.folds)
        self.classify = Step(store, "classify", needs, self._classify)
        needs = (self.classify, cut.efficiency, settings.histogram)
        self.cut = Step(store, "cut", needs, self._cut)

    @cached_property
    def _samples(self) -> Samples:
        parts: dict[str, Arrays] = {}
        for name, array in self.events.value.items():
            role, field = name.split(".")
            parts.setdefault(role, {})[field] = array
        sets = {role: EventSet(**arrays) for role, arrays in parts.items()}
        events, seed = self._settings.events, self._settings.seed
        names = self._inputs.names
        return samples_of(sets, names, self._span, events.inject, events.inject_mass, seed)

    @cached_property
    def _classification(self) -> Classification:
        return Classification(
            self._samples,
            self._inputs.features,
            unscaled=self._inputs.unscaled,
            constructed=self.construct.value if self.construct else None,
            decorrelate=self._settings.cut.decorrelate,
            drop_leaks=self._drop_leaks,
        )

    def _read(self) -> Arrays:
        return {
            f"{role}.{field}": array
            for role, events in self._inputs.read().items()
            for field, array in events.arrays().items()
        }

    def _construct(self) -> Any:
        decorrelate, seed = self._settings.cut.decorrelate, self._settings.seed
        return construct_feature(self._samples, self._inputs.objects, decorrelate, seed)

    def _rank(self) -> Any:
        method, seed = self._settings.features.method, self._settings.seed
        return self._classification.rank(method, self._network, seed)

    def _classify(self) -> Arrays:
        settings, classification = self._settings, self._classification
        names, use = classification.names, settings.features.use
        if self.rank and use != "all":
            names = self.rank.value.best if use == "best" else self.rank.value.order[:use]
        scores = classification.scores(
            names, settings.classifier.folds, self._network, settings.seed
        )
        reasons = np.array(list(classification.left_out.items()), str)
        return scores | {"features": np.array(names), "reasons": reasons}

    def _cut(self) -> Selection:
        settings, outputs = self._settings, self.classify.value
        cut = Cut(self._samples, outputs, settings.cut.decorrelate)
        efficiency = None if isinstance(settings.cut.efficiency, str) else settings.cut.efficiency
        label, unit = self._inputs.axis_title()
        binning = replace(settings.histogram, unit=settings.histogram.unit or unit)
        return select(cut, efficiency, binning, label, outputs)


class SpectrumSteps:
    """What follows depends on the spectra alone, so it is kept as long as they stay the same."""

    def __init__(
        self, settings: Settings, background: Background, store: Store, executor: Executor | None
    ) -> None:
        self._settings, self._background, self._store = settings, background, store
        self._width = settings.search.width or None
        self._toys: dict[str, Any] = {
            "background": background,
            "rng": settings.seed,
            "executor": executor,
        }

    def search(self, name: str, spectrum: Spectrum) -> Search:
        toys = self._settings.search.toys
        needs = (spectrum, toys, self._settings.seed)
        return self._step(name, needs, lambda: self._search(spectrum, toys))

    def sculpting(self, selection: Selection, selected: Search) -> Sculpting:
        def work() -> Sculpting:
            control = self._search(selection.control, _CONTROL_TOYS)
            return judge_sculpting(selection, control, selected)

        spectra = selection.spectrum, selection.control, selection.control_inclusive
        needs = (*spectra, selection.efficiency, selection.simulated, selection.leak)
        return self._step("sculpting", (*needs, self._settings.seed), work)

    def validate(self, spectrum: Spectrum) -> Validation:
        toys = self._settings.validate.toys
        return self._step(
            "validate",
            (spectrum, toys, self._settings.seed),
            lambda: validate(spectrum, self._width, smooth=True, toys=toys, **self._toys),
        )

    def limits(self, spectrum: Spectrum) -> Limits:
        def work() -> Limits:
            widths = ladder(as_channels([spectrum], None), self._width)
            peaks = [Gaussian(*point) for point in scan_points([spectrum], widths)]
            return self._limits(spectrum, peaks)

        return self._step("limits", (spectrum, self._settings.limits), work)

    def signal_limits(self, selection: Selection) -> Limits | None:
        shapes = [(each.template, each.mass) for each in selection.signals if each.efficiency > 0]
        if not shapes:
            return None
        return self._step(
            "signal-limits",
            (selection.spectrum, shapes, self._settings.limits),
            lambda: self._limits(selection.spectrum, [Template(*each) for each in shapes]),
        )

    def _step(self, name: str, needs: tuple[Any, ...], work: Callable[[], Any]) -> Any:
        needs += (self._width, self._settings.search.background)
        return Step(self._store, name, needs, work).value

    def _search(self, spectrum: Spectrum, toys: int) -> Search:
        return search(spectrum, self._width, toys=toys, **self._toys)

    def _limits(self, spectrum: Spectrum, signals: list[Any]) -> Limits:
        given = self._settings.limits
        systematics = Systematics(
            luminosity=given.luminosity_error,
            efficiency=given.efficiency_error,
            mass_scale=given.mass_scale_error,
            resolution=given.resolution_error,
        )
        return limits(
            spectrum,
            signals,
            background=self._background,
            systematics=systematics,
            luminosity=given.luminosity,
            level=given.level,
        )
