"""Reading events into memory as named columns."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.expressions.language import Expression
from bumpscope.features.inputs.bookkeeping import is_bookkeeping
from bumpscope.features.inputs.table import names_of
from bumpscope.io.events.labels import as_labels, checked_label, find_label, trees_of_classes
from bumpscope.io.events.tables.store import whole_columns
from bumpscope.io.events.tables.stream import distinct_trees, notes_of, open_tables, stream
from bumpscope.io.events.tables.table import rows_of
from bumpscope.io.events.weights import checked_weights, default_weight
from bumpscope.io.sources import Source, Sources, find_sources, naming
from bumpscope.names import listing, matching, named_by

_LABEL, _WEIGHT = "\0label", "\0weight"


@dataclass(frozen=True, repr=False, eq=False)
class Events(Mapping[str, np.ndarray]):
    """A mapping from names to columns, so it serves wherever a table is taken.

    `labels` is 1 for signal and 0 for background. Neither it nor `weights` is among the columns.
    `notes` say what the reader decided.

    `columns` has the arrays by name.
    """

    columns: dict[str, np.ndarray]
    labels: np.ndarray | None = None
    weights: FloatArray | None = None
    notes: tuple[str, ...] = ()

    @property
    def rows(self) -> int:
        return rows_of(self.columns)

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
    weight: str | bool | None = None,
    columns: Sequence[str] | None = None,
    drop: Sequence[str] = (),
    select: str | None = None,
    placeholders: Sequence[float] = (),
    decimal: str | None = None,
) -> Events:
    """Read Parquet, CSV, or a ROOT TTree or RNTuple (`file.root:tree`); one file or many.

    In place of a file, give a pandas or polars DataFrame, an Arrow table, an awkward array, an
    uproot tree or a dict of arrays. A source that shares no column with the others is their friend.

    Classes come from the column or cut `label`, or from the sources `signal` and `background`.
    `label=True` finds them: a column called label, or trees named for the classes.
    `signal_label` is the signal's value, needed unless it is 1, s, signal or the like.

    `columns` holds names, patterns (`jet*_pt`), expressions (`Jet_pt[0]`) or definitions
    (`ht=sum(Jet_pt)`). The default is every column of numbers but those in `drop`. When there are
    classes, event numbers and weights are left out too, and a column called weight is the
    default `weight`; `weight=True` asks for it without classes too.
    Only events that pass `select` are kept. Missing values, and those in
    `placeholders`, become NaN.

    `source` is the table, the file or a list of them.

    >>> import numpy as np
    >>> import bumpscope as bs
    >>> rng = np.random.default_rng(0)
    >>> labels = rng.random(2000) < 0.5
    >>> events = {"useful": rng.normal(labels), "noise": rng.normal(size=2000)}
    >>> read = bs.read_events(events | {"label": labels}, label="label", select="noise > 0")
    >>> list(read.columns)
    ['useful', 'noise']
    """
    classes, notes = _classes(source, label, signal, background)
    opened = [open_tables(sources, decimal) for sources in classes]
    tables = [table for own in opened for table in own]
    (first, table), by_source = tables[0], len(classes) > 1
    kinds = table.kinds
    with naming(first):
        if label is True and not by_source:
            label = find_label(kinds)
            notes.append(f"Took the classes from the column {label!r}.")
        special = (
            {_LABEL: checked_label(label, signal_label, kinds)} if isinstance(label, str) else {}
        )
        labelled = by_source or bool(special)
        if weight is True or (weight is None and labelled):
            weight = default_weight(tables, notes)
        special |= {_WEIGHT: weight} if weight else {}
        taken = [name for text in special.values() for name in Expression(text, kinds).columns]
        free = {name: kind for name, kind in kinds.items() if name not in taken}
        wanted = definitions(names_of(() if columns is None else columns), kinds, taken)
        dropped = named_by(names_of(drop or ()), [*wanted, *kinds])
        wanted = wanted or _features(
            {n: free[n] for n in free if n not in dropped}, labelled, notes
        )
        if not (wanted := {name: wanted[name] for name in wanted if name not in dropped}):
            raise InputError("no column of numbers is left to read")
    if not columns and (extra := {n for _, each in tables for n in each.kinds} - set(kinds)):
        notes.append(f"Left out {listing(sorted(extra), 8)}, which {first} lacks.")
    notes += notes_of(tables)

    def chunks() -> Iterator[dict[str, np.ndarray]]:
        for own, of_class in zip(opened, ("1", "0"), strict=False):
            classed = {_LABEL: of_class} if by_source else {}
            for _, chunk in stream(own, wanted | special | classed, select):
                yield chunk | {name: without(chunk[name], placeholders) for name in wanted}

    room = 0 if select else sum(each.rows or 0 for _, each in tables)
    if not rows_of(found := whole_columns(chunks(), room, (_LABEL, _WEIGHT), notes)):
        raise InputError(f"no event passes {select!r}" if select else f"{first} holds no events")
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
) -> tuple[list[list[Source]], list[str]]:
    """The sources of all events, or those of the signal and those of the background; and notes."""
    if source is None and signal is not None and background is not None:
        if isinstance(label, str):
            raise InputError("give a label column or a source for each class, not both")
        classes = [find_sources(signal), find_sources(background)]
        distinct_trees(classes[0] + classes[1])
        return classes, []
    if source is None or signal is not None or background is not None:
        raise InputError("give either files of events, or one source for each of the two classes")
    sources = find_sources(source)
    if label is True and len(sources) == 1 and (trees := trees_of_classes(sources[0])):
        note = f"Took the tree {trees[0].part!r} as signal and {trees[1].part!r} as background."
        return [[tree] for tree in trees], [note]
    return [sources], []


def definitions(
    columns: Sequence[str], kinds: Mapping[str, str], taken: Collection[str] = ()
) -> dict[str, str]:
    """The expression for each name that `columns` gives. No pattern matches those `taken`."""
    numbers = [name for name, kind in kinds.items() if kind == "number" and name not in taken]
    wanted: dict[str, str] = {}
    for item in columns:
        if item not in kinds and (defined := re.fullmatch(r"\s*(\w+)\s*=(?!=)(.+)", item, re.S)):
            wanted[defined[1]] = defined[2].strip()
        else:
            names = [item] if item in kinds else matching(item, numbers) or [item]
            wanted |= {name: name for name in names}
    return wanted


def _features(kinds: Mapping[str, str], labelled: bool, notes: list[str]) -> dict[str, str]:
    """The columns that are read by default."""
    numbers = [name for name, kind in kinds.items() if kind == "number"]
    if unfit := [name for name in numbers if labelled and is_bookkeeping(name)]:
        notes.append(
            f"Left out {listing(unfit, 8)}, as event numbers and weights are not features."
        )
    if other := [name for name, kind in kinds.items() if kind != "number"]:
        notes.append(f"Left out columns of text, lists or objects: {listing(other, 5)}.")
    return {name: name for name in numbers if name not in unfit}


def without(values: np.ndarray, placeholders: Sequence[float]) -> np.ndarray:
    """With NaN for the placeholders."""
    if values.dtype.kind == "U":
        return values
    missing = np.any([values == float(placeholder) for placeholder in placeholders], axis=0)
    return np.where(missing, np.nan, values) if missing.any() else values
