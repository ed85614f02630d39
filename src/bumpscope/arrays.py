"""The array types that the package passes around, and the sizes that it works in."""

from typing import TypeVar, cast

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]
_Rows = TypeVar("_Rows", bound=np.ndarray)

#: Elements in the largest array of one batch: to stay in the processor's cache, or to bound memory.
CACHE_ELEMENTS, MEMORY_ELEMENTS = 120_000, 1_600_000


def batches(rows: _Rows, each: int, budget: int) -> list[_Rows]:
    """`rows` in equal batches of at most about `budget` elements, where a row takes `each`."""
    count = min(len(rows) * each // budget + 1, max(len(rows), 1))
    return cast("list[_Rows]", np.array_split(rows, count))


def runs(marked: BoolArray) -> IntArray:
    """(runs, 2): where each stretch of marked entries starts, and where it has ended."""
    return np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2)


def principal_axes(matrix: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The singular values of a tall matrix, and as rows the combination of columns for each.

    There are as many axes as columns. Those beyond the number of rows have the size 0.
    """
    _, sizes, axes = np.linalg.svd(np.linalg.qr(matrix, mode="r"))
    return np.append(sizes, np.zeros(len(axes) - len(sizes))), axes
