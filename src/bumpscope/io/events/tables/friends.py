"""Friends: tables that hold further columns of the same events, in the same order."""

from collections.abc import Iterator, Sequence
from functools import partial

from bumpscope.errors import InputError
from bumpscope.io.events.tables.table import Batch, EventTable, rows_of
from bumpscope.io.sources import Source
from bumpscope.names import label_and_unit, words

Tables = list[tuple[Source, EventTable]]


def with_friends(tables: Tables) -> Tables:
    """Tables that share a column follow one another, in a chain. Several chains are one table.

    So one friend can serve many files, as that of `apply` does, or each file can have its own.
    """
    chains: list[Tables] = []
    for source, table in tables:
        if alike := [chain for chain in chains if _labels(chain[0][1]) & _labels(table)]:
            alike[0].append((source, table))
        else:
            chains.append([(source, table)])
    if len(chains) < 2:
        return tables
    (first, _), *friends = (chain[0] for chain in chains)
    kinds = {name: kind for chain in chains for name, kind in _shared_kinds(chain).items()}
    notes = [note for _, table in tables for note in table.notes]
    notes += [f"Joined {each} to {first} row by row, as a friend." for each, _ in friends]
    untyped = [name for _, table in tables for name in table.untyped]
    return [(first, EventTable(kinds, partial(_side_by_side, chains), None, notes, untyped))]


def _labels(table: EventTable) -> set[str]:
    """`Mass` and `mass [GeV]` are one column."""
    return {" ".join(words(label_and_unit(name)[0])) for name in table.kinds}


def _shared_kinds(chain: Tables) -> dict[str, str]:
    kinds = dict(chain[0][1].kinds)
    for source, table in chain:
        for name in kinds.keys() ^ table.kinds.keys():
            kinds[name] = f"values in only one of {chain[0][0]} and {source}"
    return kinds


def _side_by_side(chains: list[Tables], names: Sequence[str], _: int) -> Iterator[Batch]:
    """Every chain is read to its end, so that one of another length is always noticed."""

    def batches(chain: Tables) -> Iterator[Batch]:
        for _, table in chain:
            yield from filter(rows_of, table.batches([n for n in names if n in table.kinds]))

    streams = list(map(batches, chains))
    held = [next(stream, {}) for stream in streams]
    while size := min(map(rows_of, held)):
        yield {name: each[name][:size] for each in held for name in names if name in each}
        rests = ({name: column[size:] for name, column in each.items()} for each in held)
        held = [r if rows_of(r) else next(s, {}) for r, s in zip(rests, streams, strict=True)]
    if any(held):
        others = ", ".join(str(chain[0][0]) for chain in chains[1:])
        raise InputError(
            f"it shares no column with {others}, which is therefore no further part of its "
            "events, nor a friend tree, as that needs a row for each event"
        )
