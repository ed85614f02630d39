"""The layout of a text table as people save it. Spectra and lists of events share it."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, islice

import numpy as np
import pyarrow as pa
import pyarrow.csv

from bumpscope.errors import InputError
from bumpscope.io.sources import as_text
from bumpscope.io.text.numerals import BLANKS, is_number
from bumpscope.names import MAX_NAME_LENGTH

MAX_COLUMNS = 10_000
MAX_LINE_LENGTH = 2**20
LINE_TOO_LONG = f"a line may be at most {MAX_LINE_LENGTH // 2**20} MB long"

# In order of precedence: a comma that does no better than another delimiter is a decimal mark.
_DELIMITERS = ("\t", ";", "|", " ", ",")
_SAMPLE_LINES = 200
_COMMENT = ("#", "%", "//", "```")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?]|#+[,;\t])")
_BEGINS_NUMBER = np.isin(np.arange(256), list(b"+-.0123456789"))
# A comment, a row of totals, or one without contents.
_NO_ROW = (
    rb'(?i)\n[ \t"]*(?:(?:#(?!N/A|[A-Z/0]+[!?]|#+[,;\t])|%%|//|```|(?:total|sum)[ :"]*(?=[\n%s])).*'
    rb'|[ \t"%s]*(?=\n))'
)
# Spaces part the cells of a header, but not inside quotes, nor a name from its unit.
_SPACED_CELL = re.compile(r'"([^"]*)"|(\S+(?: [\[(]\S*[\])](?!\S))?)')
# A comment, or a whole cell in quotes.
_QUOTED = re.compile(rb'(?m)^[ \t]*#[^\r\n]*|(?<![^\s,;|\xbf])"(?:[^"]++|"")*+"(?![^\s,;|])')
# Control characters stand in for the line breaks inside a cell.
_FOLD, _UNFOLD = bytes.maketrans(b"\n\r", b"\1\2"), bytes.maketrans(b"\1\2", b"\n\r")


def folded(block: bytes) -> bytes:
    """With each row on one line, though a quoted cell has several. `Rows` unfolds those."""
    if b'"' not in block:
        return block
    codes = np.frombuffer(block, np.uint8)
    # Searching is slow, and needless if every line closes its quotes.
    quotes, ends = np.flatnonzero(codes == ord('"')), np.flatnonzero((codes == 10) | (codes == 13))
    if not (np.searchsorted(quotes, ends) % 2).any():
        return block
    return _QUOTED.sub(lambda cell: cell[0].translate(_FOLD), block)


@dataclass(frozen=True)
class Layout:
    """`header` is None where the columns have no names. Rows begin at line `start`, from 0.

    `units` come from a row of them below the header. `padded` rows end in further, empty cells.
    """

    delimiter: str
    header: tuple[str, ...] | None
    width: int
    start: int
    units: tuple[str, ...] = ()
    padded: bool = False


class Rows:
    """The rows in a `folded` block of lines, the first of which is line `first` from 0.

    `lines` has the number of each row's line, from 1, and the next block begins at line `end`.
    """

    def __init__(self, block: bytes, layout: Layout, first: int) -> None:
        self._layout, mark = layout, re.escape(layout.delimiter.encode())
        if b"\r" in block:
            block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        block = b"\n" + block.removesuffix(b"\n") + b"\n"
        if layout.delimiter == " " and any(gap in block for gap in (b"  ", b"\t", b" \n", b"\n ")):
            block = b"\n".join(b" ".join(line.split()) for line in block.split(b"\n"))
        elif layout.delimiter != " " and b'"' in block:
            block = re.sub(rb'(?<=[\n%s]) +"' % mark, b'"', block)
        # Searching every line is slow, and needless if each begins with a number.
        if not _BEGINS_NUMBER[_first_bytes(block)].all():
            block = re.sub(_NO_ROW % (mark, mark), b"\n", block)
        if layout.padded:
            cell = rb'(?:"[^"\n]*"|[^"\n%s])*+' % mark
            row = rb'(\n(?:%s%s){%d}%s)[ "%s]+(?=\n)' % (cell, mark, layout.width - 1, cell, mark)
            block = re.sub(row, rb"\1", block)
        starts = _first_bytes(block)
        spans, self._has_breaks = np.ones(len(starts), int), b"\1" in block or b"\2" in block
        if self._has_breaks:
            spans += [line.count(b"\1") for line in block.split(b"\n")[1:-1]]
        self.lines = (first + 1 + np.cumsum(spans) - spans)[starts != 10]
        self.end = first + int(spans.sum())
        self._block = block.translate(_UNFOLD) if self._has_breaks else block

    def cells(self, places: Sequence[int] | None = None) -> list[list[str]]:
        """These columns, or all, as text."""
        if not len(self.lines):
            raise InputError("it holds no table of numbers")
        places = range(self._layout.width) if places is None else places
        self._block = as_text(self._block).encode()
        try:
            columns = self.read(places, [False] * len(places), ".")
        except pa.ArrowInvalid as error:
            # Arrow's message quotes the row, which may be blinded.
            if not (
                found := re.search(r"Row #(\d+): Expected (\d+) columns, got (\d+)", str(error))
            ):
                raise InputError(f"{LINE_TOO_LONG}, and must close its quotes") from None
            row, width, cells = map(int, found.groups())
            line = self.lines[row - 1]
            raise InputError(f"line {line} has {cells} of the table's {width} cells") from None
        return [list(map(str.strip, column.to_pylist())) for column in columns]

    def read(self, places: Sequence[int], numeric: Sequence[bool], decimal: str) -> list[pa.Array]:
        names = list(map(str, places))
        types = [pa.float64() if each else pa.string() for each in numeric]
        # Arrow's threads release their input late, which aborts an exit if Python owns it.
        own = pa.allocate_buffer(len(self._block))
        memoryview(own).cast("B")[:] = self._block
        table = pyarrow.csv.read_csv(
            pa.BufferReader(own),
            # Only one thread knows the number of a faulty row.
            pyarrow.csv.ReadOptions(
                column_names=list(map(str, range(self._layout.width))), use_threads=any(numeric)
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._layout.delimiter, newlines_in_values=self._has_breaks
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict(zip(names, types, strict=True)),
                include_columns=names,
                null_values=BLANKS,
                decimal_point=decimal,
            ),
        )
        if table.num_rows != len(self.lines):
            raise InputError("a line does not close its quotes")
        return [column.combine_chunks() for column in table.columns]


def _first_bytes(block: bytes) -> np.ndarray:
    codes = np.frombuffer(block, np.uint8)
    return codes[1:][codes[:-1] == 10]


def split(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    """The cells of lines that are only looked at, such as titles, one line at a time."""
    for line in lines:
        if delimiter == " ":
            yield [quoted or bare for quoted, bare in _SPACED_CELL.findall(line)]
        elif '"' in line and len(line) < csv.field_size_limit():
            yield next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        else:
            yield line.split(delimiter)


def find_layout(lines: Sequence[str]) -> Layout:
    """Find the delimiter, the header and the first row, below any titles and comments."""
    filled = (at for at, line in enumerate(lines) if line.strip() and not _is_comment(line))
    places = list(islice(filled, _SAMPLE_LINES))
    sample = [lines[at] for at in places]
    if any(len(line) > MAX_LINE_LENGTH for line in sample):
        raise InputError(LINE_TOO_LONG)
    probe = sample[:: len(sample) // 5 + 1] + sample[-2:]
    scores = [sum(_score(cells, mark) for cells in split(probe, mark)) for mark in _DELIMITERS]
    if max(scores) <= 0:
        raise InputError("it holds no table of numbers")
    delimiter = _DELIMITERS[scores.index(max(scores))]
    rows = list(split(sample, delimiter))
    if max(map(len, rows)) > MAX_COLUMNS:
        raise InputError(f"a table may have at most {MAX_COLUMNS:,} columns")
    body = [row for row in rows[len(rows) // 2 :: len(rows) // 16 + 1] if _count_numbers(row)]
    body = body or [row for row in rows if _count_numbers(row)]
    width = Counter(map(len, body)).most_common(1)[0][0]
    first = _first_row(rows, [row for row in body if len(row) == width])
    header, width, units = _find_header(lines[: places[first]], delimiter, width, rows[first:])
    if delimiter == "," and header is None and first and _is_one_column(sample[first - 1 :]):
        return Layout(";", (sample[first - 1].strip(),), 1, places[first])
    return Layout(
        delimiter, header, width, places[first], units, max(map(len, rows[first:])) > width
    )


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith(_COMMENT) and not _SPREADSHEET_ERROR.match(line)


def _count_numbers(cells: Sequence[str]) -> int:
    return sum(map(is_number, cells[:200]))


def _score(cells: Sequence[str], delimiter: str) -> int:
    """Spaces that only pad another delimiter leave it behind as a cell."""
    if delimiter == ",":  # In `856,2 552,4` the space groups no thousands.
        cells = [*(cell for cell in cells[:-1] if " " not in cell.strip()), cells[-1]]
    return _count_numbers(cells) - sum(cell in (",", ";", "|") for cell in cells[:200])


def _is_one_column(lines: Sequence[str]) -> bool:
    """One name above numbers such as 91,5, whose whole parts, unlike bins, are in no order."""
    name, *cells = map(str.strip, lines)
    number = re.compile(r"-?\d{1,18}(,\d+([eE][-+]\d+)?)?")
    if "," in name or not all(map(number.fullmatch, cells)):
        return False
    wholes = [int(cell.partition(",")[0]) for cell in cells]
    return wholes not in (sorted(wholes), sorted(wholes, reverse=True))


def _first_row(rows: Sequence[Sequence[str]], body: Sequence[Sequence[str]]) -> int:
    """A title may hold a number. A faulty first row must be refused, not taken for a title."""
    numeric = [any(map(is_number, column)) for column in zip(*body, strict=True)]

    def numbers_and_words(row: Sequence[str]) -> tuple[int, int]:
        filled = [cell for cell in compress(row, numeric) if cell.strip() not in BLANKS]
        numbers = sum(map(is_number, filled))
        return numbers, len(filled) - numbers

    def is_sound(row: Sequence[str]) -> bool:
        numbers, words = numbers_and_words(row)
        return len(row) == len(numeric) and not words and 2 * numbers > sum(numeric)

    first = next((at for at, row in enumerate(rows) if is_sound(row)), rows.index(body[0]))
    while first:
        numbers, words = numbers_and_words(rows[first - 1])
        full = len(rows[first - 1]) == len(numeric)
        if not (
            (numbers >= 2 or (numbers and words <= 1)) if full else (numbers >= 2 and not words)
        ):
            break
        first -= 1
    # pandas heads columns that have no names with their numbers.
    numbered = [*map(str, range(len(numeric)))]
    if len(numeric) > 2 and rows[first] == numbered and rows[first + 1 :][:1]:
        first += rows[first + 1][0] != "1" or len(numeric) > 3
    return first


def _find_header(
    above: Sequence[str], delimiter: str, width: int, rows: Sequence[Sequence[str]]
) -> tuple[tuple[str, ...] | None, int, tuple[str, ...]]:
    """The nearest line above the rows that has a name for each column; the width; the units."""
    used = max(at + 1 for row in rows for at, cell in enumerate(row) if cell.strip() or not at)
    used = min(used, width)
    units: tuple[str, ...] = ()
    for line in reversed(above[-20:]):
        if line.startswith("#:") or len(line) > MAX_LINE_LENGTH:
            break
        line = re.sub("[\1\2]+", " ", line)
        text = re.sub(r"(?i)^\s*(?:#+|%+|//)\s*(?:columns?\s*:\s*)?", "", line)
        for mark in dict.fromkeys([delimiter, *_DELIMITERS] if text != line else [delimiter]):
            cells = [cell.strip()[:MAX_NAME_LENGTH] for cell in next(split([text], mark))]
            while len(cells) > used and not cells[-1]:
                cells.pop()
            if len(cells) == width - 1 and _counts_rows([row[0] for row in rows]):
                cells.insert(0, "")  # R and pandas leave the index without a name.
            if not used <= len(cells) <= width or 2 * sum(map(bool, cells)) < len(cells):
                continue
            if not units and all(map(_is_unit, cells)) and text == line:
                units = tuple(cell.strip("[]()-=:") for cell in cells)
                continue
            return tuple(cells), len(cells), units
    return None, used, ()


def _is_unit(cell: str) -> bool:
    return re.fullmatch(r"(?i)|\[.*\]|\(.*\)|[kmgt]?ev(/c\S*)?|events|rad|[-=:]+", cell) is not None


def _counts_rows(cells: Sequence[str]) -> bool:
    return [cell.strip() for cell in cells[:3]] in (["0", "1", "2"], ["1", "2", "3"])
