"""The spectra of a survey by name, from memory or from files."""

from __future__ import annotations

import fnmatch
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from bumpscope.background.channels import Spectra, as_spectra
from bumpscope.errors import InputError
from bumpscope.io.sources import Source, Sources, find_sources, naming
from bumpscope.io.spectra.catalogue import find_format, list_spectra
from bumpscope.io.spectra.interpretation import Interpretation, interpret
from bumpscope.io.spectra.series import Entry, NotASpectrumError, pick
from bumpscope.names import listing


@dataclass(frozen=True)
class Collection:
    """Each of `spectra` has one channel or several. `skipped` says why others cannot be used."""

    spectra: dict[str, Spectra] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @contextmanager
    def trying(self, name: str) -> Iterator[None]:
        """Whatever is wrong with one spectrum is recorded under its name, and stops no other."""
        if name in self.spectra or name in self.skipped:
            raise InputError(f"the spectra's names must differ; {name!r} appears twice")
        try:
            yield
        except InputError as error:
            self.skipped[name] = str(error)


def collected(given: Any) -> Collection:
    """From a dict of histograms, a list of them, or the names of files."""
    if isinstance(given, Collection):
        return given
    if isinstance(given, str | os.PathLike):
        return read_spectra(given)
    if isinstance(given, Mapping):
        pairs = given.items()
    elif isinstance(given, Iterable) and not any(hasattr(given, a) for a in ("axes", "columns")):
        given = list(given)
        if given and all(isinstance(each, str | os.PathLike) for each in given):
            return read_spectra(given)
        pairs = {f"spectrum {number}": each for number, each in enumerate(given, 1)}.items()
    else:
        raise InputError(
            f"expected a dict or list of spectra, or the names of files; got {type(given).__name__}"
            ". For one spectrum use search, and for a table of events name its objects"
        )
    found = Collection()
    for name, histogram in pairs:
        with found.trying(str(name)):
            found.spectra[str(name)] = as_spectra(histogram)
    return found


def read_spectra(files: Sources, decimal: str | None = None, **reading: Any) -> Collection:
    """Every spectrum of each file, or those that follow its colon: a name, folder or pattern.

    A spectrum keeps its name in the file, after the file's own if there are several. `reading` has
    the fields of `Interpretation`.
    """
    sources, found = find_sources(files), Collection()
    is_one_file = len({source.path for source in sources}) == 1
    for source in sources:
        own: dict[str, Any] = {k: v for k, v in source.options.items() if k != "decimal"}
        settings = Interpretation(**reading | own)
        with ExitStack() as stack:
            entries: Sequence[Entry] = ()
            with found.trying(str(source)), _naming_cause():
                if find_format(source) == "ROOT":
                    from bumpscope.io.spectra.formats.root import kept_open

                    stack.enter_context(kept_open(source))
                held = list_spectra(source, source.options.get("decimal", decimal))
                entries = _chosen(held, source, found.notes)
            for entry in entries:
                is_lone = source.part is None and len(entries) == 1
                name = entry.name if is_one_file else f"{source.path}:{entry.name}"
                name = str(source.path) if is_lone else name
                with found.trying(name), _naming_cause():
                    spectrum = interpret(entry.load(), settings)
                    is_data = settings.role == "data"
                    found.spectra[name] = as_spectra(spectrum) if is_data else Spectra([spectrum])
    return found


def matches(name: str, pattern: str) -> bool:
    """Brackets are an index or a unit in a name, so only * and ? are wild."""
    return fnmatch.fnmatchcase(name, pattern.replace("[", "[[]"))


def _chosen(held: Sequence[Entry], source: Source, notes: list[str]) -> list[Entry]:
    entries = [entry for entry in held if entry.listed]
    if not entries:
        return [pick(held, source.part)[0]]
    if source.part is None:
        # Beside a table's counts stand their fit and their errors.
        tables = groupby(entries, lambda entry: entry.name.rpartition("/")[0])
        groups = (list(table) for _, table in tables)
        chosen = [each for table in groups for each in [e for e in table if e.default] or table]
        if len(chosen) < len(entries):
            notes.append(f"Took only the counts from {source}; {source}:* takes every column.")
        return chosen
    part = source.part.strip("/")
    chosen = [e for e in entries if matches(e.name, part) or matches(e.name, f"{part}/*")]
    if not chosen and {"*", "?"} & set(part):
        raise InputError(f"no spectrum matches; it has {listing((e.name for e in entries), 12)}")
    return chosen or [pick(held, source.part)[0]]


@contextmanager
def _naming_cause() -> Iterator[None]:
    """A file that is cut short is bad input too."""
    try:
        with naming("it"):
            yield
    except InputError as error:
        if isinstance(cause := error.__cause__, NotASpectrumError):
            raise InputError("it lists events; name their objects, with --objects") from error
        raise cause if isinstance(cause, InputError) else error from None
