"""Writing a file so that it appears whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A scratch path that replaces `path` once the block has ended without an error."""
    target = Path(path).resolve()
    with TemporaryDirectory(dir=target.parent, prefix=".bumpscope-") as folder:
        scratch = Path(folder, target.name)
        yield scratch
        scratch.replace(target)
