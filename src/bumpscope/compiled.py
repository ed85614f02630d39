"""The compiler options of every numba kernel."""

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any, TypeVar, cast

import numba
from numba.core import entrypoints, event

Function = TypeVar("Function", bound=Callable[..., Any])

# Enough fast maths to vectorise sums, while infinities and NaN keep their meaning.
_compiled = partial(
    numba.njit,
    nogil=True,
    fastmath={"reassoc", "contract", "arcp", "nsz"},
    error_model="numpy",
    no_cfunc_wrapper=True,
)


class _Notice(event.Listener):
    """Says once why a first run is slow."""

    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith(__package__):
            _say_compiling()

    def on_end(self, ended: event.Event) -> None:
        pass


@cache
def _say_compiling() -> None:
    message = "bumpscope is compiling, which takes about 20 s. Later runs reuse the result."
    logging.getLogger(__package__).warning(message)


event.register("numba:compile", _Notice())
# A command runs no kernels but ours. They need none of the extensions that packages such as awkward
# and vector give numba, which take half a second to load.
if os.environ.get("BUMPSCOPE_COMMAND"):
    entrypoints.init_all = lambda: None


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
    """A function that kernels alone may call, which makes it quicker to compile.

    Each caller gets a copy. Otherwise a first run would call this one, and later runs one that was
    optimised again for the cache, and they would round differently.
    """
    return cast(Function, _compiled(no_cpython_wrapper=True, forceinline=True)(function))


def large_subroutine(function: Function) -> Function:
    """One whose copies would take too long to compile."""
    return cast(Function, _compiled(no_cpython_wrapper=True)(function))
