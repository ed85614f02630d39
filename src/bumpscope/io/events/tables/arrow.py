"""Events in a Parquet file or in memory, both of which Arrow reads."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from bumpscope.errors import InputError, blaming
from bumpscope.features.inputs.table import check_lengths, named_columns
from bumpscope.io.events.tables.table import Batch, EventTable, kind_of

_reading_parquet = partial(blaming, "the Parquet file cannot be read", pa.ArrowException)


def parquet_table(path: Path) -> EventTable:
    def read(names: Sequence[str], size: int) -> Iterator[Batch]:
        # Unbuffered, a row group is read whole, and a file may be a single one.
        with _reading_parquet(), pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            for batch in file.iter_batches(size, columns=list(names)):
                yield {name: batch[name] for name in names}

    with _reading_parquet(), pq.ParquetFile(path) as file:
        kinds = {field.name: kind_of(field.type) for field in file.schema_arrow}
        return EventTable(kinds, read, file.metadata.num_rows)


def memory_table(given: Any) -> EventTable:
    """A pandas, polars or Arrow table, a mapping of arrays, or an array of records.

    Numbers are not copied. The weights of `Events` become the column weight.
    """
    if hasattr(given, "layout"):
        given = {".".join(members): column for members, column in leaves(given)}
    columns = named_columns(given)
    if isinstance(given, Mapping) and (weights := getattr(given, "weights", None)) is not None:
        columns["weight"] = weights
    arrays, kinds = {}, {}
    for name, column in columns.items():
        try:
            arrays[name] = as_arrow(column)
            kinds[name] = kind_of(arrays[name].type)
        except (pa.ArrowException, TypeError, OverflowError):
            kinds[name] = "values of mixed or unknown types, which are not read"
    if not arrays:
        raise InputError("expected a table of events, whose columns are arrays")
    check_lengths(arrays)
    table = pa.table(arrays)

    def read(names: Sequence[str], size: int) -> Iterator[Batch]:
        for batch in table.select(names).to_batches(size):
            yield {name: batch[name] for name in names}

    return EventTable(kinds, read, len(table))


def leaves(array: Any, above: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """The columns in an awkward array's records, with the fields that lead to each."""
    if not array.fields:
        yield above, array
    # ROOT's bookkeeping begins with @.
    for field in (field for field in array.fields if not field.startswith("@")):
        yield from leaves(array[field], (*above, field))


def as_arrow(column: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column
    if hasattr(column, "layout"):
        import awkward as ak

        return ak.to_arrow(column, extensionarray=False)
    return column.to_arrow() if hasattr(column, "to_arrow") else pa.array(column, from_pandas=True)
