"""A spectrum kept as a table, in Parquet or in memory, with a row for each bin."""

from dataclasses import replace

import numpy as np

from bumpscope.errors import InputError
from bumpscope.io.events.tables.stream import open_table
from bumpscope.io.sources import Source
from bumpscope.io.spectra.formats.column_roles import TitledColumn
from bumpscope.io.spectra.formats.columns import list_in_columns, not_a_spectrum
from bumpscope.io.spectra.series import Entry
from bumpscope.spectrum import MAX_BINS


def list_spectra(source: Source) -> list[Entry]:
    table = open_table(replace(source, part=None))
    names = [name for name, kind in table.kinds.items() if kind == "number"]
    if (table.rows or 0) > MAX_BINS:
        raise not_a_spectrum(names, f"it has more rows than the {MAX_BINS:,} bins of a spectrum")

    chunks = list(table.chunks(names)) if names else []
    if not chunks:
        raise InputError("it holds no numbers")
    columns = (np.hstack([np.asarray(chunk[name], float) for chunk in chunks]) for name in names)
    return list_in_columns(list(map(TitledColumn, names, columns)))
