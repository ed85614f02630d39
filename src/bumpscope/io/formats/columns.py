"""Which columns of a table are the bins, which the values, and which their errors."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.errors import InputError
from bumpscope.io.latex import plain_title
from bumpscope.io.names import label_and_unit, listing, words
from bumpscope.io.series import Entry, Series, combined_variances

# Matched against a header's words, joined by spaces; the first role that matches holds.
_ROLES = {
    "index": r"^(|index|idx|i|n[or]|row|id|unnamed 0|i?bin( (no|nr|number|index|id))?)$",
    "x error": r"^(x ?err\w*|[ed]x(l|h|low|high|minus|plus)?|(mass|m) (err|unc)\w*)\b",
    "variance": r"\b(var|variances?|sum ?w ?2|sum ?w ?sq\w*|sum of squared weights)\b",
    "error": r"\b([xy]?errs?|errors?|unc|uncert\w*|stat|syst?|std\w*|sd|ey(l|h|low|high)?)\b"
    r"|^(sigma|σ|e)$",
    "low": r"\b([xm]|mass|bin)?(low|lower|lo|min|left|start|from)(edge)?\b|^(bin )?edges?\b",
    "high": r"\b([xm]|mass|bin)?(high|upper|hi|up|max|right|end|stop)(edge)?\b|^to\b",
    "width": r"^(bin ?)?widths?( \w?ev)?$",
    "centre": r"\b([xm]|bin)?(cent(re|er)s?|mid|middle|midpoints?)\b"
    r"|^(x|m|m ?[a-zγμ]{2,4}|m \w+|.*mass\w*)( \w?ev)?$",
}
_COUNTS = r"(bin )?(counts?|data|obs|observed|n ?obs|n|n ?events|events|entries|contents?|sum ?w)"
_UP, _DOWN = r"\+|\b(up|upper|plus|high|hi)\b", r"-\s*$|\b(down|dn|lower|minus|low|lo)\b"


@dataclass(frozen=True, eq=False)
class Column:
    """`read` gives the numbers and marks the blank cells; `percent` marks those that end in %."""

    name: str
    read: Callable[[], tuple[FloatArray, BoolArray]]
    percent: BoolArray

    @cached_property
    def parsed(self) -> tuple[FloatArray, BoolArray]:
        return self.read()

    @property
    def numbers(self) -> FloatArray:
        return self.parsed[0]

    @cached_property
    def role(self) -> str:
        if re.search(r"\s[-+]$|^d[yN][-+]?$", self.name):
            return "error"
        text = " ".join(words(self.name))
        return next((role for role, rule in _ROLES.items() if re.search(rule, text)), "value")


@dataclass(frozen=True)
class _Axis:
    columns: Sequence[Column]
    positions: dict[str, FloatArray]
    title: str = ""
    notes: tuple[str, ...] = ()


def list_in_columns(columns: Sequence[Column], hepdata: bool = False) -> list[Entry]:
    """A column of errors belongs to the values that it names, or else to those on its left."""
    names = [column.name for column in columns]
    if len(columns) > 2 and _is_index(columns[0]):
        columns = columns[1:]
    if len(columns) < 2:
        raise not_a_spectrum(names, "it needs a column of masses and one of counts")
    axis = _named_axis(columns, hepdata) or _axis_by_numbers(columns)
    if axis is None:
        raise not_a_spectrum(names, "no column holds the edges or the ordered centres of bins")
    rest = [each for each in columns if each not in axis.columns and each.role != "x error"]
    named = any(column.name for column in rest)
    errors = [column for column in rest if column.role in ("error", "variance")]
    values = [column for column in rest if column not in errors]
    if not named and len(values) in (2, 3):
        values, errors = _unnamed_errors(values)
    if not values:
        raise InputError(f"it has bins but no column of counts; it has {listing(names)}")
    owned: dict[Column, list[Column]] = {column: [] for column in values}
    for error in errors:
        left = [column for column in values if rest.index(column) < rest.index(error)]
        naming = [
            each for each in values if each.name and {*words(each.name)} < {*words(error.name)}
        ]
        owned[(naming or left or values[:1])[-1]].append(error)
    return [
        Entry(
            column.name or f"column {columns.index(column) + 1 + len(names) - len(columns)}",
            partial(_series, axis, column, owned[column]),
            default=not hepdata and re.fullmatch(_COUNTS, " ".join(words(column.name))) is not None,
        )
        for column in values
    ]


def not_a_spectrum(names: Sequence[str], reason: str) -> InputError:
    has = f" ({listing(names, 30)})" if any(names) else ""
    return InputError(
        f"it is not a spectrum: {reason}. If each row is an event, histogram one of its "
        f"columns{has} with --column NAME --histogram BINS"
    )


def _series(axis: _Axis, column: Column, errors: Sequence[Column]) -> Series:
    values, blank = column.parsed
    sizes: dict[str, list[FloatArray]] = {}
    for error in errors:
        if error.role == "variance" and (error.numbers < 0).any():
            raise InputError(f"the column {error.name!r} has a negative variance")
        size = np.sqrt(error.numbers) if error.role == "variance" else np.abs(error.numbers)
        relative = error.percent | ("%" in error.name)
        size = np.where(relative, size * np.abs(values) / 100, size)
        size = size * np.abs(values) if "rel" in words(error.name) and not relative.any() else size
        label = re.sub(f"{_UP}|{_DOWN}", "", error.name.lower().replace("_", " ")).strip()
        sizes.setdefault(label, []).append(size)
    variances = combined_variances(
        [(label, np.mean(pair, axis=0)) for label, pair in sizes.items()]
    )
    return Series(
        values,
        **axis.positions,
        variances=variances,
        blank=blank,
        title=column.name,
        axis=axis.title,
        notes=axis.notes,
    )


def _named_axis(columns: Sequence[Column], hepdata: bool) -> _Axis | None:
    def first(role: str) -> Column | None:
        return next((column for column in columns if column.role == role), None)

    if hepdata:
        return _hepdata_axis(columns)
    low, high, centre, width = map(first, ("low", "high", "centre", "width"))
    used = [column for column in (low, high, centre, width) if column is not None]
    if low and high:
        # Values may have a name like that of a mass, such as "model".
        if centre and ((centre.numbers < low.numbers) | (centre.numbers > high.numbers)).any():
            used.remove(centre)
            centre = None
        positions = {"low": low.numbers, "high": high.numbers}
    elif (edge := low or high) and (width or centre):
        size = width.numbers if width else 2 * np.abs(edge.numbers - used[1].numbers)
        start = edge.numbers if low else edge.numbers - size
        positions = {"low": start, "high": start + size}
    elif centre and (half := _half_widths(columns, width)):
        positions = {"low": centre.numbers - half[0], "high": centre.numbers + half[-1]}
    elif centre and _is_ordered(centre.numbers):
        positions = {"centres": centre.numbers}
    elif edge and _is_ordered(edge.numbers):
        positions = {edge.role: edge.numbers}
    else:
        return None
    if low and high and (low.numbers > high.numbers).all():
        raise InputError(f"every {low.name!r} lies above its {high.name!r}; swap their names")
    label, unit = label_and_unit((centre or used[0]).name)
    plain = (
        r"(?i)(?<![a-z])(bin|edges?|low(er)?|lo|min|left|start|from|cent(re|er)s?|x\w*)(?![a-z])"
    )
    label = re.sub(plain, "", label).strip(" _-")
    return _Axis(used, positions, f"{label} [{unit}]" if unit else label)


def _hepdata_axis(columns: Sequence[Column]) -> _Axis:
    lows = [column for column in columns if column.name.upper().endswith(" LOW")]
    highs = [column for column in columns if column.name.upper().endswith(" HIGH")]
    if len(lows) > 1:
        raise InputError(f"it is binned in {len(lows)} variables, where a spectrum has one")
    if not (lows and highs):
        return _Axis(columns[:1], {"centres": columns[0].numbers}, plain_title(columns[0].name))
    title = lows[0].name[:-4]
    used = [column for column in columns if column.name.lower() == title.lower()] + lows + highs
    return _Axis(used, {"low": lows[0].numbers, "high": highs[0].numbers}, plain_title(title))


def _half_widths(columns: Sequence[Column], width: Column | None) -> list[FloatArray]:
    if width:
        return [width.numbers / 2]
    sizes = [np.abs(column.numbers) for column in columns if column.role == "x error"]
    return sizes if sizes and all(size.all() for size in sizes) else []


def _axis_by_numbers(columns: Sequence[Column]) -> _Axis | None:
    """Edges are two columns of which one repeats the other a row later."""
    for at in range(min(len(columns) - 2, 2)):
        for other in range(at + 1, min(len(columns) - 1, 3)):
            low, high = columns[at].numbers, columns[other].numbers
            if (low < high).all() and np.isin(high, low).sum() >= max(len(low) // 2, 1):
                used = columns[: other + 1]
                if len(columns) > other + 2:
                    middle = columns[other + 1]
                    used = (
                        [*used, middle] if np.allclose(middle.numbers, (low + high) / 2) else used
                    )
                note = f"Took columns {at + 1} and {other + 1} as the edges of the bins."
                return _Axis(used, {"low": low, "high": high}, notes=(note,))
    if _is_ordered(columns[0].numbers) and not re.search(r"(?i)^(run|event)", columns[0].name):
        title = "" if columns[0].role == "index" else columns[0].name
        return _Axis(columns[:1], {"centres": columns[0].numbers}, title)
    return None


def _unnamed_errors(columns: list[Column]) -> tuple[list[Column], list[Column]]:
    """Without a header, only errors near the root of the counts can be told from other values."""
    counts, *others = (np.abs(column.numbers) for column in columns)
    if all((np.abs(other - np.sqrt(counts)) <= 2).all() for other in others):
        return columns[:1], columns[1:]
    return columns, []


def _is_index(column: Column) -> bool:
    if column.role != "index":
        return False
    numbers = np.sort(column.numbers)
    return bool(column.name) or (numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all()))


def _is_ordered(numbers: FloatArray) -> bool:
    """In order, or else on a regular grid, as the masses of events are not."""
    steps, gaps = np.diff(numbers), np.diff(np.sort(numbers))
    if (steps > 0).all() or (steps < 0).all():
        return True
    return bool(gaps.max() > 0 and np.isclose(gaps, gaps.max(), rtol=0.05).mean() > 0.8)
