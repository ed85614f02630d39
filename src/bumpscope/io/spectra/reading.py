"""Reading a spectrum from a file."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from bumpscope.errors import InputError
from bumpscope.io.sources import Source, Sources, find_source, naming
from bumpscope.io.spectra.bins import Range, Windows
from bumpscope.io.spectra.catalogue import open_spectra
from bumpscope.io.spectra.formats.column_roles import names_counts
from bumpscope.io.spectra.interpretation import Interpretation, interpret
from bumpscope.io.spectra.series import Entry, NotASpectrumError, pick
from bumpscope.spectrum import Spectrum, checked


def read_spectrum(
    source: Sources,
    column: str | int | None = None,
    *,
    range: Range | None = None,
    rebin: int | ArrayLike | None = None,
    blind: Windows = (),
    values: str | None = None,
    gaps: str | None = None,
    poisson: bool = False,
    decimal: str | None = None,
    bins: int | ArrayLike | None = None,
    width: float | None = None,
    select: str | None = None,
    weight: str | None = None,
    role: str = "data",
    data: Spectrum | None = None,
) -> Spectrum:
    """Read plain columns, HEPData, ROOT, YODA or UHI JSON. `inspect` lists what a file holds.

    `source` may end in `:name`, as in `data.root:mjj`. That and `column` pick among several
    spectra, by name, by words of the name, or by number from 1. Only the bins inside `range` are
    kept; `rebin` merges so many bins, or merges into given edges; and the contents of each
    (low, high) in `blind` are discarded.

    What is decided on evidence is said in the spectrum's `notes`. Where there is none, the error
    names one of these: `values` ("counts" or "density"); `gaps` ("empty" or "blind") for bins that
    the file lacks; `decimal` ("." or ","). `poisson` takes the values as Poisson counts, whatever
    their errors. A name may carry its own, and a unit to convert to: `fit.csv,gaps=empty,unit=GeV`.

    Only the `role` "data" needs counts or errors. A "template" may have any normalisation, and a
    "signed template" negative bins too. A "background" holds expected events, and the total of its
    `data` can show it to be a density.

    If the source lists events, `histogram_events` fills the spectrum of `column`, in `bins` or else
    in fine ones that suit `width`. With `bins`, any source is taken to list events.

    `select` and `weight` are then those of `histogram_events`.

    >>> import numpy as np
    >>> import bumpscope as bs
    >>> bins = [[100, 110, 52], [110, 120, 41], [120, 130, 30]]
    >>> np.savetxt("mjj.csv", bins, "%g", ",", header="low,high,count", comments="")
    >>> bs.read_spectrum("mjj.csv", range=(100, 120)).values()
    array([52., 41.])
    """
    events: dict[str, Any] = {"weight": weight, "select": select, "decimal": decimal}
    events |= {"range": range, "width": width, "blind": blind, "rebin": rebin}
    if bins is not None:
        return _filled(source, column, bins, events)
    found = find_source(source)
    reading = Interpretation(range, rebin, blind, values, gaps, poisson, role, data).of(found)
    with naming(found):
        try:
            with open_spectra(found, decimal) as entries:
                if select is not None or weight is not None:
                    raise InputError(
                        "--select and --weight apply to events; histogram them with --histogram"
                    )
                return _picked(entries, found.part, column, reading)
        except NotASpectrumError:
            if not (role == "data" and isinstance(column, str) and _has_events(found, decimal)):
                raise
    filled = _filled(found, column, "auto", events)
    return filled.noted("Took each row as an event, and chose fine bins.")


def lists_events(source: Source, decimal: str | None) -> bool:
    """Whether `read_spectrum` would take each of its rows as an event."""
    if not _has_events(source, decimal):
        return False
    try:
        with open_spectra(source, decimal):
            return False
    except InputError as error:
        return isinstance(error, NotASpectrumError)


def _picked(
    entries: list[Entry], part: str | None, column: str | int | None, reading: Interpretation
) -> Spectrum:
    entry, notes = pick(entries, part, column)
    counts = [each for each in entries if each.default]
    lacks_data = reading.data is None and not reading.role.endswith("template")
    if lacks_data and len(counts) == 1 and not entry.default:
        with suppress(InputError):  # A fit that stands beside its data has their total.
            observed = interpret(counts[0].load(), replace(reading, values=None, role="data"))
            reading = replace(reading, data=observed)
    return interpret(entry.load(), reading, notes)


def _filled(source: Sources, column: Any, bins: ArrayLike, settings: dict[str, Any]) -> Spectrum:
    from bumpscope.io.events.histogramming import histogram_events

    if column is None:
        raise InputError("name the column to histogram with --column")
    return checked(histogram_events(source, str(column), bins, **settings))


def _has_events(source: Source, decimal: str | None) -> bool:
    """A table with a column of counts is a faulty spectrum, and a pipe cannot be read again."""
    from bumpscope.io.events.tables.stream import open_tables

    with suppress(InputError):
        return not any(map(names_counts, open_tables([source], decimal)[0][1].kinds))
    return False
