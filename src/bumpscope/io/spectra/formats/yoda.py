"""YODA's text format, versions 1 and 2: scatters, histograms and binned estimates."""

import re
from dataclasses import replace
from functools import partial

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.io.sources import expected_layout
from bumpscope.io.spectra.latex import plain_title
from bumpscope.io.spectra.series import Entry, RawSeries, combined_variances, graph_series

# HEPData writes a table that has centres and no edges on an axis of integers or strings.
_DISCRETE = ("BINNEDESTIMATE<I>", "BINNEDESTIMATE<S>")
_KINDS = ("SCATTER2D", "HISTO1D", "ESTIMATE1D", *_DISCRETE)
# Each pattern starts at a line's break, which is much faster to find than ^.
_BEGIN = re.compile(r"\n[# ]*BEGIN +YODA_(\S+?)(?:_V\d+)?[ \t]+(\S.*)")
_END = re.compile(r"\n[# ]*END +YODA_")
_FIRST_ROW = re.compile(r"\n[ \t]*[-+]?(?:[.\d]|(?:nan|inf)\b)", re.I)


def list_spectra(text: str) -> list[Entry]:
    _, *found = _BEGIN.split("\n" + text.replace("\r\n", "\n").replace("\r", "\n"))
    paths = [path.strip() for path in found[1::3]]
    raw = {path.removeprefix("/RAW") for path in paths if path.startswith("/RAW/")}
    return [
        Entry(path, partial(_load, kind, body, path in raw))
        for kind, path, body in zip(found[::3], paths, found[2::3], strict=True)
        if kind in _KINDS
    ]


@expected_layout()
def _load(kind: str, body: str, has_raw: bool) -> RawSeries:
    """Rivet divides a finished histogram by its bins' widths, and keeps the sums under /RAW."""
    if not (end := _END.search(body)):
        raise InputError("it is cut short: an object has no END line")
    # Annotations, whose lines may begin with anything, end at a rule in all but the oldest files.
    if not (first := _FIRST_ROW.search(body, max(body.find("\n---"), 0), end.start())):
        raise InputError("it has no bins")
    head, rows = body[: first.start()], body[first.start() : end.start()]
    fields = dict(re.findall(r"(?m)^ *([A-Za-z][\w()]*)[:=] *(.*)", head))
    table = np.loadtxt(rows.replace("---", "nan").splitlines(), ndmin=2).T
    if kind == "SCATTER2D":
        series = replace(
            graph_series(table[0], table[3], table[[1, 2, 4, 5]]), blank=np.isnan(table[3])
        )
    elif "Edges(A1)" in fields:
        series = _binned(kind, table, fields)
    else:
        series = _old_histogram(table, head)
    title, axis = (fields.get(label, "").strip("'\" ") for label in ("YLabel", "XLabel"))
    if kind == "HISTO1D":
        return replace(series, title=title or "sumw", axis=plain_title(axis))
    is_density = series.low is not None and (has_raw or "ScaledBy" in fields)
    return replace(series, title=title, axis=plain_title(axis), per=1 if is_density else None)


def _old_histogram(table: FloatArray, head: str) -> RawSeries:
    flows = dict(re.findall(r"(?m)^ *(Underflow|Overflow)\s+\w+\s+(\S+)", head))
    under, over = (float(flows.get(side, 0)) for side in ("Underflow", "Overflow"))
    low, high, sums, squares = table[:4]
    return RawSeries(sums, low, high, variances=squares, flow=(under, over))


def _binned(kind: str, table: FloatArray, fields: dict[str, str]) -> RawSeries:
    """Version 2 lists the axis apart. Its first row, and its last if it has edges, are flow."""
    axis = np.array(fields["Edges(A1)"].replace('"', "").strip("[] \t").split(","), float)
    discrete = kind in _DISCRETE
    if table.shape[1] != len(axis) + 1:
        raise InputError(f"it has {table.shape[1]} rows where its axis needs {len(axis) + 1}")
    values, *others = table[:, 1:] if discrete else table[:, 1:-1]
    masked = [int(at) - 1 for at in re.findall(r"\d+", fields.get("MaskedBins", ""))]
    blank = np.isnan(values) | np.isin(np.arange(len(values)), masked)
    if kind == "HISTO1D":
        variances = others[0]
    else:
        sizes = (np.abs(others[::2]) + np.abs(others[1::2])) / 2
        labels = re.findall(r'"([^"]*)"', fields.get("ErrorLabels", "")) + [""] * len(sizes)
        variances = combined_variances(list(zip(labels, sizes, strict=False)))
    if discrete:
        return RawSeries(values, centres=axis, variances=variances, blank=blank)
    under, over = np.nan_to_num(table[0, [0, -1]])
    return RawSeries(values, axis[:-1], axis[1:], None, variances, blank, flow=(under, over))
