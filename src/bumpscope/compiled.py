"""The compiler options of every numba kernel."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Enough fast maths to vectorise sums, while infinities and NaN keep their meaning.
_compiled = partial(
    numba.njit,
    nogil=True,
    fastmath={"reassoc", "contract", "arcp", "nsz"},
    error_model="numpy",
    no_cfunc_wrapper=True,
)


def kernel(function: Function) -> Function:
    """Compile on first use. Kernels are serial and release the GIL, so threads run them at once.

    A cached kernel does not notice changes in other files. After editing a function that it calls
    there, delete the `__pycache__` beside it.
    """
    compiled = _compiled()(function)
    with suppress(RuntimeError):  # No folder is writable, as on CVMFS.
        compiled.enable_caching()
    return cast(Function, compiled)


def subroutine(function: Function) -> Function:
    """A function that kernels alone may call, which makes it quicker to compile."""
    return cast(Function, _compiled(no_cpython_wrapper=True)(function))
