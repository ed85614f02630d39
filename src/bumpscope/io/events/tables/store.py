"""Chunks of events gathered into whole columns."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from bumpscope.errors import InputError
from bumpscope.io.events.tables.table import rows_of

# Past this many values, float64 columns are kept as float32, which is what networks train on.
_MOST_DOUBLES = 50_000_000


@np.errstate(over="ignore")
def whole_columns(
    chunks: Iterable[Mapping[str, np.ndarray]], room: int, exact: Collection[str], notes: list[str]
) -> dict[str, np.ndarray]:
    """They grow in place from `room` rows, and are never held twice. `exact` keep their type."""
    columns: dict[str, np.ndarray] = {}
    rows, narrowed = 0, False
    for chunk in chunks:
        start, rows = rows, rows + rows_of(chunk)
        room = max(room, rows)
        for name, values in chunk.items():
            column = columns.pop(name) if start else np.empty(room, values.dtype)
            if (column.dtype.kind == "U") != (values.dtype.kind == "U"):
                raise InputError(
                    f"{name.strip(chr(0))!r} is text in one file and numbers in another"
                )
            dtype = np.promote_types(column.dtype, values.dtype)
            if room * len(chunk) > _MOST_DOUBLES and dtype == np.float64 and name not in exact:
                dtype, narrowed = np.dtype(np.float32), True
            column = column if dtype == column.dtype else column[:start].astype(dtype)
            column.resize(room, refcheck=False)
            column[start:rows] = values
            columns[name] = column
    if narrowed:
        notes.append("Kept the columns in single precision, as the table is large.")
    return {name: column[:rows] for name, column in columns.items()}
