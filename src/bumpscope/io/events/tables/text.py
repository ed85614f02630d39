"""Events in text tables, compressed or not."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from bumpscope.errors import InputError
from bumpscope.io.events.tables.table import Batch, EventTable, as_column
from bumpscope.io.sources import Source, as_text
from bumpscope.io.text.delimited import LINE_TOO_LONG, MAX_LINE_LENGTH, Rows, find_layout, folded
from bumpscope.io.text.numerals import BLANKS, find_decimal, is_numeric, parse_numbers
from bumpscope.names import listing

#: The types of whole numbers, from the narrowest.
WHOLE_TYPES = (pa.int64(), pa.uint64(), pa.decimal128(38))

_BLOCK_BYTES = 8 * 2**20
_JETS = " ".join(f"jet{n}_pt jet{n}_eta jet{n}_phi jet{n}_btag" for n in (1, 2, 3, 4))
# Baldi, Sadowski and Whiteson's sets are published without a header, in NumPy's default format.
_UCI = {
    "HIGGS": f"label lepton_pt lepton_eta lepton_phi met met_phi {_JETS} "
    "m_jj m_jjj m_lv m_jlv m_bb m_wbb m_wwbb",
    "SUSY": "label lep1_pt lep1_eta lep1_phi lep2_pt lep2_eta lep2_phi met met_phi met_rel "
    "axial_met M_R M_TR_2 R MT2 S_R M_Delta_R dPhi_r_b cos_theta_r1",
}


def text_table(source: Source, decimal: str | None = None) -> EventTable:
    if not source.path.is_file():
        raise InputError("events are read from a file, not from a pipe or a device")
    lines = list(map(as_text, next(_blocks(source, 2 * MAX_LINE_LENGTH)).splitlines()[:2000]))
    layout = find_layout(lines)
    cells = Rows("\n".join(lines[layout.start :][:500]).encode(), layout, layout.start).cells()
    mark, notes = find_decimal(cells, layout.delimiter, decimal), list[str]()
    header = layout.header or _published_names(source, cells, notes) or ("",) * layout.width
    titles = [name or f"column_{place}" for place, name in enumerate(header, 1)]
    if layout.header and not layout.header[0]:
        titles[0] = "index"
    if repeated := [name for name, count in Counter(titles).items() if count > 1]:
        raise InputError(f"more than one column is named {listing(repeated)}")
    numeric = {name: is_numeric(column) for name, column in zip(titles, cells, strict=True)}

    def read(names: Sequence[str], _: int) -> Iterator[Batch]:
        line = skip = layout.start
        places = {name: titles.index(name) for name in names}
        for number, block in enumerate(_blocks(source, _BLOCK_BYTES)):
            if number == 0:
                block = block.removeprefix(b"\xef\xbb\xbf")
                block = re.split(rb"\r\n|\r|\n", block, maxsplit=skip)[-1] if skip else block
            rows = Rows(block, layout, line)
            if len(rows.lines):
                yield _columns(rows, places, [numeric[name] for name in names], mark)
            line = rows.end

    kinds = {name: "number" if numeric[name] else "text" for name in titles}
    return EventTable(kinds, read, None, notes, [name for name in titles if numeric[name]])


def _blocks(source: Source, size: int) -> Iterator[bytes]:
    """Whole rows, about `size` bytes at a time."""
    with source.open() as stream:
        rest = b""
        while len(block := stream.read(size)) == size:
            # The end may lie inside a cell of several lines, so some lines wait for the next block.
            block, stop = folded(rest + block), -size // 8
            if not (end := block.rfind(b"\n", 0, stop) + 1 or block.rfind(b"\r", 0, stop) + 1):
                raise InputError(LINE_TOO_LONG)
            yield block[:end]
            rest = block[end:]
        yield folded(rest + block)


def _columns(rows: Rows, places: dict[str, int], numeric: list[bool], decimal: str) -> Batch:
    try:
        arrays = rows.read(list(places.values()), numeric, decimal)
    except pa.ArrowInvalid:  # Grouped digits, words for truth, or a fault that needs naming.
        arrays, texts = [], rows.cells(list(places.values()))
        for name, is_number, cells in zip(places, numeric, texts, strict=True):
            arrays.append(_parsed(cells, decimal, name, rows) if is_number else pa.array(cells))
    pairs = zip(places, arrays, strict=True)
    return {name: _exact(array, rows, places[name]) for name, array in pairs}


def _parsed(cells: list[str], decimal: str, name: str, rows: Rows) -> pa.Array:
    numbers, blank, faults = parse_numbers(cells, decimal, name, rows.lines)
    if faults:
        raise InputError(next(iter(faults.values())))
    return pa.array(numbers, mask=blank)


def _exact(array: pa.Array, rows: Rows, place: int) -> pa.Array:
    """A double rounds whole numbers above 2⁵³, such as some event numbers."""
    if array.type == pa.float64() and (np.abs(np.asarray(as_column(array))) >= 2**53).any():
        (cells,) = rows.cells([place])
        for kind in WHOLE_TYPES:
            with suppress(ValueError, OverflowError):
                return pa.array([None if cell in BLANKS else int(cell) for cell in cells], kind)
    return array


def _published_names(source: Source, cells: list[list[str]], notes: list[str]) -> list[str] | None:
    for data_set, names in _UCI.items():
        if len(cells) != len(names.split()):
            continue
        labelled = all(re.fullmatch(r"[01]([.,]0*(e\+00)?)?", cell, re.I) for cell in cells[0])
        published = cells[0][0].endswith("000000000000000000e+00")
        if labelled and (published or data_set in source.path.name.upper()):
            notes.append(f"Named the columns as in UCI's {data_set}, whose layout it has.")
            return names.split()
    return None
