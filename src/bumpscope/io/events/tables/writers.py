"""Writing batches of events as Parquet, CSV or a ROOT TTree."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa

from bumpscope.errors import InputError
from bumpscope.io.atomic import atomic_path
from bumpscope.io.events.tables.table import KINDS, LISTS, kind_of
from bumpscope.names import listing

SUFFIXES = (".parquet", ".csv", ".root")


def write_events(path: Path, schema: pa.Schema, batches: Iterable[pa.Table], tree: str) -> None:
    """The format follows the path's ending. `tree` names the TTree of a ROOT file."""
    with atomic_path(path) as scratch:
        if path.suffix == ".root":
            _refuse_unfit(schema, _fits_a_tree, "a TTree")
            _write_tree(scratch, schema, batches, tree)
            return
        from pyarrow import csv, parquet

        if path.suffix == ".csv":
            _refuse_unfit(schema, lambda kind: not pa.types.is_nested(kind), "a CSV file")
        opener = csv.CSVWriter if path.suffix == ".csv" else parquet.ParquetWriter
        with opener(scratch, schema) as writer:
            for batch in batches:
                writer.write_table(batch)


def _refuse_unfit(schema: pa.Schema, fits: Callable[[pa.DataType], bool], target: str) -> None:
    if unfit := [field.name for field in schema if not fits(field.type)]:
        raise InputError(
            f"{target} cannot hold the columns {listing(unfit, 8)}; write a .parquet file, "
            "leave them out with --drop, or write the new column alone with --friend"
        )


def _fits_a_tree(kind: pa.DataType) -> bool:
    return kind_of(kind) in KINDS and getattr(kind, "value_type", kind) != pa.float16()


def _write_tree(path: Path, schema: pa.Schema, batches: Iterable[pa.Table], name: str) -> None:
    import uproot

    # In a branch's description, these signs give its length, its type and its leaves.
    if unfit := [column for column in schema.names if not column or {*"[]/:"} & {*column}]:
        raise InputError(
            f"a TTree's branch has a name without [ ] / or :, unlike {listing(unfit, 8)}; choose "
            "another --name, leave such a column out with --drop, or write a .parquet file"
        )

    def counter(column: str) -> str:
        """A TTree keeps each list's length in a branch, which must not replace a column."""
        counted = f"n{column}"
        while counted in schema.names:
            counted += "_"
        return counted

    with uproot.recreate(path) as file:
        tree = None
        for batch in filter(len, batches):
            branches = {column: _branch(column, batch[column]) for column in schema.names}
            if tree is None:
                types = {column: values.type.content for column, values in branches.items()}
                tree = file.mktree(name, types, counter_name=counter)
            tree.extend(branches)


def _branch(name: str, column: pa.ChunkedArray) -> Any:
    """A missing text is empty, a missing list has no entries, and a missing float is NaN."""
    import awkward as ak

    def numbers(array: pa.Array) -> Any:
        if array.null_count and not pa.types.is_floating(array.type):
            raise InputError(
                f"a TTree cannot hold the missing values of {name!r}; "
                "write a .parquet file, or leave it out with --drop"
            )
        return ak.Array(array.to_numpy(zero_copy_only=False))

    array = column.combine_chunks()
    if kind_of(array.type) == "text":
        return ak.Array(array.cast(pa.large_string()).fill_null("").to_pylist())
    if isinstance(array.type, LISTS):
        return ak.unflatten(numbers(array.flatten()), array.value_lengths().fill_null(0).to_numpy())
    return numbers(array)
