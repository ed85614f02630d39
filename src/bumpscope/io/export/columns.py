"""A spectrum as a CSV file, which `read_spectrum` reads back."""

import csv

from bumpscope.io.atomic import atomic_path
from bumpscope.io.export.result import Export
from bumpscope.io.sources import PathName
from bumpscope.spectrum import Spectrum


def export_columns(path: PathName, spectrum: Spectrum) -> Export:
    unit = f" [{spectrum.unit}]" if spectrum.unit else ""
    columns = {f"low{unit}": spectrum.edges[:-1], f"high{unit}": spectrum.edges[1:]}
    columns["events"] = spectrum.values()
    if spectrum.has_variances:
        columns["variance"] = spectrum.variances()
    if spectrum.vetoed.any():
        columns["vetoed"] = spectrum.vetoed.astype(int)
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    with atomic_path(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([columns, *rows])
    return Export("validate and inject", (str(path),), notes=spectrum.notes)
