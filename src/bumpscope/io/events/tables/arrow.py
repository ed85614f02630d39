"""Arrow's columns as NumPy's."""

import numpy as np
import pyarrow as pa

from bumpscope.expressions.columns import Jagged

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def kind_of(column: pa.DataType) -> str | None:
    if pa.types.is_dictionary(column):
        return kind_of(column.value_type)
    if isinstance(column, _LISTS):
        return "list" if kind_of(column.value_type) == "number" else None
    if pa.types.is_integer(column) or pa.types.is_floating(column) or pa.types.is_boolean(column):
        return "number"
    return "text" if column in (pa.string(), pa.large_string(), pa.string_view()) else None


def as_column(array: pa.Array) -> np.ndarray | Jagged:
    """A missing number is NaN, a missing text is empty, and a missing list has no entries."""
    if isinstance(array.type, _LISTS):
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
    # `to_numpy` imports pandas where it is installed, which takes longer than most reads.
    return array.to_numpy(zero_copy_only=False) if array.null_count else np.from_dlpack(array)
