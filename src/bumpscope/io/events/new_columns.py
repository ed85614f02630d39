"""Adding columns, such as a classifier's score, to files of events."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from bumpscope.arrays import BoolArray
from bumpscope.errors import InputError, blaming
from bumpscope.expressions.language import Expression
from bumpscope.features.inputs.table import Columns
from bumpscope.io.events.reading import definitions, without
from bumpscope.io.events.tables.store import whole_columns
from bumpscope.io.events.tables.stream import open_tables, stream
from bumpscope.io.events.tables.table import EventTable, as_column, rows_of
from bumpscope.io.events.tables.text import WHOLE_TYPES
from bumpscope.io.events.tables.writers import SUFFIXES, write_events
from bumpscope.io.export.result import Export
from bumpscope.io.sources import Source, Sources, find_sources, naming
from bumpscope.names import listing, named_by


@dataclass(frozen=True)
class Addition:
    """`needs` picks its inputs, given the columns at hand; `compute` makes the new columns.

    With `read`, it takes its inputs from each file's table itself, and `needs` names no column.
    """

    needs: Callable[[Sequence[str]], Sequence[str]]
    compute: Callable[[Columns], Columns]
    read: Callable[[EventTable], Columns] | None = None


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
    tables = [each for each in open_tables(find_sources(files), decimal) if each[1].rows != 0]
    names = [name for _, table in tables for name in (*table.kinds, *definitions(columns, {}))]
    dropped = named_by(drop, names)
    parts, schemas, passed, failed = [], [], 0, 0
    for source, table in tables:
        read = partial(_read, source, table, placeholders)
        defined = read(definitions(columns, table.kinds))
        with naming(source):
            needed = addition.needs([*table.kinds, *defined])
        found = defined | read({name: name for name in needed if name not in defined})
        # Each file is judged by itself, since one may differ from the rest in its units.
        with naming(source):
            inputs = addition.read(table) if addition.read else {n: found[n] for n in needed}
            passing = np.ones(rows_of(inputs), bool) if select is None else _passing(table, select)
            new = addition.compute({name: values[passing] for name, values in inputs.items()})
            kept = [name for name in table.kinds if name not in dropped]
            if clashes := [name for name in new if name in kept or name in defined]:
                raise InputError(
                    f"the events already have a column {listing(clashes)}; "
                    "choose another with --name"
                )
        if friend:
            kept, new = [], {name: _spread(values, passing) for name, values in new.items()}
        else:
            extra = (name for name in defined if name not in table.kinds and name not in dropped)
            new = {name: defined[name][passing] for name in extra} | dict(new)
        parts.append(partial(_batches, source, table, kept, passing, new))
        schemas.append(_typed(next(parts[-1]()).schema, table))
        passed, failed = passed + int(passing.sum()), failed + int((~passing).sum())
    if not passed:
        raise InputError(f"no event passes {select!r}" if tables else "the files hold no events")
    with blaming("the files' columns differ in type", pa.ArrowException):
        schema = pa.unify_schemas(schemas, promote_options="permissive")
        batches = (_conformed(batch, schema) for part in parts for batch in part())
        write_events(output, schema, batches, tree)
    notes = [f"The tree is called {tree!r}."] if output.suffix == ".root" else []
    if friend and failed:
        notes.append(f"The {failed:,} events that fail the selection keep their rows, with NaN.")
    target = f"{passed:,} events, with the new {'columns' if len(new) > 1 else 'column'}"
    return Export(f"{target} {listing(new)}", (str(output),), notes=tuple(notes))


def _read(
    source: Source, table: EventTable, placeholders: Sequence[float], wanted: Mapping[str, str]
) -> dict[str, np.ndarray]:
    chunks = (chunk for _, chunk in stream([(source, table)], wanted, None))
    found = whole_columns(chunks, table.rows or 0, (), []) if wanted else {}
    return {name: without(values, placeholders) for name, values in found.items()}


def _passing(table: EventTable, select: str) -> BoolArray:
    cut = Expression(select, table.kinds)
    return np.concatenate(list(map(cut.passes, table.chunks(list(dict.fromkeys(cut.columns))))))


def _spread(values: np.ndarray, passing: BoolArray) -> np.ndarray:
    if passing.all():
        return values
    spread = np.full(len(passing), np.nan)
    spread[passing] = values
    return spread


def _batches(
    source: Source, table: EventTable, kept: list[str], passing: BoolArray, added: Columns
) -> Iterator[pa.Table]:
    """The columns `kept`, and those `added`, which have a value for each `passing` event."""
    if not kept:
        yield pa.table(dict(added))
        return
    read = written = 0
    with naming(source):
        for whole in table.batches(kept):
            batch = pa.table([whole[name] for name in kept], kept)
            batch = batch.filter(passing[read : read + len(batch)])
            for name, values in added.items():
                batch = batch.append_column(name, [values[written : written + len(batch)]])
            read, written = read + rows_of(whole), written + len(batch)
            yield batch


def _typed(schema: pa.Schema, table: EventTable) -> pa.Schema:
    """Text is read as floats, in which an event number would be written as 1.2345678901e+10."""
    types = dict(zip(schema.names, schema.types, strict=True))
    untyped = [name for name in types if name in table.untyped]
    order, needs = (pa.float64(), *WHOLE_TYPES), {name: set[pa.DataType]() for name in untyped}
    for batch in table.batches(untyped) if untyped else ():
        for name, array in batch.items():
            x = np.asarray(as_column(array))
            if array.type != pa.float64() or not np.all((x == np.round(x)) & (np.abs(x) < 2**53)):
                needs[name].add(array.type)
    widest = {name: max(needs[name], key=order.index, default=pa.int64()) for name in untyped}
    return pa.schema(types | widest)


def _conformed(batch: pa.Table, schema: pa.Schema) -> pa.Table:
    """A column that a file lacks is missing in its events."""
    columns = dict(zip(batch.column_names, batch.columns, strict=True))
    arrays = [columns.get(each.name, pa.nulls(len(batch), each.type)) for each in schema]
    return pa.table(arrays, schema.names).cast(schema)
