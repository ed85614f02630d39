"""Finding and opening the files that a user names."""

import bz2
import glob
import gzip
import lzma
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any

from bumpscope.data import channels
from bumpscope.errors import InputError, blaming
from bumpscope.features.inputs.table import Frame

PathName = str | os.PathLike[str]

# A spectrum of the most bins takes 15 MB in the wordiest format. Events are streamed, unlimited.
MAX_DOCUMENT_BYTES = 64 * 2**20

_DECOMPRESSORS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_UNREADABLE = EOFError, OSError, lzma.LZMAError, zlib.error
_TRIPPED = AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError


@dataclass(frozen=True)
class Source:
    """A file, and the name of the part of it that followed a colon, as in `data.root:mjj`.

    Or a `table` of events in memory, which `path` then only names in messages.
    """

    path: Path
    part: str | None = None
    #: Reading options of its own, as in `fit.csv,values=density`.
    options: Mapping[str, str] = field(default_factory=dict, compare=False)
    table: Any = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        return str(self.path) if self.part is None else f"{self.path}:{self.part}"

    @property
    def suffix(self) -> str:
        """The extension that tells the format, such as `.csv` for `events.csv.gz`."""
        last = self.path.suffix.lower()
        return Path(self.path.stem).suffix.lower() if last in _DECOMPRESSORS else last

    def open(self) -> IO[bytes]:
        return _DECOMPRESSORS.get(self.path.suffix.lower(), open)(self.path, "rb")

    def read(self) -> bytes:
        with self.open() as stream:
            return read_document(stream)


#: The name of a file, a table in memory, or several of those.
Sources = PathName | Source | Frame | Iterable[PathName | Source | Frame]


def read_document(stream: IO[bytes]) -> bytes:
    """The whole of a file that must fit in memory."""
    if len(content := stream.read(MAX_DOCUMENT_BYTES + 1)) > MAX_DOCUMENT_BYTES:
        raise InputError(
            f"a file of spectra may hold at most {MAX_DOCUMENT_BYTES // 2**20} MB of text; "
            "if it lists events, histogram them with --column and --histogram"
        )
    return content


def as_text(content: bytes) -> str:
    """Bytes that are not UTF-8 can only spoil a label, never a number."""
    if b"\0" in content:
        raise InputError(
            "it is neither UTF-8 text nor a format that bumpscope reads; if it is UTF-16, as from "
            'Excel\'s "Unicode Text" or PowerShell\'s >, save it as UTF-8 (in Excel, "CSV UTF-8")'
        )
    return content.decode("utf-8-sig", errors="replace")


def find_sources(names: Sources) -> list[Source]:
    """The files that one or several names stand for. A name may hold wildcards and a `:part`.

    A table in memory stands for itself.
    """
    is_one = isinstance(names, str) or is_table(names)
    if not (listed := list(names) if isinstance(names, Iterable) and not is_one else [names]):
        raise InputError(f"expected the name of a file, or several; got {names!r}")
    return [source for name in listed for source in _matches(name)]


def is_table(given: object) -> bool:
    """A mapping, as uproot's trees are; a data frame or an Arrow table; or an array of records."""
    has_fields = getattr(getattr(given, "dtype", given), "fields", None) is not None
    return isinstance(given, Mapping) or hasattr(given, "columns") or has_fields


def split_options(name: str) -> tuple[str, dict[str, str]]:
    """`fit.csv,values=density,poisson` as the name and its options."""
    options: dict[str, str] = {}
    while match := re.search(r",(?:(values|gaps|unit|decimal)=(\w+|[.,])|(poisson))$", name):
        name, options[match[1] or match[3]] = name[: match.start()], match[2] or "yes"
    return name, options


@contextmanager
def advising_own_options(name: object) -> Iterator[None]:
    """--values and the like apply to the data, so another input takes them after its name."""
    try:
        yield
    except InputError as error:
        options = r"--(?:(?:values|gaps|decimal) (?:\w+|[.,])|poisson)"
        advice = re.sub(options, lambda o: f"{name},{o[0][2:].replace(' ', '=')}", str(error))
        raise InputError(advice) from error


def find_source(name: Sources) -> Source:
    first, *others = find_sources(name)
    if others:
        raise InputError(f"{name} stands for {len(others) + 1} files; name one of them")
    return first


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put the file's name, unless that is "", before whatever is wrong with it."""
    with blaming(f"{source or 'it'} cannot be read", *_UNREADABLE), channels.naming(str(source)):
        yield


#: A document may hold anything at any key; whatever a reader trips on is the file's fault.
expected_layout = partial(blaming, "it does not follow its format", *_TRIPPED)


def _matches(name: object) -> list[Source]:
    if isinstance(name, Source):
        return [name]
    if is_table(name):
        return [Source(Path("the table"), table=name)]
    if not isinstance(name, str | os.PathLike):
        raise InputError(f"expected the name of a file, or a table; got {type(name).__name__}")
    text, options = split_options(os.path.expanduser(name))  # noqa: PTH111 (Path tidies slashes)
    # Paths and parts may both hold colons, so the longest start that exists is the path.
    cuts = [len(text), *(at for at in range(len(text) - 1, 0, -1) if text[at] == ":")]
    for pattern_of in (glob.escape, str):
        for cut in cuts:
            if paths := sorted(glob.glob(pattern_of(text[:cut]))):  # noqa: PTH207
                return [Source(Path(path), text[cut + 1 :] or None, options) for path in paths]
    raise InputError(f"there is no file {text}")
