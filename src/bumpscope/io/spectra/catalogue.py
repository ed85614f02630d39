"""Which format a file has, and which spectra it holds. Each reader is imported on use."""

import re
from importlib import import_module
from types import ModuleType

from bumpscope.errors import InputError
from bumpscope.io.sources import Source, as_text
from bumpscope.io.spectra.series import Entry

_MAGIC = {b"root\0": "ROOT", b"PAR1": "Parquet", b"PK\3\4": "archive"}
_SUFFIXES = {".yaml": "YAML", ".yml": "YAML", ".json": "JSON", ".yoda": "YODA"}
_UNREAD = {
    (".xlsx", ".xls", ".ods"): "spreadsheets are not read; save the sheet as CSV",
    (".npy", ".npz"): "NumPy's files are not read; save the columns as CSV with numpy.savetxt",
    (".h5", ".hdf5", ".hdf"): "HDF5 is not read; convert it with pandas.read_hdf().to_parquet()",
    (".feather", ".arrow"): "Arrow's Feather format is not read; save the table as Parquet",
    (".pkl", ".pickle", ".coffea"): "pickles are not read, as they can run code; save histograms "
    "to a ROOT file with uproot, or tables as Parquet",
}


def find_format(source: Source) -> str:
    """One of ROOT, Parquet, archive, folder, YAML, JSON, YODA and text."""
    if source.path.is_dir():
        return "folder"
    if source.suffix in (".tar", ".tgz"):
        return "archive"
    for suffixes, advice in _UNREAD.items():
        if source.suffix in suffixes:
            raise InputError(advice)
    if source.suffix in _SUFFIXES or not source.path.is_file():
        return _SUFFIXES.get(source.suffix, "text")  # A pipe can be read only once.
    head = source.head(4096)
    for magic, name in _MAGIC.items():
        if head.startswith(magic):
            return name
    if re.search(rb"(?m)^(?:# )?BEGIN YODA_", head):
        return "YODA"
    if re.search(rb"(?m)^(?:in)?dependent_variables:", head):
        return "YAML"
    return "JSON" if head.lstrip().startswith(b"{") else "text"


def list_spectra(source: Source, decimal: str | None = None) -> list[Entry]:
    kind = find_format(source)
    if kind == "Parquet":
        return _reader("parquet").list_spectra(source)
    if kind == "ROOT":
        return _reader("root").list_spectra(source)
    if kind in ("archive", "folder") or source.path.name == "submission.yaml":
        return _reader("submission").list_spectra(source)
    return list_in_document(source.read(), kind, decimal)


def list_in_document(content: bytes, kind: str, decimal: str | None = None) -> list[Entry]:
    if kind in ("YAML", "JSON"):
        return _reader("documents").list_spectra(content, kind)
    if kind == "YODA":
        return _reader("yoda").list_spectra(as_text(content))
    return _reader("text").list_spectra(as_text(content), decimal)


def _reader(name: str) -> ModuleType:
    return import_module(f"bumpscope.io.spectra.formats.{name}")
