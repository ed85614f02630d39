"""The compiler options of every numba kernel."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Enough to vectorise sums, while infinities and NaN keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


def kernel(function: Function) -> Function:
    """Compile on first use. Kernels are serial and release the GIL, so threads run them at once.

    A cached kernel does not notice changes in other files: keep its callees in its own.
    """
    compiled = numba.njit(nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function)
    with suppress(RuntimeError):  # No folder is writable, as on CVMFS.
        compiled.enable_caching()
    return cast(Function, compiled)
