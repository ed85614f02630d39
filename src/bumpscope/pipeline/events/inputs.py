"""The files of an analysis: opened and checked against the settings before any work starts."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from glob import escape
from pathlib import Path
from typing import Any

from bumpscope.errors import InputError
from bumpscope.expressions.language import Expression
from bumpscope.features.fourvectors.objects import Objects
from bumpscope.io.events.labels import checked_label, find_label
from bumpscope.io.events.weights import default_weight
from bumpscope.io.sources import Source, find_sources, naming
from bumpscope.names import find_column, label_and_unit
from bumpscope.pipeline.events.candidates import candidates, matching
from bumpscope.pipeline.events.columns import quantity_name
from bumpscope.pipeline.events.reading import Reading, Recipe, Tables
from bumpscope.pipeline.settings.tables import (
    EventSettings,
    SampleSettings,
    Settings,
    SignalSettings,
    VariationSettings,
)


@dataclass(frozen=True, eq=False)
class Input:
    """One sample. `role` is "data", "signal", "background" or "labelled".

    `place` is where the settings give it. A signal's `variations` are named after their source.
    """

    role: str
    name: str
    place: str
    settings: SampleSettings
    reading: Reading
    tables: Tables
    variations: Sequence[Input] = ()

    def key(self, special: str) -> str:
        """The setting that a special column comes from."""
        names = {
            "origin": "signal_mass",
            "weight": "data_weight" if self.role == "data" else "weight",
        }
        return f"{self.place.removesuffix(f' {self.role}')} {names.get(special, special)}"


@dataclass(frozen=True, eq=False)
class Inputs:
    """`features` are the candidates for the classifier, and `recipe` has the columns to keep."""

    samples: list[Input]
    recipe: Recipe
    features: tuple[str, ...]
    unscaled: tuple[str, ...]
    constructs: bool
    notes: tuple[str, ...]

    @classmethod
    def opened(cls, settings: Settings, folder: Path) -> Inputs:
        events = settings.events
        objects = Objects(events.objects, events.missing)
        mass = events.mass or quantity_name(objects.visible, "mass")
        select = " and ".join(f"({each})" for each in events.select)
        recipe, notes = Recipe(settings.define, objects, mass, select or None), list[str]()
        samples = [_opened(settings, folder, recipe, notes, *each) for each in _samples(settings)]
        _refuse_repeats(samples)
        first = samples[0].tables[0][1]
        if first.massless:
            notes.append(
                f"{', '.join(first.massless)} have no energy or mass, and count as massless"
            )
        tables = [table for sample in samples for _, table in sample.tables]
        features = candidates(tables, objects, {mass} | _reserved(samples), settings.features)
        constructs = bool(events.objects) and "construct" not in settings.skip
        columns = tuple(dict.fromkeys([*features, *(first.object_columns if constructs else ())]))
        for sample in _with_variations(samples):
            wanted = [("[events] mass", mass), *(("[events] select", e) for e in events.select)]
            wanted += [(f"{sample.place} select", each) for each in sample.settings.select]
            wanted += [(sample.key(name), text) for name, text in sample.reading.special.items()]
            _check(sample.tables, wanted + [("[features] columns", name) for name in columns])
        with naming("[features] unscaled"):
            unscaled = matching(settings.features.unscaled, features)
        recipe = replace(recipe, columns=columns)
        return cls(samples, recipe, features, unscaled, constructs, tuple(dict.fromkeys(notes)))

    def paths(self, blinded: bool | None = None) -> list[Path]:
        """Of all files, or of those whose checksums would or would not tell of `blinded` data."""
        readings = [each.reading for each in _with_variations(self.samples)]
        hidden = {s.path for each in readings if each.blinded for s in each.sources}
        paths = (s.path for each in readings for s in each.sources if s.table is None)
        return [path for path in dict.fromkeys(paths) if blinded in (None, path in hidden)]

    def axis_title(self) -> tuple[str, str]:
        """The mass's label, and any unit that its column's name gives."""
        mass, kinds = self.recipe.mass, self.samples[0].tables[0][1].kinds
        label, unit = label_and_unit(mass) if mass in kinds else (mass, "")
        return label or "mass", unit


def _opened(
    settings: Settings,
    folder: Path,
    recipe: Recipe,
    notes: list[str],
    role: str,
    name: str,
    place: str,
    given: SampleSettings,
) -> Input:
    events = settings.events
    with naming(place):
        sources = _sources(folder, given.files)
        tables = recipe.tables(sources, {})
        notes += (note for _, table in tables for note in table.notes)
        special = {"weight": given.weight or _default_weight(tables, role, name, notes)}
        if role in ("signal", "labelled"):
            mass = given.mass if isinstance(given, SignalSettings) else None
            special["origin"] = repr(mass) if mass else events.signal_mass
        if role == "labelled":
            special["label"] = _label(events, tables)
    reading = Reading(
        sources,
        {key: text for key, text in special.items() if text},
        (*events.select, *given.select),
        signal_label=events.signal_label if role == "labelled" else None,
        blinded=settings.histogram.blinded if role == "data" else None,
    )

    def varied(source: str, change: VariationSettings) -> Input:
        with naming(where := f"{place}, variation {source}"):
            if change.sum_of_weights and events.signal_mass:
                raise InputError(
                    "one sum_of_weights cannot serve several masses; use [signal.NAME]"
                )
            files = _sources(folder, change.files) if change.files else sources
            # A misspelt name would otherwise make a new column, and vary nothing.
            known = [*tables[0][1].kinds, *recipe.define]
            changes = {find_column(column, known): text for column, text in change.columns.items()}
            own = recipe.tables(files, changes)
            weight = change.weight or special["weight"]
            weight = weight or _default_weight(own, role, f"{source} variation's", notes)
        weighted = reading.special | ({"weight": weight} if weight else {})
        sized = replace(given, sum_of_weights=change.sum_of_weights or given.sum_of_weights)
        read = replace(reading, sources=files, special=weighted, changes=changes)
        return Input(role, source, where, sized, read, own)

    listed = given.variations if isinstance(given, SignalSettings) else {}
    variations = [varied(source, each) for source in listed for each in listed[source]]
    return Input(role, name, place, given, reading, tables, variations)


def _sources(folder: Path, files: Iterable[Any]) -> tuple[Source, ...]:
    return tuple(find_sources([_beside(folder, e) if isinstance(e, str) else e for e in files]))


def _default_weight(tables: Tables, role: str, name: str, notes: list[str]) -> str | None:
    key = "data_weight" if role == "data" else "weight"
    try:
        weight = default_weight(tables, [])
    except InputError as error:
        advice = str(error).replace("--weight 1", f'{key} = "1"').replace("--weight", key)
        raise InputError(advice) from None
    if weight:
        notes.append(
            f'the {name} events are weighted by the column {weight!r}; {key} = "1" counts each once'
        )
    return weight


def _with_variations(samples: list[Input]) -> list[Input]:
    return samples + [each for sample in samples for each in sample.variations]


def _refuse_repeats(samples: list[Input]) -> None:
    """Backgrounds may share a file only if each selects its own part of it."""
    seen: dict[object, str] = {}
    for sample in (each for each in samples if each.role == "background"):
        for source in sample.reading.sources:
            key = source.path.resolve(), source.part, id(source.table), sample.reading.cuts
            if seen.setdefault(key, sample.place) != sample.place:
                raise InputError(f"{seen[key]} and {sample.place} would both count {source}")


def _reserved(samples: list[Input]) -> set[str]:
    """The columns behind weights, labels and nominal masses.

    Those of variations do not count, as a variation's weight may well be a function of a feature.
    """
    reserved: set[str] = set()
    for sample in samples:
        table = sample.tables[0][1]
        for name, text in sample.reading.special.items():
            with naming(sample.key(name)):
                reserved |= table.sources_of(Expression(text, table.kinds).columns)
    return reserved


def _samples(settings: Settings) -> list[tuple[str, str, str, SampleSettings]]:
    """The role, name, place and settings of each, whether under [events] or in a table."""
    events = settings.events
    found: list[tuple[str, str, str, SampleSettings]] = []
    for role in ("data", "signal", "background", "labelled"):
        weight = events.data_weight if role == "data" else events.weight
        if files := getattr(events, role):
            given = SampleSettings(files, weight)
            if role == "signal":
                given = SignalSettings(files, weight, variations=events.variations)
            found.append((role, role, f"[events] {role}", given))
        tables: Mapping[str, SampleSettings] = getattr(settings, role, {})
        for name, given in tables.items():
            given = replace(given, weight=given.weight or weight)
            found.append((role, name, f"[{role}.{name}]", given))
    return found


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
                used = Expression(text, table.kinds).columns
                is_text = text in used and table.kinds[text] == "text"
                if is_text and not place.endswith(" label"):
                    raise InputError(f"{text!r} holds text where a number is needed")
