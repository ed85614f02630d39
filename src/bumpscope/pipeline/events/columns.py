"""A table of events with further columns: the user's definitions and the objects' kinematics."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import combinations
from typing import Any

import numpy as np

from bumpscope.errors import InputError
from bumpscope.expressions.columns import Chunk
from bumpscope.expressions.language import Expression
from bumpscope.features.formulas.quantities import Quantity, Vectors
from bumpscope.features.fourvectors.objects import Objects
from bumpscope.features.inputs.table import PLACEHOLDERS
from bumpscope.io.events.tables.table import EventTable
from bumpscope.io.sources import naming


def quantity_name(objects: Sequence[str], quantity: str) -> str:
    """`j1_j2_mass`; but objects that are numbers, as in CMS open data's `pt1`, give `mass1_2`."""
    joined = "_".join(objects)
    return f"{quantity}{joined}" if joined[:1].isdigit() else f"{joined}_{quantity}"


def kinematics_of(objects: Objects) -> dict[str, Quantity]:
    """By name, such as `j1_pt`, `j1_j2_deta` and `j1_met_mt`."""
    found: dict[str, Quantity] = {}

    def of_sum(group: tuple[str, ...], *kinds: str) -> None:
        for kind in kinds:
            found[quantity_name(group, kind.removeprefix("signed_"))] = Quantity(kind, (group,))

    def between(pair: tuple[str, str], *kinds: str) -> None:
        found.update({quantity_name(pair, k): Quantity(k, (pair[:1], pair[1:])) for k in kinds})

    for name in objects.visible:
        of_sum((name,), "pt", "signed_eta", "mass")
    pairs = list(combinations(objects.visible, 2))
    for group in pairs + [objects.visible] * (len(objects.visible) > 2):
        of_sum(group, "mass", "pt")
    for pair in pairs:
        between(pair, "deta", "dphi", "dr")
    if objects.missing:
        of_sum((objects.missing,), "pt")
        for name in objects.visible:
            between((name, objects.missing), "mt", "dphi")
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


@dataclass(frozen=True, eq=False)
class VariedTable:
    """A table in which some columns are replaced: each by another column, or by an expression."""

    rows: int | None
    notes: Sequence[str]
    kinds: dict[str, str]
    _table: EventTable
    _renamed: dict[str, str]
    _computed: dict[str, Expression]

    @classmethod
    def of(cls, table: EventTable, changes: Mapping[str, str]) -> "VariedTable":
        renamed = {name: text for name, text in changes.items() if text in table.kinds}
        computed = {
            n: Expression(text, table.kinds) for n, text in changes.items() if n not in renamed
        }
        kinds = {**table.kinds, **dict.fromkeys(computed, "number")}
        kinds |= {name: table.kinds[other] for name, other in renamed.items()}
        return cls(table.rows, table.notes, kinds, table, renamed, computed)

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        computed = {name: self._computed[name] for name in names if name in self._computed}
        plain = {name: self._renamed.get(name, name) for name in names if name not in computed}
        stored = [*plain.values(), *(name for each in computed.values() for name in each.columns)]
        for chunk in self._table.chunks(list(dict.fromkeys(stored)) or list(self._table.kinds)[:1]):
            yield {name: chunk[other] for name, other in plain.items()} | {
                name: each(chunk) for name, each in computed.items()
            }


@dataclass(frozen=True, eq=False)
class ExtendedTable:
    """A table that works out each further column only where it is asked for.

    A column of the file wins over a kinematic one of the same name. `members` are the columns of
    objects that are entries of lists. `needs` has what each column is made from, which comes first.
    """

    rows: int | None
    notes: Sequence[str]
    kinds: dict[str, str]
    members: dict[str, str]
    object_columns: list[str]
    massless: list[str]
    needs: dict[str, Sequence[str]]
    _table: EventTable
    _objects: Objects
    _definitions: dict[str, Expression]
    _quantities: dict[str, Quantity]

    @classmethod
    def of(cls, table: EventTable, define: Mapping[str, str], objects: Objects) -> "ExtendedTable":
        entries = [name for name in objects.names if "[" in define.get(name, "")]
        members = {c: t for n in entries for c, t in _members(n, define[n], table.kinds).items()}
        texts = members | {name: text for name, text in define.items() if name not in entries}
        if clashes := [name for name in texts if name in table.kinds]:
            raise InputError(f"[define] {clashes[0]} is already a column; choose another name")
        kinds = {**table.kinds, **dict.fromkeys(texts, "number")}
        with naming("[events] objects"):
            parts, massless = objects.columns(list(kinds)), objects.massless(list(kinds))
            if lists := [name for name in parts if kinds[name] != "number"]:
                raise InputError(
                    f"{lists[0]} is not one number an event; under [define], "
                    'make objects of its entries, as j1 = "Jet[0]" does'
                )
        taken = set(map(str.lower, kinds))
        quantities = {
            n: each for n, each in kinematics_of(objects).items() if n.lower() not in taken
        }
        kinds |= dict.fromkeys(quantities, "number")
        definitions = {}
        for name, text in texts.items():
            with naming(f"[define] {name}"):
                definitions[name] = Expression(text, kinds)
        needs: dict[str, Sequence[str]] = dict.fromkeys(quantities, parts)
        needs |= {name: each.columns for name, each in definitions.items()}
        try:
            needs = {name: needs.get(name, ()) for name in TopologicalSorter(needs).static_order()}
        except CycleError as error:
            raise InputError(f"[define] goes in a circle: {' → '.join(error.args[1])}") from None
        described = table.rows, table.notes, kinds, members, parts, massless, needs
        return cls(*described, table, objects, definitions, quantities)

    def sources_of(self, names: Sequence[str]) -> set[str]:
        """These columns, and all that they are made from."""
        needed = set(names)
        for name in reversed(self.needs):
            needed.update(self.needs[name] if name in needed else ())
        return needed

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        needed = self.sources_of(names)
        stored = [name for name in self._table.kinds if name in needed]
        for chunk in self._table.chunks(stored or list(self._table.kinds)[:1]):
            yield self._extended(dict(chunk), needed)

    @np.errstate(all="ignore")
    def _extended(self, chunk: dict[str, Any], needed: set[str]) -> Chunk:
        vectors: Vectors = {}
        for name in filter(needed.__contains__, self.needs):
            if name in self._definitions:
                chunk[name] = self._definitions[name](chunk)
            elif quantity := self._quantities.get(name):
                if not vectors:
                    parts = {column: chunk[column] for column in self.object_columns}
                    vectors = self._objects.read(parts, PLACEHOLDERS)
                chunk[name] = quantity.of(vectors)
        return chunk
