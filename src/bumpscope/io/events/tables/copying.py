"""Every column of a table as Arrow batches, with the values and types that the file has."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bumpscope.errors import InputError
from bumpscope.expressions.columns import Jagged
from bumpscope.io.events.tables.table import CHUNK_VALUES, KINDS, EventTable
from bumpscope.io.sources import Source
from bumpscope.io.spectra.catalogue import find_format
from bumpscope.names import listing


def batches_of(source: Source, table: EventTable, names: Sequence[str]) -> Iterator[pa.Table]:
    """From Parquet, these include columns that no expression can use, such as nested lists."""
    if find_format(source) == "Parquet":
        with pq.ParquetFile(source.path) as file:
            for batch in file.iter_batches(CHUNK_VALUES // len(names), columns=list(names)):
                yield pa.table(batch)
        return
    if unread := [name for name in names if table.kinds.get(name) not in KINDS]:
        raise InputError(
            f"the branches {listing(unread, 8)} cannot be copied; leave them out with --drop, "
            "or write the new column alone with --friend"
        )
    whole = _whole_numbers(table, names) if find_format(source) == "text" else set()
    for chunk in table.chunks(names):
        arrays = {name: _as_arrow(chunk[name]) for name in names}
        yield pa.table(arrays | {name: arrays[name].cast(pa.int64()) for name in whole})


def _whole_numbers(table: EventTable, names: Sequence[str]) -> set[str]:
    """Text is read as floats, in which an event number would be written as 1.2345678901e+10."""
    whole = {name for name in names if table.kinds[name] == "number"}
    for chunk in table.chunks(list(whole)) if whole else ():
        columns = ((name, np.asarray(chunk[name])) for name in whole)
        whole = {name for name, x in columns if np.all((x == np.round(x)) & (np.abs(x) < 2**53))}
    return whole


def _as_arrow(column: np.ndarray | Jagged) -> pa.Array:
    if isinstance(column, Jagged):
        ends = np.concatenate([[0], np.cumsum(column.counts)])
        return pa.ListArray.from_arrays(ends.astype(np.int32), _as_arrow(column.content))
    return pa.array(column.astype(column.dtype.newbyteorder("="), copy=False))
