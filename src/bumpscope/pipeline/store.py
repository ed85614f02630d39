"""Finished steps, kept as files that are named after all that went into them."""

import hashlib
import json
import os
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, Generic, TypeVar
from zipfile import BadZipFile

import numpy as np

from bumpscope.errors import InputError
from bumpscope.io.atomic import atomic_path
from bumpscope.io.saved import load
from bumpscope.io.sources import naming
from bumpscope.result import Result
from bumpscope.spectrum import Spectrum

Arrays = dict[str, np.ndarray]
Value = TypeVar("Value", bound=Result | Arrays)
# Told each step's name, and "kept" or "running".
Listener = Callable[[str, str], object]


@dataclass(frozen=True)
class Store:
    """Without a `folder` nothing is kept. No file in it is ever removed."""

    folder: Path | None
    listener: Listener | None = None

    def __post_init__(self) -> None:
        if self.folder is None:
            return
        nearest = next(each for each in (self.folder, *self.folder.parents) if each.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise InputError(
                f"cannot keep the steps in {self.folder}, as {nearest} is no writable folder; "
                "name another with --steps"
            )

    def tell(self, name: str, state: str) -> None:
        if self.listener:
            self.listener(name, state)


@dataclass(frozen=True)
class Step(Generic[Value]):
    """`work` runs when `value` is first asked for, unless it was kept from the same `inputs`.

    Those are earlier steps, spectra, settings and plain values. A result is kept as JSON, and
    arrays as NumPy's .npz; neither can hold code.
    """

    store: Store
    name: str
    inputs: tuple[Any, ...]
    work: Callable[[], Value]

    @cached_property
    def key(self) -> str:
        described = json.dumps([version("bumpscope"), self.name, self.inputs], default=_described)
        return hashlib.sha256(described.encode()).hexdigest()[:16]

    @cached_property
    def value(self) -> Value:
        if (kept := self._kept()) is not None:
            self.store.tell(self.name, "kept")
            return kept
        for each in self.inputs:
            _ = each.value if isinstance(each, Step) else None
        self.store.tell(self.name, "running")
        with naming(self.name):
            value = self.work()
        if self.store.folder is not None:
            self.store.folder.mkdir(parents=True, exist_ok=True)
            self._keep(value)
        return value

    def _path(self, suffix: str) -> Path:
        assert self.store.folder is not None
        return self.store.folder / f"{self.name}-{self.key}{suffix}"

    def _kept(self) -> Any:
        """A file that is absent or damaged only means that the work is done again."""
        if self.store.folder is None:
            return None
        try:
            if self._path(".json").exists():
                return load(self._path(".json"))
            with self._path(".npz").open("rb") as file:
                return dict(np.load(file, allow_pickle=False))
        except (OSError, ValueError, EOFError, BadZipFile):
            return None

    def _keep(self, value: Any) -> None:
        if isinstance(value, Result):
            value.save(self._path(".json"))
        else:
            with atomic_path(self._path(".npz")) as scratch:
                np.savez(scratch, **value)


def _described(value: Any) -> Any:
    if isinstance(value, Step):
        return value.key
    if isinstance(value, np.ndarray):
        return value.tolist()
    return value.to_dict() if isinstance(value, Spectrum) else asdict(value)
