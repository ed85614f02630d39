"""Spectra in text tables: plain columns, and HEPData's CSV with a block for each variable."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise, takewhile, zip_longest

import numpy as np

from bumpscope.errors import InputError
from bumpscope.io.delimited import Layout, find_layout, split
from bumpscope.io.formats.column_roles import Column, names_counts
from bumpscope.io.formats.columns import list_in_columns, not_a_spectrum
from bumpscope.io.numerals import INTERVAL, find_decimal, is_numeric, parse_numbers
from bumpscope.io.series import Entry
from bumpscope.spectrum import MAX_BINS

MAX_BLOCKS = 2000
MAX_LINES = 10 * MAX_BINS

# So many rows are enough to see that a long table lists events.
_GLANCE = 1000
_METADATA = ("#:", '"#:')
_TOO_LONG = f"it has more rows than the {MAX_BINS:,} bins that a spectrum may have"


def list_spectra(text: str, decimal: str | None) -> list[Entry]:
    if max(text.count("\n"), text.count("\r")) > MAX_LINES:
        raise not_a_spectrum((), _TOO_LONG)
    lines = text.splitlines()
    if "#:" not in text:
        return _list_in_table(lines, 0, decimal, hepdata=False)
    blocks, lines = [], _with_prose_marked(lines)
    if len(starts := _block_starts(lines)) > MAX_BLOCKS:
        raise InputError(f"a HEPData table may have at most {MAX_BLOCKS:,} dependent variables")
    for start, stop in pairwise([*starts, len(lines)]):
        block = lines[start:stop]
        metadata = list(takewhile(_is_metadata, block))
        block[: len(metadata)] = ["#:"] * len(metadata)
        if any(re.match(r'\s*"?[-+.\d]', line) for line in block):
            blocks.append((_list_in_table(block, start, decimal, hepdata=True), metadata))
    repeats = Counter(entry.name for entries, _ in blocks for entry in entries)
    shared = Counter(line for _, metadata in blocks for line in set(metadata))
    named = []
    for number, (entries, metadata) in enumerate(blocks, 1):
        own = _qualifiers([line for line in metadata if shared[line] < len(blocks)]) or number
        named += [
            replace(each, name=f"{each.name} ({own})") if repeats[each.name] > 1 else each
            for each in entries
        ]
    return named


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
    openings = (*_METADATA, "".join(header.partition(",")[:2]) or "#:")
    found = (at for at, line in enumerate(lines) if line.startswith(openings))
    return [0, *(at for at in found if at and not _is_metadata(lines[at - 1]))]


def _qualifiers(metadata: Sequence[str]) -> str:
    lines = [line for line in metadata if not re.match(r'"?#: (\w+|keyword \w+):', line)]
    cells = ([cell for cell in row if cell] for row in split(lines, ","))
    return ", ".join(f"{name[2:].strip()} = {','.join(value)}" for name, *value in cells)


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


def _columns(layout: Layout, lines: list[str], first: int, decimal: str | None) -> list[Column]:
    names = [
        f"{name} [{unit}]" if unit else name
        for name, unit in zip_longest(
            layout.header or [""] * layout.width, layout.units[: layout.width]
        )
    ]
    try:
        return _regular_columns(names, layout, lines, decimal)
    except ValueError:
        return _any_columns(names, layout, lines, first, decimal)


def _regular_columns(
    names: list[str], layout: Layout, lines: list[str], decimal: str | None
) -> list[Column]:
    """NumPy is fast, but takes only bare numbers, and cannot name the line of a fault."""
    _, sample = layout.rows(lines[:: len(lines) // _GLANCE + 1], 0)
    if (
        not sample
        or find_decimal(list(zip(*sample, strict=True)), layout.delimiter, decimal) != "."
    ):
        raise ValueError
    table = np.loadtxt(lines, delimiter=layout.delimiter.strip(" ") or None, comments=None, ndmin=2)
    return [Column.of(name, numbers) for name, numbers in zip(names, table.T, strict=True)]


def _any_columns(
    names: list[str], layout: Layout, lines: list[str], first: int, decimal: str | None
) -> list[Column]:
    numbers, rows = layout.rows(lines, first)
    if not rows:
        raise InputError("it holds no table of numbers")
    cells = list(zip(*rows, strict=True))
    mark = find_decimal(cells, layout.delimiter, decimal)
    columns = []
    for place, (name, column) in enumerate(zip(names, cells, strict=True), 1):
        if place <= 2 and all(map(INTERVAL.fullmatch, column)):
            columns += _interval_columns(name, column, mark, numbers)
            continue
        percent, joined = np.zeros(len(rows), bool), "".join(column)
        if "%" in joined:
            percent = np.array([cell.strip().endswith("%") for cell in column])
            column = tuple(cell.strip().removesuffix("%") for cell in column)
        # Spoilt counts must be refused, and not passed over for the next column.
        if names_counts(name) or (is_numeric(column) and joined.strip()):
            read = partial(parse_numbers, column, mark, name or f"column {place}", numbers)
            columns.append(Column(name, read, percent))
    return columns


def _interval_columns(
    name: str, cells: Sequence[str], decimal: str, lines: list[int]
) -> list[Column]:
    """Bins written as 100-102, or as pandas' (100, 102]."""
    pairs = [match.groups() for match in map(INTERVAL.fullmatch, cells) if match]
    return [
        Column.of(f"{edge} {name}", parse_numbers(edges, decimal, name, lines)[0])
        for edge, edges in zip(("low", "high"), zip(*pairs, strict=True), strict=True)
    ]
