"""From a series as a file gives it to a spectrum, with a note of each decision."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError, check_choice
from bumpscope.io.bins import Range, check_holes_are_empty, checked_range, contiguous_bins
from bumpscope.io.counts import Scale, find_scale, refuse_other_quantities
from bumpscope.io.evidence import is_coarsely_rounded, is_poisson
from bumpscope.io.series import Series
from bumpscope.names import label_and_unit
from bumpscope.spectrum import Spectrum, as_spectrum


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
    if gaps is not None:
        check_choice("gaps", gaps, ("empty", "blind"))
    if values is not None:
        check_choice("values", values, ("counts", "density"))
    else:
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
    spectrum = Spectrum(
        grid.edges,
        events,
        variances,
        label=label or "mass",
        unit=unit,
        notes=notes,
        blinded=blinded,
    )
    return as_spectrum(spectrum)


def _as_events(
    contents: FloatArray, variances: FloatArray | None, scale: Scale, notes: list[str]
) -> tuple[FloatArray, FloatArray | None]:
    """Events per bin, and their variances unless those are Poisson's."""
    notes += [scale.note] if scale.note else []
    if variances is not None and scale.whole and is_poisson(contents, variances, scale.factor):
        variances = None
    if variances is not None:
        hint = " If those include systematic errors, --poisson ignores them." * scale.whole
        notes.append(f"Took the variance of each bin from the file's errors.{hint}")
    if is_coarsely_rounded(contents, contents / scale.factor if variances is None else variances):
        notes.append("The values are rounded by more than their errors, which can fake a bump.")
    events = np.rint(contents * scale.factor) if scale.whole else contents * scale.factor
    return events, None if variances is None else variances * scale.factor**2


def _pairs(blind: Sequence[tuple[float, float]]) -> np.ndarray:
    try:
        return np.reshape(np.array(blind, float), (-1, 2))
    except (TypeError, ValueError) as error:
        raise InputError(f"blind takes (low, high) pairs; got {blind!r}") from error
