"""Streaming expressions over the selected events of many files."""

import fnmatch
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from bumpscope.errors import InputError
from bumpscope.expressions.language import Expression
from bumpscope.io.events.tables.table import KINDS, EventTable
from bumpscope.io.sources import Source, naming
from bumpscope.io.spectra.catalogue import find_format
from bumpscope.names import listing
from bumpscope.progress import progress_bar


def open_table(source: Source, decimal: str | None = None) -> EventTable:
    kind = find_format(source)
    if kind == "ROOT":
        from bumpscope.io.events.tables.root import RootTable

        return RootTable(source)
    if source.part is not None:
        raise InputError("only a ROOT file has parts to name after a colon")
    if kind == "Parquet":
        from bumpscope.io.events.tables.parquet import ParquetTable

        return ParquetTable(source)
    if kind == "text":
        from bumpscope.io.events.tables.text import TextTable

        return TextTable(source, decimal)
    hint = f"; name the files in it, as {source.path}/*" if kind == "folder" else ""
    raise InputError(f"events are read from Parquet, CSV or ROOT files; got {kind}{hint}")


def with_trees(sources: Sequence[Source]) -> Iterator[Source]:
    """A source for each tree that a part with wildcards matches, as `file.root:DF_*/tree`."""
    for source in sources:
        if not {"*", "?"} & set(pattern := (source.part or "").strip("/")):
            yield source
            continue
        from bumpscope.io.events.tables.root import list_trees

        with naming(source):
            if not (found := fnmatch.filter(trees := list_trees(source), pattern)):
                raise InputError(f"no tree matches; it has {listing(trees)}")
        yield from (replace(source, part=tree) for tree in found)


def open_tables(sources: Sequence[Source], decimal: str | None) -> list[tuple[Source, EventTable]]:
    """All at once, so that a bad file is found before the good ones are read."""
    tables, seen = [], set()
    for source in with_trees(sources):
        with naming(source):
            if (key := (source.path.resolve(), source.part)) in seen:
                raise InputError("it is named twice, which would count its events twice")
            if others := source.options.keys() - {"decimal"}:
                raise InputError(f"{min(others)} is no option of events; scale a column as m*1000")
            seen.add(key)
            tables.append((source, open_table(source, source.options.get("decimal", decimal))))
    return tables


def stream(
    tables: Sequence[tuple[Source, EventTable]], wanted: Mapping[str, str], select: str | None
) -> Iterator[tuple[Source, dict[str, np.ndarray]]]:
    """Chunks of the `wanted` expressions, under their keys, for the events that pass `select`."""
    plans = []
    for source, table in tables:
        with naming(source):
            parsed = {key: Expression(text, table.kinds) for key, text in wanted.items()}
            plans.append((parsed, None if select is None else Expression(select, table.kinds)))
    known = [table.rows for _, table in tables if table.rows is not None]
    with progress_bar(sum(known) if len(known) == len(tables) else 0, "events") as bar:
        for (source, table), (parsed, cut) in zip(tables, plans, strict=True):
            used = [*parsed.values(), *([cut] if cut else [])]
            names = list(dict.fromkeys(name for each in used for name in each.columns))
            with naming(source):
                for chunk in table.chunks(
                    names or [name for name in table.kinds if table.kinds[name] in KINDS][:1]
                ):
                    passing = slice(None) if cut is None else np.flatnonzero(cut.passes(chunk))
                    yield source, {key: each(chunk)[passing] for key, each in parsed.items()}
                    bar.update(len(next(iter(chunk.values()))))
