"""Events in a ROOT TTree or RNTuple."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

import awkward as ak
import numpy as np
import pyarrow as pa
import uproot

from bumpscope.errors import InputError
from bumpscope.io.events.tables.arrow import as_arrow, leaves
from bumpscope.io.events.tables.table import KINDS, Batch, EventTable, kind_of
from bumpscope.io.sources import Source
from bumpscope.io.spectra.formats.root import TREES, open_root
from bumpscope.names import listing

# NanoAOD keeps its bookkeeping in trees beside the events.
_BOOKKEEPING = ("Runs", "LuminosityBlocks", "MetaData", "ParameterSets")

Members = tuple[str, ...]


def list_trees(source: Source) -> list[str]:
    with open_root(source) as file:
        return _trees(file)


def root_table(source: Source) -> EventTable:
    """Of a file, or of a tree that uproot has opened. A member of a branch is `branch.member`."""
    with _open_tree(source) as tree:
        if isinstance(tree, uproot.TTree):
            found = list(_branches(tree))
        else:
            fields = _members(tree.to_akform()[0])
            found = [(".".join(at), ".".join(at), (), kind) for at, kind in fields]
        rows = int(tree.num_entries)
    places = {name: (path, members, kind) for name, path, members, kind in found}
    kinds = {name: kind for name, *_, kind in found}

    def read(names: Sequence[str], size: int) -> Iterator[Batch]:
        """Plain columns only: an RNTuple ignores uproot's `cut`, and a TTree's runs as Python."""
        if unread := [name for name in names if kinds[name] not in KINDS]:
            raise InputError(
                f"the branches {listing(unread, 8)} cannot be copied; leave them out with --drop, "
                "or write the new column alone with --friend"
            )
        with _open_tree(source) as tree, ThreadPoolExecutor() as pool:
            readers = [_pieces(tree, size, pool, *places[name]) for name in names]
            for pieces in zip(*readers, strict=True):
                yield dict(zip(names, pieces, strict=True))

    return EventTable(kinds, read, rows)


@contextmanager
def _open_tree(source: Source) -> Iterator[Any]:
    if source.table is not None:
        if source.table.file.closed:
            raise InputError("its file is closed; pass it inside the block that opens the file")
        yield source.table
        return
    with open_root(source) as file:
        yield file[_chosen_tree(_trees(file), source)]


def _pieces(
    tree: Any, size: int, pool: Executor, path: str, members: Members, kind: str
) -> Iterator[Any]:
    """`size` events at a time. A basket is read to its end, or each piece would unpack it."""
    branch, options = tree[path], {}
    if isinstance(tree, uproot.TTree):
        ends = np.array(branch.entry_offsets)
        plain = kind == "number" and not members
        options = {"library": "np" if plain else "ak", "decompression_executor": pool}
    else:
        ends = np.cumsum([cluster.num_entries for cluster in tree.cluster_summaries])
    held: Any = None
    first = last = 0
    for start in range(0, tree.num_entries, size):
        stop = min(start + size, tree.num_entries)
        if stop > last:
            first, last = start, int(ends[np.searchsorted(ends, stop)])
            held = branch.array(entry_start=first, entry_stop=last, **options)
            if not isinstance(held, np.ndarray):
                held = as_arrow(held[members] if members else held)
        yield held[start - first : stop - first]


def _trees(file: Any) -> list[str]:
    return [name for name, kind in file.classnames(cycle=False).items() if kind in TREES]


def _chosen_tree(trees: list[str], source: Source) -> str:
    if not trees:
        raise InputError("it holds no TTree or RNTuple of events")
    if source.part is not None and source.part.partition(";")[0].strip("/") in trees:
        return source.part
    wanted = [name for name in trees if name not in _BOOKKEEPING]
    if source.part is None and len(wanted) == 1:
        return wanted[0]
    raise InputError(f"name one of its trees, {listing(trees)}, as {source.path}:{trees[0]}")


def _branches(
    parent: Any, path: str = "", prefix: str = ""
) -> Iterator[tuple[str, str, Members, str]]:
    """Each column's full name, the path of its branch, its members in that, and its kind."""
    for branch in parent.branches:
        # ROOT repeats some or all of the parents' names in that of a sub-branch.
        above, own = prefix.split(".") if prefix else [], branch.name.strip(".").split(".")
        shared = next(n for n in range(len(above), -1, -1) if above[len(above) - n :] == own[:n])
        name, at = ".".join(above + own[shared:]), path + branch.name
        if branch.branches:
            yield from _branches(branch, f"{at}/", name)
            continue
        try:
            reading = branch.interpretation
            plain = isinstance(reading, uproot.AsDtype) and reading.to_dtype.kind in "biuf"
            found = [((), "number")] if plain else list(_members(reading.awkward_form(branch.file)))
        except Exception:  # uproot has an error of its own for each reason.
            found = []
        for members, kind in found or [((), f"{branch.typename}, which is not read")]:
            yield ".".join([name, *members]), at, members, kind


def _members(form: Any) -> Iterator[tuple[Members, str]]:
    for members, column in leaves(ak.Array(form.length_zero_array())):
        kind = None
        with suppress(pa.ArrowException, TypeError, ValueError):
            kind = kind_of(as_arrow(column).type)
        yield members, kind if kind in KINDS else f"{column.type.content}, which is not read"
