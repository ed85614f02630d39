"""A table of events with further columns: the user's definitions and the objects' kinematics."""

import re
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
from bumpscope.io.events.tables.table import EventTable
from bumpscope.io.sources import naming


@dataclass(frozen=True)
class _Quantity:
    """A function of the four-vectors of some objects."""

    objects: tuple[str, ...]
    function: Callable[..., Any]


def quantity_name(objects: Sequence[str], quantity: str) -> str:
    """`j1_j2_mass`; but objects that are numbers, as in CMS open data's `pt1`, give `mass1_2`."""
    joined = "_".join(objects)
    return f"{quantity}{joined}" if joined[:1].isdigit() else f"{joined}_{quantity}"


def kinematics_of(objects: Objects) -> dict[str, _Quantity]:
    """By name, such as `j1_pt`, `j1_j2_deta` and `j1_met_mt`."""
    found: dict[str, _Quantity] = {}

    def add(names: tuple[str, ...], **functions: Callable[..., Any]) -> None:
        for suffix, function in functions.items():
            found[quantity_name(names, suffix)] = _Quantity(names, function)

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


def _members(name: str, text: str, kinds: Mapping[str, str]) -> dict[str, str]:
    """`j1 = "Jet[Jet_pt > 30][0]"` stands for `j1_pt = "Jet_pt[Jet_pt > 30][0]"` and the rest."""
    collection, _, entry = text.strip().partition("[")
    members = {
        f"{name}_{found[1]}": f"`{column}`[{entry}"
        for column, kind in kinds.items()
        if kind == "list" and (found := re.fullmatch(rf"{re.escape(collection)}[_.](.+)", column))
    }
    if not members:
        raise InputError(
            f'[define] {name} is an object, so it must pick an entry of lists, as "Jet[0]" does '
            f"of Jet_pt, Jet_eta and Jet_phi; got {text[:80]!r}"
        )
    return members


class VariedTable:
    """A table in which some columns are replaced: each by another column, or by an expression."""

    def __init__(self, table: EventTable, changes: Mapping[str, str]) -> None:
        self._table, self.rows, self.notes = table, table.rows, table.notes
        self._renamed = {name: text for name, text in changes.items() if text in table.kinds}
        self._computed = {
            name: Expression(text, table.kinds)
            for name, text in changes.items()
            if name not in self._renamed
        }
        self.kinds = {**table.kinds, **dict.fromkeys(self._computed, "number")}
        self.kinds |= {name: table.kinds[other] for name, other in self._renamed.items()}

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        computed = {name: self._computed[name] for name in names if name in self._computed}
        plain = {name: self._renamed.get(name, name) for name in names if name not in computed}
        stored = [*plain.values(), *(name for each in computed.values() for name in each.columns)]
        for chunk in self._table.chunks(list(dict.fromkeys(stored)) or list(self._table.kinds)[:1]):
            yield {name: chunk[other] for name, other in plain.items()} | {
                name: each(chunk) for name, each in computed.items()
            }


class ExtendedTable:
    """A table that works out each further column only where it is asked for.

    A column of the file wins over a kinematic one of the same name. `members` are the columns of
    objects that are entries of lists.
    """

    def __init__(self, table: EventTable, definitions: Mapping[str, str], objects: Objects) -> None:
        self.members = {
            column: text
            for name in objects.names
            if "[" in definitions.get(name, "")
            for column, text in _members(name, definitions[name], table.kinds).items()
        }
        definitions = self.members | {
            name: text
            for name, text in definitions.items()
            if name not in objects.names or "[" not in text
        }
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
                    'make objects of its entries, as j1 = "Jet[0]" does'
                )
            self.massless = objects.massless(list(self.kinds))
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
