"""Events in a ROOT TTree or RNTuple."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import uproot

from bumpscope.errors import InputError
from bumpscope.io.formats.root import TREES, open_root
from bumpscope.io.names import listing
from bumpscope.io.sources import Source
from bumpscope.io.tables.table import CHUNK_VALUES, Chunk, Jagged

# NanoAOD keeps its bookkeeping in trees beside the events.
_BOOKKEEPING = ("Runs", "LuminosityBlocks", "MetaData", "ParameterSets")


def list_trees(source: Source) -> list[str]:
    with open_root(source) as file:
        return [name for name, kind in file.classnames(cycle=False).items() if kind in TREES]


class RootTable:
    notes = ()

    def __init__(self, source: Source) -> None:
        trees = list_trees(source)
        if not trees:
            raise InputError("it holds no TTree or RNTuple of events")
        wanted = [name for name in trees if name not in _BOOKKEEPING]
        if source.part is not None:
            wanted = [name for name in trees if name == source.part.partition(";")[0].strip("/")]
        if len(wanted) != 1:
            raise InputError(
                f"name one of its trees, {listing(trees)}, as {source.path}:{trees[0]}"
            )
        self.source, self.tree = source, source.part or wanted[0]
        with open_root(source) as file:
            tree = file[self.tree]
            self.rows: int = tree.num_entries
            self._is_ttree = isinstance(tree, uproot.TTree)
            kinds = _branch_kinds(tree) if self._is_ttree else _field_kinds(tree.to_akform()[0])
            self.kinds = {name: kind for name, kind in kinds if kind}

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        """Plain columns only: an RNTuple ignores uproot's `cut`, and a TTree's runs as Python."""
        step = CHUNK_VALUES // len(names)
        with open_root(self.source) as file:
            tree = file[self.tree]
            for start in range(0, self.rows, step):
                span = {"entry_start": start, "entry_stop": start + step}
                yield {name: self._read(tree[name], self.kinds[name], span) for name in names}

    def _read(self, branch: Any, kind: str, span: dict[str, int]) -> np.ndarray | Jagged:
        if self._is_ttree and kind == "number":
            return branch.array(library="np", **span)
        import awkward as ak

        array = branch.array(**span)
        if kind == "list":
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
