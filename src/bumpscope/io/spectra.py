"""Reading a spectrum from a file."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError, check_choice
from bumpscope.io.bins import check_holes_are_empty, checked_range, contiguous_bins
from bumpscope.io.catalogue import list_spectra
from bumpscope.io.counts import Scale, find_scale, refuse_other_quantities
from bumpscope.io.evidence import is_coarsely_rounded, is_poisson
from bumpscope.io.series import Series, pick
from bumpscope.io.sources import Sources, find_source, naming
from bumpscope.names import label_and_unit
from bumpscope.spectrum import Spectrum

Range = tuple[float | None, float | None]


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


def trimmed(
    spectrum: Spectrum, rebin: int | ArrayLike | None, blind: Sequence[tuple[float, float]]
) -> Spectrum:
    for low, high in _pairs(blind):
        spectrum = spectrum.blind(low, high)
    return spectrum if rebin is None else spectrum.rebin(rebin)


@np.errstate(all="ignore")
def interpret(
    series: Series,
    notes: Sequence[str] = (),
    mass_range: Range | None = None,
    blind: Sequence[tuple[float, float]] = (),
    values: str | None = None,
    gaps: str | None = None,
    poisson: bool = False,
) -> Spectrum:
    """Decide what a series means. Nothing outside the range, or blinded, can make that fail."""
    for name, given, choices in (
        ("values", values, "counts density"),
        ("gaps", gaps, "empty blind"),
    ):
        if given is not None:
            check_choice(name, given, choices.split())
    if values is None:
        refuse_other_quantities(series.values, series.variances, series.title)
    all_edges, rows, found = contiguous_bins(series)
    notes = [*notes, *series.notes, *found]
    grid = Spectrum(all_edges, np.zeros(len(rows)))
    grid = trimmed(
        grid if mass_range is None else grid.restrict(*checked_range(mass_range)), None, blind
    )
    rows = rows[np.searchsorted(all_edges, grid.edges[0]) :][: len(grid)]
    holes = (rows < 0) if series.blank is None else (rows < 0) | series.blank[rows]
    unused = holes | grid.blinded
    if holes.all():
        raise InputError("it gives no value for any bin")
    contents = np.where(unused, 0, series.values[rows])
    variances = None if series.variances is None else np.where(unused, 0, series.variances[rows])
    if poisson or (variances is not None and not variances[contents > 0].any()):
        variances = None
    Spectrum(grid.edges, contents)  # A negative or NaN value is the cause to name first.

    label, unit = label_and_unit(series.axis)
    known = np.where(unused, np.nan, contents)
    scale = find_scale(known, variances, grid.edges, series.title, unit, values)
    events, variances = _as_events(contents, variances, scale, notes)
    blinded = grid.blinded
    if (holes := holes & ~blinded).any():
        if gaps is None:
            entries = events if variances is None else np.nan_to_num(events**2 / variances)
            check_holes_are_empty(grid.edges, np.where(blinded, np.nan, entries), holes)
        blinded = blinded | (holes & (gaps == "blind"))
        how = {None: "empty, as their neighbours are sparse", "blind": "blinded"}.get(gaps, gaps)
        notes.append(f"Took the {holes.sum()} bins that the file gives no value for as {how}.")
    return Spectrum(
        grid.edges,
        events,
        variances,
        label=label or "mass",
        unit=unit,
        notes=notes,
        blinded=blinded,
    )


def _as_events(
    contents: FloatArray, variances: FloatArray | None, scale: Scale, notes: list[str]
) -> tuple[FloatArray, FloatArray | None]:
    """Events per bin, and their variances unless those are Poisson's."""
    notes += [scale.note] if scale.note else []
    if variances is not None and scale.whole and is_poisson(contents, variances, scale.factor):
        variances = None
    if variances is not None:
        notes.append("Took the variance of each bin from the file's errors.")
    elif not scale.whole:
        notes.append(
            "The values are not whole numbers and have no errors, so they are taken as expected "
            "counts. If they are sums of weights, give their errors, or p-values will be wrong."
        )
    if is_coarsely_rounded(contents, contents / scale.factor if variances is None else variances):
        notes.append("The values are rounded by more than their errors, which can fake a bump.")
    events = np.rint(contents * scale.factor) if scale.whole else contents * scale.factor
    return events, None if variances is None else variances * scale.factor**2


def _pairs(blind: Sequence[tuple[float, float]]) -> np.ndarray:
    try:
        return np.reshape(np.array(blind, float), (-1, 2))
    except (TypeError, ValueError) as error:
        raise InputError(f"blind takes (low, high) pairs; got {blind!r}") from error
