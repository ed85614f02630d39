"""The spectra of a survey by name, from memory or from files."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import chain, groupby
from typing import Any

from bumpscope.data.channels import Spectra, as_spectra, by_category
from bumpscope.errors import InputError
from bumpscope.io.sources import (
    Source,
    Sources,
    advising_own_options,
    find_sources,
    is_table,
    naming,
)
from bumpscope.io.spectra.bins import Range, checked_range
from bumpscope.io.spectra.catalogue import open_spectra
from bumpscope.io.spectra.interpretation import Interpretation, interpret
from bumpscope.io.spectra.series import Entry, NotASpectrumError, pick
from bumpscope.names import listing, matching
from bumpscope.spectrum import Spectrum, as_spectrum


@dataclass(frozen=True)
class Collection:
    """Each of `spectra` has one channel or several. `skipped` says why others cannot be used.

    `scans` has the ranges of masses to scan by default, where those are not the whole spectrum.
    """

    spectra: dict[str, Spectra] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    scans: dict[str, list[list[float]]] = field(default_factory=dict)

    @contextmanager
    def trying(self, name: str) -> Iterator[None]:
        """Whatever is wrong with one spectrum is recorded under its name, and stops no other."""
        if name in self.spectra or name in self.skipped:
            raise InputError(f"the spectra's names must differ; {name!r} appears twice")
        try:
            with naming(""):
                yield
        except NotASpectrumError:
            self.skipped[name] = "it lists events; name their objects, with --objects"
        except InputError as error:
            self.skipped[name] = str(error)


def collected(given: Any, range: Range | None = None, **reading: Any) -> Collection:
    """From a dict or list of histograms, one with a category axis, or the names of files."""
    if isinstance(given, Collection):
        return given
    given = [given] if isinstance(given, str | os.PathLike) else by_category(given)
    if isinstance(given, Mapping):
        pairs = given.items()
    elif isinstance(given, Iterable) and not (hasattr(given, "axes") or is_table(given)):
        given = list(given)
        if given and all(isinstance(each, str | os.PathLike) for each in given):
            return read_spectra(given, range=range, **reading)
        pairs = {f"spectrum {number}": each for number, each in enumerate(given, 1)}.items()
    else:
        raise InputError(
            f"expected a dict or list of spectra, or the names of files; got {type(given).__name__}"
            ". For one spectrum use search, and for a table of events name its objects"
        )
    ends = checked_range(range)
    found = Collection()
    for name, histogram in pairs:
        with found.trying(str(name)):
            channels = as_spectra(histogram)
            if range is not None:
                kept = (as_spectrum(each.restrict(*ends)) for each in channels)
                channels = channels.replaced(kept)
            found.spectra[str(name)] = channels
    return found


def read_spectra(files: Sources, decimal: str | None = None, **reading: Any) -> Collection:
    """Every spectrum of each file, or those that follow its colon: a name, folder or pattern.

    A spectrum keeps its name in the file, after the file's own if there are several. `reading` has
    the fields of `Interpretation`.
    """
    sources, found = find_sources(files), Collection()
    is_one_file = len({source.path for source in sources}) == 1
    for source in sources:
        settings = Interpretation(**reading).of(source)
        with ExitStack() as stack:
            entries: Sequence[Entry] = ()
            with found.trying(str(source)):
                held = stack.enter_context(open_spectra(source, decimal))
                entries = _chosen(held, source, found.notes)
            for entry in entries:
                name = entry.name if is_one_file else f"{source.path}:{entry.name}"
                name = str(source.path) if source.part is None and len(entries) == 1 else name
                with found.trying(name):
                    found.spectra[name] = as_spectra(interpret(entry.load(), settings))
    return found


def read_samples(
    files: Sequence[str], what: str, data: Collection, decimal: str | None, **reading: Any
) -> dict[str, list[Spectrum]]:
    """For each spectrum, one from each file: that of its name, or else the file's only one.

    They are templates or control regions, as `what` says. One with the name of one spectrum is
    not that of the others.
    """
    samples: dict[str, list[Spectrum]] = {name: [] for name in data.spectra}
    names = [*data.spectra, *data.skipped]
    for source in chain.from_iterable(map(find_sources, files)):
        with advising_own_options(source), naming(source), open_spectra(source, decimal) as held:
            entries = {entry.name: entry for entry in _chosen(held, source, [])}
            only, *others = entries
            is_for_all = not others and (source.part is not None or only not in names)
            if is_for_all:
                data.notes.append(f"Took {only!r} of {source.path} as every spectrum's {what}.")
            for name, (spectrum,) in data.spectra.items():
                if not (entry := entries.get(only if is_for_all else name)):
                    raise InputError(
                        f"it has no {what} for {name!r}, only {listing(entries, 8)}; "
                        f"to take one for all spectra, name it, as {source.path}:{only}"
                    )
                like = Interpretation(role="background", data=spectrum, **reading).of(source)
                samples[name].append(interpret(entry.load(), like))
    return samples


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
    chosen = [e for e in entries if matching(part, [e.name]) or matching(f"{part}/*", [e.name])]
    if not chosen and {"*", "?"} & set(part):
        raise InputError(f"no spectrum matches; it has {listing((e.name for e in entries), 12)}")
    return chosen or [pick(held, source.part)[0]]
