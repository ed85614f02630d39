"""Running an analysis from its settings."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from dataclasses import asdict, replace
from os import PathLike
from pathlib import Path
from typing import Any

from bumpscope.background.named import model_from_text
from bumpscope.errors import InputError
from bumpscope.io.provenance import record
from bumpscope.io.sources import PathName, naming
from bumpscope.pipeline.inputs import Inputs
from bumpscope.pipeline.result import AnalysisRun
from bumpscope.pipeline.schema import checked
from bumpscope.pipeline.settings import Settings, read_settings
from bumpscope.pipeline.steps import EventSteps, SpectrumSteps
from bumpscope.pipeline.store import Listener, Store
from bumpscope.toys.seeds import Seed, seed_of


def run(
    analysis: PathName | Mapping[str, Any],
    *,
    steps: PathName | bool = True,
    rng: Seed = None,
    executor: Executor | None = None,
    on_step: Listener | None = None,
) -> AnalysisRun:
    """Take events through a classifier and a cut to a search and its limits.

    `analysis` is a TOML file, or a dict of the same tables. It is checked, with the columns of
    every file that it names, before any work starts. Finished steps are kept in the folder
    `steps`: by default `NAME-steps` beside the file, and nowhere for a dict or for False. `rng`
    replaces the file's seed. `on_step(name, state)` hears that a step is "kept" or "running".
    """
    return Pipeline(analysis, steps, rng, on_step).run(executor)


class Pipeline:
    """An analysis whose settings and files have been checked. The arguments are those of `run`."""

    def __init__(
        self,
        analysis: PathName | Mapping[str, Any],
        steps: PathName | bool = True,
        rng: Seed = None,
        on_step: Listener | None = None,
    ) -> None:
        if not isinstance(analysis, str | PathLike | Mapping):
            raise InputError(f"expected a TOML file or a dict; got {type(analysis).__name__}")
        path = None if isinstance(analysis, Mapping) else Path(analysis)
        if path and not path.is_file():
            raise InputError(f"there is no file {path}")
        with naming(path or "the analysis"):
            settings = read_settings(path) if path else checked(Settings, analysis)
            with naming("[search] background"):
                self._background = model_from_text(settings.search.background)
            self.inputs = Inputs(settings, path.parent if path else Path())
        self.settings = settings if rng is None else replace(settings, seed=seed_of(rng))
        if isinstance(steps, bool):
            folder = path.with_name(f"{path.stem}-steps") if path and steps else None
        else:
            folder = Path(steps)
        self._store = Store(folder, on_step)

    def run(self, executor: Executor | None = None) -> AnalysisRun:
        settings = self.settings
        events = EventSteps(settings, self.inputs, self._store)
        construction = events.construct.value if events.construct else None
        ranking = events.rank.value if events.rank else None
        selection = events.cut.value
        spectra = SpectrumSteps(settings, self._background, self._store, executor)
        cuts, sets_limits = selection.efficiency < 1, "limits" not in settings.skip
        validation = None if "validate" in settings.skip else spectra.validate(selection.spectrum)
        found = spectra.search("search", selection.spectrum)
        sculpting = spectra.sculpting(selection, found) if cuts else None
        result = AnalysisRun(
            search=found,
            baseline=spectra.search("baseline", selection.inclusive) if cuts else found,
            selection=selection,
            sculpting=sculpting,
            construction=construction,
            ranking=ranking,
            validation=validation,
            limits=spectra.limits(selection.spectrum) if sets_limits else None,
            signal_limits=spectra.signal_limits(selection) if sets_limits else None,
            pseudo=not settings.events.data,
            injected=settings.events.inject,
            settings=dict(_flattened(asdict(settings))),
            notes=tuple(dict.fromkeys(self.inputs.notes)),
            seed=settings.seed,
        )
        return result.with_provenance(replace(record(), inputs=events.checksums))


def _flattened(tables: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in tables.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{name}.")
        elif value not in (None, (), ""):
            yield prefix + name, json.dumps(value, ensure_ascii=False)
