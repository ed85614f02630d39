"""What a file holds, and how to pick from it."""

import shlex
from contextlib import suppress
from dataclasses import dataclass, replace

from bumpscope.errors import InputError
from bumpscope.io.events.tables.stream import open_table
from bumpscope.io.sources import PathName, Source, find_source, naming
from bumpscope.io.spectra.bins import Windows
from bumpscope.io.spectra.catalogue import find_format, open_spectra
from bumpscope.io.spectra.interpretation import Interpretation, interpret
from bumpscope.io.spectra.series import Entry, NotASpectrumError
from bumpscope.result import Result
from bumpscope.spectrum import Spectrum
from bumpscope.summary import Summary, Table, span

# Beyond this many, spectra are listed without being read.
_MOST_READ = 500


@dataclass(frozen=True)
class ListedSpectrum:
    """`spectrum` is None where it was not read, or where `problem` says why it cannot be."""

    name: str
    spectrum: Spectrum | None
    problem: str | None


@dataclass(frozen=True)
class ListedTable:
    """`columns` gives each as "number", "text", "list" or its unread type. `rows` may be None."""

    source: str
    rows: int | None
    columns: dict[str, str]


@dataclass(frozen=True, repr=False, eq=False)
class Contents(Result):
    """The spectra and the tables of events in a file.

    The file at `path` has this `format`, and holds these `spectra` and `tables`.
    """

    path: str
    format: str
    spectra: tuple[ListedSpectrum, ...]
    tables: tuple[ListedTable, ...]
    notes: tuple[str, ...]

    def summary(self) -> Summary:
        tables, facts, holds = [], {"format": self.format}, []
        notes = list(self.notes)
        if self.spectra:
            usable = [each for each in self.spectra if each.problem is None]
            holds.append(_counted(len(usable), "spectrum", "spectra"))
            if len(usable) < len(self.spectra):
                holds.append(f"{len(self.spectra) - len(usable)} that cannot be read as they stand")
            header = ["", "name", "bins", "range", "events", "contents"]
            rows = [_row(number, each) for number, each in enumerate(self.spectra, 1)]
            tables.append(Table("Spectra", header, rows))
            if usable:
                pick = ["--column", usable[0].name] if len(self.spectra) > 1 else []
                facts["to search"] = shlex.join(["bumpscope", "search", self.path, *pick])
            if len(self.spectra) > 1:
                notes.append("--column takes a name, some words of one, or its number in the list.")
            elif self.spectra[0].spectrum is not None:
                notes += self.spectra[0].spectrum.notes
        if self.tables:
            holds.append(_counted(len(self.tables), "table of events", "tables of events"))
            command = f"bumpscope search {shlex.quote(self.tables[0].source)}"
            facts["to histogram"] = f"{command} --column NAME --histogram auto --range LOW HIGH"
        for table in self.tables:
            title = table.source + ("" if table.rows is None else f", {table.rows:,} events")
            tables.append(Table(title, ["column", "holds"], list(table.columns.items())))
        if any("list" in table.columns.values() for table in self.tables):
            notes.append(
                "Take one entry of a list as NAME[0], or its count(), sum(), min() or max()."
            )
        return Summary(
            f"Contents of {self.path}", f"It holds {', and '.join(holds)}.", facts, tables, notes
        )


def inspect(
    source: PathName | Source, *, decimal: str | None = None, blind: Windows = ()
) -> Contents:
    """List a file's spectra, each as `read_spectrum` would read it, and its tables of events.

    With `blind`, those bins are hidden, and so is the number of events in a table.

    `source` is the file's name.

    >>> import numpy as np
    >>> import bumpscope as bs
    >>> bins = [[100, 110, 52], [110, 120, 41], [120, 130, 30]]
    >>> np.savetxt("mjj.csv", bins, "%g", ",", header="low,high,count", comments="")
    >>> len(bs.inspect("mjj.csv").spectra)
    1
    """
    found = find_source(source)
    with naming(found):
        kind = find_format(found)
        tables, notes = _tables(found, kind, decimal) if kind == "ROOT" else ([], [])
        spectra, refusal = [], None
        try:
            with open_spectra(found, decimal) as entries:
                for at, entry in enumerate(sorted(entries, key=lambda entry: not entry.listed)):
                    reading = Interpretation(blind=blind) if at < _MOST_READ else None
                    spectra.append(_listed(entry, reading))
        except InputError as error:
            refusal = error
        if kind in ("text", "Parquet", "table") and all(each.problem for each in spectra):
            with suppress(InputError):
                tables, notes = _tables(found, kind, decimal)
        if not spectra and not tables:
            raise refusal or InputError("it holds neither a spectrum nor events")
    if refusal and not isinstance(refusal, NotASpectrumError):
        notes.append(f"It cannot be read as a spectrum: {refusal}.")
    tables = [replace(table, rows=None) for table in tables] if len(blind) else tables
    return Contents(str(found), kind, tuple(spectra), tuple(tables), tuple(notes))


def _tables(source: Source, kind: str, decimal: str | None) -> tuple[list[ListedTable], list[str]]:
    sources = [source]
    if kind == "ROOT":
        from bumpscope.io.events.tables.root import list_trees

        sources = [Source(source.path, tree) for tree in list_trees(source)]
    opened = {str(each): open_table(each, decimal) for each in sources}
    tables = [ListedTable(name, table.rows, dict(table.kinds)) for name, table in opened.items()]
    return tables, [note for table in opened.values() for note in table.notes]


def _listed(entry: Entry, reading: Interpretation | None) -> ListedSpectrum:
    try:
        return ListedSpectrum(
            entry.name, interpret(entry.load(), reading) if reading else None, None
        )
    except InputError as error:
        return ListedSpectrum(entry.name, None, str(error))


def _row(number: int, listed: ListedSpectrum) -> list[str]:
    if (spectrum := listed.spectrum) is None:
        return [str(number), listed.name, "", "", "", listed.problem or ""]
    values = spectrum.values()
    contents = "counts" if (values == values.round()).all() else "expected counts"
    return [
        str(number),
        listed.name,
        f"{len(spectrum):,}",
        span(spectrum.edges[[0, -1]].tolist(), spectrum.unit),
        f"{values.sum():,.0f}" if values.sum() >= 1e5 else f"{values.sum():,.5g}",
        "with errors" if spectrum.has_variances else contents,
    ]


def _counted(count: int, one: str, several: str) -> str:
    return f"{count or 'no'} {one if count <= 1 else several}"
