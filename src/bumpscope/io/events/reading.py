"""Reading events into memory as named columns."""

import fnmatch
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.expressions.language import Expression
from bumpscope.features.inputs.bookkeeping import is_bookkeeping
from bumpscope.io.events.labels import as_labels, checked_label, find_label, trees_of_classes
from bumpscope.io.events.tables.store import ColumnStore
from bumpscope.io.events.tables.stream import open_tables, stream, with_trees
from bumpscope.io.events.weights import checked_weights, default_weight
from bumpscope.io.sources import Source, Sources, find_sources, naming
from bumpscope.names import find_column, listing

_LABEL, _WEIGHT = "\0label", "\0weight"


@dataclass(frozen=True, repr=False, eq=False)
class Events(Mapping[str, np.ndarray]):
    """A mapping from names to columns, so it serves wherever a table is taken.

    `labels` is 1 for signal and 0 for background. Neither it nor `weights` is among the columns.
    `notes` say what the reader decided.
    """

    columns: dict[str, np.ndarray]
    labels: np.ndarray | None = None
    weights: FloatArray | None = None
    notes: tuple[str, ...] = ()

    @property
    def rows(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)

    def __repr__(self) -> str:
        return f"Events({self.rows:,} rows of {listing(self.columns, 10)})"


def read_events(
    source: Sources | None = None,
    *,
    label: str | bool | None = None,
    signal_label: str | None = None,
    signal: Sources | None = None,
    background: Sources | None = None,
    weight: str | None = None,
    columns: Sequence[str] | None = None,
    drop: Sequence[str] = (),
    select: str | None = None,
    placeholders: Sequence[float] = (),
    decimal: str | None = None,
) -> Events:
    """Read Parquet, CSV, or a ROOT TTree or RNTuple (`file.root:tree`); one file or many.

    Classes come from the column or cut `label`, or from the sources `signal` and `background`.
    `label=True` finds them: a column called label, or trees named for the classes.
    `signal_label` is the signal's value, needed unless it is 1, s, signal or the like.

    `columns` holds names, patterns (`jet*_pt`), expressions (`Jet_pt[0]`) or definitions
    (`ht=sum(Jet_pt)`). The default is every column of numbers but those in `drop`. When there are
    classes, event numbers and weights are left out too, and a column called weight is the
    default `weight`. Only events that pass `select` are kept. Missing values, and those in
    `placeholders`, become NaN.
    """
    classes, notes = _classes(source, label, signal, background)
    tables = open_tables([each for each, _ in classes], decimal)
    first, kinds = tables[0][0], tables[0][1].kinds
    by_source = classes[0][1] is not None
    with naming(first):
        if label is True and not by_source:
            label = find_label(kinds)
            notes.append(f"Took the classes from the column {label!r}.")
        special = (
            {_LABEL: checked_label(label, signal_label, kinds)} if isinstance(label, str) else {}
        )
        labelled = by_source or bool(special)
        if weight is None and labelled:
            weight = default_weight(tables, notes)
        special |= {_WEIGHT: weight} if weight else {}
        taken = [name for text in special.values() for name in Expression(text, kinds).columns]
        wanted = _wanted(kinds, _listed(columns), _listed(drop), taken, labelled, notes)
    notes += dict.fromkeys(note for _, table in tables for note in table.notes)

    store = ColumnStore(
        0 if select else sum(table.rows or 0 for _, table in tables), (_LABEL, _WEIGHT)
    )
    of_source = dict(classes)
    for origin, chunk in stream(tables, wanted | special, select):
        if by_source:
            chunk[_LABEL] = np.full(len(chunk[next(iter(wanted))]), of_source[origin], np.int8)
        for name in wanted if len(placeholders) else ():
            chunk[name] = _without(chunk[name], placeholders)
        store.append(chunk)
    if not store.rows:
        raise InputError(f"no event passes {select!r}" if select else f"{first} holds no events")
    if store.narrowed:
        notes.append("Kept the columns in single precision, as the table is large.")
    found = {name: column[: store.rows] for name, column in store.columns.items()}
    labels = as_labels(found.pop(_LABEL), signal_label, notes) if labelled else None
    weights = checked_weights(found.pop(_WEIGHT)) if weight else None
    if weights is not None and (weights == 1).all():
        weights = None
    return Events(found, labels, weights, tuple(notes))


def _classes(
    source: Sources | None,
    label: str | bool | None,
    signal: Sources | None,
    background: Sources | None,
) -> tuple[list[tuple[Source, int | None]], list[str]]:
    """Each source with its class, which is None unless the sources give the classes."""
    if source is None and signal is not None and background is not None:
        if isinstance(label, str):
            raise InputError("give a label column or a source for each class, not both")
        pair = (1, signal), (0, background)
        return [
            (each, which) for which, names in pair for each in with_trees(find_sources(names))
        ], []
    if source is None or signal is not None or background is not None:
        raise InputError("give either files of events, or one source for each of the two classes")
    sources = list(with_trees(find_sources(source)))
    if label is True and len(sources) == 1 and (trees := trees_of_classes(sources[0])):
        note = f"Took the tree {trees[0].part!r} as signal and {trees[1].part!r} as background."
        return [(trees[0], 1), (trees[1], 0)], [note]
    return [(each, None) for each in sources], []


def _wanted(
    kinds: Mapping[str, str],
    columns: list[str],
    drop: list[str],
    taken: Sequence[str],
    labelled: bool,
    notes: list[str],
) -> dict[str, str]:
    """The expression for each column of the result."""
    numbers = [name for name, kind in kinds.items() if kind == "number" and name not in taken]
    wanted: dict[str, str] = {}
    for item in columns:
        if item not in kinds and (defined := re.fullmatch(r"\s*(\w+)\s*=(?!=)(.+)", item, re.S)):
            wanted[defined[1]] = defined[2].strip()
        else:
            names = [item] if item in kinds else _matching(item, numbers) or [item]
            wanted |= {name: name for name in names}
    wanted = wanted if columns else {name: name for name in numbers}
    for pattern in drop:
        names = list(dict.fromkeys([*wanted, *kinds]))
        for name in _matching(pattern, names) or [find_column(pattern, names)]:
            wanted.pop(name, None)
    if not columns:
        if labelled and (unfit := [name for name in wanted if is_bookkeeping(name)]):
            notes.append(
                f"Left out {listing(unfit, 8)}, as event numbers and weights are not features."
            )
            wanted = {name: name for name in wanted if name not in unfit}
        if other := [name for name in kinds if kinds[name] != "number" and name not in taken]:
            notes.append(f"Left out columns of text, lists or objects: {listing(other, 5)}.")
    if not wanted:
        raise InputError("no column of numbers is left to read")
    return wanted


def _matching(pattern: str, names: Sequence[str]) -> list[str]:
    """Brackets are an index here, so only * and ? are wild."""
    return [name for name in names if fnmatch.fnmatchcase(name, pattern.replace("[", "[[]"))]


def _listed(items: str | Sequence[str] | None) -> list[str]:
    return [items] if isinstance(items, str) else [] if items is None else list(items)


def _without(values: np.ndarray, placeholders: Sequence[float]) -> np.ndarray:
    if values.dtype.kind == "U":
        return values
    missing = np.any([values == float(placeholder) for placeholder in placeholders], axis=0)
    return np.where(missing, np.nan, values) if missing.any() else values
