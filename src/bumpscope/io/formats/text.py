"""Spectra in text tables: plain columns, and HEPData's CSV with a block for each variable."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bumpscope.errors import InputError
from bumpscope.io.delimited import find_decimal, find_layout, is_numeric, parse_numbers, split
from bumpscope.io.formats.columns import Column, list_in_columns, not_a_spectrum
from bumpscope.io.series import Entry
from bumpscope.spectrum import MAX_BINS


def list_spectra(text: str, decimal: str | None) -> list[Entry]:
    lines = text.splitlines()
    if "#:" not in text:
        return _list_in_table(lines, 0, decimal, hepdata=False)
    marked = [line.lstrip('"').startswith("#:") for line in lines]
    starts = [0, *(at for at in range(1, len(lines)) if marked[at] and not marked[at - 1])]
    starts += [at for at in range(1, len(lines)) if _repeats_axis(lines, at, marked)]
    starts.sort()
    blocks = []
    for start, stop in zip(starts, [*starts[1:], len(lines)], strict=True):
        block = ["#:" if marked[at] else lines[at] for at in range(start, stop)]
        if any(re.match(r'\s*"?[-+.\d]', line) for line in block):
            notes = [line for line in lines[start:stop] if line.lstrip('"').startswith("#:")]
            blocks.append((_list_in_table(block, start, decimal, hepdata=True), notes))
    names = [entry.name for entries, _ in blocks for entry in entries]
    return [
        replace(entry, name=f"{entry.name} ({_qualifiers(notes, blocks) or number})")
        if names.count(entry.name) > 1
        else entry
        for number, (entries, notes) in enumerate(blocks, 1)
        for entry in entries
    ]


def _repeats_axis(lines: Sequence[str], at: int, marked: Sequence[bool]) -> bool:
    """A variable without qualifiers has only an empty line before its header."""
    return not lines[at - 1].strip() and not marked[at] and " LOW" in lines[at]


def _qualifiers(notes: Sequence[str], blocks: Sequence[tuple[object, Sequence[str]]]) -> str:
    """Those that tell a block from the others."""
    own = [
        note
        for note in notes
        if not re.match(r'"?#: (\w+|keyword \w+):', note)
        and not all(note in others for _, others in blocks)
    ]
    cells = ([cell for cell in row if cell] for row in split(own, ","))
    return ", ".join(f"{row[0].removeprefix('#:').strip()} = {row[-1]}" for row in cells)


def _list_in_table(
    lines: list[str], offset: int, decimal: str | None, hepdata: bool
) -> list[Entry]:
    layout = find_layout(lines)
    names = layout.header or ("",) * layout.width
    if len(lines) > 3 * MAX_BINS:
        raise not_a_spectrum(names, f"it has more rows than the {MAX_BINS:,} bins of a spectrum")
    numbers, rows = layout.rows(lines[layout.start :], offset + layout.start)
    if not rows:
        raise InputError("it holds no table of numbers")
    cells = list(zip(*rows, strict=True))
    mark = find_decimal(
        cells, layout.delimiter, decimal or ("." if hepdata and layout.delimiter == "," else None)
    )
    columns = []
    for place, (name, column) in enumerate(zip(names, cells, strict=True), 1):
        percent = np.zeros(len(rows), bool)
        if "%" in "".join(column):
            percent = np.array([cell.strip().endswith("%") for cell in column])
            column = tuple(cell.strip().removesuffix("%") for cell in column)
        read = partial(parse_numbers, column, mark, name or f"column {place}", numbers)
        if is_numeric(column) and "".join(column).strip():
            columns.append(Column(name, read, percent))
    return list_in_columns(columns, hepdata)
