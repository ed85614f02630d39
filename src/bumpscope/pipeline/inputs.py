"""The files of an analysis: opened and checked against the settings before any work starts."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from glob import escape
from pathlib import Path

from bumpscope.errors import InputError
from bumpscope.expressions.language import Expression
from bumpscope.features.fourvectors.objects import Objects
from bumpscope.features.inputs.bookkeeping import is_bookkeeping
from bumpscope.io.events.labels import checked_label, find_label
from bumpscope.io.events.weights import default_weight
from bumpscope.io.sources import Source, find_sources, naming
from bumpscope.names import find_column, label_and_unit
from bumpscope.pipeline.columns import kinematics_of, quantity_name
from bumpscope.pipeline.reading import Reading, Recipe, Tables
from bumpscope.pipeline.settings import (
    EventSettings,
    SampleSettings,
    Settings,
    SignalSettings,
    VariationSettings,
)


@dataclass(frozen=True, eq=False)
class Input:
    """One sample. `role` is "data", "signal", "background" or "labelled".

    `place` is where the settings give it. A signal has `variations`, by the name of their source.
    """

    role: str
    name: str
    place: str
    settings: SampleSettings
    reading: Reading
    tables: Tables
    variations: Sequence[tuple[str, Input]] = ()


class Inputs:
    """`features` are the candidates for the classifier, and `recipe` has the columns to keep."""

    def __init__(self, settings: Settings, folder: Path) -> None:
        events = settings.events
        self._settings, self._folder = settings, folder
        objects = Objects(events.objects, events.missing)
        mass = events.mass or quantity_name(objects.visible, "mass")
        self.recipe = Recipe(settings.define, objects, mass, events.select)
        self.notes: list[str] = []
        self.samples = [self._open(*each) for each in _samples(settings)]
        self._refuse_repeats()
        self._first = self.samples[0].tables[0][1]
        if massless := self._first.massless:
            self.notes.append(
                f"{', '.join(massless)} have no energy or mass, and count as massless"
            )
        self.features = self._features(settings)
        self.constructs = bool(events.objects) and "construct" not in settings.skip
        parts = self._first.object_columns if self.constructs else []
        self.recipe = replace(self.recipe, columns=tuple(dict.fromkeys([*self.features, *parts])))
        for sample in self._with_variations():
            wanted = {"[events] mass": mass, "[events] select": events.select}
            wanted |= {f"{sample.place} select": sample.reading.select}
            wanted |= {self._key(sample, key): text for key, text in sample.reading.special.items()}
            columns = [("[features] columns", name) for name in self.recipe.columns]
            _check(sample.tables, [(key, text) for key, text in wanted.items() if text] + columns)
        with naming("[features] unscaled"):
            self.unscaled = _matching(settings.features.unscaled, self.features)

    def paths(self) -> list[Path]:
        sources = (source for each in self._with_variations() for source in each.reading.sources)
        return list(dict.fromkeys(source.path for source in sources))

    def blinded_paths(self) -> set[Path]:
        """The files whose checksums would tell of blinded data."""
        return {
            s.path for each in self.samples if each.reading.hidden for s in each.reading.sources
        }

    def axis_title(self) -> tuple[str, str]:
        """The mass's label, and any unit that its column's name gives."""
        mass = self.recipe.mass
        label, unit = label_and_unit(mass) if mass in self._first.kinds else (mass, "")
        return label or "mass", unit

    def _with_variations(self) -> list[Input]:
        return self.samples + [each for sample in self.samples for _, each in sample.variations]

    def _open(self, role: str, name: str, place: str, given: SampleSettings) -> Input:
        events = self._settings.events
        with naming(place):
            sources = self._sources(given.files)
            tables = self.recipe.tables(sources, {})
            self.notes += [note for _, table in tables for note in table.notes]
            special = {"weight": given.weight or self._default_weight(tables, role, name)}
            if role in ("signal", "labelled"):
                nominal = given.mass if isinstance(given, SignalSettings) else None
                special["origin"] = repr(nominal) if nominal else events.signal_mass
            if role == "labelled":
                special["label"] = _label(events, tables)
        reading = Reading(
            sources,
            {key: text for key, text in special.items() if text},
            given.select,
            signal_label=events.signal_label if role == "labelled" else None,
            hidden=self._settings.histogram.hidden if role == "data" else None,
        )
        nominal_sample = Input(role, name, place, given, reading, tables)
        listed = given.variations if isinstance(given, SignalSettings) else {}
        variations = [
            (source, self._varied(nominal_sample, source, each))
            for source, several in listed.items()
            for each in several
        ]
        return replace(nominal_sample, variations=variations)

    def _varied(self, nominal: Input, name: str, given: VariationSettings) -> Input:
        place, reading = f"{nominal.place}, variation {name}", nominal.reading
        with naming(place):
            if given.sum_of_weights and self._settings.events.signal_mass:
                raise InputError(
                    "one sum_of_weights cannot serve several masses; use [signal.NAME]"
                )
            sources = self._sources(given.files) if given.files else reading.sources
            # A misspelt name would otherwise make a new column, and vary nothing.
            known = [*nominal.tables[0][1].kinds, *self.recipe.define]
            changes = {find_column(column, known): text for column, text in given.columns.items()}
            tables = self.recipe.tables(sources, changes)
            weight = given.weight or reading.special.get("weight")
            weight = weight or self._default_weight(tables, "signal", f"{name} variation's")
        special = reading.special | ({"weight": weight} if weight else {})
        total = given.sum_of_weights or nominal.settings.sum_of_weights
        settings = SampleSettings(given.files or nominal.settings.files, sum_of_weights=total)
        reading = replace(reading, sources=sources, special=special, changes=changes)
        return Input("signal", name, place, settings, reading, tables)

    def _sources(self, names: Iterable[str]) -> tuple[Source, ...]:
        return tuple(find_sources([_beside(self._folder, name) for name in names]))

    def _default_weight(self, tables: Tables, role: str, name: str) -> str | None:
        key = "data_weight" if role == "data" else "weight"
        try:
            weight = default_weight(tables, [])
        except InputError as error:
            advice = str(error).replace("--weight 1", f'{key} = "1"').replace("--weight", key)
            raise InputError(advice) from None
        if weight:
            self.notes.append(
                f'the {name} events are weighted by the column {weight!r}; {key} = "1" '
                "counts each once"
            )
        return weight

    def _refuse_repeats(self) -> None:
        """Backgrounds may share a file only if each selects its own part of it."""
        seen: dict[tuple[Path, str | None, str | None], str] = {}
        for sample in (each for each in self.samples if each.role == "background"):
            for source in sample.reading.sources:
                key = source.path.resolve(), source.part, sample.reading.select
                if seen.setdefault(key, sample.place) != sample.place:
                    raise InputError(f"{seen[key]} and {sample.place} would both count {source}")

    def _key(self, sample: Input, special: str) -> str:
        """The setting that a special column comes from."""
        names = {"origin": "signal_mass", "weight": "data_" * (sample.role == "data") + "weight"}
        table = sample.place.removesuffix(f" {sample.role}")
        return f"{table} {names.get(special, special)}"

    def _features(self, settings: Settings) -> tuple[str, ...]:
        """By default, the numbers that every file has and that play no other part."""
        first = self._first
        tables = [table for sample in self.samples for _, table in sample.tables]
        shared = [n for n in first.kinds if all(table.kinds.get(n) == "number" for table in tables)]
        reserved = {self.recipe.mass}
        for sample in self._with_variations():
            table = sample.tables[0][1]
            for key, text in sample.reading.special.items():
                with naming(self._key(sample, key)):
                    used = table.sources_of(Expression(text, table.kinds).columns)
                # A variation's weight may well be a function of a feature.
                reserved |= used if sample in self.samples else set()
        free = [name for name in shared if name not in reserved]
        chosen = [
            name
            for item in settings.features.columns
            for name in ([item] if item in first.kinds else _like(item, free) or [item])
        ]
        if not chosen:
            # An object is better described by its kinematics than by its components.
            quantities = set(map(str.lower, kinematics_of(self.recipe.objects)))
            parts = {
                n for n in [*first.object_columns, *first.members] if n.lower() not in quantities
            }
            parts |= {quantity_name([name], "mass") for name in first.massless}
            chosen = [name for name in free if name not in parts and not is_bookkeeping(name)]
        with naming("[features] drop"):
            dropped = _matching(
                settings.features.drop, list(dict.fromkeys([*first.kinds, *chosen]))
            )
        if not (kept := tuple(name for name in dict.fromkeys(chosen) if name not in dropped)):
            raise InputError("[features] leaves no column for the classifier")
        return kept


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


def _like(pattern: str, names: Sequence[str]) -> list[str]:
    """Brackets are an index here, so only * and ? are wild."""
    return [name for name in names if fnmatchcase(name, pattern.replace("[", "[[]"))]


def _matching(patterns: Iterable[str], names: Sequence[str]) -> tuple[str, ...]:
    return tuple(n for each in patterns for n in _like(each, names) or [find_column(each, names)])
