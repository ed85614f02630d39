"""Numbers as people write them: decimal commas, grouped thousands, and blanks."""

import re
from collections.abc import Sequence

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.errors import InputError, check_choice

BLANKS = ("", "-", "--", "–", "—", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None")
TRUTHS = {"true": 1.0, "false": 0.0}

INTERVAL = re.compile(r"\s*[\[(]?(-?\d[\d.,]*?)(?:\s*(?:[-–]|to)\s*|, )(-?\d[\d.,]*)[\])]?\s*")
_NUMBER = re.compile(
    r"[-+−]?(?:(?:\d+(?:\.\d*|,\d+|(?:[.,'’ \xa0\u202f]\d{3})+(?:[.,]\d+)?)?|\.\d+)(?:e[-+]?\d+)?"
    r"|nan|inf|infinity)",
    re.I,
)
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(?:[,'’ \xa0\u202f]\d{3})+(?:\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(?:[.'’ \xa0\u202f]\d{3})+(?:,\d*)?"),
}


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None


def find_decimal(columns: Sequence[Sequence[str]], delimiter: str, given: str | None) -> str:
    """The decimal mark. Only a number that reads one way alone counts as evidence."""
    if given is not None:
        check_choice("decimal", given, (".", ","))
        return given
    doubtful = None
    for column in (each for each in columns if {*".,"} & {*"".join(each)}):
        for cell in map(str.strip, column):
            for mark, other in (".,", ",."):
                if mark not in cell or not is_number(cell):
                    continue
                if not _GROUPED[other].fullmatch(cell):
                    if not _GROUPED[mark].fullmatch(cell) or other in cell or cell.count(mark) == 1:
                        return mark
                elif cell.count(mark) > 1 or other in cell:
                    return other
                elif doubtful is None or mark == ",":
                    doubtful = mark
    return "." if doubtful is None else _settle(doubtful, columns, delimiter)


def parse_numbers(
    cells: Sequence[str], decimal: str, name: str, lines: IntArray
) -> tuple[FloatArray, BoolArray, dict[int, str]]:
    """The numbers of a column, its blank cells, and what is wrong by row. Those two are NaN."""
    blank = np.zeros(len(cells), bool)
    faults: dict[int, str] = {}
    if decimal == ".":
        try:
            return np.array(cells, float), blank, faults
        except ValueError:
            pass
    numbers = np.full(len(cells), np.nan)
    for row, cell in enumerate(map(str.strip, cells)):
        blank[row] = cell in BLANKS
        try:
            numbers[row] = np.nan if blank[row] else parse_number(cell, decimal)
        except ValueError:
            faults[row] = (
                f"line {lines[row]} has {cell[:40]!r} in column {name!r}, where a number "
                f"with the decimal mark {decimal!r} is expected"
            )
    return numbers, blank, faults


def parse_number(cell: str, decimal: str) -> float:
    cell = cell.replace("−", "-")
    if _GROUPED[decimal].fullmatch(cell):
        cell = re.sub(rf"[^-\d{decimal}]", "", cell)
    elif decimal == "," and "." in cell:
        raise ValueError(cell)
    return TRUTHS[cell.lower()] if cell.lower() in TRUTHS else float(cell.replace(decimal, "."))


def is_numeric(cells: Sequence[str]) -> bool:
    """Whether most filled cells are numbers; the rest are then mistakes, not text."""
    filled = [cell for cell in map(str.strip, cells[:: len(cells) // 25 + 1]) if cell not in BLANKS]
    return 2 * sum(is_number(cell) or cell.lower() in TRUTHS for cell in filled) >= len(filled)


def _settle(mark: str, columns: Sequence[Sequence[str]], delimiter: str) -> str:
    """Every marked number is like 1.234. Thousands stand beside hundreds, and are all marked."""

    def has(pattern: str, column: Sequence[str]) -> bool:
        return any(re.fullmatch(pattern, other.strip()) for other in column)

    marked = [column for column in columns if mark in "".join(column)]
    customary = mark == ("," if delimiter == ";" else ".")
    ungrouped = any(has(r"\d{4,}", column) for column in columns)
    if (customary or ungrouped) and not any(has(r"\d{3}", column) for column in marked):
        return mark
    raise InputError(
        f"in its numbers, the form '1{mark}234' may mean 1234 or 1.234; "
        "name the decimal mark with --decimal . or --decimal ,"
    )
