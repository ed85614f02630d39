"""Which format a file has, and which spectra it holds. Each reader is imported on use."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from bumpscope.errors import InputError
from bumpscope.io.sources import Source, as_text
from bumpscope.io.spectra.series import Entry

# A ROOT file's version follows, and uproot.update has left some below 0.
_MAGIC = {(b"root\0", b"root\xff"): "ROOT", (b"PAR1",): "Parquet", (b"PK\3\4",): "archive"}
DOCUMENTS = {".yaml": "YAML", ".yml": "YAML", ".json": "JSON", ".yoda": "YODA"}
_UNREAD = {
    (".xlsx", ".xls", ".ods"): "spreadsheets are not read; save the sheet as CSV",
    (".npy", ".npz"): "NumPy's files are not read; save the columns as CSV with numpy.savetxt",
    (".h5", ".hdf5", ".hdf"): "HDF5 is not read; convert it with pandas.read_hdf().to_parquet()",
    (".feather", ".arrow"): "Arrow's Feather format is not read; save the table as Parquet",
    (".pkl", ".pickle", ".coffea"): "pickles are not read, as they can run code; save histograms "
    "to a ROOT file with uproot, or tables as Parquet",
}


def find_format(source: Source) -> str:
    """One of ROOT, Parquet, archive, folder, YAML, JSON, YODA, text, and table if in memory."""
    if source.table is not None:
        return "table"
    if source.path.is_dir():
        return "folder"
    if source.suffix in (".tar", ".tgz"):
        return "archive"
    for suffixes, advice in _UNREAD.items():
        if source.suffix in suffixes:
            raise InputError(advice)
    if source.suffix in DOCUMENTS or not source.path.is_file():
        return DOCUMENTS.get(source.suffix, "text")  # A pipe can be read only once.
    with source.open() as stream:
        head = stream.read(4096)
    for magic, name in _MAGIC.items():
        if head.startswith(magic):
            return name
    if re.search(rb"(?m)^(?:# )?BEGIN YODA_", head):
        return "YODA"
    if re.search(rb"(?m)^(?:in)?dependent_variables:", head):
        return "YAML"
    return "JSON" if head.lstrip().startswith(b"{") else "text"


@contextmanager
def open_spectra(source: Source, decimal: str | None = None) -> Iterator[list[Entry]]:
    """The entries, which can be loaded until the block ends."""
    kind, decimal = find_format(source), source.options.get("decimal", decimal)
    if kind == "ROOT":
        from bumpscope.io.spectra.formats import root

        with root.open_root(source) as file:
            yield root.list_spectra(file, source.part)
    elif kind in ("Parquet", "table"):
        from bumpscope.io.spectra.formats import parquet

        yield parquet.list_spectra(source)
    elif kind in ("archive", "folder") or source.path.name == "submission.yaml":
        from bumpscope.io.spectra.formats import submission

        yield submission.list_spectra(source)
    else:
        yield list_in_document(source.read(), kind, decimal)


def list_in_document(content: bytes, kind: str, decimal: str | None = None) -> list[Entry]:
    if kind in ("YAML", "JSON"):
        from bumpscope.io.spectra.formats import documents

        return documents.list_spectra(content, kind)
    if kind == "YODA":
        from bumpscope.io.spectra.formats import yoda

        return yoda.list_spectra(as_text(content))
    from bumpscope.io.spectra.formats import text

    return text.list_spectra(as_text(content), decimal)
