"""Events in a ROOT TTree or RNTuple."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any

import numpy as np
import uproot

from bumpscope.errors import InputError
from bumpscope.expressions.columns import Chunk, Jagged
from bumpscope.io.formats.root import TREES, open_root
from bumpscope.io.sources import Source
from bumpscope.io.tables.table import CHUNK_VALUES
from bumpscope.names import listing

_THREADS = 4
# NanoAOD keeps its bookkeeping in trees beside the events.
_BOOKKEEPING = ("Runs", "LuminosityBlocks", "MetaData", "ParameterSets")


def list_trees(source: Source) -> list[str]:
    with open_root(source) as file:
        return _trees(file)


class RootTable:
    notes = ()

    def __init__(self, source: Source) -> None:
        with open_root(source) as file:
            self.source, self._tree = source, _chosen_tree(_trees(file), source)
            tree = file[self._tree]
            self.rows: int = tree.num_entries
            is_ttree = isinstance(tree, uproot.TTree)
            kinds = _branch_kinds(tree) if is_ttree else _field_kinds(tree.to_akform()[0])
            self.kinds = {name: kind for name, kind in kinds if kind}

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        """Plain columns only: an RNTuple ignores uproot's `cut`, and a TTree's runs as Python."""
        step = CHUNK_VALUES // len(names)
        with open_root(self.source) as file, ThreadPoolExecutor(_THREADS) as pool:
            tree = file[self._tree]
            readers = [_pieces(tree, name, self.kinds[name], step, pool) for name in names]
            for pieces in zip(*readers, strict=True):
                yield dict(zip(names, pieces, strict=True))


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


def _pieces(
    tree: Any, name: str, kind: str, step: int, pool: Executor
) -> Iterator[np.ndarray | Jagged]:
    """`step` events at a time. A basket is read to its end, or each piece would unpack it anew."""
    branch, options = tree[name], {}
    if isinstance(tree, uproot.TTree):
        ends = np.array(branch.entry_offsets)
        options = {"library": "np" if kind == "number" else "ak", "decompression_executor": pool}
    else:
        ends = np.cumsum([cluster.num_entries for cluster in tree.cluster_summaries])
    held, first, last = np.empty(0), 0, 0
    for start in range(0, tree.num_entries, step):
        stop = min(start + step, tree.num_entries)
        if stop > last:
            first, last = start, int(ends[np.searchsorted(ends, stop)])
            held = branch.array(entry_start=first, entry_stop=last, **options)
        yield _as_column(held[start - first : stop - first], kind)


def _as_column(array: Any, kind: str) -> np.ndarray | Jagged:
    if kind == "list":
        import awkward as ak

        return Jagged(np.asarray(ak.num(array)), np.asarray(ak.flatten(array)))
    return np.array(array.tolist(), str) if kind == "text" else np.asarray(array)


def _branch_kinds(tree: Any) -> Iterator[tuple[str, str | None]]:
    for name, branch in tree.iteritems(recursive=True, full_paths=False):
        reading = branch.interpretation
        inner = reading.content if isinstance(reading, uproot.AsJagged) else reading
        if isinstance(reading, uproot.AsStrings):
            yield name, "text"
        elif isinstance(inner, uproot.interpretation.numerical.Numerical):
            depth = len(inner.to_dtype.shape) + (inner is not reading)
            plain = inner.to_dtype.base.names is None
            yield name, {0: "number", 1: "list"}.get(depth) if plain else None


def _field_kinds(form: Any, prefix: str = "", depth: int = 0) -> Iterator[tuple[str, str | None]]:
    if form.is_record:
        for field, content in zip(form.fields, form.contents, strict=True):
            yield from _field_kinds(content, f"{prefix}.{field}" if prefix else field, depth)
    elif form.parameter("__array__") == "string":
        yield prefix, None if depth else "text"
    elif form.is_list:
        yield from _field_kinds(form.content, prefix, depth + 1)
    elif form.is_numpy:
        yield prefix, {0: "number", 1: "list"}.get(depth)
