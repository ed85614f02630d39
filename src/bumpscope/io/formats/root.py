"""Histograms and graphs in ROOT files."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import uproot

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.io.latex import plain_title
from bumpscope.io.series import (
    Entry,
    NotASpectrumError,
    Series,
    combined_variances,
    flow_notes,
    point_edges,
)
from bumpscope.io.sources import MAX_DOCUMENT_BYTES, Source, first_line
from bumpscope.names import listing

TREES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")

_SPECTRA = re.compile(r"TH[123][A-Z]|TProfile|TGraph(Errors|AsymmErrors)?|RooHist")
# HEPData keeps each error of Hist1D_y1 in a histogram of its own, and no meaning in Sumw2.
_HEPDATA_VALUES = re.compile(r"(.*/)?Hist1D_y\d+")
_HEPDATA_ERRORS = re.compile(r"(.*Hist1D_y\d+)_(e\d+)(plus|minus)?")


@contextmanager
def open_root(source: Source) -> Iterator[Any]:
    """A damaged file makes uproot raise nearly anything."""
    try:
        # Given a stream, uproot sees neither a URL nor an object's name in the path.
        with source.open() as stream, uproot.open(stream, array_cache=None) as file:
            yield file
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"the ROOT file cannot be read: {first_line(error)}") from error


def list_spectra(source: Source) -> list[Entry]:
    with open_root(source) as file:
        classes = file.classnames(cycle=False)
        names = [name for name, kind in classes.items() if _SPECTRA.fullmatch(kind)]
        trees = [name for name, kind in classes.items() if kind in TREES]
        if trees and (not names or source.part in trees):
            raise NotASpectrumError(
                f"it holds events ({listing(trees)}), not a spectrum; "
                "histogram a branch with --column NAME --histogram BINS"
            )
        return [
            Entry(
                name,
                partial(_load, source, name, names),
                alias=_title(file[name], "fYaxis") if _HEPDATA_VALUES.fullmatch(name) else "",
            )
            for name in names
            if not _HEPDATA_ERRORS.fullmatch(name)
        ]


def _load(source: Source, name: str, names: list[str]) -> Series:
    with open_root(source) as file:
        if file.key(name).data_uncompressed_bytes > MAX_DOCUMENT_BYTES:
            raise InputError(f"{name!r} is larger than {MAX_DOCUMENT_BYTES // 2**20} MB")
        found = file[name]
        if not found.classname.startswith(("TH1", "TGraph", "RooHist")):
            raise InputError(f"{name!r} is a {found.classname}, not counts in bins of one variable")
        if not found.classname.startswith("TH1"):
            return _graph(found)
        values = found.values(flow=True).astype(float)
        squares = np.asarray(found.member("fSumw2", none_if_missing=True), float)
        variances = squares[1:-1] if squares.shape == values.shape else None
        if _HEPDATA_VALUES.fullmatch(name):
            variances = _hepdata_variances(file, name, names)
        if found.axis().labels():
            raise InputError(f"{name!r} counts categories, not events in bins of mass")
        edges = found.axis().edges()
        return Series(
            values[1:-1],
            edges[:-1],
            edges[1:],
            variances=variances,
            title=_title(found, "fYaxis"),
            axis=_title(found, "fXaxis"),
            notes=flow_notes(values[0], values[-1]),
        )


def _graph(graph: Any) -> Series:
    def member(*names: str) -> FloatArray:
        name = next((name for name in names if graph.has_member(name)), None)
        return np.abs(graph.member(name), dtype=float) if name else np.zeros(len(centres))

    centres, values = (np.asarray(graph.member(name), float) for name in ("fX", "fY"))
    below, above = member("fEXlow", "fEX"), member("fEXhigh", "fEX")
    variances = ((member("fEYlow", "fEY") + member("fEYhigh", "fEY")) / 2) ** 2
    low, high = point_edges(centres, below, above)
    frame = graph.member("fHistogram", none_if_missing=True)
    titles = [_title(frame, axis) if frame is not None else "" for axis in ("fYaxis", "fXaxis")]
    return Series(values, low, high, centres, variances, title=titles[0], axis=titles[1])


def _hepdata_variances(file: Any, name: str, names: list[str]) -> FloatArray | None:
    sides: dict[str, list[Any]] = {}
    for other in names:
        if (match := _HEPDATA_ERRORS.fullmatch(other)) and match[1] == name:
            sides.setdefault(match[2], []).append(file[other])
    return combined_variances(
        [
            (_title(pair[0], "fYaxis"), np.mean([abs(side.values()) for side in pair], 0, float))
            for pair in sides.values()
        ]
    )


def _title(histogram: Any, axis: str) -> str:
    return plain_title(str(histogram.member(axis).member("fTitle")))
