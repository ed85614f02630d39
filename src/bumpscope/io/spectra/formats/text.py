"""Spectra in text tables: plain columns, and HEPData's CSV with a block for each variable."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise, takewhile, zip_longest

import numpy as np

from bumpscope.arrays import IntArray
from bumpscope.errors import InputError
from bumpscope.io.spectra.formats.column_roles import TitledColumn, names_counts, role_of
from bumpscope.io.spectra.formats.columns import list_in_columns, not_a_spectrum
from bumpscope.io.spectra.series import Entry, told_apart
from bumpscope.io.text.delimited import Layout, Rows, find_layout, folded
from bumpscope.io.text.numerals import INTERVAL, find_decimal, is_number, parse_numbers
from bumpscope.spectrum import MAX_BINS

MAX_BLOCKS = 2000
MAX_LINES = 10 * MAX_BINS

# So many rows are enough to see that a long table lists events.
_GLANCE = 1000
_EDGES = ("low", "high")
_METADATA = ("#:", '"#:')
_PLUS_MINUS = re.compile(r"\s*(?:±|\+/-|\+-|\\pm)\s*")
_TOO_LONG = f"it has more rows than the {MAX_BINS:,} bins that a spectrum may have"


def list_spectra(text: str, decimal: str | None) -> list[Entry]:
    if max(text.count("\n"), text.count("\r")) > MAX_LINES:
        raise not_a_spectrum((), _TOO_LONG)
    if "#:" not in text:
        return _list_in_table(folded(text.encode()).decode().splitlines(), 0, decimal, False)
    blocks, lines = [], _with_prose_marked(text.splitlines())
    if len(starts := _block_starts(lines)) > MAX_BLOCKS:
        raise InputError(f"a HEPData table may have at most {MAX_BLOCKS:,} dependent variables")
    for start, stop in pairwise([*starts, len(lines)]):
        block = lines[start:stop]
        metadata = list(takewhile(_is_metadata, block))
        block[: len(metadata)] = ["#:"] * len(metadata)
        if any(re.match(r'\s*"?[-+.\d]', line) for line in block):
            blocks.append(
                (_list_in_table(block, start, decimal, hepdata=True), _qualifiers(metadata))
            )
    return told_apart(blocks)


def _is_metadata(line: str) -> bool:
    return line.startswith(_METADATA)


def _with_prose_marked(lines: list[str]) -> list[str]:
    """Of a description or a licence that runs over several lines, HEPData marks only the first."""
    marked = [at for at, line in enumerate(lines) if line.startswith(_METADATA)]
    for above, below in pairwise(marked):
        if re.match(r'"?#: (data_file|keyword .*):', lines[below]):
            lines[above + 1 : below] = ["#: prose:"] * (below - above - 1)
    return lines


def _block_starts(lines: Sequence[str]) -> list[int]:
    """A block begins with its qualifiers or, if it has none, with the header again."""
    header = next((line for line in lines if line and not line.startswith(("#", '"#'))), "")
    # A spreadsheet may have saved it with another delimiter.
    openings = (*_METADATA, "".join(re.split(r"([,;\t|])", header)[:2]) or "#:")
    found = (at for at, line in enumerate(lines) if line.startswith(openings))
    return [0, *(at for at in found if at and not _is_metadata(lines[at - 1]))]


def _qualifiers(metadata: Sequence[str]) -> list[str]:
    lines = [line for line in metadata if not re.match(r'"?#: (\w+|keyword \w+):', line)]
    cells = ([cell.strip('" ') for cell in re.split(r"[,;\t|]+", line)] for line in lines)
    return [f"{name[2:].strip()} = {','.join(filter(None, value))}" for name, *value in cells]


def _list_in_table(
    lines: list[str], offset: int, decimal: str | None, hepdata: bool
) -> list[Entry]:
    layout = find_layout(lines)
    body, first = lines[layout.start :], offset + layout.start
    if len(body) > 5 * _GLANCE and layout.width > 4:
        list_in_columns(_columns(layout, body[:_GLANCE], first, decimal), hepdata)
    if len(body) > 3 * MAX_BINS:
        raise not_a_spectrum(layout.header or (), _TOO_LONG)
    return list_in_columns(_columns(layout, body, first, decimal), hepdata)


def _columns(
    layout: Layout, lines: list[str], first: int, decimal: str | None
) -> list[TitledColumn]:
    names = [
        f"{name} [{unit}]" if unit else name
        for name, unit in zip_longest(
            layout.header or [""] * layout.width, layout.units[: layout.width]
        )
    ]
    rows = Rows("\n".join(lines).encode(), layout, first)
    if decimal != "," and len(rows.lines) > _GLANCE:
        with suppress(ValueError):  # Bare numbers, without a point that could group thousands.
            arrays = rows.read(range(layout.width), [True] * layout.width, ".")
            sample = Rows("\n".join(lines[:_GLANCE]).encode(), layout, first).cells()
            bare = not any(array.null_count for array in arrays)
            if bare and find_decimal(sample, layout.delimiter, decimal) == ".":
                return [
                    TitledColumn(name, np.asarray(np.from_dlpack(array), float))
                    for name, array in zip(names, arrays, strict=True)
                ]
    mark = find_decimal(cells := rows.cells(), layout.delimiter, decimal)
    columns = []
    for place, (name, column) in enumerate(zip(names, cells, strict=True), 1):
        parts = {name: column}
        if place <= 2 and all(map(INTERVAL.fullmatch, column)):  # 100-102, or pandas' (100, 102].
            pairs = [match.groups() for match in map(INTERVAL.fullmatch, column) if match]
            parts = {f"{edge} {name}": [p[at] for p in pairs] for at, edge in enumerate(_EDGES)}
        elif _PLUS_MINUS.search(" ".join(column)):  # ±12, or 150 ± 12.
            halves = [[*_PLUS_MINUS.split(cell, 1), ""] for cell in column]
            values, errors = ([each[at] for each in halves] for at in (0, 1))
            parts = {name: values} if role_of(name) == "value" and any(values) else {}
            parts[name if role_of(name) == "error" else f"{name} error"] = errors
        for title, part in parts.items():
            # Spoilt counts or errors must be refused, and not passed over.
            needed = names_counts(title) or role_of(title) in ("error", "variance")
            if needed or any(is_number(cell.rstrip("% ")) for cell in part):
                columns.append(_column(title, part, mark, place, rows.lines))
    return columns


def _column(name: str, cells: list[str], decimal: str, place: int, lines: IntArray) -> TitledColumn:
    percent = "%" in "".join(cells) and np.array([cell.endswith("%") for cell in cells])
    bare = [cell.removesuffix("%") for cell in cells] if np.any(percent) else cells
    return TitledColumn(
        name, *parse_numbers(bare, decimal, name or f"column {place}", lines), percent
    )
