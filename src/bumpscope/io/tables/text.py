"""Events in text tables, compressed or not."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from bumpscope.errors import InputError
from bumpscope.expressions.columns import Chunk
from bumpscope.io.delimited import LINE_TOO_LONG, MAX_LINE_LENGTH, find_layout
from bumpscope.io.numerals import BLANKS, find_decimal, is_numeric, parse_numbers
from bumpscope.io.sources import Source, as_text
from bumpscope.names import listing

_BLOCK_BYTES = 8 * 2**20
# Below this size, importing Arrow takes longer than parsing without it.
_SMALL_BYTES = 2**16
_COMMENT_LINE = re.compile(rb"(?:^|[\r\n]) *(?:#|%|//)")
_TOTAL_LINE = re.compile(rb'[\r\n][ "]*(?:total|sum)\b', re.I)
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
        _, rows = layout.rows(lines[layout.start :][:500], layout.start)
        if not (cells := list(zip(*rows, strict=True))):
            raise InputError("it holds no table of numbers")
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
        line, skip = self._layout.start, self._layout.start
        for number, block in enumerate(self._blocks(_BLOCK_BYTES)):
            if number == 0:
                block = block.removeprefix(b"\xef\xbb\xbf")
                block = re.split(rb"\r\n|\r|\n", block, maxsplit=skip)[-1] if skip else block
            chunk = self._parse_regular(block, names) if len(block) > _SMALL_BYTES else None
            yield chunk or self._parse_any(block, names, line)
            # NumPy counts several times faster than bytes.count.
            line += int(np.count_nonzero(np.frombuffer(block, np.uint8) == 10)) or block.count(
                b"\r"
            )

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

    def _parse_regular(self, block: bytes, names: Sequence[str]) -> Chunk | None:
        """Arrow is fast, but gives up on comments, empty rows and grouped digits."""
        import pyarrow as pa
        from pyarrow import csv

        from bumpscope.io.tables.arrow import as_column

        if any(mark in block for mark in (b"#", b"%", b"/")) and _COMMENT_LINE.search(block):
            return None
        if _TOTAL_LINE.search(block[-_SMALL_BYTES:]):
            return None
        if self._layout.delimiter == " " and (b"  " in block or b"\t" in block or b" \n" in block):
            block = b"\n".join([b" ".join(line.split()) for line in block.splitlines()])
        types = {
            name: pa.float64() if self.kinds[name] == "number" else pa.string() for name in names
        }
        # Arrow's threads release their input late, which aborts an exit if Python owns it.
        own = pa.allocate_buffer(len(block))
        memoryview(own).cast("B")[:] = block
        try:
            table = csv.read_csv(
                pa.BufferReader(own),
                csv.ReadOptions(column_names=self._names),
                csv.ParseOptions(delimiter=self._layout.delimiter),
                csv.ConvertOptions(
                    column_types=types,
                    include_columns=names,
                    null_values=BLANKS,
                    decimal_point=self._decimal,
                ),
            )
        except pa.ArrowInvalid:
            return None
        # Arrow takes a row of bare delimiters for an event whose values are all missing.
        doubtful = all(each.null_count or each.type == pa.string() for each in table.columns)
        if doubtful and self._layout.delimiter.encode() * (self._layout.width - 1) in block:
            return None
        return {name: as_column(table[name].combine_chunks()) for name in names}

    def _parse_any(self, block: bytes, names: Sequence[str], line: int) -> Chunk:
        numbers, rows = self._layout.rows(as_text(block).splitlines(), line)
        chunk = {}
        for name in names:
            place = self._names.index(name)
            cells = [row[place] for row in rows]
            if self.kinds[name] == "number":
                chunk[name] = parse_numbers(cells, self._decimal, name, numbers)[0]
            else:
                chunk[name] = np.array([cell.strip() for cell in cells], str)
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
