"""A table of events with further columns: the user's definitions and the objects' kinematics."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import combinations
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from bumpscope.errors import InputError
from bumpscope.expressions.columns import Chunk, Jagged, entrywise
from bumpscope.expressions.language import Expression
from bumpscope.features.formulas.quantities import Quantity, Vectors
from bumpscope.features.fourvectors.objects import Objects
from bumpscope.features.inputs.table import PLACEHOLDERS
from bumpscope.io.events.tables.table import EventTable
from bumpscope.io.sources import naming

#: Expressions by name.
Texts = Mapping[str, str]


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
    for group in [*pairs, objects.visible] if len(objects.visible) > 2 else pairs:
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


class _Change(NamedTuple):
    kind: str
    columns: Sequence[str]
    of: Callable[[Chunk], np.ndarray | Jagged]


def _change(name: str, text: str, kinds: Mapping[str, str]) -> _Change:
    """A list is changed entry by entry, as `1.03 * Jet_pt` means."""
    if text in kinds:
        return _Change(kinds[text], [text], itemgetter(text))
    if kinds.get(name) != "list":
        return _Change("number", (plain := Expression(text, kinds)).columns, plain)
    each = Expression(text, {n: "number" if kind == "list" else kind for n, kind in kinds.items()})
    names = [name, *each.columns]

    def of_entries(*values: np.ndarray) -> np.ndarray:
        return each(dict(zip(names, values, strict=True)))

    return _Change("list", names, lambda chunk: entrywise(of_entries, *map(chunk.get, names)))


class ExtendedTable:
    """A table that works out each further column only where it is asked for.

    `changes` replace definitions or columns of the file, each by a column or by an expression. A
    column of the file wins over a kinematic one of the same name. `needs` has what each column is
    made from, which comes first.
    """

    def __init__(self, table: EventTable, define: Texts, objects: Objects, changes: Texts) -> None:
        self.rows, self.notes, self._table, self.objects = table.rows, table.notes, table, objects
        self._changed = {
            n: _change(n, e, table.kinds) for n, e in changes.items() if n not in define
        }
        stored = {**table.kinds, **{name: each.kind for name, each in self._changed.items()}}
        texts: dict[str, str] = {}
        for name in define:
            text = changes.get(name, define[name])
            is_entry = name in objects.names and "[" in text
            texts |= _members(name, text, stored) if is_entry else {name: text}
        if clashes := [name for name in texts if name in stored]:
            raise InputError(f"[define] {clashes[0]} is already a column; choose another name")
        self.kinds = kinds = stored | dict.fromkeys(texts, "number")
        with naming("[events] objects"):
            self.object_columns = objects.columns(list(kinds))
            self.massless = objects.massless(list(kinds))
            if lists := [name for name in self.object_columns if kinds[name] != "number"]:
                raise InputError(
                    f"{lists[0]} is not one number an event; under [define], "
                    'make objects of its entries, as j1 = "Jet[0]" does'
                )
        taken = set(map(str.lower, kinds))
        self._quantities = {
            n: e for n, e in kinematics_of(objects).items() if n.lower() not in taken
        }
        kinds |= dict.fromkeys(self._quantities, "number")
        self._definitions = {}
        for name, text in texts.items():
            with naming(f"[define] {name}"):
                self._definitions[name] = Expression(text, kinds)
        needs = dict.fromkeys(self._quantities, self.object_columns)
        needs |= {name: each.columns for name, each in self._definitions.items()}
        try:
            self.needs = {n: needs.get(n, []) for n in TopologicalSorter(needs).static_order()}
        except CycleError as error:
            raise InputError(f"[define] goes in a circle: {' → '.join(error.args[1])}") from None

    def sources_of(self, names: Sequence[str]) -> set[str]:
        """These columns, and all that they are made from."""
        needed = set(names)
        for name in reversed(self.needs):
            needed.update(self.needs[name] if name in needed else ())
        return needed

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        needed = self.sources_of(names)
        changed = {name: each for name, each in self._changed.items() if name in needed}
        read = [name for name in self._table.kinds if name in needed and name not in changed]
        read += [name for each in changed.values() for name in each.columns]
        for raw in self._table.chunks(list(dict.fromkeys(read))):
            yield self._extended(
                {**raw, **{n: each.of(raw) for n, each in changed.items()}}, needed
            )

    @np.errstate(all="ignore")
    def _extended(self, chunk: dict[str, Any], needed: set[str]) -> Chunk:
        vectors: Vectors = {}
        for name in filter(needed.__contains__, self.needs):
            if name in self._definitions:
                chunk[name] = self._definitions[name](chunk)
            elif quantity := self._quantities.get(name):
                if not vectors:
                    parts = {column: chunk[column] for column in self.object_columns}
                    vectors = self.objects.read(parts, PLACEHOLDERS)
                chunk[name] = quantity.of(vectors)
        return chunk
