"""Finished steps, kept as files that are named after all that went into them."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, field, fields
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, TypeVarTuple
from zipfile import BadZipFile

import numpy as np

import bumpscope
from bumpscope.errors import InputError
from bumpscope.io.atomic import atomic_path
from bumpscope.io.results.provenance import checksum
from bumpscope.io.results.saved import load
from bumpscope.io.sources import Source, naming
from bumpscope.result import Result
from bumpscope.spectrum import Spectrum

Arguments = TypeVarTuple("Arguments")
Value = TypeVar("Value", bound=Result | dict[str, np.ndarray])
# Told each step's name, and "kept" or "running".
Listener = Callable[[str, str], object]


@dataclass(frozen=True)
class Store:
    """Without a `folder` nothing is kept. No file in it is ever removed."""

    folder: Path | None
    listener: Listener | None = None
    checksum: Callable[[Path], str] = field(default_factory=lambda: cache(checksum))
    _told: set[tuple[str, str]] = field(default_factory=set)

    def __post_init__(self) -> None:
        if self.folder is None:
            return
        nearest = next(each for each in (self.folder, *self.folder.parents) if each.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise InputError(
                f"cannot keep the steps in {self.folder}, as {nearest} is no writable folder; "
                "name another with --steps"
            )

    def step(self, name: str, work: Callable[[*Arguments], Value], *arguments: *Arguments) -> Value:
        """The value of `work`, which runs unless it was kept from equal arguments.

        `work` is a plain function, so it can depend on nothing that its file's name does not. A
        result is kept as JSON, and arrays as NumPy's .npz; neither can hold code.
        """
        path = None
        if self.folder is not None:
            call = [bumpscope.__version__, work.__name__, arguments]
            key = hashlib.sha256(json.dumps(call, default=self._described).encode()).hexdigest()
            path = self.folder / f"{name}-{key[:16]}"
            if (kept := _kept(path)) is not None:
                self._tell(name, "kept")
                return kept
        self._tell(name, "running")
        with naming(name):
            value = work(*arguments)
        if path is None:
            return value
        _keep(value, path)
        # Later steps must be named alike, whether this one ran or was loaded.
        return _kept(path) or value

    def _tell(self, name: str, state: str) -> None:
        if self.listener and (name, state) not in self._told:
            self._told.add((name, state))
            self.listener(name, state)

    def _described(self, value: Any) -> Any:
        """A file counts by its content, wherever it lies. An executor changes no result."""
        match value:
            case Source():
                return self.checksum(value.path), value.part
            case np.ndarray():
                content = hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()
                return value.dtype.str, value.shape, content
            case np.generic():
                return value.item()
            case Spectrum() | Result():
                return value.to_dict()
            case FunctionType():
                return value.__name__
            case Executor():
                return None
        return {each.name: getattr(value, each.name) for each in fields(value)}


def _kept(path: Path) -> Any:
    """A file that is absent or damaged only means that the work is done again."""
    try:
        if path.with_suffix(".json").exists():
            return load(path.with_suffix(".json"))
        with path.with_suffix(".npz").open("rb") as file:
            return dict(np.load(file, allow_pickle=False))
    except (OSError, ValueError, EOFError, BadZipFile):
        return None


def _keep(value: Any, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(value, Result):
        value.save(path.with_suffix(".json"))
    else:
        with atomic_path(path.with_suffix(".npz")) as scratch:
            np.savez(scratch, **value)
