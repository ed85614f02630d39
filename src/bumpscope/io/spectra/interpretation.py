"""From a series as a file gives it to a spectrum, with a note of each decision."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.counting import scatters, without_slight_negatives
from bumpscope.data.masks import windows
from bumpscope.errors import InputError, check_choice
from bumpscope.io.sources import Source
from bumpscope.io.spectra.bins import (
    Range,
    Windows,
    check_holes_are_empty,
    checked_range,
    contiguous_bins,
)
from bumpscope.io.spectra.counts import CountScale, find_scale, refuse_other_quantities
from bumpscope.io.spectra.evidence import is_coarsely_rounded, is_poisson, is_whole
from bumpscope.io.spectra.series import RawSeries
from bumpscope.names import electronvolts, label_and_unit
from bumpscope.spectrum import TAKEN_AS_POISSON, Spectrum, as_data, checked


@dataclass(frozen=True)
class Interpretation:
    """The keywords of `read_spectrum` that say how to take one input."""

    range: Range | None = None
    rebin: int | ArrayLike | None = None
    blind: Windows = ()
    values: str | None = None
    gaps: str | None = None
    poisson: bool = False
    role: str = "data"
    data: Spectrum | None = None
    unit: str | None = None

    def __post_init__(self) -> None:
        check_choice("role", self.role, ("data", "background", "template", "signed template"))
        if self.gaps is not None:
            check_choice("gaps", self.gaps, ("empty", "blind"))
        if self.values is not None:
            check_choice("values", self.values, ("counts", "density"))

    def of(self, source: Source) -> "Interpretation":
        """With the options that follow the source's name."""
        own: dict[str, Any] = {k: v for k, v in source.options.items() if k != "decimal"}
        return replace(self, **own)


@np.errstate(all="ignore")
def interpret(series: RawSeries, reading: Interpretation, notes: Sequence[str] = ()) -> Spectrum:
    """Decide what a series means, from the bins that are in the range and not blinded."""
    notes, is_shape = [*notes, *series.notes], reading.role.endswith("template")
    label, unit = label_and_unit(series.axis)
    if reading.data and electronvolts(unit) and electronvolts(reading.data.unit):
        reading = replace(reading, unit=reading.unit or reading.data.unit)
    try:
        grid, contents, variances, holes = _open_bins(series, reading, notes)
    except InputError:
        if reading.values is None and not is_shape:
            refuse_other_quantities(series.title)  # That would be the deeper cause.
        raise
    if reading.poisson or (variances is not None and not variances[contents != 0].any()):
        variances = None
    if holes.any():
        if reading.gaps is None:
            check_holes_are_empty(grid, contents, variances, holes)
        how = {None: "empty, as their neighbours are sparse", "blind": "blinded"}
        how_taken = how.get(reading.gaps, reading.gaps)
        notes.append(
            f"Took the {holes.sum()} bins that the file gives no value for as {how_taken}."
        )
    # A density is per unit of the file's own masses.
    own = grid.in_unit(unit).edges if reading.unit else grid.edges
    data = reading.data and (reading.data.in_unit(unit) if reading.unit else reading.data)
    scale = find_scale(contents, variances, own, series, reading.values, reading.role, data)
    notes += [scale.note] if scale.note else []
    if reading.role == "signed template":
        # A Spectrum takes negative bins that lie within their errors of 0.
        events = contents * scale.factor
        variances = events**2
    elif is_shape:
        events, variances = without_slight_negatives(contents * scale.factor), None
    else:
        events, variances = _as_events(contents, variances, scale, notes)

    # Merged before they are checked, since a negative bin may not stay so.
    merged = grid if reading.rebin is None else grid.rebin(reading.rebin)
    *starts, stop = np.searchsorted(grid.edges, merged.edges)
    hidden = grid.blinded | (holes & (reading.gaps == "blind"))
    spectrum = Spectrum(
        merged.edges,
        np.add.reduceat(events[:stop], starts),
        None if variances is None else np.add.reduceat(variances[:stop], starts),
        label=label or "mass",
        unit=grid.unit,
        notes=notes,
        blinded=np.logical_or.reduceat(hidden[:stop], starts),
        vetoed=merged.vetoed,
    )
    if reading.role == "background" and reading.poisson:
        return spectrum.with_values(spectrum.sums, np.ones(len(spectrum)))
    return _checked_data(spectrum, reading.poisson) if reading.role == "data" else spectrum


def _open_bins(
    series: RawSeries, reading: Interpretation, notes: list[str]
) -> tuple[Spectrum, FloatArray, FloatArray | None, BoolArray]:
    """The empty bins, their values and variances, and the holes. Nothing else sees blinded rows."""
    all_edges, rows, found = contiguous_bins(series)
    vetoed = None if series.vetoed is None else series.vetoed[rows] & (rows >= 0)
    grid = Spectrum(all_edges, 0 * rows, unit=label_and_unit(series.axis)[1], vetoed=vetoed)
    if reading.unit and not grid.unit:
        raise InputError("it does not state its masses' unit; head their column as `low [TeV]`")
    grid = grid.in_unit(reading.unit) if reading.unit else grid
    all_edges, blinded = grid.edges, windows(reading.blind, "blind")
    grid = grid if reading.range is None else grid.restrict(*checked_range(reading.range))
    for window in blinded:
        grid = grid.blind(*window)
    rows = rows[np.searchsorted(all_edges, grid.edges[0]) :][: len(grid)]
    holes = (
        (rows < 0) if series.blank is None else (rows < 0) | series.blank[rows]
    ) & ~grid.blinded
    unused = holes | grid.blinded
    if faulty := [row for row in rows[~unused] if row in series.faults] if series.faults else []:
        raise InputError(series.faults[faulty[0]])
    if unused.all() and holes.any():
        raise InputError("it gives no value for any bin")
    contents = np.where(unused, 0, series.values[rows])
    variances = None if series.variances is None else np.where(unused, 0, series.variances[rows])
    Spectrum(grid.edges, np.abs(contents), variances)  # A NaN is the cause to name first.
    notes += found
    outside = (blinded < all_edges[0]).any(), (blinded > all_edges[-1]).any()
    if any(flow and not hidden for flow, hidden in zip(series.flow, outside, strict=True)):
        under, over = (
            "the blinded" if h else f"{n:,.8g}" for n, h in zip(series.flow, outside, strict=True)
        )
        notes.append(f"Left out {under} events below the first bin and {over} above the last.")
    if (contents == series.capacity).any():
        notes.append("A bin holds all that its type of histogram can count, and has lost events.")
    return grid, contents, variances, holes


def _as_events(
    contents: FloatArray, variances: FloatArray | None, scale: CountScale, notes: list[str]
) -> tuple[FloatArray, FloatArray | None]:
    """Events per bin, and their variances unless those are Poisson's."""
    counted = scale.whole and (contents >= 0).all()
    if variances is not None and counted and is_poisson(contents, variances, scale.factor):
        variances = None
    if variances is not None:
        hint = " If those include systematic errors, --poisson ignores them." if scale.whole else ""
        notes.append(f"Took the variance of each bin from the file's errors.{hint}")
    if is_coarsely_rounded(contents, contents / scale.factor if variances is None else variances):
        notes.append("The values are rounded by more than their errors, which can fake a bump.")
    events = np.rint(contents * scale.factor) if scale.whole else contents * scale.factor
    return events, None if variances is None else variances * scale.factor**2


def _checked_data(spectrum: Spectrum, poisson: bool) -> Spectrum:
    """Without errors, data are counts, or a smooth curve that stands in for them."""
    spectrum = checked(spectrum)
    if not spectrum.doubt:
        return spectrum
    if poisson:
        return spectrum.noted(TAKEN_AS_POISSON)
    if not is_whole(spectrum.sums) and scatters(spectrum.sums, spectrum.edges):
        raise InputError(
            "its values scatter but are not whole numbers, so they are weighted, scaled or a "
            "density; give the error of each bin, or --poisson if that is the root of its value"
        )
    return as_data([spectrum])[0]
