"""What a table of events offers, whatever its format."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from bumpscope.expressions.columns import Chunk, Jagged

# A chunk holds about this many values, however many columns are read.
CHUNK_VALUES = 2_000_000
KINDS = ("number", "text", "list")
LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)

#: Some rows of some columns, as Arrow's or NumPy's arrays, with the source's values and types.
Batch = dict[str, Any]


@dataclass(frozen=True)
class EventTable:
    """Events in a file or in memory. `read` takes names, and a batch's number of rows.

    `kinds` gives each column as one of `KINDS`, or says what it is. `rows` may be unknown.
    The `untyped` columns are numbers in text, which does not say whether they are all whole.
    """

    kinds: Mapping[str, str]
    read: Callable[[Sequence[str], int], Iterator[Batch]]
    rows: int | None = None
    notes: Sequence[str] = ()
    untyped: Sequence[str] = ()

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        """Without names, one column stands for the rows."""
        names = names or [name for name, kind in self.kinds.items() if kind in KINDS][:1]
        return self.read(names, CHUNK_VALUES // len(names))

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        for batch in self.batches(names):
            yield {name: as_column(array) for name, array in batch.items()}


def rows_of(chunk: Chunk | Batch) -> int:
    return len(next(iter(chunk.values()), ()))


def kind_of(column: pa.DataType) -> str:
    if pa.types.is_dictionary(column):
        return kind_of(column.value_type)
    if isinstance(column, LISTS) and kind_of(column.value_type) == "number":
        return "list"
    if pa.types.is_integer(column) or pa.types.is_floating(column) or pa.types.is_boolean(column):
        return "number"
    is_text = column in (pa.string(), pa.large_string(), pa.string_view())
    return "text" if is_text else f"{column}, which is not read"


def as_column(array: pa.Array | np.ndarray) -> np.ndarray | Jagged:
    """A missing number is NaN, a missing text is empty, and a missing list has no entries."""
    if isinstance(array, np.ndarray):
        return array
    if isinstance(array.type, LISTS):
        counts = array.value_lengths().fill_null(0).to_numpy().astype(np.int64)
        return Jagged(counts, np.asarray(as_column(array.flatten())))
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if kind_of(array.type) == "text":
        coded = array.cast(pa.large_string()).fill_null("").dictionary_encode()
        texts = np.array([text.strip() for text in coded.dictionary.to_pylist()], str)
        return texts[np.from_dlpack(coded.indices).astype(int)]
    if pa.types.is_boolean(array.type):
        array = array.cast(pa.int8())
    if pa.types.is_decimal(array.type):
        array = array.cast(pa.float64())
    # `to_numpy` imports pandas where it is installed, which takes longer than most reads.
    return array.to_numpy(zero_copy_only=False) if array.null_count else np.from_dlpack(array)
