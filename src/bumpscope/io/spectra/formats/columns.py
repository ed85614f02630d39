"""The spectra in a table: each column of values, with its errors."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.io.spectra.formats.column_axis import find_axis
from bumpscope.io.spectra.formats.column_roles import TitledColumn, names_counts
from bumpscope.io.spectra.series import Entry, NotASpectrumError, RawSeries, combined_variances
from bumpscope.names import listing, words

_UP, _DOWN = r"\+|\b(up|upper|plus|high|hi)\b", r"-\s*$|\b(down|dn|lower|minus|low|lo)\b"


def list_in_columns(columns: Sequence[TitledColumn], hepdata: bool = False) -> list[Entry]:
    names = [column.name for column in columns]
    if len(columns) < 2:
        raise not_a_spectrum(names, "it needs a column of masses and one of counts")
    with np.errstate(all="ignore"):
        used, bins = find_axis(columns, hepdata) or (columns[:1], {})
    for column in used:
        if column.faults:
            raise InputError(next(iter(column.faults.values())))
    if not bins:
        raise not_a_spectrum(names, "no column holds the edges or the ordered centres of bins")
    rest = [each for each in columns if each not in used and each.role != "veto"]
    bins["vetoed"] = next((each.numbers > 0 for each in columns if each.role == "veto"), None)
    if any(column.name for column in rest):
        owned = _named_errors(
            [each for each in rest if each.role not in ("index", "x error")], hepdata
        )
    else:
        owned = _unnamed_errors(rest)
    if not owned:
        raise InputError(f"it has bins but no column of counts; it has {listing(names)}")
    return [
        Entry(
            column.name or f"column {place}",
            partial(_series, bins, column, owned[column]),
            default=not hepdata and names_counts(column.name),
        )
        for place, column in enumerate(columns, 1)
        if column in owned
    ]


def not_a_spectrum(names: Sequence[str], reason: str) -> InputError:
    has = f" ({listing(names, 30)})" if any(names) else ""
    return NotASpectrumError(
        f"it is not a spectrum: {reason}. If each row is an event, histogram one of its "
        f"columns{has} with --column NAME --histogram auto"
    )


def _series(
    bins: dict[str, Any], column: TitledColumn, errors: Sequence[TitledColumn]
) -> RawSeries:
    values, faults = column.numbers, dict(column.faults)
    sizes: dict[str, list[FloatArray]] = {}
    for error in errors:
        if len(errors) == 1 and error.role == "error" and re.search(r"[a-z]_?2$", error.name, re.I):
            raise InputError(
                f"{error.name!r} may be an error or its square; name it error or variance"
            )
        negative = np.flatnonzero((error.numbers < 0) & (error.role == "variance")).tolist()
        faults |= dict.fromkeys(negative, f"the column {error.name!r} has a negative variance")
        faults |= error.faults
        size = np.abs(error.numbers) ** (0.5 if error.role == "variance" else 1)
        relative = error.percent | ("%" in error.name)
        size = np.where(relative, size * np.abs(values) / 100, size)
        size = (
            size * np.abs(values) if "rel" in words(error.name) and not np.any(relative) else size
        )
        label = re.sub(f"{_UP}|{_DOWN}", "", error.name.lower().replace("_", " ")).strip()
        sizes.setdefault(label, []).append(size)
    variances = combined_variances(
        [(label, np.mean(pair, axis=0)) for label, pair in sizes.items()]
    )
    return RawSeries(
        values, variances=variances, blank=column.blank, faults=faults, title=column.name, **bins
    )


def _named_errors(
    columns: Sequence[TitledColumn], hepdata: bool
) -> dict[TitledColumn, list[TitledColumn]]:
    """A column of errors belongs to the values that it names, or else to those on its left."""
    signed = {each for each in columns if hepdata and each.name.endswith((" +", " -"))}
    errors = signed or {each for each in columns if each.role in ("error", "variance")}
    owned: dict[TitledColumn, list[TitledColumn]] = {
        each: [] for each in columns if each not in errors
    }
    by_words = {tuple(words(each.name)): each for each in owned}
    left = next(iter(owned), None)
    for column in columns:
        if column in owned:
            left = column
        elif left is not None:
            name = tuple(words(column.name))
            parts = (part for cut in range(1, len(name)) for part in (name[:-cut], name[cut:]))
            named = (by_words[part] for part in parts if part in by_words and not signed)
            owned[next(named, left)].append(column)
    return owned


def _unnamed_errors(columns: Sequence[TitledColumn]) -> dict[TitledColumn, list[TitledColumn]]:
    """Without a header, only errors near the root of the counts can be told from other values."""
    if len(columns) in (2, 3):
        counts, *others = (np.abs(column.numbers) for column in columns)
        if not any((np.abs(other - np.sqrt(counts)) > 2).any() for other in others):
            return {columns[0]: list(columns[1:])}
    return {column: [] for column in columns}
