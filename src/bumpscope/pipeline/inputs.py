"""The files of an analysis: opened and checked against the settings at once, and read on demand."""

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from glob import escape
from pathlib import Path

import numpy as np

from bumpscope.errors import InputError
from bumpscope.expressions.language import Expression
from bumpscope.features.fourvectors.objects import Objects
from bumpscope.features.inputs.bookkeeping import is_bookkeeping
from bumpscope.features.inputs.table import PLACEHOLDERS, with_nan
from bumpscope.io.labels import as_labels, find_label
from bumpscope.io.sources import Source, find_sources, naming
from bumpscope.io.tables.stream import open_tables, stream
from bumpscope.io.weights import checked_weights, default_weight
from bumpscope.names import find_column, label_and_unit
from bumpscope.pipeline.columns import ExtendedTable, kinematics_of, total_mass_name
from bumpscope.pipeline.samples import EventSet
from bumpscope.pipeline.settings import Settings

_ROLES = ("data", "signal", "background", "labelled")
_MOST_POINTS = 100

Tables = list[tuple[Source, ExtendedTable]]


class Inputs:
    """`features` are the candidates for the classifier, and `names` all the columns to keep."""

    def __init__(self, settings: Settings, folder: Path) -> None:
        events = self._events = settings.events
        self.objects = Objects(events.objects, events.missing)
        self.mass = events.mass or total_mass_name(self.objects)
        self.notes: list[str] = []
        self.tables: dict[str, Tables] = {}
        self._special: dict[str, dict[str, str]] = {}
        for role in (role for role in _ROLES if getattr(events, role)):
            with naming(f"[events] {role}"):
                self.tables[role] = self._open(getattr(events, role), folder, settings.define or {})
                self._special[role] = self._special_columns(role)
        self.features = self._features(settings)
        self.constructs = bool(events.objects) and "construct" not in settings.skip
        parts = self._all()[0][1].object_columns if self.constructs else []
        self.names = tuple(dict.fromkeys([*self.features, *parts]))
        for role, tables in self.tables.items():
            wanted = [(f"[events] {key}", text) for key, text in self._special[role].items()]
            wanted += [("[events] select", events.select)] if events.select else []
            _check(tables, wanted + [("[features] columns", name) for name in self.names])
        with naming("[features] unscaled"):
            self.unscaled = _matching(settings.features.unscaled, self.features)

    def paths(self) -> list[Path]:
        return list(dict.fromkeys(source.path for source, _ in self._all()))

    def axis_title(self) -> tuple[str, str]:
        """The mass's label, and any unit that its column's name gives."""
        is_column = self.mass in self._all()[0][1].kinds
        label, unit = label_and_unit(self.mass) if is_column else (self.mass, "")
        return label or "mass", unit

    def read(self) -> dict[str, EventSet]:
        """The selected events, by role."""
        sets: dict[str, EventSet] = {}
        for role, tables in self.tables.items():
            wanted = self._special[role] | {f"column {name}": name for name in self.names}
            parts, labels = [], []
            with naming(f"[events] {role}"):
                for _, chunk in stream(tables, wanted, self._events.select):
                    parts.append(self._as_set(chunk))
                    labels += [chunk["label"]] if role == "labelled" else []
                if not sum(map(len, parts)):
                    select = self._events.select
                    raise InputError(f"no event passes {select!r}" if select else "it is empty")
                events = EventSet.joined(parts)
                if labels:
                    classes = as_labels(np.concatenate(labels), self._events.signal_label, [])
                    sets |= {"signal": events[classes == 1], "background": events[classes == 0]}
                else:
                    sets[role] = events
        nominal = np.unique(sets["signal"].nominal)
        if len(nominal) > _MOST_POINTS or not np.isfinite(nominal).all():
            raise InputError(
                f"[events] signal_mass must give each signal event one of at most {_MOST_POINTS} "
                f"nominal masses; got {len(nominal):,} values, up to {nominal[-1]:g}"
            )
        return sets

    def _all(self) -> Tables:
        return [each for tables in self.tables.values() for each in tables]

    def _open(self, names: Iterable[str], folder: Path, define: Mapping[str, str]) -> Tables:
        sources = find_sources([_beside(folder, name) for name in names])
        tables = []
        for source, table in open_tables(sources, None):
            with naming(source):
                tables.append((source, ExtendedTable(table, define, self.objects)))
            self.notes += table.notes
        return tables

    def _special_columns(self, role: str) -> dict[str, str]:
        events, tables = self._events, self.tables[role]
        key = "data_weight" if role == "data" else "weight"
        if not (weight := getattr(events, key)) and (weight := default_weight(tables, [])):
            self.notes.append(
                f'the {role} events are weighted by the column {weight!r}; {key} = "1" '
                "counts each once"
            )
        special = {"mass": self.mass, key: weight}
        if role in ("signal", "labelled"):
            special["signal_mass"] = events.signal_mass
        if role == "labelled":
            try:
                special["label"] = events.label or find_label(tables[0][1].kinds)
            except InputError:
                raise InputError('name the column of its classes, as label = "..."') from None
        return {key: text for key, text in special.items() if text}

    def _features(self, settings: Settings) -> tuple[str, ...]:
        """By default, the numbers that every file has and that play no other part."""
        first = self._all()[0][1]
        shared = [
            name
            for name in first.kinds
            if all(table.kinds.get(name) == "number" for _, table in self._all())
        ]
        reserved = {self.mass}
        for role, special in self._special.items():
            table = self.tables[role][0][1]
            for key in special.keys() - {"mass"}:
                with naming(f"[events] {key}"):
                    reserved |= table.sources_of(Expression(special[key], table.kinds).columns)
        free = [name for name in shared if name not in reserved]
        chosen = [
            name
            for item in settings.features.columns
            for name in ([item] if item in first.kinds else _like(item, free) or [item])
        ]
        if not chosen:
            # An object is better described by its kinematics than by its components.
            quantities = set(map(str.lower, kinematics_of(self.objects)))
            parts = {name for name in first.object_columns if name.lower() not in quantities}
            chosen = [name for name in free if name not in parts and not is_bookkeeping(name)]
        with naming("[features] drop"):
            dropped = _matching(
                settings.features.drop, list(dict.fromkeys([*first.kinds, *chosen]))
            )
        if not (kept := tuple(name for name in dict.fromkeys(chosen) if name not in dropped)):
            raise InputError("[features] leaves no column for the classifier")
        return kept

    def _as_set(self, chunk: Mapping[str, np.ndarray]) -> EventSet:
        mass = chunk["mass"].astype(float)
        weights = chunk.get("weight", chunk.get("data_weight", np.ones(len(mass))))
        values = np.empty((len(self.names), len(mass)), np.float32)
        with np.errstate(over="ignore"):
            for row, name in zip(values, self.names, strict=True):
                row[:] = with_nan(chunk[f"column {name}"], PLACEHOLDERS)
        nominal = chunk.get("signal_mass", np.zeros(len(mass))).astype(float)
        return EventSet(mass, checked_weights(weights), nominal, values)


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
                if is_text and place != "[events] label":
                    raise InputError(f"{text!r} holds text where a number is needed")


def _like(pattern: str, names: Sequence[str]) -> list[str]:
    """Brackets are an index here, so only * and ? are wild."""
    return [name for name in names if fnmatchcase(name, pattern.replace("[", "[[]"))]


def _matching(patterns: Iterable[str], names: Sequence[str]) -> tuple[str, ...]:
    return tuple(n for each in patterns for n in _like(each, names) or [find_column(each, names)])
