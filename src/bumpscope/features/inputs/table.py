"""Tables in memory as named NumPy columns, without a copy where the library allows it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Sized
from difflib import get_close_matches
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError, blaming


class Frame(Protocol):
    """A table in memory, such as a pandas, polars or Arrow table, or a mapping of arrays."""

    def __getitem__(self, name: str, /) -> ArrayLike: ...


#: Or a record array, or a 2D array with a row for each event.
TableLike = Frame | ArrayLike
#: A number for each event, or the name of a column. The weight 1 counts each event once.
Weights = ArrayLike | str | None
Columns = Mapping[str, np.ndarray]

PLACEHOLDERS = (-999.0,)
# So many events tell a column's distribution, or fix a few coefficients, as well as any number.
PLENTY = 100_000
# Fewer events tell nothing: an honest feature may separate them all by luck.
FEWEST = 10
MOST_MASSES = 100


def named_columns(table: Any) -> dict[str, Any]:
    """Each column in its library's own type. Those of a 2D array are called x0, x1 and so on."""
    if isinstance(table, Mapping):
        keys = list(table)
    elif hasattr(table, "columns"):
        keys = list(table.column_names if hasattr(table, "column_names") else table.columns)
    else:
        array = _as_array(table)
        if array.dtype.names:
            return {name: array[name] for name in array.dtype.names}
        return {f"x{index}": column for index, column in enumerate(array.T)}
    repeated = [name for name, count in Counter(map(str, keys)).items() if count > 1]
    if repeated:
        raise InputError(f"column names must differ; {repeated[0]!r} appears more than once")
    return {str(key): table[key] for key in keys}


def _as_array(table: TableLike) -> np.ndarray:
    expected = "expected a table (pandas, polars, Arrow, a dict of arrays or a 2D array)"
    with blaming(f"{expected}, with rows of one length", ValueError):
        array = np.asanyarray(table)
    if array.ndim != 2 and not array.dtype.names:
        raise InputError(f"{expected}; got {type(table).__name__} with {array.ndim} dimensions")
    return array


def column(table: Mapping[str, Any], name: str) -> Any:
    """One column, or an error that offers the nearest names."""
    if name not in table:
        near = get_close_matches(str(name), list(table)) or list(table)[:12]
        raise InputError(f"there is no column {name!r}; the table has {', '.join(near)}")
    return table[name]


def numeric_columns(table: Mapping[str, Any], names: Iterable[str]) -> dict[str, np.ndarray]:
    """The named columns as numbers, all of one length."""
    columns = {name: numbers(column(table, name), f"column {name!r}") for name in names}
    check_lengths(columns)
    return columns


def check_lengths(columns: Mapping[str, Sized]) -> None:
    if len(lengths := {len(values): name for name, values in columns.items()}) > 1:
        found = ", ".join(f"{name!r} has {length:,}" for length, name in lengths.items())
        raise InputError(f"the columns must have one length; {found}")


def numbers(values: Any, what: str) -> np.ndarray:
    """One real number for each event. Nulls and masked entries become NaN."""
    with blaming(f"{what} must hold one number for each event", TypeError, ValueError):
        array = np.asanyarray(values)
        if isinstance(array, np.ma.MaskedArray):
            array = np.ma.filled(array.astype(float), np.nan)
        if array.dtype.kind == "O":
            array = array.astype(float)
    if array.dtype.kind not in "biuf" or array.ndim != 1:
        raise InputError(
            f"{what} must hold one number for each event; got {array.dtype}, shape {array.shape}"
        )
    return array


def per_event(values: ArrayLike, what: str, events: int) -> FloatArray:
    """One finite number for each of so many events."""
    array = numbers(values, what).astype(float, copy=False)
    if len(array) != events:
        raise InputError(f"expected {events:,} {what}, one for each row; got {len(array):,}")
    if len(bad := np.flatnonzero(~np.isfinite(array))):
        raise InputError(f"{what} must be finite; row {bad[0]} has {array[bad[0]]}")
    return array


def with_nan(values: np.ndarray, placeholders: Sequence[float]) -> FloatArray:
    """A copy in which every way to say "missing" is NaN: infinities and placeholders too."""
    missing = np.isinf(values)
    for placeholder in placeholders:
        # In the column's own precision, where -99.9 is not the double -99.9.
        missing |= values == float(placeholder)
    return np.where(missing, np.nan, values.astype(np.float64))


def glance(values: np.ndarray) -> np.ndarray:
    """Plenty of the values, from all over the column."""
    return values[:: 1 + len(values) // PLENTY]


def names_of(names: str | Iterable[str]) -> tuple[str, ...]:
    """One name or several, each once."""
    return tuple(dict.fromkeys([names] if isinstance(names, str) else map(str, names)))


def check_count(name: str, value: object, least: int, most: int) -> None:
    if not (isinstance(value, int | np.integer) and least <= value <= most):
        raise InputError(f"{name} must be a whole number from {least} to {most:,}; got {value!r}")
