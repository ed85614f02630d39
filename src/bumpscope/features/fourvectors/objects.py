"""The physics objects of an event table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bumpscope.features.fourvectors.kinematics import FourVector, four_vector
from bumpscope.features.fourvectors.naming import object_columns
from bumpscope.features.inputs.table import (
    PLACEHOLDERS,
    TableLike,
    named_columns,
    names_of,
    numeric_columns,
    with_nan,
)


@dataclass(frozen=True)
class Objects:
    """The names of the visible objects, and of the missing momentum."""

    visible: tuple[str, ...]
    missing: str | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return self.visible if self.missing is None else (*self.visible, self.missing)

    def columns(self, available: Sequence[str]) -> list[str]:
        """The columns that describe them."""
        parts = (object_columns(available, name, name == self.missing) for name in self.names)
        return [column for part in parts for column in part.values()]

    def massless(self, available: Sequence[str]) -> list[str]:
        """The visible objects of which the table has the momentum alone."""
        return [name for name in self.visible if len(object_columns(available, name)) == 3]

    def vectors(self, columns: Mapping[str, Any]) -> dict[str, FourVector]:
        return {name: four_vector(columns, name, name == self.missing) for name in self.names}

    def read(self, table: TableLike, placeholders: Sequence[float]) -> dict[str, FourVector]:
        """Their four-vectors from a table, with NaN where a component is missing."""
        given = named_columns(table)
        columns = numeric_columns(given, self.columns(list(given)))
        return self.vectors({name: with_nan(columns[name], placeholders) for name in columns})


def four_vectors(
    table: TableLike,
    objects: str | Iterable[str],
    missing: str | None = None,
    placeholders: Sequence[float] = PLACEHOLDERS,
) -> dict[str, FourVector]:
    """Each object by name, read as `construct` reads it: `(v["l1"] + v["l2"]).mass` is a mass."""
    return Objects(names_of(objects), missing).read(table, placeholders)
