"""The physics objects of an event table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from bumpscope.errors import InputError
from bumpscope.expressions.vectors import FourVector
from bumpscope.features.fourvectors.kinematics import four_vector
from bumpscope.features.fourvectors.naming import charge_column, object_columns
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
    """The names of the visible objects, and of the missing momentum.

    Of those that are `charged`, the charge is read too.
    """

    visible: tuple[str, ...]
    missing: str | None = None
    charged: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return self.visible if self.missing is None else (*self.visible, self.missing)

    def columns(self, available: Sequence[str]) -> list[str]:
        """The columns that describe them."""
        parts = (object_columns(available, name, name == self.missing) for name in self.names)
        momenta = [column for part in parts for column in part.values()]
        return momenta + list(self._charges(available).values())

    def massless(self, available: Sequence[str]) -> list[str]:
        """The visible objects of which the table has the momentum alone."""
        return [name for name in self.visible if len(object_columns(available, name)) == 3]

    def vectors(self, columns: Mapping[str, Any]) -> dict[str, FourVector]:
        vectors = {name: four_vector(columns, name, name == self.missing) for name in self.names}
        for name, column in self._charges(list(columns)).items():
            vectors[name] = replace(vectors[name], charge=columns[column])
        return vectors

    def _charges(self, available: Sequence[str]) -> dict[str, str]:
        found = {name: charge_column(available, name) or "" for name in self.charged}
        if lacking := [name for name, column in found.items() if not column]:
            raise InputError(f"{lacking[0]!r} needs its charge, in a column {lacking[0]}_charge")
        return found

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
    """Each object by name, read as `construct` reads it: `(v["l1"] + v["l2"]).mass` is a mass.

    `objects` lists their names, and `missing` is that of the missing momentum.

    >>> table = {"l_px": [3.0], "l_py": [4.0], "l_pz": [0.0], "l_e": [13.0]}
    >>> four_vectors(table, "l")["l"].mass
    array([12.])
    """
    return Objects(names_of(objects), missing).read(table, placeholders)
