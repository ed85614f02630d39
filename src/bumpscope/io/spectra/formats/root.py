"""Histograms and graphs in ROOT files."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import uproot

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError, blaming
from bumpscope.io.sources import MAX_DOCUMENT_BYTES, Source
from bumpscope.io.spectra.latex import plain_title
from bumpscope.io.spectra.series import (
    Entry,
    NotASpectrumError,
    RawSeries,
    combined_variances,
    graph_series,
)
from bumpscope.names import listing

TREES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")

_SPECTRA = re.compile(r"TH[123][A-Z]|TProfile|TGraph(Errors|AsymmErrors)?|RooHist")
_COLLECTIONS = ("THStack", "TList", "TObjArray", "THashList")
# Combine's FitDiagnostics divides each of these by the bin's width, whatever their title says.
_COMBINE_SHAPES = re.compile(r"shapes_(prefit|fit_[bs])/[^/]+/[^/]+")
_WAYS_OUT = {
    "TCanvas": 'Write() what its GetPrimitive("NAME") gives',
    "RooWorkspace": 'Write() what its data("NAME")->createHistogram("MASS") gives',
}
# Filling a bin beyond this does nothing.
_FULL = {"TH1C": 2**7 - 1, "TH1S": 2**15 - 1, "TH1F": 2**24, "TH1I": 2**31 - 1}
# HEPData writes a variable twice. Graph1D_y1 has its total error, systematic ones included.
# Hist1D_y1 has each error in a histogram of its own, and no meaning in Sumw2.
_HEPDATA_VALUES = re.compile(r"(.*/|)(?:Hist|Graph)1D_(y\d+)")
_HEPDATA_ERRORS = re.compile(r"(.*Hist1D_y\d+)_(e\d+)(plus|minus)?")
# A damaged file makes uproot raise nearly anything.
_reading = partial(blaming, "the ROOT file cannot be read", Exception)


@contextmanager
def open_root(source: Source) -> Iterator[Any]:
    """Given a stream, uproot sees neither a URL nor an object's name in the path."""
    with _reading(), source.open() as stream, uproot.open(stream, array_cache=None) as file:
        yield file


def list_spectra(file: Any, part: str | None) -> list[Entry]:
    classes = file.classnames(cycle=False)
    names = [name for name, kind in classes.items() if _SPECTRA.fullmatch(kind)]
    trees = [name for name, kind in classes.items() if kind in TREES]
    if trees and (not names or part in trees):
        raise NotASpectrumError(
            f"it holds events ({listing(trees)}), not a spectrum; "
            "name a branch with --column NAME, and any bins with --histogram"
        )
    published = {name for name in names if _HEPDATA_VALUES.fullmatch(name) and "Hist1D" in name}
    entries = []
    for name, kind in classes.items():
        if kind in _COLLECTIONS and (members := _collected(file, name)):
            entries += members
        elif name in names and not _HEPDATA_ERRORS.fullmatch(name):
            alias = _title(file[name], "fYaxis") if name in published else ""
            entries.append(Entry(name, partial(_load, file, name, names), alias))
        elif name not in names and kind not in (*TREES, "TDirectory", "TProcessID"):
            way = _WAYS_OUT.get(kind, "Write() its contents as a TH1")
            error = InputError(f"{name!r} is a {kind}, which is not read; in ROOT, {way}")
            entries.append(Entry.refused(name, error, listed=False))
    return entries


def _collected(file: Any, name: str) -> list[Entry]:
    """The spectra in a list or a stack, each of which is read with it."""
    try:
        collection = file[name]
    except Exception:  # It may hold any class, and must not hide the rest of the file.
        return []
    members = collection.member("fHists") if collection.classname == "THStack" else collection
    found = [each for each in members or () if _SPECTRA.fullmatch(getattr(each, "classname", ""))]
    return [Entry(f"{name}/{each.member('fName')}", partial(_series, each)) for each in found]


def _load(file: Any, name: str, names: list[str]) -> RawSeries:
    with _reading():
        if file.key(name).data_uncompressed_bytes > MAX_DOCUMENT_BYTES:
            raise InputError(f"{name!r} is larger than {MAX_DOCUMENT_BYTES // 2**20} MB")
        if match := _HEPDATA_VALUES.fullmatch(name):
            pair = [f"{match[1]}{kind}1D_{match[2]}" for kind in ("Hist", "Graph")]
            if pair[0] in names:
                return _hepdata(file, pair[0], pair[1], names)
        series = _series(file[name])
        return replace(series, per=1) if _COMBINE_SHAPES.fullmatch(name) else series


def _series(found: Any) -> RawSeries:
    if found.classname.startswith("TH1"):
        return _histogram(found)
    if found.classname.startswith(("TGraph", "RooHist")):
        return _graph(found)
    raise InputError(f"it is a {found.classname}, not counts in bins of one variable")


def _histogram(histogram: Any) -> RawSeries:
    if histogram.axis().labels():
        raise InputError("it counts categories, not events in bins of mass")
    values, edges = histogram.values(flow=True).astype(float), histogram.axis().edges()
    squares = np.asarray(histogram.member("fSumw2", none_if_missing=True), float)
    buffer = np.asarray(histogram.member("fBuffer", none_if_missing=True), float).ravel()
    if len(buffer) > 1 and buffer[0] > 0:  # Entries that wait to be filled, as (weight, mass).
        if not edges[0] < edges[-1]:
            raise InputError("it has entries but no bins yet; in ROOT, call BufferEmpty(1) first")
        from bumpscope.io.events.histogramming import fill

        weights, masses = buffer[1 : 1 + 2 * int(buffer[0])].reshape(-1, 2).T
        _, values, squares = fill(masses, edges, weights)[:, :-1]
    return RawSeries(
        values[1:-1],
        edges[:-1],
        edges[1:],
        variances=squares[1:-1] if squares.shape == values.shape else None,
        title=_title(histogram, "fYaxis"),
        axis=_title(histogram, "fXaxis"),
        capacity=_FULL.get(histogram.classname, np.inf),
        flow=(values[0], values[-1]),
    )


def _hepdata(file: Any, histogram: str, graph: str, names: list[str]) -> RawSeries:
    """The graph has a point only where the table has a value; the histogram fills gaps with 0."""
    binned = replace(_histogram(file[histogram]), variances=_errors(file, histogram, names))
    if graph not in names:
        return binned
    points = file[graph]
    centres, values, below, above = (
        np.asarray(points.member(name), float) for name in ("fX", "fY", "fEXlow", "fEXhigh")
    )
    finite = below + above > 0  # A bin that reaches to infinity has no errors in x.
    rows = np.searchsorted(file[histogram].axis().edges(), centres - (below - above) / 2) - 1
    return replace(
        binned,
        values=values[finite],
        low=(centres - below)[finite],
        high=(centres + above)[finite],
        variances=None if binned.variances is None else binned.variances[rows[finite]],
    )


def _graph(graph: Any) -> RawSeries:
    x, y = (np.asarray(graph.member(name), float) for name in ("fX", "fY"))
    members, sides = graph.all_members, ("fEXlow", "fEXhigh", "fEYlow", "fEYhigh")
    errors = (np.asarray(members.get(side, members.get(side[:3], 0 * x)), float) for side in sides)
    series, frame = graph_series(x, y, errors), members.get("fHistogram")
    if frame is not None:
        series = replace(series, title=_title(frame, "fYaxis"), axis=_title(frame, "fXaxis"))
    # RooFit scales each count to one nominal width.
    return series if series.low is None else replace(series, per=members.get("_nominalBinWidth"))


def _errors(file: Any, name: str, names: list[str]) -> FloatArray | None:
    """The variances of one of HEPData's histograms."""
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
