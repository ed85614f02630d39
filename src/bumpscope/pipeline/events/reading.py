"""Reading the events of one sample. Blinded data are dropped here, so no other step sees them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from bumpscope.errors import InputError
from bumpscope.features.fourvectors.objects import Objects
from bumpscope.features.inputs.table import PLACEHOLDERS, with_nan
from bumpscope.io.events.labels import as_labels
from bumpscope.io.events.tables.stream import open_tables, stream
from bumpscope.io.events.tables.table import EventTable
from bumpscope.io.events.weights import checked_weights
from bumpscope.io.sources import Source, naming
from bumpscope.pipeline.events.columns import ExtendedTable, VariedTable
from bumpscope.pipeline.events.samples import EventSet, is_blinded

Arrays = dict[str, np.ndarray]
Tables = list[tuple[Source, ExtendedTable]]
_MOST_POINTS = 100


@dataclass(frozen=True)
class Recipe:
    """How the events of any file become a `mass` and the `columns` that the analysis uses."""

    define: dict[str, str]
    objects: Objects
    mass: str
    select: str | None
    columns: tuple[str, ...] = ()

    def table(self, table: EventTable, changes: Mapping[str, str]) -> ExtendedTable:
        """`changes` replace definitions, or else columns of the file."""
        defined = {name: text for name, text in changes.items() if name in self.define}
        if stored := {name: text for name, text in changes.items() if name not in defined}:
            table = VariedTable.of(table, stored)
        return ExtendedTable.of(table, self.define | defined, self.objects)

    def tables(self, sources: Sequence[Source], changes: Mapping[str, str]) -> Tables:
        tables = []
        for source, table in open_tables(sources, None):
            with naming(source):
                tables.append((source, self.table(table, changes)))
        return tables

    def expressions(self) -> dict[str, str]:
        return {"mass": self.mass} | {f"column {name}": name for name in self.columns}

    def events(self, chunk: Mapping[str, np.ndarray]) -> EventSet:
        """From the values of `expressions`, with any "weight" and "origin"."""
        mass = chunk["mass"].astype(float)
        values = np.empty((len(self.columns), len(mass)), np.float32)
        with np.errstate(over="ignore"):
            for row, name in zip(values, self.columns, strict=True):
                row[:] = with_nan(chunk[f"column {name}"], PLACEHOLDERS)
        weights = checked_weights(chunk.get("weight", np.ones(len(mass))))
        return EventSet(
            mass, weights, chunk.get("origin", np.zeros(len(mass))).astype(float), values
        )


@dataclass(frozen=True)
class Reading:
    """The files of one sample. `special` has the expressions of its "weight", "origin" and "label".

    `select` adds to the recipe's, and events with a mass in the range `blinded` are blinded.
    """

    sources: tuple[Source, ...]
    special: dict[str, str]
    select: str | None = None
    changes: dict[str, str] = field(default_factory=dict)
    signal_label: str | float | None = None
    blinded: tuple[float, float] | None = None


def read_sample(recipe: Recipe, reading: Reading) -> Arrays:
    """The selected events as the arrays of an `EventSet`, and "is_signal" if they are labelled."""
    cuts = [each for each in (recipe.select, reading.select) if each]
    select = "({}) and ({})".format(*cuts) if len(cuts) > 1 else next(iter(cuts), None)
    tables = recipe.tables(reading.sources, reading.changes)
    parts, labels = [], []
    for _, chunk in stream(tables, recipe.expressions() | reading.special, select):
        if reading.blinded:
            seen = ~is_blinded(chunk["mass"].astype(float), reading.blinded)
            chunk = {key: values[seen] for key, values in chunk.items()}
        parts.append(recipe.events(chunk))
        labels += [chunk["label"]] if "label" in chunk else []
    if not sum(map(len, parts)):
        where = " outside the blinded range" * bool(reading.blinded)
        raise InputError(f"no event{where} passes {select!r}" if select else f"it is empty{where}")
    events = EventSet.joined(parts)
    is_signal = np.ones(len(events), bool)
    if labels:
        is_signal = as_labels(np.concatenate(labels), reading.signal_label, []) == 1
    masses = np.unique(events.origin[is_signal])
    if len(masses) > _MOST_POINTS or not np.isfinite(masses).all():
        raise InputError(
            f"signal_mass must give each signal event one of at most {_MOST_POINTS} "
            f"nominal masses; got {len(masses):,} values, up to {masses[-1]:g}"
        )
    return events.arrays() | ({"is_signal": is_signal} if labels else {})


def sum_weights(recipe: Recipe, reading: Reading, stored: str | None) -> Arrays:
    """The "sums" of the weights for each of "origins", before any selection.

    They are those of the events in the files, or of what is `stored` there as TREE:COLUMN.
    """
    tables: Sequence[tuple[Source, EventTable]] = recipe.tables(reading.sources, reading.changes)
    wanted = {"weight": "1", "origin": "0"} | reading.special
    if stored:
        tree, _, column = stored.rpartition(":")
        paths = dict.fromkeys(source.path for source in reading.sources)
        tables = open_tables([Source(path, tree) for path in paths], None)
        wanted["weight"] = column
    sums: dict[float, float] = {}
    for _, chunk in stream(tables, wanted, None):
        origins, places = np.unique(chunk["origin"].astype(float), return_inverse=True)
        totals = np.bincount(places, checked_weights(chunk["weight"]))
        for origin, total in zip(origins, totals, strict=True):
            sums[origin] = sums.get(origin, 0) + total
    return {"origins": np.array(list(sums)), "sums": np.array(list(sums.values()))}
