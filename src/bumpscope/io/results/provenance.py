"""How a result was made: what a reader needs in order to repeat it."""

import hashlib
import platform
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

# Those that can change a number. Only the ones that the run imported are recorded.
_LIBRARIES = ("numpy", "scipy", "numba", "jax", "lightgbm", "pyarrow", "uproot", "pyhf")


@dataclass(frozen=True)
class Provenance:
    """`inputs` gives each file's SHA-256. A result made in Python has no command or inputs."""

    created: str
    versions: dict[str, str]
    command: str
    settings: dict[str, str]
    inputs: dict[str, str]
    notes: tuple[str, ...]


def record(
    command: Sequence[str] = (),
    settings: Mapping[str, object] | None = None,
    inputs: Mapping[str, str] | None = None,
    notes: Sequence[str] = (),
) -> Provenance:
    libraries = ["bumpscope", *(name for name in _LIBRARIES if name in sys.modules)]
    versions = {name: metadata.version(name) for name in libraries}
    return Provenance(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        versions=versions | {"Python": platform.python_version()},
        command=shlex.join(command),
        settings={
            name.replace("_", " "): _written(value)
            for name, value in (settings or {}).items()
            if value is not None and value is not False and value != ()
        },
        inputs=dict(inputs or {}),
        notes=tuple(notes),
    )


def checksums_of(paths: Iterable[Path]) -> dict[str, str]:
    return {str(path): _checksum(path) for path in dict.fromkeys(paths) if path.is_file()}


def _written(value: object) -> str:
    return ", ".join(map(_written, value)) if isinstance(value, tuple | list) else str(value)


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
