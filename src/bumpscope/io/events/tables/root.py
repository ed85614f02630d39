"""Events in a ROOT TTree or RNTuple."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any

import numpy as np
import uproot

from bumpscope.errors import InputError
from bumpscope.expressions.columns import Chunk, Jagged
from bumpscope.io.events.tables.table import CHUNK_VALUES
from bumpscope.io.sources import Source
from bumpscope.io.spectra.formats.root import TREES, open_root
from bumpscope.names import listing

_THREADS = 4
# NanoAOD keeps its bookkeeping in trees beside the events.
_BOOKKEEPING = ("Runs", "LuminosityBlocks", "MetaData", "ParameterSets")

Members = tuple[str, ...]


def list_trees(source: Source) -> list[str]:
    with open_root(source) as file:
        return _trees(file)


class RootTable:
    """A member of a branch is named `branch.member`."""

    notes = ()

    def __init__(self, source: Source) -> None:
        self.kinds: dict[str, str] = {}
        self._places: dict[str, tuple[str, Members]] = {}
        with open_root(source) as file:
            self.source, self._tree = source, _chosen_tree(_trees(file), source)
            tree = file[self._tree]
            self.rows = int(tree.num_entries)
            if isinstance(tree, uproot.TTree):
                found = list(_branches(tree))
            else:
                fields = _members(tree.to_akform()[0])
                found = [(".".join(at), ".".join(at), (), kind) for at, kind in fields]
        for name, path, members, kind in found:
            self.kinds[name], self._places[name] = kind, (path, members)

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        """Plain columns only: an RNTuple ignores uproot's `cut`, and a TTree's runs as Python."""
        step = CHUNK_VALUES // len(names)
        with open_root(self.source) as file, ThreadPoolExecutor(_THREADS) as pool:
            readers = [self._pieces(file[self._tree], name, step, pool) for name in names]
            for pieces in zip(*readers, strict=True):
                yield dict(zip(names, pieces, strict=True))

    def _pieces(
        self, tree: Any, name: str, step: int, pool: Executor
    ) -> Iterator[np.ndarray | Jagged]:
        """`step` events at a time. A basket is read to its end, or each piece would unpack it."""
        (path, members), kind = self._places[name], self.kinds[name]
        branch, options = tree[path], {}
        if isinstance(tree, uproot.TTree):
            ends = np.array(branch.entry_offsets)
            plain = kind == "number" and not members
            options = {"library": "np" if plain else "ak", "decompression_executor": pool}
        else:
            ends = np.cumsum([cluster.num_entries for cluster in tree.cluster_summaries])
        held: Any = None
        first = last = 0
        for start in range(0, self.rows, step):
            stop = min(start + step, self.rows)
            if stop > last:
                first, last = start, int(ends[np.searchsorted(ends, stop)])
                held = branch.array(entry_start=first, entry_stop=last, **options)
                held = held[members] if members else held
            yield _as_column(held[start - first : stop - first], kind)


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


def _as_column(array: Any, kind: str) -> np.ndarray | Jagged:
    if isinstance(array, np.ndarray):
        return array
    import awkward as ak

    if kind == "list":
        counts = np.asarray(ak.fill_none(ak.num(array), 0))
        return Jagged(counts, np.asarray(ak.fill_none(ak.flatten(array), np.nan)))
    filled = ak.fill_none(array, "" if kind == "text" else np.nan)
    return np.array(filled.tolist(), str) if kind == "text" else np.asarray(filled)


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


def _members(form: Any, above: Members = (), depth: int = 0) -> Iterator[tuple[Members, str]]:
    if form.is_record:
        for field, content in zip(form.fields, form.contents, strict=True):
            if not field.startswith("@"):
                yield from _members(content, (*above, field), depth)
    elif form.parameter("__array__") == "string" and not depth:
        yield above, "text"
    elif (form.is_list or form.is_option) and not form.parameter("__array__"):
        yield from _members(form.content, above, depth + form.is_list)
    elif form.is_numpy and depth + len(form.inner_shape) < 2:
        yield above, "list" if depth or form.inner_shape else "number"
    else:
        yield above, f"{'var * ' * depth}{form.type}, which is not read"
