"""Which columns of a table give the bins."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.io.spectra.formats.column_roles import TitledColumn, names_counts
from bumpscope.io.spectra.latex import plain_title
from bumpscope.names import label_and_unit

_EDGE_WORDS = (
    r"(?i)(?<![a-z])(bin|edges?|low(er)?|lo|min|left|start|from|cent(re|er)s?|x\w*)(?![a-z])"
)


#: The columns that give the bins, and the fields of a `RawSeries` that they fill.
ColumnAxis = tuple[list[TitledColumn], dict[str, Any]]


def find_axis(columns: Sequence[TitledColumn], hepdata: bool) -> ColumnAxis | None:
    index = columns[:1] if len(columns) > 2 and _is_index(*columns[:3]) else []
    rest = columns[len(index) :]
    axis = (hepdata and _hepdata_axis(rest)) or _named_axis(rest) or _axis_by_numbers(rest)
    return axis and ([*index, *axis[0]], axis[1])


def _named_axis(columns: Sequence[TitledColumn]) -> ColumnAxis | None:
    """Values may have names like those of edges (band_low), so the bins must fit together."""
    low, high, centre, width = (
        next((column for column in columns if column.role == role), None)
        for role in ("low", "high", "centre", "width")
    )
    binned: list[tuple[list[TitledColumn], FloatArray, FloatArray]] = []
    if low and high:
        binned.append(([low, high], low.numbers, high.numbers))
    if low and width:
        binned.append(([low], low.numbers, low.numbers + width.numbers))
    if low and centre:
        binned.append(([low], low.numbers, 2 * centre.numbers - low.numbers))
    if centre and (half := _half_widths(columns, width)):
        binned.append(([centre], centre.numbers - half[0], centre.numbers + half[-1]))
    fitting = [each for each in binned if _fit_together(*each[1:])]
    lone = next((each for each in (centre, low, high) if each and _is_ordered(each.numbers)), None)
    if fitting or (low and high and (lone is not centre or centre is None)):
        used, lows, highs = (fitting or binned)[0]
        if centre and not ((centre.numbers < lows) | (centre.numbers > highs)).any():
            used = [centre, *used]
        positions = {"low": lows, "high": highs}
    elif lone:
        used, positions = [lone], {"centres" if lone is centre else lone.role: lone.numbers}
    else:
        return None
    label, unit = label_and_unit(plain_title(used[0].name))
    label = re.sub(_EDGE_WORDS, "", label).strip(" _-")
    title = f"{label} [{unit}]" if unit else label
    return [*used, width] if width else used, {**positions, "axis": title}


def _hepdata_axis(columns: Sequence[TitledColumn]) -> ColumnAxis | None:
    lows = [column for column in columns if column.name.upper().endswith(" LOW")]
    highs = [column for column in columns if column.name.upper().endswith(" HIGH")]
    if len(lows) > 1:
        raise InputError(f"it is binned in {len(lows)} variables, where a spectrum has one")
    if not (lows and highs):
        return None
    title = lows[0].name[:-4]
    used = [column for column in columns if column.name.lower() == title.lower()] + lows + highs
    return used, {"low": lows[0].numbers, "high": highs[0].numbers, "axis": plain_title(title)}


def _fit_together(low: FloatArray, high: FloatArray) -> bool:
    """Whether a good part of the bins end where the next begins."""
    order = np.argsort(low)
    low, high = low[order], high[order]
    with np.errstate(invalid="ignore"):
        touching = np.abs(low[1:] - high[:-1]) < 0.03 * (high - low)[1:]
    return bool(3 * touching.sum() >= len(touching))


def _half_widths(columns: Sequence[TitledColumn], width: TitledColumn | None) -> list[FloatArray]:
    if width:
        return [width.numbers / 2]
    sizes = [np.abs(column.numbers) for column in columns if column.role == "x error"]
    return sizes if sizes and all(size.all() for size in sizes) else []


def _axis_by_numbers(columns: Sequence[TitledColumn]) -> ColumnAxis | None:
    """Edges are two columns of which one repeats the other a row later."""
    for at in range(min(len(columns) - 2, 2)):
        for other in range(at + 1, min(len(columns) - 1, 3)):
            low, high = columns[at].numbers, columns[other].numbers
            if len(low) > 1 and (low < high).all() and _fit_together(low, high):
                after = columns[other + 1 : -1][:1]
                middle = [each for each in after if np.allclose(each.numbers, (low + high) / 2)]
                notes = ("Took the two columns that fit together as the edges of the bins.",)
                return [*columns[: other + 1], *middle], {"low": low, "high": high, "notes": notes}
    # Events are numbered in order too, and then a column of masses stands beside the numbers.
    first, named = columns[0], any(column.name for column in columns)
    numbering = named and (
        not first.name or re.match(r"(?i)run|ev(en)?t|entry|id|index|row", first.name)
    )
    if (
        _is_ordered(first.numbers)
        and not numbering
        and all(each.role != "centre" for each in columns)
    ):
        title = "" if first.role == "index" else plain_title(first.name)
        return [first], {"centres": first.numbers, "axis": title}
    return None


def _is_index(first: TitledColumn, second: TitledColumn, third: TitledColumn) -> bool:
    """It counts the rows, and is not the low edge of bins that are 1 wide."""
    if first.role != "index" or names_counts(second.name):
        return False
    numbers = np.sort(first.numbers)
    if numbers[0] not in (0, 1) or (np.diff(numbers) != 1).any():
        return False
    if second.role in ("low", "centre") or np.array_equal(third.numbers, second.numbers + 1):
        return True
    return not np.array_equal(second.numbers, first.numbers + 1)


def _is_ordered(numbers: FloatArray) -> bool:
    """In order, or else on a regular grid, as the masses of events are not."""
    finite = numbers[np.isfinite(numbers)]
    steps, gaps = np.diff(finite), np.diff(np.sort(finite))
    if (steps > 0).all() or (steps < 0).all():
        return True
    return bool(gaps.max() > 0 and np.isclose(gaps, gaps.max(), rtol=0.05).mean() > 0.8)
