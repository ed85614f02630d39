"""The files of an analysis: opened and checked against the settings before any work starts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from glob import escape
from pathlib import Path
from typing import Any

from bumpscope.errors import InputError
from bumpscope.expressions.language import Expression
from bumpscope.features.fourvectors.objects import Objects
from bumpscope.io.events.labels import checked_label, find_label
from bumpscope.io.events.weights import default_weight
from bumpscope.io.sources import Source, find_sources, naming
from bumpscope.names import find_column, named_by
from bumpscope.pipeline.events.candidates import candidates
from bumpscope.pipeline.events.columns import quantity_name
from bumpscope.pipeline.events.reading import Reading, Recipe, Tables
from bumpscope.pipeline.settings.tables import (
    EventSettings,
    SampleSettings,
    Settings,
    VariationSettings,
)


@dataclass(frozen=True, eq=False)
class Input:
    """One sample. `role` is "data", "signal", "background" or "labelled".

    `place` is where the settings give it. Its `variations` are by source, and the weights of one
    are multiplied by its `rate`.
    """

    role: str
    name: str
    place: str
    settings: SampleSettings
    reading: Reading
    tables: Tables
    variations: Mapping[str, Sequence[Input]] = field(default_factory=dict)
    rate: float = 1.0

    def key(self, special: str) -> str:
        """The setting that a special column comes from."""
        weight = "data_weight" if self.role == "data" else "weight"
        name = {"origin": "signal_mass", "weight": weight}.get(special, special)
        return f"{self.place.removesuffix(f' {self.role}')} {name}"


@dataclass(frozen=True, eq=False)
class Inputs:
    """`features` are the candidates for the classifier, and `recipe` has the columns to keep.

    `others` are files that hold no events.
    """

    samples: list[Input]
    recipe: Recipe
    features: tuple[str, ...]
    unscaled: tuple[str, ...]
    constructs: bool
    notes: tuple[str, ...]
    others: tuple[Path, ...] = ()

    @classmethod
    def opened(cls, settings: Settings, folder: Path) -> Inputs:
        events = settings.events
        objects = Objects(events.objects, events.missing)
        mass = events.mass or quantity_name(objects.visible, "mass")
        select = " and ".join(f"({each})" for each in events.select)
        recipe, notes = Recipe(settings.define, objects, mass, select or None), list[str]()
        opener = _Opener(settings, folder, recipe, notes)
        samples = [opener.sample(*each) for each in _samples(settings)]
        _refuse_repeats(samples)
        first = samples[0].tables[0][1]
        if massless := ", ".join(first.massless):
            notes.append(f"{massless} have no energy or mass, and count as massless")
        tables = [table for sample in samples for _, table in sample.tables]
        features = candidates(tables, {mass, *_reserved(samples)}, settings.features)
        constructs = bool(events.objects) and "construct" not in settings.skip
        columns = tuple(dict.fromkeys([*features, *(first.object_columns if constructs else ())]))
        for sample in _with_variations(samples):
            wanted = [("[events] mass", mass), *(("[events] select", e) for e in events.select)]
            wanted += [(f"{sample.place} select", each) for each in sample.settings.select]
            wanted += [(sample.key(name), text) for name, text in sample.reading.special.items()]
            _check(sample.tables, wanted + [("[features] columns", name) for name in columns])
        with naming("[features] unscaled"):
            unscaled = named_by(settings.features.unscaled, features)
        recipe = replace(recipe, columns=columns)
        return cls(samples, recipe, features, unscaled, constructs, tuple(dict.fromkeys(notes)))

    def paths(self, blinded: bool | None = None) -> list[Path]:
        """Of all files, or of those whose checksums would or would not tell of `blinded` data."""
        readings = [each.reading for each in _with_variations(self.samples)]
        hidden = {s.path for each in readings if each.blinded for s in each.sources}
        paths = (s.path for each in readings for s in each.sources if s.table is None)
        return [
            path
            for path in dict.fromkeys([*paths, *self.others])
            if blinded in (None, path in hidden)
        ]


@dataclass(frozen=True)
class _Opener:
    """Files are named relative to the `folder`. What a user should know goes into `notes`."""

    settings: Settings
    folder: Path
    recipe: Recipe
    notes: list[str]

    def sample(self, role: str, name: str, place: str, given: SampleSettings) -> Input:
        events = self.settings.events
        with naming(place):
            sources = self._sources(given.files)
            tables = self.recipe.tables(sources, {})
            self.notes.extend(note for _, table in tables for note in table.notes)
            special = {"weight": given.weight or self._default_weight(tables, role, name)}
            if role in ("signal", "labelled"):
                mass = getattr(given, "mass", None)
                special["origin"] = repr(mass) if mass else events.signal_mass
            if role == "labelled":
                special["label"] = _label(events, tables)
        reading = Reading(
            sources,
            {key: text for key, text in special.items() if text},
            (*events.select, *given.select),
            signal_label=events.signal_label if role == "labelled" else None,
            blinded=self.settings.histogram.blinded if role == "data" else None,
        )
        sample = Input(role, name, place, given, reading, tables)
        listed = (events.variations if role == "signal" else {}) | given.variations
        variations = {n: [self._varied(sample, n, each) for each in listed[n]] for n in listed}
        if role == "background" and self.settings.search.template:
            variations = dict(self._shared(sample)) | variations
        return replace(sample, variations={name: each for name, each in variations.items() if each})

    def _shared(self, background: Input) -> Iterator[tuple[str, list[Input]]]:
        """The variations under [events] that a template can take too."""
        events = self.settings.events
        for source, changes in events.variations.items():
            try:
                if any(each.files or each.sum_of_weights for each in changes):
                    raise InputError("it has files or a sum of weights of the signal's")
                if background.settings.weight != events.weight and any(e.weight for e in changes):
                    raise InputError("that has a weight of its own")
                varied = [self._varied(background, source, each) for each in changes]
                for each in varied:
                    _check(each.tables, list(each.reading.special.items()))
                yield source, varied
            except InputError as error:
                self.notes.append(
                    f"the variation {source} leaves {background.place} alone: {error}"
                )

    def _varied(self, sample: Input, source: str, change: VariationSettings) -> Input:
        reading, given = sample.reading, sample.settings
        with naming(place := f"{sample.place}, variation {source}"):
            if change.sum_of_weights and self.settings.events.signal_mass:
                raise InputError("one sum_of_weights serves one mass; use [signal.NAME]")
            files = self._sources(change.files) if change.files else reading.sources
            # A misspelt name would otherwise make a new column, and vary nothing.
            known = [*sample.tables[0][1].kinds, *self.recipe.define]
            changes = {find_column(column, known): text for column, text in change.columns.items()}
            tables = self.recipe.tables(files, changes)
            weight = change.weight or reading.special.get("weight")
            weight = weight or self._default_weight(tables, sample.role, f"{source} variation's")
        special = reading.special | ({"weight": weight} if weight else {})
        given = replace(given, sum_of_weights=change.sum_of_weights or given.sum_of_weights)
        reading = replace(reading, sources=files, special=special, changes=changes)
        return Input(sample.role, source, place, given, reading, tables, rate=change.rate)

    def _sources(self, files: Iterable[Any]) -> tuple[Source, ...]:
        named = [_beside(self.folder, each) if isinstance(each, str) else each for each in files]
        return tuple(find_sources(named))

    def _default_weight(self, tables: Tables, role: str, name: str) -> str | None:
        key = "data_weight" if role == "data" else "weight"
        try:
            weight = default_weight(tables, [])
        except InputError as error:
            advice = str(error).replace("--weight 1", f'{key} = "1"').replace("--weight", key)
            raise InputError(advice) from None
        if weight:
            told = f"the {name} events are weighted by the column {weight!r}"
            self.notes.append(f'{told}; {key} = "1" counts each once')
        return weight


def _with_variations(samples: list[Input]) -> list[Input]:
    return samples + [e for sample in samples for each in sample.variations.values() for e in each]


def _refuse_repeats(samples: list[Input]) -> None:
    """Backgrounds may share a file only if each selects its own part of it."""
    seen: dict[object, str] = {}
    for sample in (each for each in samples if each.role == "background"):
        for source in sample.reading.sources:
            key = source.path.resolve(), source.part, id(source.table), sample.reading.cuts
            if seen.setdefault(key, sample.place) != sample.place:
                raise InputError(f"{seen[key]} and {sample.place} would both count {source}")


def _reserved(samples: list[Input]) -> Iterator[str]:
    """The columns behind weights, labels and nominal masses.

    Those of variations do not count, as a variation's weight may well be a function of a feature.
    """
    for sample in samples:
        table = sample.tables[0][1]
        for name, text in sample.reading.special.items():
            with naming(sample.key(name)):
                yield from table.sources_of(Expression(text, table.kinds).columns)


def _samples(settings: Settings) -> Iterator[tuple[str, str, str, SampleSettings]]:
    """The role, name, place and settings of each, whether under [events] or in a table."""
    events = settings.events
    for role in ("data", "signal", "background", "labelled"):
        weight = events.data_weight if role == "data" else events.weight
        if files := getattr(events, role):
            yield role, role, f"[events] {role}", SampleSettings(files, weight)
        for name, given in getattr(settings, role, {}).items():
            yield role, name, f"[{role}.{name}]", replace(given, weight=given.weight or weight)


def _label(events: EventSettings, tables: Tables) -> str:
    kinds = tables[0][1].kinds
    try:
        return checked_label(events.label or find_label(kinds), events.signal_label, kinds)
    except InputError:
        raise InputError(
            'name the column of its classes and the signal, as label = "..." and signal_label = 1'
        ) from None


def _beside(folder: Path, name: str) -> str:
    """A name is relative to the analysis file, whose own folder holds no wildcards."""
    if name.startswith("~") or Path(name).is_absolute() or folder == Path():
        return name
    return f"{escape(str(folder)) if set(name) & set('*?') else folder}/{name}"


def _check(tables: Tables, wanted: Sequence[tuple[str, str]]) -> None:
    for source, table in tables:
        for place, text in wanted:
            with naming(f"{place}, in {source}"):
                Expression(text, table.kinds)
                if table.kinds.get(text) == "text" and not place.endswith(" label"):
                    raise InputError(f"{text!r} holds text where a number is needed")
