"""How a result was made: what a reader needs in order to repeat it."""

import hashlib
import platform
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

# Those that can change a number. Only the ones that the run imported are recorded.
_LIBRARIES = ("numpy", "scipy", "numba", "jax", "lightgbm", "pyarrow", "uproot", "pyhf")


@dataclass(frozen=True)
class Provenance:
    """`inputs` gives each file's SHA-256. A result made in Python has no command or inputs."""

    created: str
    versions: dict[str, str]
    command: str = ""
    settings: dict[str, str] = field(default_factory=dict)
    inputs: dict[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


def record(**known: Any) -> Provenance:
    """Of this moment and this installation, with any further fields that are `known`."""
    libraries = ["bumpscope", *(name for name in _LIBRARIES if name in sys.modules)]
    versions = {name: metadata.version(name) for name in libraries}
    now = datetime.now(UTC).isoformat(timespec="seconds")
    return Provenance(now, versions | {"Python": platform.python_version()}, **known)


def checksums_of(paths: Iterable[Path]) -> dict[str, str]:
    return {str(path): checksum(path) for path in dict.fromkeys(paths) if path.is_file()}


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
