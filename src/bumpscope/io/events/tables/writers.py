"""Writing batches of events as Parquet, CSV or a ROOT TTree."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa

from bumpscope.errors import InputError
from bumpscope.io.atomic import atomic_path
from bumpscope.names import listing

SUFFIXES = (".parquet", ".csv", ".root")

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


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


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or kind in (pa.bool_(), pa.float32(), pa.float64())


def _is_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _fits_a_tree(kind: pa.DataType) -> bool:
    return _is_text(kind) or _is_number(kind.value_type if isinstance(kind, _LISTS) else kind)


def _write_tree(path: Path, schema: pa.Schema, batches: Iterable[pa.Table], name: str) -> None:
    import uproot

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
    if _is_text(array.type):
        return ak.Array(array.cast(pa.large_string()).fill_null("").to_pylist())
    if isinstance(array.type, _LISTS):
        return ak.unflatten(numbers(array.flatten()), array.value_lengths().fill_null(0).to_numpy())
    return numbers(array)
