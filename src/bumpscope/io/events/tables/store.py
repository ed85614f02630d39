"""Chunks of events gathered into whole columns."""

from collections.abc import Collection, Mapping

import numpy as np

from bumpscope.errors import InputError

# Past this many values, float64 columns are kept as float32, which is what networks train on.
_MOST_DOUBLES = 50_000_000


class ColumnStore:
    """Columns that grow in place, so the table is never held twice. `exact` keep their type."""

    def __init__(self, capacity: int, exact: Collection[str]) -> None:
        self.capacity, self.exact = capacity, exact
        self.columns: dict[str, np.ndarray] = {}
        self.rows, self.narrowed = 0, False

    def append(self, chunk: Mapping[str, np.ndarray]) -> None:
        start, self.rows = self.rows, self.rows + len(next(iter(chunk.values())))
        self.capacity = max(self.capacity, self.rows)
        large = self.capacity * len(chunk) > _MOST_DOUBLES
        for name, values in chunk.items():
            column = self.columns.pop(name) if start else np.empty(self.capacity, values.dtype)
            if (column.dtype.kind == "U") != (values.dtype.kind == "U"):
                raise InputError(
                    f"{name.strip(chr(0))!r} is text in one file and numbers in another"
                )
            dtype = np.promote_types(column.dtype, values.dtype)
            if large and dtype == np.float64 and name not in self.exact:
                dtype, self.narrowed = np.dtype(np.float32), True
            with np.errstate(over="ignore"):
                column = column if dtype == column.dtype else column[:start].astype(dtype)
                column.resize(self.capacity, refcheck=False)
                column[start : self.rows] = values
            self.columns[name] = column
