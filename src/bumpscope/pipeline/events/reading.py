"""Reading the events of one sample. Blinded data are dropped here, so no other step sees them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from bumpscope.arrays import BoolArray
from bumpscope.errors import InputError
from bumpscope.expressions.language import Expression
from bumpscope.features.fourvectors.objects import Objects
from bumpscope.features.inputs.table import MOST_MASSES, PLACEHOLDERS, with_nan
from bumpscope.io.events.labels import as_labels
from bumpscope.io.events.tables.stream import open_tables, stream
from bumpscope.io.events.tables.table import rows_of
from bumpscope.io.events.weights import checked_weights
from bumpscope.io.sources import Source, naming
from bumpscope.pipeline.events.columns import ExtendedTable
from bumpscope.pipeline.events.samples import EventSet, Range, is_blinded
from bumpscope.pipeline.events.turn_on import least_scales
from bumpscope.progress import progress_bar

Arrays = dict[str, np.ndarray]
Tables = list[tuple[Source, ExtendedTable]]


@dataclass(frozen=True)
class Recipe:
    """How the events of any file become a `mass` and the `columns` that the analysis uses."""

    define: dict[str, str]
    objects: Objects
    mass: str
    select: str | None
    columns: tuple[str, ...] = ()

    def tables(self, sources: Sequence[Source], changes: Mapping[str, str]) -> Tables:
        tables = []
        for source, table in open_tables(sources, None):
            with naming(source):
                tables.append((source, ExtendedTable(table, self.define, self.objects, changes)))
        return tables

    def read(
        self, table: ExtendedTable, special: Mapping[str, str], cuts: Sequence[str]
    ) -> Iterator[Arrays]:
        """Chunks of every event: the mass, the columns, the `special` expressions by their keys,
        the "least" scale of the momenta, and the number of `cuts` that it has "passed" in a row."""
        wanted = {"mass": self.mass, **{f"column {n}": n for n in self.columns}, **special}
        parsed = {key: Expression(text, table.kinds) for key, text in wanted.items()}
        tests = [Expression(text, table.kinds) for text in cuts]
        names = [name for each in (*parsed.values(), *tests) for name in each.columns]
        with progress_bar(table.rows or 0, "events") as bar:
            for chunk in table.chunks(list(dict.fromkeys(names))):
                zeros = np.zeros(rows_of(chunk))
                least = [least_scales(each, chunk, parsed["mass"].columns) for each in tests]
                passing = np.cumprod([each.passes(chunk) for each in tests] or [zeros], axis=0)
                found = {"least": np.max([zeros, *least], axis=0), "passed": passing.sum(axis=0)}
                yield found | {key: each(chunk) for key, each in parsed.items()}
                bar.update(len(zeros))

    def events(self, chunk: Mapping[str, np.ndarray]) -> EventSet:
        """From what `read` gives, with any "weight" and "origin"."""
        mass = chunk["mass"].astype(float)
        values = np.empty((len(self.columns), len(mass)), np.float32)
        with np.errstate(over="ignore"):
            for row, name in zip(values, self.columns, strict=True):
                row[:] = with_nan(chunk[f"column {name}"], PLACEHOLDERS)
        weights = checked_weights(chunk.get("weight", np.ones(len(mass))))
        origin = chunk.get("origin", np.zeros(len(mass))).astype(float)
        return EventSet(mass, weights, origin, values, chunk["least"] * mass, values[:0])


@dataclass(frozen=True)
class Reading:
    """The files of one sample. `special` has the expressions of its "weight", "origin" and "label".

    `cuts` are made one after another. Events with a mass in the range `blinded` are blinded.
    """

    sources: tuple[Source, ...]
    special: dict[str, str]
    cuts: tuple[str, ...] = ()
    changes: dict[str, str] = field(default_factory=dict)
    signal_label: str | float | None = None
    blinded: Range | None = None


def read_sample(recipe: Recipe, reading: Reading) -> Arrays:
    """The selected events as the arrays of an `EventSet`, and "is_signal" if they are labelled.

    The "flow" is the number of events before any cut, and after each. Before any cut, each of
    "origins" has one of the "sums" of weights.
    """
    parts, labels, marks, sums = [], [], [], Counter[float]()
    flow = np.zeros(len(reading.cuts) + 1, int)
    for source, table in recipe.tables(reading.sources, reading.changes):
        with naming(source):
            for chunk in recipe.read(table, reading.special, reading.cuts):
                seen = ~is_blinded(chunk["mass"].astype(float), reading.blinded)
                flow += np.sum(seen & (chunk["passed"] >= np.arange(len(flow))[:, None]), axis=1)
                marks.append(seen & (chunk["passed"] == len(reading.cuts)))
                parts.append(recipe.events({key: each[marks[-1]] for key, each in chunk.items()}))
                labels += [chunk["label"][marks[-1]]] if "label" in chunk else []
                origins, places = np.unique(chunk.get("origin", 0.0 * seen), return_inverse=True)
                totals = np.bincount(places, seen * chunk.get("weight", 1))
                sums.update(dict(zip(origins.tolist(), totals, strict=True)))
    if not flow[-1]:
        where = " outside the blinded range" if reading.blinded else ""
        raise InputError(
            f"no event{where} passes {reading.cuts[np.argmin(flow) - 1]!r}"
            if flow[0]
            else f"it is empty{where}"
        )
    found = vars(EventSet.joined(parts)) | {"flow": flow}
    found["origins"], found["sums"] = np.transpose(sorted(sums.items()))
    if labels:
        found["is_signal"] = as_labels(np.concatenate(labels), reading.signal_label, []) == 1
    masses = np.unique(found["origin"][found.get("is_signal", slice(None))])
    if len(masses) > MOST_MASSES or not np.isfinite(masses).all():
        raise InputError(
            f"signal_mass must give each signal event one of at most {MOST_MASSES} "
            f"nominal masses; got {len(masses):,} values, up to {masses[-1]:g}"
        )
    if reading.changes:
        found["unvaried"] = np.hstack([*_unvaried(recipe, reading, np.concatenate(marks))])
    return found


def _unvaried(recipe: Recipe, reading: Reading, marks: BoolArray) -> Iterator[np.ndarray]:
    for _, table in recipe.tables(reading.sources, {}):
        for events in map(recipe.events, recipe.read(table, {}, ())):
            own, marks = np.split(marks, [len(events)])
            yield np.vstack([events.mass, events.values], dtype=np.float32)[:, own]


def stored_sum(reading: Reading, stored: str) -> float:
    """Of what the files hold as TREE:COLUMN."""
    tree, _, column = stored.rpartition(":")
    paths = dict.fromkeys(source.path for source in reading.sources)
    chunks = stream(open_tables([Source(path, tree) for path in paths], None), {"": column}, None)
    return sum(checked_weights(chunk[""]).sum() for _, chunk in chunks)
