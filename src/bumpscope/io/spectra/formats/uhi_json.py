"""Histograms in the JSON of the Unified Histogram Interface: one, or several by name."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.io.sources import expected_layout
from bumpscope.io.spectra.series import Entry, RawSeries
from bumpscope.spectrum import MAX_BINS


def list_spectra(documents: Sequence[Any]) -> list[Entry]:
    named = {}
    for document in documents:
        if _is_histogram(document):
            named["histogram"] = document
        elif isinstance(document, dict):
            named |= {name: each for name, each in document.items() if _is_histogram(each)}
    return [Entry(name, partial(_series, histogram)) for name, histogram in named.items()]


def _is_histogram(fields: Any) -> bool:
    return isinstance(fields, dict) and "axes" in fields and "storage" in fields


@expected_layout()
def _series(histogram: dict[str, Any]) -> RawSeries:
    if len(histogram["axes"]) != 1:
        raise InputError(f"it has {len(histogram['axes'])} axes, where a spectrum has one")
    (axis,), storage = histogram["axes"], histogram["storage"]
    if storage["type"] not in ("int", "double", "weighted"):
        raise InputError(f"it holds a profile ({storage['type']!r}), not counts of events")
    edges = _edges(axis)
    under, over = bool(axis.get("underflow")), bool(axis.get("overflow"))
    size = len(edges) - 1 + under + over

    def contents(key: str) -> FloatArray:
        given = np.array(storage.get(key, np.zeros(size)), float)
        if "index" in storage:  # Sparse storage lists only the bins that are filled.
            dense = np.zeros(size)
            dense[np.ravel(storage["index"]).astype(int)] = given
            return dense
        if given.shape != (size,):
            raise InputError(f"its axis has {size} bins but its storage {given.size} {key}")
        return given

    values, inside = contents("values"), slice(int(under), size - over)
    names = axis.get("metadata") or {}
    return RawSeries(
        values[inside],
        edges[:-1],
        edges[1:],
        variances=contents("variances")[inside] if storage["type"] == "weighted" else None,
        axis=str(names.get("label") or names.get("name") or ""),
        title="sumw",
        flow=(values[0] if under else 0, values[-1] if over else 0),
    )


def _edges(axis: dict[str, Any]) -> FloatArray:
    if axis["type"] == "variable":
        return np.array(axis["edges"], float).reshape(len(axis["edges"]))
    if axis["type"] != "regular":
        raise InputError(f"its axis is of type {axis['type']!r}, not bins of mass")
    if not 1 <= (bins := float(axis["bins"])) <= MAX_BINS or not bins.is_integer():
        raise InputError(f"a spectrum has 1 to {MAX_BINS:,} bins; got {bins:,.10g}")
    return np.linspace(float(axis["lower"]), float(axis["upper"]), int(bins) + 1)
