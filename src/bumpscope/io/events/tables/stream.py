"""Streaming expressions over the selected events of many tables."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from bumpscope.errors import InputError
from bumpscope.expressions.language import Expression
from bumpscope.io.events.tables.friends import Tables, with_friends
from bumpscope.io.events.tables.table import EventTable, rows_of
from bumpscope.io.sources import Source, naming
from bumpscope.io.spectra.catalogue import find_format
from bumpscope.names import listing, matching
from bumpscope.progress import progress_bar


def open_table(source: Source, decimal: str | None = None) -> EventTable:
    kind = find_format(source)
    if kind == "ROOT" or hasattr(source.table, "num_entries"):
        from bumpscope.io.events.tables.root import root_table

        return root_table(source)
    if source.part is not None:
        raise InputError("only a ROOT file has parts to name after a colon")
    if kind in ("Parquet", "table"):
        from bumpscope.io.events.tables.arrow import memory_table, parquet_table

        return memory_table(source.table) if kind == "table" else parquet_table(source.path)
    if kind == "text":
        from bumpscope.io.events.tables.text import text_table

        return text_table(source, decimal)
    hint = f"; name the files in it, as {source.path}/*" if kind == "folder" else ""
    raise InputError(f"events are read from Parquet, CSV or ROOT files; got {kind}{hint}")


def distinct_trees(sources: Sequence[Source]) -> list[Source]:
    """With a source for each tree that a part with wildcards matches, as `file.root:DF_*/tree`."""
    found: dict[object, Source] = {}
    for source in sources:
        parts: Sequence[str | None] = [source.part]
        with naming(source):
            if {"*", "?"} & set(pattern := (source.part or "").strip("/")):
                from bumpscope.io.events.tables.root import list_trees

                if not (parts := matching(pattern, trees := list_trees(source))):
                    raise InputError(f"no tree matches; it has {listing(trees)}")
            for part in parts:
                if (key := (source.path.resolve(), part, id(source.table))) in found:
                    raise InputError("it is named twice, which would count its events twice")
                found[key] = replace(source, part=part)
    return list(found.values())


def open_tables(sources: Sequence[Source], decimal: str | None) -> Tables:
    """All at once, so that a bad file is found before the good ones are read."""
    tables = []
    for source in distinct_trees(sources):
        with naming(source):
            if others := source.options.keys() - {"decimal"}:
                raise InputError(f"{min(others)} is no option of events; scale a column as m*1000")
            tables.append((source, open_table(source, source.options.get("decimal", decimal))))
    return with_friends(tables)


def notes_of(tables: Tables) -> list[str]:
    return list(dict.fromkeys(note for _, table in tables for note in table.notes))


def stream(
    tables: Tables, wanted: Mapping[str, str], select: str | None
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
                for chunk in table.chunks(names):
                    passing = slice(None) if cut is None else np.flatnonzero(cut.passes(chunk))
                    yield source, {key: each(chunk)[passing] for key, each in parsed.items()}
                    bar.update(rows_of(chunk))
