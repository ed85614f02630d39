"""The array types that the package passes around."""

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]


def runs(marked: BoolArray) -> IntArray:
    """(runs, 2): where each stretch of marked entries starts, and where it has ended."""
    return np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2)
