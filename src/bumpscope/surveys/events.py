"""Events as a survey takes them: four-vectors, categories and weights, a chunk at a time."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.errors import InputError
from bumpscope.expressions.language import Expression
from bumpscope.features.fourvectors.kinematics import FourVector, four_vector
from bumpscope.features.fourvectors.naming import object_columns
from bumpscope.features.inputs.table import (
    PLACEHOLDERS,
    named_columns,
    names_of,
    numbers,
    numeric_columns,
    with_nan,
)
from bumpscope.io.events.tables.stream import open_tables, stream
from bumpscope.io.events.tables.table import CHUNK_VALUES, EventTable
from bumpscope.io.events.weights import checked_weights, default_weight
from bumpscope.io.sources import Source, find_sources
from bumpscope.names import listing

#: Cuts by name, or texts: a cut, "name=cut", or a column with a category for each of its values.
Categories = Mapping[str, str] | Sequence[str] | str

_MOST_VALUES = 1000
_NAMED = re.compile(r"\s*([\w+-]+)\s*=(?!=)(.+)", re.S)


@dataclass(frozen=True)
class EventChunk:
    """An object that an event lacks has NaN in its vector."""

    vectors: dict[str, FourVector]
    categories: dict[str, BoolArray]
    weights: FloatArray | None


def event_chunks(
    events: Any,
    objects: Sequence[str],
    categories: Categories,
    notes: list[str],
    select: str | None = None,
    weight: str | None = None,
    decimal: str | None = None,
) -> Iterator[EventChunk]:
    """From files or a table. What is decided on the way is added to `notes`."""
    tables = _tables(events, decimal)
    kinds = tables[0][1].kinds
    notes += dict.fromkeys(note for _, table in tables for note in table.notes)
    weight = default_weight(tables, notes) if weight is None else weight
    parts = dict(part for name in objects for part in _parts(name, kinds))
    if massless := [name for name, own in parts.items() if len(own) == 3]:
        notes.append(f"Took {listing(massless)} as massless, for lack of an energy or a mass.")
    cuts, splits = _categories(categories, kinds)
    texts = [text for own in parts.values() for text in own.values()]
    texts += [*cuts.values(), *splits.values(), *([weight] if weight else [])]
    for _, chunk in stream(tables, {text: text for text in texts}, select):
        passing = {name: chunk[cut] > 0 for name, cut in cuts.items()}
        for name, column in splits.items():
            passing |= _by_value(name, chunk[column])
        yield EventChunk(
            {name: _vector({key: chunk[own[key]] for key in own}) for name, own in parts.items()},
            passing,
            checked_weights(chunk[weight]) if weight else None,
        )


def _tables(events: Any, decimal: str | None) -> list[tuple[Source, EventTable]]:
    listed = events if isinstance(events, list | tuple) else [events]
    if all(isinstance(each, str | os.PathLike) for each in listed):
        return open_tables(find_sources(events), decimal)
    columns = named_columns(events)
    if not all(
        hasattr(each, "__getitem__") and hasattr(each, "__len__") for each in columns.values()
    ):
        raise InputError("objects need a table of events, whose columns are arrays")
    if isinstance(events, Mapping) and (weights := getattr(events, "weights", None)) is not None:
        columns["weight"] = weights
    return [(Source(Path("the table")), _MemoryTable(columns))]


def _parts(name: str, kinds: Mapping[str, str]) -> Iterator[tuple[str, dict[str, str]]]:
    """The expression of each component. A list, as Jet, stands for Jet[0] and Jet[1]."""
    indexed = re.fullmatch(r"(.+)\[(\d+)\]", name)
    columns = object_columns(kinds, indexed[1] if indexed else name)
    if indexed:
        places = {name: f"[{int(indexed[2])}]"}
    elif any(kinds[column] == "list" for column in columns.values()):
        places = {f"{name}[{place}]": f"[{place}]" for place in (0, 1)}
    else:
        places = {name: ""}
    for each, place in places.items():
        yield each, {key: f"`{column}`{place}" for key, column in columns.items()}


@np.errstate(all="ignore")
def _vector(components: Mapping[str, np.ndarray]) -> FourVector:
    """Tables mark a missing object with NaN, with -999, or with no momentum."""
    columns = {
        f"x_{key}": numbers(values, f"an object's {key}") for key, values in components.items()
    }
    vector = four_vector({key: with_nan(columns[key], PLACEHOLDERS) for key in columns}, "x")
    return FourVector(np.where(vector.pt > 0, vector.e, np.nan), vector.px, vector.py, vector.pz)


def _categories(
    categories: Categories, kinds: Mapping[str, str]
) -> tuple[dict[str, str], dict[str, str]]:
    """By name: the cuts, as expressions that are 1 or 0, and the columns to split by."""
    if isinstance(categories, Mapping):
        pairs, splits = [(str(name), cut) for name, cut in categories.items()], {}
    else:
        texts = names_of(categories)
        splits = {text: f"`{text}`" for text in texts if text in kinds}
        named = {text: _NAMED.fullmatch(text) for text in texts if text not in kinds}
        pairs = [(match[1], match[2]) if match else (text, text) for text, match in named.items()]
    cuts = {name: f"where({Expression(cut, kinds).text}, 1, 0)" for name, cut in pairs}
    if len(cuts) < len(pairs):
        raise InputError(f"the categories' names must differ; got {listing(n for n, _ in pairs)}")
    return cuts if cuts or splits else {"": "1"}, splits


def _by_value(name: str, column: np.ndarray) -> dict[str, BoolArray]:
    values = np.unique(column[column == column])  # NaN is in no category.
    if len(values) > _MOST_VALUES:
        raise InputError(
            f"a column of categories has at most {_MOST_VALUES:,} values, and {name!r} has more; "
            f"give cuts, such as '{name} > 30'"
        )
    spelt = (f"{value:.15g}" if isinstance(value, float) else value for value in values.tolist())
    return {f"{name}={text}": column == value for text, value in zip(spelt, values, strict=True)}


@dataclass(frozen=True)
class _MemoryTable:
    columns: Mapping[str, Any]
    rows = None
    notes = ()

    @property
    def kinds(self) -> dict[str, str]:
        firsts = {name: np.asarray(column[:1]).tolist() for name, column in self.columns.items()}
        return {n: "text" if v and isinstance(v[0], str) else "number" for n, v in firsts.items()}

    def chunks(self, names: Sequence[str]) -> Iterator[dict[str, np.ndarray]]:
        kinds = self.kinds
        texts = {n: np.asarray(self.columns[n]).astype(str) for n in names if kinds[n] == "text"}
        arrays = numeric_columns(self.columns, [n for n in names if n not in texts]) | texts
        size = CHUNK_VALUES // len(names)
        for start in range(0, len(arrays[names[0]]), size):
            yield {name: array[start : start + size] for name, array in arrays.items()}
