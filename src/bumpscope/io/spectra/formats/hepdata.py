"""HEPData's tables, in the layout of a submission and in that of the downloaded JSON."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.io.sources import expected_layout
from bumpscope.io.spectra.latex import plain_title
from bumpscope.io.spectra.series import Entry, RawSeries, combined_variances, told_apart
from bumpscope.io.text.numerals import BLANKS

Fields = dict[str, Any]


def list_spectra(documents: Sequence[Any]) -> list[Entry]:
    tables = [document for document in documents if isinstance(document, dict)]
    tables = [_as_submitted(table) if "headers" in table else table for table in tables]
    tables = [table for table in tables if "dependent_variables" in table]
    entries = []
    for number, table in enumerate(tables, 1):
        prefix = f"{table.get('name') or f'Table {number}'}/" if len(tables) > 1 else ""
        groups = []
        for variable in table["dependent_variables"]:
            load = partial(_series, table["independent_variables"], variable)
            qualifiers = [f"{e['name']} = {e['value']}" for e in variable.get("qualifiers") or ()]
            groups.append(([Entry(f"{prefix}{variable['header']['name']}", load)], qualifiers))
        entries += told_apart(groups)
    return entries


def _as_submitted(download: Fields) -> Fields:
    """The download has a row for each bin, and headers that span several columns."""
    rows = download["values"]
    axes = len(rows[0]["x"])
    groups = 1 + max(cell["group"] for row in rows for cell in row["y"])
    if groups > 10_000:
        raise InputError(f"it claims {groups:,} columns")

    def spread(cells: Sequence[Fields]) -> list[Fields]:
        return [cell for cell in cells for _ in range(min(int(cell.get("colspan", 1)), groups))]

    headers = spread(download["headers"])
    qualifiers = defaultdict(list)
    for cells in download.get("qualifiers", {}).values():
        end = 0
        for cell in cells:
            # A variable may lack a qualifier, so a cell's place in its row does not tell its own.
            start = max(int(cell.get("group", end)), end)
            end = start + len(spread([cell]))
            for group in range(start, end):
                qualifiers[group].append({"name": cell["type"], "value": cell["value"]})
    by_group = [{cell["group"]: cell for cell in row["y"]} for row in rows]
    return {
        "independent_variables": [
            {"header": headers[at], "values": [row["x"][at] for row in rows]} for at in range(axes)
        ],
        "dependent_variables": [
            {
                "header": headers[min(axes + group, len(headers) - 1)],
                "qualifiers": qualifiers[group],
                "values": [row.get(group, {"value": "-"}) for row in by_group],
            }
            for group in range(groups)
        ],
    }


@expected_layout()
def _series(axes: Sequence[Fields], variable: Fields) -> RawSeries:
    if len(axes) != 1:
        raise InputError(f"it has {len(axes)} independent variables, where a spectrum has one")
    bins, cells = axes[0]["values"], variable["values"]
    if len(bins) != len(cells):
        raise InputError(f"it has {len(bins)} bins but {len(cells)} values")
    blank = np.array([cell["value"] is None or cell["value"] in BLANKS for cell in cells], bool)
    values, faults = np.full(len(cells), np.nan), {}
    errors: dict[tuple[str, int], FloatArray] = defaultdict(lambda: np.full(len(cells), np.nan))
    for row in np.flatnonzero(~blank).tolist():
        try:
            values[row] = _number(cells[row]["value"])
            for key, size in _errors(cells[row], values[row]):
                errors[key][row] = size
        except InputError as error:
            faults[row] = str(error)
        if len(errors) > 1000:
            raise InputError("a value may have at most 1,000 errors")
    if all("low" in each and "high" in each for each in bins):
        positions: Fields = {edge: _numbers(bins, edge) for edge in ("low", "high")}
    else:
        positions = {"centres": _numbers(bins, "value")}
    return RawSeries(
        values,
        **positions,
        variances=combined_variances([(label, sizes) for (label, _), sizes in errors.items()]),
        faults=faults,
        blank=blank,
        title=_title(variable["header"]),
        axis=plain_title(_title(axes[0]["header"])),
    )


def _errors(cell: Fields, value: float) -> Iterator[tuple[tuple[str, int], float]]:
    """Each error's size, under its label and its number among those with that label."""
    repeats: dict[str, int] = {}
    for error in cell.get("errors") or ():
        label = str(error.get("label", ""))
        repeats[label] = repeats.get(label, 0) + 1
        sides = [error["symerror"]] if "symerror" in error else error["asymerror"].values()
        yield (label, repeats[label]), sum(_error(side, value) for side in sides) / len(sides)


def _error(given: Any, value: float) -> float:
    if given is None or given in BLANKS:
        return 0
    if isinstance(given, str) and given.strip().endswith("%"):
        return abs(_number(given.strip()[:-1]) * value / 100)
    return abs(_number(given))


def _numbers(cells: Sequence[Fields], key: str) -> FloatArray:
    return np.array([_number(cell[key]) for cell in cells])


def _number(given: Any) -> float:
    try:
        return float(given)
    except (TypeError, ValueError):
        if isinstance(given, str) and given.lower().lstrip("+-") in (".inf", ".nan"):
            return float(given.replace(".", ""))
        raise InputError(f"it has {str(given)[:40]!r} where a number is expected") from None


def _title(header: Fields) -> str:
    units = header.get("units")
    return f"{header['name']} [{units}]" if units and units != "null" else str(header["name"])
