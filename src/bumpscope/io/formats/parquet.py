"""A spectrum kept as a Parquet table with a row for each bin."""

from functools import partial

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.io.formats.column_roles import Column
from bumpscope.io.formats.columns import list_in_columns, not_a_spectrum
from bumpscope.io.series import Entry
from bumpscope.io.sources import Source
from bumpscope.io.tables.parquet import ParquetTable
from bumpscope.spectrum import MAX_BINS


def list_spectra(source: Source) -> list[Entry]:
    table = ParquetTable(source)
    names = [name for name, kind in table.kinds.items() if kind == "number"]
    if table.rows > MAX_BINS:
        raise not_a_spectrum(names, f"it has more rows than the {MAX_BINS:,} bins of a spectrum")

    def read(name: str) -> tuple[FloatArray, BoolArray]:
        parts = [np.asarray(chunk[name], float) for chunk in table.chunks([name])]
        return np.concatenate([np.empty(0), *parts]), np.zeros(table.rows, bool)

    plain = np.zeros(table.rows, bool)
    return list_in_columns([Column(name, partial(read, name), plain) for name in names])
