"""The layout of a text table as people save it. Spectra and lists of events share it."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.errors import InputError, check_choice

MAX_COLUMNS = 10_000
BLANKS = ("", "-", "--", "–", "—", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None")
TRUTHS = {"true": 1.0, "false": 0.0}

# In order of precedence: a comma that does no better than another delimiter is a decimal mark.
_DELIMITERS = ("\t", ";", "|", " ", ",")
_SAMPLE_LINES = 200
_COMMENT = ("#", "%", "//")
_NUMBER = re.compile(
    r"[-+−]?(?:(?:\d+(?:[.,]\d*|(?:[.,'’ \xa0\u202f]\d{3})+(?:[.,]\d*)?)?|\.\d+)(?:e[-+]?\d+)?"
    r"|nan|inf|infinity)",
    re.I,
)
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(?:[,'’ \xa0\u202f]\d{3})+(?:\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(?:[.'’ \xa0\u202f]\d{3})+(?:,\d*)?"),
}
# Spaces part the cells of a header, but not inside quotes, nor a name from its unit.
_SPACED_CELL = re.compile(r'"([^"]*)"|(\S+(?: [\[(]\S*[\])](?!\S))?)')


@dataclass(frozen=True)
class Layout:
    """`header` is None where the columns have no names. Rows begin at line `start`, from 0."""

    delimiter: str
    header: tuple[str, ...] | None
    width: int
    start: int

    def rows(self, lines: Sequence[str], first: int) -> tuple[list[int], list[list[str]]]:
        """The line numbers and cells of the rows among `lines`, which begin at line `first`."""
        numbers, rows = [], []
        for number, cells in enumerate(split(lines, self.delimiter), first + 1):
            if not "".join(cells).strip() or _is_comment(cells[0]):
                continue
            if len(cells) != self.width:
                if len(cells) < self.width or "".join(cells[self.width :]).strip():
                    raise InputError(
                        f"line {number} has {len(cells)} cells where the table has {self.width}: "
                        f"{self.delimiter.join(cells)[:60]!r}"
                    )
                cells = cells[: self.width]
            numbers.append(number)
            rows.append(cells)
        return numbers, rows


def split(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    """The cells of each line. Lines are split one by one, so a stray quote spoils no other."""
    for line in lines:
        if delimiter == " ":
            yield [quoted or bare for quoted, bare in _SPACED_CELL.findall(line)]
        elif '"' in line and len(line) < csv.field_size_limit():
            yield next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        else:
            yield line.split(delimiter)


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None


def find_layout(lines: Sequence[str]) -> Layout:
    """Find the delimiter, the header and the first row, below any titles and comments."""
    filled = (at for at, line in enumerate(lines) if line.strip() and not _is_comment(line))
    places = list(islice(filled, _SAMPLE_LINES))
    sample = [lines[at] for at in places]
    probe = sample[:: len(sample) // 8 + 1] + sample[-2:]
    scores = [sum(map(_count_numbers, split(probe, mark))) for mark in _DELIMITERS]
    if not max(scores):
        raise InputError("it holds no table of numbers")
    delimiter = _DELIMITERS[scores.index(max(scores))]
    rows = list(split(sample, delimiter))
    if max(map(len, rows)) > MAX_COLUMNS:
        raise InputError(f"a table may have at most {MAX_COLUMNS:,} columns")
    body = [row for row in rows[:: len(rows) // 16 + 1] + rows[-2:] if _count_numbers(row)]
    width = Counter(map(len, body)).most_common(1)[0][0] if body else 1
    usual = max((_count_numbers(row) for row in body), default=1)
    first = next((at for at, row in enumerate(rows) if _is_row(row, usual, width)), None)
    if first is None:
        raise InputError("it holds no table of numbers")
    header, width = _find_header(lines[: places[first]], delimiter, width, rows[first:])
    return Layout(delimiter, header, width, places[first])


def find_decimal(columns: Sequence[Sequence[str]], delimiter: str, given: str | None) -> str:
    """The decimal mark. Only a number that reads one way alone counts as evidence."""
    if given is not None:
        check_choice("decimal", given, (".", ","))
        return given
    doubtful = None
    for column in columns:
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
                    doubtful = cell, mark
    return "." if doubtful is None else _settle(*doubtful, columns, delimiter)


def parse_numbers(
    cells: Sequence[str], decimal: str, name: str, lines: Sequence[int]
) -> tuple[FloatArray, BoolArray]:
    """The numbers of a column, and which of its cells are blank (NaN among the numbers)."""
    blank = np.zeros(len(cells), bool)
    if decimal == ".":
        try:
            return np.array(cells, float), blank
        except ValueError:
            pass
    numbers = np.full(len(cells), np.nan)
    for row, cell in enumerate(map(str.strip, cells)):
        blank[row] = cell in BLANKS
        try:
            numbers[row] = np.nan if blank[row] else parse_number(cell, decimal)
        except ValueError:
            raise InputError(
                f"line {lines[row]} has {cell[:40]!r} in column {name!r}, where a number "
                f"with the decimal mark {decimal!r} is expected"
            ) from None
    return numbers, blank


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


def _settle(cell: str, mark: str, columns: Sequence[Sequence[str]], delimiter: str) -> str:
    """Every marked number is like 1.234. A writer that groups thousands groups them all."""
    if any(re.fullmatch(r"\s*\d{4,}\s*", other) for column in columns for other in column):
        mixed = [column for column in columns if cell in map(str.strip, column)]
        if not any(re.fullmatch(r"\s*\d{3}\s*", other) for column in mixed for other in column):
            return mark
    elif mark == "." and delimiter != ";":
        mixed = [column for column in columns if any(mark in other for other in column)]
        if not any(re.fullmatch(r"\s*\d{3}\s*", other) for column in mixed for other in column):
            return mark
    raise InputError(
        f"{cell!r} may mean {cell.replace(mark, '')} or {cell.replace(mark, '.')}; "
        "name the decimal mark with --decimal . or --decimal ,"
    )


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith(_COMMENT) and not line.startswith("#N/A")


def _count_numbers(cells: Sequence[str]) -> int:
    return sum(map(is_number, cells[:200]))


def _is_row(cells: Sequence[str], usual: int, width: int) -> bool:
    """A title may hold a number or two, and a row a blank or a mistake."""
    numbers = _count_numbers(cells)
    blanks = sum(cell.strip() in BLANKS for cell in cells[:200])
    if len(cells) != width:
        return numbers >= min(2, width) and numbers + blanks == len(cells[:200])
    return numbers > 0 and (2 * numbers > usual or numbers + blanks == len(cells))


def _find_header(
    above: Sequence[str], delimiter: str, width: int, rows: Sequence[Sequence[str]]
) -> tuple[tuple[str, ...] | None, int]:
    """The nearest line above the rows that has a name for each column, and the table's width."""
    used = max(at + 1 for row in rows for at, cell in enumerate(row) if cell.strip() or not at)
    used = min(used, width)
    units = None
    for line in reversed(above[-20:]):
        if line.startswith("#:"):
            break
        text = re.sub(r"(?i)^\s*(?:#+|%+|//)\s*(?:columns?\s*:\s*)?", "", line)
        for mark in dict.fromkeys([delimiter, *_DELIMITERS] if text != line else [delimiter]):
            cells = [cell.strip() for cell in next(split([text], mark))]
            while len(cells) > used and not cells[-1]:
                cells.pop()
            if len(cells) == width - 1 and _counts_rows([row[0] for row in rows]):
                cells.insert(0, "")  # R and pandas leave the index without a name.
            if not used <= len(cells) <= width or 2 * sum(map(bool, cells)) < len(cells):
                continue
            if units is None and all(map(_is_unit, cells)) and text == line:
                units = [cell.strip("[]()") for cell in cells]
                continue
            for at, unit in enumerate((units or [])[: len(cells)]):
                cells[at] += f" [{unit}]" if unit else ""
            return tuple(cells), len(cells)
    return None, used


def _is_unit(cell: str) -> bool:
    return re.fullmatch(r"(?i)|\[.*\]|\(.*\)|[kmgt]?ev|events|-|1", cell) is not None


def _counts_rows(cells: Sequence[str]) -> bool:
    return [cell.strip() for cell in cells[:3]] in (["0", "1", "2"], ["1", "2", "3"])
