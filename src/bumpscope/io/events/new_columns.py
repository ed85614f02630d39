"""Adding columns, such as a classifier's score, to files of events."""

import fnmatch
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from bumpscope.arrays import BoolArray
from bumpscope.errors import InputError
from bumpscope.expressions.language import Expression
from bumpscope.io.events.reading import read_events
from bumpscope.io.events.tables.copying import batches_of
from bumpscope.io.events.tables.stream import open_tables
from bumpscope.io.events.tables.table import EventTable
from bumpscope.io.events.tables.writers import SUFFIXES, write_events
from bumpscope.io.export.result import Export
from bumpscope.io.sources import Source, Sources, find_sources, first_line, naming
from bumpscope.names import find_column, listing

Columns = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Addition:
    """`needs` picks its inputs, given the columns at hand; `compute` makes the new columns.

    With `read`, it takes its inputs from each file's table itself, and `needs` names no column.
    """

    needs: Callable[[Sequence[str]], Sequence[str]]
    compute: Callable[[Columns], Columns]
    read: Callable[[EventTable], Columns] | None = None


@dataclass(frozen=True)
class _File:
    """`kept` names the columns to copy. Those in `added` have a value for each `passing` event."""

    source: Source
    table: EventTable
    kept: list[str]
    passing: BoolArray
    added: Columns

    def batches(self) -> Iterator[pa.Table]:
        if not self.kept:
            yield pa.table(dict(self.added))
            return
        read = written = 0
        with naming(self.source):
            for whole in batches_of(self.source, self.table, self.kept):
                batch = whole.filter(self.passing[read : read + len(whole)])
                for name, values in self.added.items():
                    batch = batch.append_column(name, [values[written : written + len(batch)]])
                read, written = read + len(whole), written + len(batch)
                yield batch


def add_columns(
    files: Sources,
    output: Path,
    addition: Addition,
    *,
    friend: bool = False,
    tree: str = "events",
    columns: Sequence[str] = (),
    drop: Sequence[str] = (),
    select: str | None = None,
    placeholders: Sequence[float] = (),
    decimal: str | None = None,
) -> Export:
    """Write the events that pass `select`, with every column but those in `drop`, and the new ones.

    `columns` defines inputs as in `read_events`. A definition is written too, unless the file has
    a column of its name, which stays as it was. A `friend` holds the new columns alone, with a row
    for every event in the files' order, and NaN for those that fail `select`.
    """
    if output.suffix not in SUFFIXES:
        raise InputError(f"the output's name must end in {', '.join(SUFFIXES)}; got {output}")
    if not tree.isidentifier():
        raise InputError(f"a tree's name is made of letters, digits and _; got {tree!r}")

    def read(source: Source, names: Sequence[str]) -> dict[str, np.ndarray]:
        if not names:
            return {}
        return dict(read_events(source, columns=names, placeholders=placeholders, decimal=decimal))

    tables = [each for each in open_tables(find_sources(files), decimal) if each[1].rows != 0]
    dropped = _dropped(drop, [name for _, table in tables for name in table.kinds], columns)
    parts, passed = [], 0
    for source, table in tables:
        defined = read(source, columns)
        with naming(source):
            needed = addition.needs([*table.kinds, *defined])
        inputs = defined | read(source, [name for name in needed if name not in defined])
        kept = [name for name in table.kinds if not dropped(name)]
        # Each file is judged by itself, since one may differ from the rest in its units.
        with naming(source):
            if addition.read:
                needed = list(inputs := dict(addition.read(table)))
            passing = _passing(table, select, len(inputs[needed[0]]))
            new = addition.compute({name: inputs[name][passing] for name in needed})
            if clashes := [name for name in new if name in kept or name in defined]:
                raise InputError(
                    f"the events already have a column {listing(clashes)}; "
                    "choose another with --name"
                )
        passed += int(passing.sum())
        if friend:
            kept, new = [], {name: _spread(values, passing) for name, values in new.items()}
        else:
            extra = (name for name in defined if name not in table.kinds and not dropped(name))
            new = {name: defined[name][passing] for name in extra} | dict(new)
        parts.append(_File(source, table, kept, passing, new))
    if not passed:
        raise InputError(f"no event passes {select!r}" if tables else "the files hold no events")
    schema = _common_schema(parts)
    write_events(output, schema, _conformed(parts, schema), tree)
    target = f"{passed:,} events, with the new column{'s' * (len(new) > 1)} {listing(new)}"
    notes = [f"The tree is called {tree!r}."] * (output.suffix == ".root")
    if friend and (failed := sum(len(part.passing) for part in parts) - passed):
        notes.append(f"The {failed:,} events that fail the selection keep their rows, with NaN.")
    return Export(target, (str(output),), notes=tuple(notes))


def _dropped(
    drop: Sequence[str], names: list[str], columns: Sequence[str]
) -> Callable[[str], bool]:
    """Whether a column is to be left out. A pattern that fits none is a slip, and is refused."""
    names = list(dict.fromkeys(names + [item.partition("=")[0].strip() for item in columns]))
    found: set[str] = set()
    for pattern in drop:
        wild = pattern.replace("[", "[[]")
        matches = [name for name in names if fnmatch.fnmatchcase(name, wild)]
        found.update(matches or [find_column(pattern, names)])
    return found.__contains__


def _passing(table: EventTable, select: str | None, rows: int) -> BoolArray:
    if select is None:
        return np.ones(rows, bool)
    cut = Expression(select, table.kinds)
    names = list(dict.fromkeys(cut.columns)) or list(table.kinds)[:1]
    return np.concatenate([cut.passes(chunk) for chunk in table.chunks(names)])


def _spread(values: np.ndarray, passing: BoolArray) -> np.ndarray:
    if passing.all():
        return values
    spread = np.full(len(passing), np.nan)
    spread[passing] = values
    return spread


def _common_schema(parts: Sequence[_File]) -> pa.Schema:
    schemas = [next(part.batches()).schema for part in parts]
    try:
        schema = pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"the files' columns differ in type: {first_line(error)}") from error
    # Metadata such as pandas' index describe the rows of one input, not those written here.
    return pa.schema([field.with_nullable(True) for field in schema])


def _conformed(parts: Sequence[_File], schema: pa.Schema) -> Iterator[pa.Table]:
    """A column that a file lacks is missing in its events."""
    for part in parts:
        for batch in part.batches():
            present = set(batch.column_names)
            arrays = [
                batch[each.name] if each.name in present else pa.nulls(len(batch), each.type)
                for each in schema
            ]
            try:
                yield pa.table(arrays, names=schema.names).cast(schema)
            except pa.ArrowInvalid as error:
                raise InputError(
                    f"{part.source} differs from the other files in a column's type: "
                    f"{first_line(error)}"
                ) from error
