"""Finished blocks in one SQLite file, as data that is never run."""

from __future__ import annotations

import base64
import io
import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from bumpscope.errors import InputError, blaming

_APPLICATION_ID = int.from_bytes(b"bump")
_SECONDS_PER_COMMIT = 1.0
_DAMAGED = IndexError, ValueError, TypeError, EOFError
_SCHEMA = f"""
BEGIN;
PRAGMA application_id = {_APPLICATION_ID};
CREATE TABLE blocks (stage TEXT, number INTEGER, outcome TEXT, PRIMARY KEY (stage, number));
COMMIT;
"""


class Records:
    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._connection, self._path, self._committed = connection, path, time.monotonic()

    def fact(self, name: str) -> Any:
        """What was kept as block 0 of that name, if anything."""
        return self.outcome(name, 0) if self.numbers(name) else None

    def numbers(self, stage: str) -> set[int]:
        return {row[0] for row in self._rows("SELECT number FROM blocks WHERE stage = ?", stage)}

    def outcome(self, stage: str, number: int) -> Any:
        query = "SELECT outcome FROM blocks WHERE stage = ? AND number = ?"
        with blaming(f"{self._path} is damaged, so remove it and run it again", *_DAMAGED):
            return _decode(json.loads(self._rows(query, stage, number)[0][0]))

    def keep(self, stage: str, number: int, outcome: Any) -> None:
        text = json.dumps(_encode(outcome))
        self._rows("INSERT OR REPLACE INTO blocks VALUES (?, ?, ?)", stage, number, text)
        if time.monotonic() - self._committed > _SECONDS_PER_COMMIT:
            self._connection.commit()
            self._committed = time.monotonic()

    def _rows(self, query: str, *values: object) -> list[Any]:
        return self._connection.execute(query, values).fetchall()


@contextmanager
def open_records(path: Path, *, create: bool) -> Iterator[Records]:
    """What was kept is committed on leaving, also after an error or Ctrl-C."""
    is_new = not path.exists() or not path.stat().st_size
    if is_new and not create:
        raise InputError(f"{path} is missing or empty")
    with (
        blaming(f"cannot use {path} as a checkpoint or shard", sqlite3.Error),
        closing(sqlite3.connect(path.resolve(), check_same_thread=False)) as connection,
    ):
        if is_new:
            connection.executescript(_SCHEMA)
        if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise sqlite3.DatabaseError("another program wrote it")
        try:
            yield Records(connection, path)
        finally:
            connection.commit()


def _encode(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        np.save(content := io.BytesIO(), value, allow_pickle=False)
        return {"array": base64.b64encode(content.getvalue()).decode()}
    if type(value) in (list, tuple):
        return {type(value).__name__: list(map(_encode, value))}
    if type(value) is dict:
        return {"dict": [list(map(_encode, item)) for item in value.items()]}
    if value is None or type(value) in (bool, int, float, str):
        return value
    raise TypeError(f"a block must return plain data to be kept; got {type(value).__name__}")


def _decode(value: Any) -> Any:
    match value:
        case {"array": text}:
            return np.load(io.BytesIO(base64.b64decode(text)), allow_pickle=False)[()]
        case {"list": items}:
            return list(map(_decode, items))
        case {"tuple": items}:
            return tuple(map(_decode, items))
        case {"dict": items}:
            return {_decode(key): _decode(item) for key, item in items}
    return value
