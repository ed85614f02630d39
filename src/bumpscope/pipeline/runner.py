"""Running an analysis from its settings."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from bumpscope.background.vetoes import in_veto
from bumpscope.errors import InputError
from bumpscope.features.construction.result import Construction
from bumpscope.features.models.network import Network
from bumpscope.features.ranking.rank import Plan
from bumpscope.features.ranking.result import Ranking
from bumpscope.inference.limits_result import Limits
from bumpscope.io.results.provenance import record
from bumpscope.io.sources import PathName, naming
from bumpscope.pipeline import fits
from bumpscope.pipeline.cuts.classification import construct_feature, rank_inputs, train_safely
from bumpscope.pipeline.cuts.selecting import Axis, select
from bumpscope.pipeline.decorrelation.features import decorrelate
from bumpscope.pipeline.events.inputs import Inputs
from bumpscope.pipeline.events.normalisation import Loader
from bumpscope.pipeline.events.samples import samples_of
from bumpscope.pipeline.result import AnalysisRun
from bumpscope.pipeline.sculpting import judge_sculpting
from bumpscope.pipeline.selection import Selection
from bumpscope.pipeline.settings.analysis_file import read_settings, settings_of
from bumpscope.pipeline.settings.shapes import check_shapes, narrowest_width, resonant_ranges
from bumpscope.pipeline.settings.tables import Settings
from bumpscope.pipeline.store import Listener, Store
from bumpscope.scan.search_result import Search
from bumpscope.style import PlotStyle
from bumpscope.toys.seeds import Seed, seed_of

# Enough to place a p-value on either side of the check's threshold.
_CONTROL_TOYS = 2000


def run(
    analysis: PathName | Mapping[str, Any],
    *,
    steps: PathName | bool = True,
    rng: Seed = None,
    executor: Executor | None = None,
    on_step: Listener | None = None,
) -> AnalysisRun:
    """Take events through a classifier and its cuts to a search and its limits.

    `analysis` is a TOML file, or a dict of the same tables. It is checked, with the columns of
    every file that it names, before any work starts. Finished steps are kept in the folder
    `steps`: by default `NAME-steps` beside the file, and nowhere for a dict or for False. `rng`
    replaces the file's seed. `on_step(name, state)` hears that a step is "kept" or "running".
    """
    return Pipeline.checked(analysis, steps, rng, on_step).run(executor)


@dataclass(frozen=True, eq=False)
class Pipeline:
    """An analysis whose settings and files have been checked."""

    settings: Settings
    inputs: Inputs
    store: Store

    @classmethod
    def checked(
        cls,
        analysis: PathName | Mapping[str, Any],
        steps: PathName | bool = True,
        rng: Seed = None,
        on_step: Listener | None = None,
    ) -> Pipeline:
        """The arguments are those of `run`."""
        if not isinstance(analysis, str | PathLike | Mapping):
            raise InputError(f"expected a TOML file or a dict; got {type(analysis).__name__}")
        path = None if isinstance(analysis, Mapping) else Path(analysis)
        if path and not path.is_file():
            raise InputError(f"there is no file {path}")
        with naming(path or "the analysis"):
            settings = (
                settings_of(analysis)
                if isinstance(analysis, Mapping)
                else read_settings(Path(analysis))
            )
            check_shapes(settings)
            inputs = Inputs.opened(settings, path.parent if path else Path())
        settings = settings if rng is None else replace(settings, seed=seed_of(rng))
        if isinstance(steps, bool):
            folder = path.with_name(f"{path.stem}-steps") if path and steps else None
        else:
            folder = Path(steps)
        return cls(settings, inputs, Store(folder, on_step))

    def run(self, executor: Executor | None = None) -> AnalysisRun:
        settings, step = self.settings, self.store.step
        construction, ranking, selection = self.select()
        toys, seed, skip = settings.search.toys, settings.seed, settings.skip
        problems = fits.Problems(selection, settings)
        together = problems.categories()

        def search(name: str, problem: fits.Problem, toys: int) -> Search:
            return step(name, fits.search_spectra, problem, toys, seed, executor)

        study = settings.validate.toys, seed, executor
        validations = [
            step("validate", fits.validate_spectrum, problems.categories([index + 1]), *study)
            for index in range(len(selection.categories) * ("validate" not in skip))
        ]
        found = baseline = search("search", together, toys)
        sculpting = None
        if selection.cuts:
            control = search("sculpting", problems.control(), _CONTROL_TOYS)
            sculpting = judge_sculpting(selection, control, found)
            baseline = search("baseline", problems.baseline(), toys)
        limits, signal_limits = (
            (None, None) if "limits" in skip else self._limits(selection, together)
        )
        measurement = None
        if settings.measure.peaks:
            measurement = step("measure", fits.measure_peaks, together, settings.measure)
        result = AnalysisRun(
            search=found,
            baseline=baseline,
            selection=selection,
            sculpting=sculpting,
            construction=construction,
            ranking=ranking,
            validation=next(iter(validations), None),
            limits=limits,
            signal_limits=signal_limits,
            pseudo=not settings.events.data,
            injected=settings.events.inject,
            settings=dict(_flattened(asdict(settings))),
            notes=self.inputs.notes,
            seed=seed,
            further_validations=tuple(validations[1:]),
            measurement=measurement,
            style=settings.plots.updated(PlotStyle(luminosity=settings.limits.luminosity)),
        )
        blinded = self.inputs.blinded_paths()
        checksums = {
            str(p): self.store.checksum(p) for p in self.inputs.paths() if p not in blinded
        }
        return result.with_provenance(replace(record(), inputs=checksums))

    def select(self) -> tuple[Construction | None, Ranking | None, Selection]:
        """The steps from the files to the spectra."""
        settings, inputs, step = self.settings, self.inputs, self.store.step
        events, features, binning = settings.events, settings.features, settings.histogram
        recipe, seed, matched = inputs.recipe, settings.seed, settings.cut.decorrelate
        sets, simulation = Loader(inputs, self.store, settings.limits.luminosity).load()
        injection = events.inject, events.inject_mass, seed
        apart = binning.blinded, resonant_ranges(settings.search)
        samples = samples_of(sets, recipe.columns, binning.span, *injection, *apart)

        construction = ranking = None
        if inputs.constructs:
            construction = step(
                "construct", construct_feature, samples, recipe.objects, matched, seed
            )
        drop_leaks = not (events.data or features.columns)
        chosen = inputs.features, construction, inputs.unscaled
        scaled = step("decorrelate", decorrelate, samples, *chosen, matched, drop_leaks)
        sizes = settings.classifier
        network = Network(sizes.width, sizes.depth, sizes.steps)
        if "rank" not in settings.skip and scaled.scalings:
            plan = Plan(features.method, network=network)
            ranking = step("rank", rank_inputs, samples, scaled, matched, plan, seed)
            if features.use != "all":
                use = features.use
                scaled = scaled.only(ranking.order[:use] if isinstance(use, int) else ranking.best)
        networks = step(
            "classify", train_safely, samples, scaled, matched, network, sizes.folds, seed
        )
        label, unit = inputs.axis_title()
        edges = binning.edges(narrowest_width(settings, samples.signal_width))
        axis = Axis(edges, label, binning.unit or unit, settings.search.vetoes)
        selection = step("cut", select, samples, simulation, recipe, networks, settings.cut, axis)
        return construction, ranking, selection

    def _limits(self, selection: Selection, problem: fits.Problem) -> tuple[Limits, Limits | None]:
        step, given = self.store.step, self.settings.limits
        limits = step("limits", fits.scanned_limits, problem, selection.signals, given)
        signals = selection.selected_signals
        if in_veto(problem.spectra, np.array([each.mass for each in signals])).all():
            return limits, None
        return limits, step("signal-limits", fits.signal_limits, problem, signals, given)


def _flattened(tables: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in tables.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}.")
        elif value not in (None, (), ""):
            yield prefix + name, json.dumps(value, ensure_ascii=False)
