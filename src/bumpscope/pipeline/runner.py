"""Running an analysis from its settings."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, is_dataclass, replace
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

import bumpscope
from bumpscope.background.model import Model
from bumpscope.data.vetoes import in_veto
from bumpscope.errors import InputError, needs_extra
from bumpscope.features.construction.result import Construction
from bumpscope.features.models.network import Network
from bumpscope.features.ranking.result import Ranking
from bumpscope.hypotheses.channels import Channels
from bumpscope.hypotheses.grid import ladder
from bumpscope.io.events.histogramming import titles_of
from bumpscope.io.results import saved
from bumpscope.io.results.provenance import record
from bumpscope.io.sources import PathName, naming
from bumpscope.pipeline import fits
from bumpscope.pipeline.control import with_controls
from bumpscope.pipeline.cuts.classification import construct_feature, rank_inputs, train_safely
from bumpscope.pipeline.cuts.selecting import select
from bumpscope.pipeline.decorrelation.features import decorrelate
from bumpscope.pipeline.events.inputs import Inputs
from bumpscope.pipeline.events.normalisation import load
from bumpscope.pipeline.events.samples import injected, samples_of
from bumpscope.pipeline.events.spectra import axis_of
from bumpscope.pipeline.fits import Problem
from bumpscope.pipeline.result import AnalysisRun
from bumpscope.pipeline.sculpting import judge_sculpting
from bumpscope.pipeline.selection import Selection
from bumpscope.pipeline.settings.analysis_file import read_toml, settings_of
from bumpscope.pipeline.settings.shapes import check_shapes, narrowest_width, resonant_ranges
from bumpscope.pipeline.settings.tables import Settings, VariationSettings
from bumpscope.pipeline.store import Listener, Store
from bumpscope.pipeline.systematics import Uncertainties
from bumpscope.scan.search import search
from bumpscope.style import PlotStyle
from bumpscope.toys.seeds import Seed, seed_of

# Enough to place a p-value on either side of the check's threshold.
_CONTROL_TOYS = 2000
# Automatic bins are far narrower than any peak, so the ladder of widths starts from this many.
_BINS_PER_RUNG, _FEWEST_RUNG_BINS = 4, 60


def run(
    analysis: PathName | Mapping[str, object],
    *,
    steps: PathName | bool = True,
    rng: Seed = None,
    executor: Executor | None = None,
    on_step: Listener | None = None,
) -> AnalysisRun:
    """Take events through a classifier and its cuts to a search and its limits.

    `analysis` is a TOML file, or a dict of the same tables, in which a DataFrame or any other table
    of events may stand for a file. It is checked, with the columns of every file that it names,
    before any work starts. Finished steps are kept in the folder
    `steps`: by default `NAME-steps` beside the file, and nowhere for a dict or for False. `rng`
    replaces the file's seed. `on_step(name, state)` hears that a step is "kept" or "running".

    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> data = {"m": 100 + rng.exponential(50, 5000), "x": rng.normal(0, 1, 5000)}
    >>> signal = {"m": rng.normal(150, 4, 1000), "x": rng.normal(2, 1, 1000)}
    >>> result = run(
    ...     {
    ...         "events": {"data": data, "signal": signal, "mass": "m", "inject": 100},
    ...         "histogram": {"range": [100, 300], "bins": 50},
    ...         "classifier": {"folds": 2, "width": 8, "steps": 50},
    ...         "search": {"width": 0.03, "toys": 100},
    ...         "skip": ["rank", "validate", "limits"],
    ...     }
    ... )
    >>> round(result.search.mass, -1)
    150.0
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
        with needs_extra("ml"):
            if not find_spec("jax"):  # To import it would take seconds.
                raise ModuleNotFoundError(name="jax")
        if not isinstance(analysis, str | PathLike | Mapping):
            raise InputError(f"expected a TOML file or a dict; got {type(analysis).__name__}")
        path = None if isinstance(analysis, Mapping) else Path(analysis)
        if path and not path.is_file():
            raise InputError(f"there is no file {path}")
        with naming(path or "the analysis"):
            tables = analysis if isinstance(analysis, Mapping) else read_toml(Path(analysis))
            settings, folder = settings_of(tables), path.parent if path else Path()
            settings, model_files = _with_saved_model(settings, folder)
            check_shapes(settings)
            inputs = replace(Inputs.opened(settings, folder), others=model_files)
        settings = settings if rng is None else replace(settings, seed=seed_of(rng))
        beside = path.with_name(f"{path.stem}-steps") if path and steps else None
        store = Store(beside if isinstance(steps, bool) else Path(steps), on_step)
        return cls(settings, inputs, store)

    def run(self, executor: Executor | None = None) -> AnalysisRun:
        settings, step = self.settings, self.store.step
        construction, ranking, selection = self.select()
        given, seed = settings.search, settings.seed
        has_width = given.width or given.sigma or given.shape == "simulated"
        if settings.histogram.bins == "auto" and not has_width:
            edges = selection.inclusive.edges
            merged = int(np.clip(len(edges) // _FEWEST_RUNG_BINS, 1, _BINS_PER_RUNG))
            given = replace(given, width=tuple(ladder(Channels([edges[::merged]]))))
        selection = with_controls(selection, given, self.store)
        together = Problem.categories(selection, given)
        uncertain = Uncertainties.of(selection, settings.limits)

        def scan(name: str, analysis: Any, problem: Problem, toys: int, **more: Any) -> Any:
            more |= {"toys": toys, "rng": seed, "executor": executor}
            return step(name, fits.scan, analysis, problem, more)

        validations = []
        for number in () if "validate" in settings.skip else together.numbers:
            problem, toys = Problem.categories(selection, given, number), settings.validate.toys
            validations.append(scan("validate", bumpscope.validate, problem, toys, smooth=True))
        found = baseline = scan("search", search, together, given.toys)
        sculpting = limits = signal_limits = measurement = None
        if selection.cuts:
            control = scan("sculpting", search, Problem.control(selection, given), _CONTROL_TOYS)
            sculpting = judge_sculpting(selection, control, found)
            uncut = Problem.merged(selection, given, selection.inclusive)
            baseline = scan("baseline", search, uncut, given.toys)
        if "limits" not in settings.skip:
            limits = step("limits", fits.set_limits, together, uncertain, True)
            own = Problem.categories(selection, given.with_simulated_shapes())
            if not in_veto(own.spectra, np.array(list(own.simulated))).all():
                signal_limits = step("signal-limits", fits.set_limits, own, uncertain, False)
        if settings.measure.peaks:
            measurement = step("measure", fits.measure_peaks, together, settings.measure, uncertain)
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
            settings=dict(_flattened(settings)),
            notes=self.inputs.notes,
            seed=seed,
            further_validations=tuple(validations[1:]),
            measurement=measurement,
            style=settings.plots.updated(PlotStyle(luminosity=settings.limits.luminosity)),
            model=given.background if isinstance(given.background, Model) else None,
        )
        checksums = {str(path): self.store.checksum(path) for path in self.inputs.paths(False)}
        return result.with_provenance(record(inputs=checksums))

    def select(self) -> tuple[Construction | None, Ranking | None, Selection]:
        """The steps from the files to the spectra."""
        settings, inputs, step = self.settings, self.inputs, self.store.step
        events, features, binning = settings.events, settings.features, settings.histogram
        recipe, seed, given = inputs.recipe, settings.seed, settings.search
        titles = titles_of(recipe.mass, inputs.samples[0].tables[0][1].kinds, binning.unit)
        sets, simulation = load(inputs, self.store, settings)
        sets = injected(sets, events.inject, events.inject_mass, seed) if events.inject else sets
        more: dict[str, Any] = {"blinded": binning.blinded, "resonant": resonant_ranges(given)}
        more["decorrelated"] = settings.cut.decorrelate
        samples = samples_of(sets, recipe.columns, binning.span, **more)

        construction = ranking = None
        if inputs.constructs:
            construction = step("construct", construct_feature, samples, recipe.objects, seed)
        drop_leaks = not (events.data or features.columns)
        chosen = inputs.features, construction, inputs.unscaled
        scaled = step("decorrelate", decorrelate, samples, *chosen, drop_leaks)
        sizes = settings.classifier
        network = Network(sizes.width, sizes.depth, sizes.steps)
        if "rank" not in settings.skip and scaled.scalings:
            ranking = step("rank", rank_inputs, samples, scaled, features.method, network, seed)
            if (use := features.use) != "all":
                scaled = scaled.only(ranking.order[:use] if isinstance(use, int) else ranking.best)
        networks = step("classify", train_safely, samples, scaled, network, sizes.folds, seed)
        edges = binning.edges(narrowest_width(settings, samples.signal_width))
        axis = axis_of(samples, edges, given.veto, **titles)
        selection = step("cut", select, samples, simulation, recipe, networks, settings.cut, axis)
        return construction, ranking, selection


def _with_saved_model(settings: Settings, folder: Path) -> tuple[Settings, tuple[Path, ...]]:
    """With the model that `background` names, if that is a file, and with the file."""
    name = settings.search.background
    if not (isinstance(name, str) and name.lower().endswith(".json")):
        return settings, ()
    if not isinstance(model := saved.load(path := folder / Path(name).expanduser()), Model):
        raise InputError(f"[search] background: {path} holds no model; `bumpscope tune` saves one")
    return replace(settings, search=replace(settings.search, background=model)), (path,)


def _flattened(table: Any, prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in (table if isinstance(table, Mapping) else vars(table)).items():
        if isinstance(value, Mapping) or (is_dataclass(value) and not isinstance(value, Model)):
            yield from _flattened(value, f"{prefix}{name}.")
        elif value not in (None, (), ""):
            yield f"{prefix}{name}", json.dumps(value, ensure_ascii=False, default=_shown)


def _shown(value: object) -> object:
    """No events of a table in memory go into a result."""
    if isinstance(value, VariationSettings):
        return vars(value)
    held = "a tuned model" if isinstance(value, Model) else "a table in memory"
    return str(value) if isinstance(value, PathLike) else held
