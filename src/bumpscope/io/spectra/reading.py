"""Reading a spectrum from a file."""

from contextlib import suppress
from dataclasses import replace

from numpy.typing import ArrayLike

from bumpscope.errors import InputError
from bumpscope.io.sources import Sources, find_source, naming
from bumpscope.io.spectra.bins import Range, Windows
from bumpscope.io.spectra.catalogue import list_spectra
from bumpscope.io.spectra.interpretation import Interpretation, interpret
from bumpscope.io.spectra.series import pick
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

    Only the `role` "data" needs counts or errors. A "template" may have any normalisation. A
    "background" holds expected events, and the total of its `data` can show it to be a density.

    With `bins`, the source lists events, and `histogram_events` fills the spectrum of `column`.
    """
    if bins is not None:
        from bumpscope.io.events.histogramming import histogram_events

        if column is None:
            raise InputError("name the column to histogram with --column")
        events = {"weight": weight, "select": select, "decimal": decimal}
        return checked(
            histogram_events(source, str(column), bins, range, **events, blind=blind, rebin=rebin)
        )
    if select is not None or weight is not None:
        raise InputError("--select and --weight apply to events; histogram them with --histogram")
    own = (found := find_source(source)).options
    values, gaps = own.get("values", values), own.get("gaps", gaps)
    reading = Interpretation(
        range, rebin, blind, values, gaps, poisson or "poisson" in own, role, data, own.get("unit")
    )
    with naming(found):
        entries = list_spectra(found, own.get("decimal", decimal))
        entry, notes = pick(entries, found.part, column)
        counts = [each for each in entries if each.default]
        if data is None and role != "template" and len(counts) == 1 and not entry.default:
            with suppress(InputError):  # A fit that stands beside its data has their total.
                observed = interpret(counts[0].load(), replace(reading, values=None, role="data"))
                reading = replace(reading, data=observed)
        return interpret(entry.load(), reading, notes)
