"""YODA's text format, versions 1 and 2: scatters, histograms and binned estimates."""

import re
from functools import partial

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.io.formats.documents import expected_layout
from bumpscope.io.latex import plain_title
from bumpscope.io.series import Entry, Series, combined_variances, flow_notes, point_edges

_BEGIN = re.compile(r"^[# ]*BEGIN +YODA_(\w+?)(?:_V\d+)?[ \t]+(\S+)", re.M)
_ROW = re.compile(r"\s*(?:[-+.\d]|(?:nan|inf)\s+\S)", re.I)
_END = re.compile(r"^[# ]*END +YODA_", re.M)


def list_spectra(text: str) -> list[Entry]:
    _, *found = _BEGIN.split("\n".join(text.splitlines()))
    return [
        Entry(path, partial(_series, kind, body))
        for kind, path, body in zip(found[::3], found[1::3], found[2::3], strict=True)
        if kind in ("SCATTER2D", "HISTO1D", "ESTIMATE1D")
    ]


def _series(kind: str, body: str) -> Series:
    if not (end := _END.search(body)):
        raise InputError("it is cut short: an object has no END line")
    lines = body[: end.start()].replace("---", "nan").splitlines()
    rows = [line for line in lines if _ROW.match(line)]
    others = "\n".join(line for line in lines if not _ROW.match(line))
    fields = dict(re.findall(r"(?m)^ *([A-Za-z][\w()]*)[:=] *(.*)", others))
    flows = dict(re.findall(r"(?m)^ *(Underflow|Overflow)\s+\w+\s+(\S+)", others))
    if not rows:
        raise InputError("it has no bins")
    names = {"title": fields.get("YLabel", ""), "axis": plain_title(fields.get("XLabel", ""))}
    with expected_layout():
        table = np.loadtxt(rows, ndmin=2).T
        if kind == "SCATTER2D":
            return _scatter(table, names)
        if "Edges(A1)" in fields:
            return _binned(kind, table, fields, names)
        low, high, sums, squares = table[:4]
        under, over = (float(flows.get(side, 0)) for side in ("Underflow", "Overflow"))
        return Series(sums, low, high, None, squares, None, **names, notes=flow_notes(under, over))


def _scatter(table: FloatArray, names: dict[str, str]) -> Series:
    centres, below, above, values, down, up = table[:6]
    variances = ((np.abs(down) + np.abs(up)) / 2) ** 2
    low, high = point_edges(centres, below, above)
    return Series(values, low, high, centres, variances, None, names["title"], names["axis"])


def _binned(kind: str, table: FloatArray, fields: dict[str, str], names: dict[str, str]) -> Series:
    """Version 2 lists the edges apart, and has rows for the underflow and the overflow."""
    edges = np.array(fields["Edges(A1)"].strip("[]").split(","), float)
    if table.shape[1] != len(edges) + 1:
        raise InputError(f"it has {len(edges) - 1} bins but {table.shape[1] - 2} values")
    values, *others = table[:, 1:-1]
    masked = [int(at) - 1 for at in re.findall(r"\d+", fields.get("MaskedBins", ""))]
    blank = np.isnan(values) | np.isin(np.arange(len(values)), masked)
    if kind == "HISTO1D":
        variances, notes = others[0], flow_notes(table[0, 0], table[0, -1])
    else:
        labels = re.findall(r'"([^"]*)"', fields.get("ErrorLabels", ""))
        sizes = [
            (abs(down) + abs(up)) / 2 for down, up in zip(others[::2], others[1::2], strict=True)
        ]
        labels += [""] * (len(sizes) - len(labels))
        variances, notes = combined_variances(list(zip(labels, sizes, strict=False))), ()
    return Series(
        values, edges[:-1], edges[1:], None, variances, blank, names["title"], names["axis"], notes
    )
