"""How a result was made: what a reader needs in order to repeat it."""

import hashlib
import platform
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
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
    loaded = filter(None, map(sys.modules.get, ("bumpscope", *_LIBRARIES)))
    versions = {each.__name__: each.__version__ for each in loaded}
    now = datetime.now(UTC).isoformat(timespec="seconds")
    return Provenance(now, versions | {"Python": platform.python_version()}, **known)


def checksums_of(paths: Iterable[Path]) -> dict[str, str]:
    return {str(path): checksum(path) for path in dict.fromkeys(paths) if path.is_file()}


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
