"""A whole HEPData download: a folder, zip or tar archive of YAML, CSV, JSON or YODA tables."""

import re
import tarfile
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import IO
from zipfile import BadZipFile

from bumpscope.errors import InputError, blaming
from bumpscope.io.sources import MAX_DOCUMENT_BYTES, Source, expected_layout, naming, read_document
from bumpscope.io.spectra.catalogue import DOCUMENTS, list_in_document
from bumpscope.io.spectra.formats.documents import parse_yaml
from bumpscope.io.spectra.series import Entry
from bumpscope.names import words

MAX_MEMBERS = 10_000
MAX_UNPACKED_BYTES = 4 * MAX_DOCUMENT_BYTES

_KINDS = DOCUMENTS | {".csv": "text"}
_DOWNLOAD = re.compile(r"^HEPData-\w+-v\d+-")


def list_spectra(source: Source) -> list[Entry]:
    """Entries are named `table/variable`. If the source names a table, only that one is parsed."""
    path = source.path.parent if source.path.name == "submission.yaml" else source.path
    files = _read_tables(path)
    tables = _table_names(files)
    if not tables and (own := source.path.name) in files:
        return list_in_document(files[own], "YAML")
    wanted = words(source.part or "")
    named = {name: file for name, file in tables.items() if words(name) == wanted}
    entries: list[Entry] = []
    for table, file in (named or tables).items():
        try:
            with naming(file):
                found = list_in_document(files[file], _KINDS[PurePosixPath(file).suffix.lower()])
        except InputError as error:  # It must neither hide the other tables nor vanish among them.
            entries.append(Entry.refused(table, error, file))
            continue
        entries += [
            replace(entry, name=f"{table}/{entry.name.lstrip('/')}", alias=file, default=False)
            for entry in found
        ]
    return entries


def _table_names(files: dict[str, bytes]) -> dict[str, str]:
    """Each table's file, by its name in submission.yaml or else by the file's own."""
    if "submission.yaml" not in files:
        names = {_DOWNLOAD.sub("", PurePosixPath(file).stem): file for file in sorted(files)}
        return names if len(names) == len(files) else {file: file for file in sorted(files)}
    with naming("submission.yaml"), expected_layout():
        documents = [each for each in parse_yaml(files["submission.yaml"]) if "data_file" in each]
        names = {str(each["name"]): str(each["data_file"]) for each in documents}
    if absent := [file for file in names.values() if file not in files]:
        raise InputError(f"submission.yaml names {absent[0]!r}, which is not beside it")
    return names


def _read_tables(path: Path) -> dict[str, bytes]:
    """Nothing is written to disk, so the names in an archive cannot lead anywhere."""
    files: dict[str, bytes] = {}
    total = 0
    with blaming("the archive cannot be unpacked", tarfile.TarError, BadZipFile, RuntimeError):
        for count, (name, size, stream) in enumerate(_members(path), 1):
            total += size
            if count > MAX_MEMBERS or total > MAX_UNPACKED_BYTES:
                raise InputError(
                    f"a submission may hold at most {MAX_MEMBERS:,} files and "
                    f"{MAX_UNPACKED_BYTES // 2**20} MB; name the table's own file instead"
                )
            if stream is not None:
                with stream:
                    content = read_document(stream)
                if files.setdefault(file := PurePosixPath(name).name, content) != content:
                    raise InputError(f"it holds two files named {file!r}; unpack it and name one")
    return files


def _members(path: Path) -> Iterator[tuple[str, int, IO[bytes] | None]]:
    """Each member's name, the bytes that passing it costs, and its content if it is a table."""
    if path.is_dir():
        for file in sorted(path.iterdir()):
            if file.is_file() and _is_table(file.name):
                yield file.name, file.stat().st_size, file.open("rb")
    elif zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as zipped:
            for info in zipped.infolist():
                if _is_table(info.filename):
                    yield info.filename, info.file_size, zipped.open(info)
    else:
        with tarfile.open(path) as tar:
            for member in tar:
                wanted = member.isfile() and _is_table(member.name)
                yield member.name, member.size, tar.extractfile(member) if wanted else None


def _is_table(name: str) -> bool:
    file = PurePosixPath(name)
    return file.suffix.lower() in _KINDS and not file.name.startswith(".")
