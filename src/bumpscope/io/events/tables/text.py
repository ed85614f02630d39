"""Events in text tables, compressed or not."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from bumpscope.errors import InputError
from bumpscope.expressions.columns import Chunk
from bumpscope.io.events.tables.arrow import as_column
from bumpscope.io.sources import Source, as_text
from bumpscope.io.text.delimited import LINE_TOO_LONG, MAX_LINE_LENGTH, Rows, find_layout
from bumpscope.io.text.numerals import find_decimal, is_numeric, parse_numbers
from bumpscope.names import listing

_BLOCK_BYTES = 8 * 2**20
_JETS = " ".join(f"jet{n}_pt jet{n}_eta jet{n}_phi jet{n}_btag" for n in (1, 2, 3, 4))
# Baldi, Sadowski and Whiteson's sets are published without a header, in NumPy's default format.
_UCI = {
    "HIGGS": f"label lepton_pt lepton_eta lepton_phi met met_phi {_JETS} "
    "m_jj m_jjj m_lv m_jlv m_bb m_wbb m_wwbb",
    "SUSY": "label lep1_pt lep1_eta lep1_phi lep2_pt lep2_eta lep2_phi met met_phi met_rel "
    "axial_met M_R M_TR_2 R MT2 S_R M_Delta_R dPhi_r_b cos_theta_r1",
}


class TextTable:
    rows = None

    def __init__(self, source: Source, decimal: str | None = None) -> None:
        if not source.path.is_file():
            raise InputError("events are read from a file, not from a pipe or a device")
        self.source = source
        self.notes: list[str] = []
        head = next(self._blocks(MAX_LINE_LENGTH), b"").splitlines()[:2000]
        lines = [as_text(line) for line in head]
        self._layout = layout = find_layout(lines)
        cells = Rows("\n".join(lines[layout.start :][:500]).encode(), layout, layout.start).cells()
        self._decimal = find_decimal(cells, layout.delimiter, decimal)
        names = layout.header or self._published_names(cells) or ("",) * layout.width
        self._names = [name or f"column_{place}" for place, name in enumerate(names, 1)]
        if layout.header and not layout.header[0]:
            self._names[0] = "index"
        if repeated := [name for name, count in Counter(self._names).items() if count > 1]:
            raise InputError(f"more than one column is named {listing(repeated)}")
        self.kinds = {
            name: "number" if is_numeric(column) else "text"
            for name, column in zip(self._names, cells, strict=True)
        }

    def chunks(self, names: Sequence[str]) -> Iterator[Chunk]:
        line = skip = self._layout.start
        for number, block in enumerate(self._blocks(_BLOCK_BYTES)):
            if number == 0:
                block = block.removeprefix(b"\xef\xbb\xbf")
                block = re.split(rb"\r\n|\r|\n", block, maxsplit=skip)[-1] if skip else block
            rows = Rows(block, self._layout, line)
            if len(rows.lines):
                yield self._columns(rows, names)
            line = rows.end

    def _blocks(self, size: int) -> Iterator[bytes]:
        """Whole lines, about `size` bytes at a time."""
        with self.source.open() as stream:
            rest = b""
            while block := stream.read(size):
                if len(block) < size:
                    rest += block
                    continue
                end = block.rfind(b"\n") + 1 or block.rfind(b"\r") + 1
                if not end:
                    raise InputError(LINE_TOO_LONG)
                yield b"".join([rest, memoryview(block)[:end]])
                rest = block[end:]
            if rest:
                yield rest

    def _columns(self, rows: Rows, names: Sequence[str]) -> Chunk:
        places = [self._names.index(name) for name in names]
        numeric = [self.kinds[name] == "number" for name in names]
        try:
            arrays = rows.read(places, numeric, self._decimal)
            return dict(zip(names, map(as_column, arrays), strict=True))
        except pa.ArrowInvalid:  # Grouped digits, words for truth, or a fault that needs naming.
            chunk = {}
        for name, is_number, cells in zip(names, numeric, rows.cells(places), strict=True):
            if not is_number:
                chunk[name] = np.array(cells, str)
                continue
            chunk[name], _, faults = parse_numbers(cells, self._decimal, name, rows.lines)
            if faults:
                raise InputError(next(iter(faults.values())))
        return chunk

    def _published_names(self, cells: Sequence[Sequence[str]]) -> list[str] | None:
        for data_set, names in _UCI.items():
            if len(cells) != len(names.split()):
                continue
            labelled = all(
                re.fullmatch(r"\s*[01]([.,]0*(e\+00)?)?\s*", cell, re.I) for cell in cells[0]
            )
            published = cells[0][0].endswith("000000000000000000e+00")
            if labelled and (published or data_set in self.source.path.name.upper()):
                self.notes.append(f"Named the columns as in UCI's {data_set}, whose layout it has.")
                return names.split()
        return None
