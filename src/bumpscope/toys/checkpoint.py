"""Resuming an interrupted run from its finished blocks."""

from __future__ import annotations

import hashlib
import os
import pickle
import sys
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import is_dataclass
from functools import cached_property
from importlib import metadata
from inspect import getmembers_static
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from bumpscope.errors import InputError, blaming
from bumpscope.toys.blocks import Stage
from bumpscope.toys.engine import BlockStore, compute
from bumpscope.toys.records import open_records


class Checkpoint(BlockStore):
    """An `executor` that keeps finished blocks in a file, and runs the rest on `executor`.

    Repeat the interrupted call, with the same integer `rng`, to resume it. Blocks are filed under
    a digest of everything that they were computed from, so those of other data or settings are
    never used. `reused` counts the blocks that came from the file.
    """

    def __init__(self, path: str | os.PathLike[str], executor: Executor | None = None) -> None:
        self.path, self.executor, self.reused = Path(path), executor, 0
        with open_records(self.path, create=True) as records:
            if records.fact("run") is not None:
                raise InputError(f"{path} is a shard; name another file for the checkpoint")

    def outcomes(self, stage: Stage, unit: str) -> Iterator[object]:
        key = _digest(stage)
        with open_records(self.path, create=True) as records:
            done = records.numbers(key)
            missing = [number for number in range(len(stage)) if number not in done]
            with closing(compute(stage, missing, self.executor, unit)) as fresh:
                for number in range(len(stage)):
                    if number in done:
                        self.reused += 1
                        yield records.outcome(key, number)
                    else:
                        records.keep(key, number, outcome := next(fresh))
                        yield outcome


def _digest(stage: Stage) -> str:
    """The pickle is only hashed: it is never written or loaded."""
    digest = hashlib.sha256(metadata.version("bumpscope").encode())
    with blaming(
        "a checkpoint needs settings that can be pickled", TypeError, pickle.PicklingError
    ):
        _StatePickler(SimpleNamespace(write=digest.update), protocol=4).dump(stage)
    return digest.hexdigest()


def _is_users(function: FunctionType) -> bool:
    """Such a function may be edited between two runs, so its name does not tell what it does."""
    package = (function.__module__ or "").partition(".")[0]
    is_installed = {"site-packages", "dist-packages"} & {*Path(function.__code__.co_filename).parts}
    return not (is_installed or package == "bumpscope" or package in sys.stdlib_module_names)


def _names(code: CodeType) -> set[str]:
    inner = (_names(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)


class _StatePickler(pickle.Pickler):
    """Takes objects by their fields and functions by their code, however they would travel.

    It leaves out cached properties, which fill up only if earlier blocks were computed here.
    """

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, FunctionType) and ("<" in value.__qualname__ or _is_users(value)):
            closure = [cell.cell_contents for cell in value.__closure__ or ()]
            state = [value.__code__, value.__defaults__, value.__kwdefaults__, closure]
            read = _names(value.__code__) & value.__globals__.keys() if _is_users(value) else ()
            return str, (value.__qualname__,), state + [value.__globals__[n] for n in sorted(read)]
        if isinstance(value, CodeType):
            return str, (), (value.co_code, value.co_consts, value.co_names)
        if isinstance(value, ModuleType):
            return str, (value.__name__,)
        if isinstance(value, np.ndarray):
            return str, (f"{value.dtype.str} {value.shape}",), value.tobytes()
        kind = type(value)
        caches = dict(getmembers_static(kind, lambda each: isinstance(each, cached_property)))
        if not (hasattr(value, "__dict__") and (is_dataclass(kind) or caches)):
            return NotImplemented
        return kind, (), [each for name, each in vars(value).items() if name not in caches]
