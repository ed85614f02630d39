"""What a table of events offers, whatever its format."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

from bumpscope.expressions.columns import Chunk

# A chunk holds about this many values, however many columns are read.
CHUNK_VALUES = 2_000_000
KINDS = ("number", "text", "list")


class EventTable(Protocol):
    """`kinds` gives each column as one of `KINDS`, or says what it is. `rows` may be unknown."""

    @property
    def kinds(self) -> Mapping[str, str]: ...

    @property
    def rows(self) -> int | None: ...

    @property
    def notes(self) -> Sequence[str]: ...

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]: ...
