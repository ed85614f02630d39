"""A table of events with further columns: the user's definitions and the objects' kinematics."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import combinations
from typing import Any

import numpy as np

from bumpscope.errors import InputError
from bumpscope.expressions.columns import Chunk
from bumpscope.expressions.language import Expression
from bumpscope.features.fourvectors import kinematics
from bumpscope.features.fourvectors.objects import Objects
from bumpscope.features.inputs.table import PLACEHOLDERS
from bumpscope.io.sources import naming
from bumpscope.io.tables.table import Table


@dataclass(frozen=True)
class _Quantity:
    """A function of the four-vectors of some objects."""

    objects: tuple[str, ...]
    function: Callable[..., Any]


def total_mass_name(objects: Objects) -> str:
    return "_".join([*objects.visible, "mass"])


def kinematics_of(objects: Objects) -> dict[str, _Quantity]:
    """By name, such as `j1_pt`, `j1_j2_deta` and `j1_met_mt`."""
    found: dict[str, _Quantity] = {}

    def add(names: tuple[str, ...], **functions: Callable[..., Any]) -> None:
        for suffix, function in functions.items():
            found["_".join([*names, suffix])] = _Quantity(names, function)

    for name in objects.visible:
        add((name,), pt=lambda a: a.pt, eta=lambda a: a.eta, mass=lambda a: a.mass)
    pairs = list(combinations(objects.visible, 2))
    for group in pairs + [objects.visible] * (len(objects.visible) > 2):
        add(group, mass=lambda *v: kinematics.summed(v).mass, pt=lambda *v: kinematics.summed(v).pt)
    for pair in pairs:
        add(pair, deta=kinematics.delta_eta, dphi=kinematics.delta_phi, dr=kinematics.delta_r)
    if objects.missing:
        add((objects.missing,), pt=lambda a: a.pt)
        for name in objects.visible:
            add((name, objects.missing), mt=kinematics.transverse_mass, dphi=kinematics.delta_phi)
    return found


class ExtendedTable:
    """A `Table` that works out each further column only where it is asked for.

    A column of the file wins over a kinematic one of the same name.
    """

    def __init__(self, table: Table, definitions: Mapping[str, str], objects: Objects) -> None:
        if clashes := [name for name in definitions if name in table.kinds]:
            raise InputError(f"[define] {clashes[0]} is already a column; choose another name")
        self._table, self._objects = table, objects
        self.rows, self.notes = table.rows, table.notes
        self.kinds = {**table.kinds, **dict.fromkeys(definitions, "number")}
        with naming("[events] objects"):
            self.object_columns = objects.columns(list(self.kinds))
            if lists := [name for name in self.object_columns if self.kinds[name] != "number"]:
                raise InputError(
                    f"{lists[0]} is not one number an event; under [define], "
                    f'make objects such as j1_pt = "{lists[0]}[0]"'
                )
        taken = set(map(str.lower, self.kinds))
        self._quantities = {
            name: each for name, each in kinematics_of(objects).items() if name.lower() not in taken
        }
        self.kinds |= dict.fromkeys(self._quantities, "number")
        self._definitions = {}
        for name, text in definitions.items():
            with naming(f"[define] {name}"):
                self._definitions[name] = Expression(text, self.kinds)
        self._needs = dict.fromkeys(self._quantities, self.object_columns)
        self._needs |= {name: each.columns for name, each in self._definitions.items()}
        try:
            self._order = list(TopologicalSorter(self._needs).static_order())
        except CycleError as error:
            raise InputError(f"[define] goes in a circle: {' → '.join(error.args[1])}") from None

    def sources_of(self, names: Sequence[str]) -> set[str]:
        """These columns, and all that they are made from."""
        needed = set(names)
        for name in reversed(self._order):
            needed.update(self._needs.get(name, ()) if name in needed else ())
        return needed

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        needed = self.sources_of(names)
        stored = [name for name in self._table.kinds if name in needed]
        for chunk in self._table.chunks(stored or list(self._table.kinds)[:1]):
            yield self._extended(dict(chunk), needed)

    @np.errstate(all="ignore")
    def _extended(self, chunk: dict[str, Any], needed: set[str]) -> Chunk:
        vectors: dict[str, kinematics.FourVector] = {}
        for name in filter(needed.__contains__, self._order):
            if name in self._definitions:
                chunk[name] = self._definitions[name](chunk)
            elif quantity := self._quantities.get(name):
                if not vectors:
                    parts = {column: chunk[column] for column in self.object_columns}
                    vectors = self._objects.read(parts, PLACEHOLDERS)
                chunk[name] = quantity.function(*map(vectors.get, quantity.objects))
        return chunk
