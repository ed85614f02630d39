"""Reading a spectrum from a file."""

from collections.abc import Sequence

from numpy.typing import ArrayLike

from bumpscope.errors import InputError
from bumpscope.io.bins import Range
from bumpscope.io.catalogue import list_spectra
from bumpscope.io.interpretation import interpret, trimmed
from bumpscope.io.series import pick
from bumpscope.io.sources import Sources, find_source, naming
from bumpscope.spectrum import Spectrum


def read_spectrum(
    source: Sources,
    column: str | int | None = None,
    *,
    range: Range | None = None,
    rebin: int | ArrayLike | None = None,
    blind: Sequence[tuple[float, float]] = (),
    values: str | None = None,
    gaps: str | None = None,
    poisson: bool = False,
    decimal: str | None = None,
    bins: int | ArrayLike | None = None,
    select: str | None = None,
    weight: str | None = None,
) -> Spectrum:
    """Read plain columns, HEPData, ROOT, YODA or UHI JSON. `inspect` lists what a file holds.

    `source` may end in `:name`, as in `data.root:mjj`. That and `column` pick among several
    spectra, by name, by words of the name, or by number from 1. Only the bins inside `range` are
    kept; `rebin` merges so many bins, or merges into given edges; and the contents of each
    (low, high) in `blind` are discarded.

    What is decided on evidence is said in the spectrum's `notes`. Where there is none, the error
    names one of these: `values` ("counts" or "density"); `gaps` ("empty" or "blind") for bins that
    the file lacks; `decimal` ("." or ","). `poisson` ignores the file's errors.

    With `bins`, the source lists events, and `histogram_events` fills the spectrum of `column`.
    """
    if bins is not None:
        from bumpscope.io.histogramming import histogram_events

        if column is None:
            raise InputError("name the column to histogram with --column")
        spectrum = histogram_events(
            source, str(column), bins, range, weight=weight, select=select, decimal=decimal
        )
        return trimmed(spectrum, rebin, blind)
    if select is not None or weight is not None:
        raise InputError("--select and --weight apply to events; histogram them with --histogram")
    found = find_source(source)
    with naming(found):
        entry, notes = pick(list_spectra(found, decimal), found.part, column)
        spectrum = interpret(entry.load(), notes, range, blind, values, gaps, poisson)
        return trimmed(spectrum, rebin, ())
