"""From the positions that a file gives to contiguous bins, with its holes accounted for."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray, IntArray, runs
from bumpscope.errors import InputError
from bumpscope.io.spectra.evidence import is_whole
from bumpscope.io.spectra.series import RawSeries
from bumpscope.spectrum import MAX_BINS, Spectrum

Range = tuple[float | None, float | None]
Windows = Sequence[tuple[float, float]]

# Edges that differ by less than this part of a bin were rounded, not meant to differ.
_ROUNDING = 0.03
# A hole is taken to be empty only if its neighbours predict fewer events than this in it.
_MOST_IN_EMPTY_HOLE = 8
# An end bin this many times as wide as all the others, as up to 1e30, stands for one without end.
_ENDLESS = 20


def checked_range(given: Any) -> tuple[float, float]:
    """(low, high), with infinity for an end that is None, or for both where there is no range."""
    try:
        low, high = (None, None) if given is None else given
        ends = float(-np.inf if low is None else low), float(np.inf if high is None else high)
    except (TypeError, ValueError):
        raise InputError(f"range takes two numbers, (low, high); got {given!r}") from None
    if not ends[0] < ends[1]:
        raise InputError(f"range must go from a low mass to a higher one; got {low} to {high}")
    return ends


def contiguous_bins(series: RawSeries) -> tuple[FloatArray, IntArray, list[str]]:
    """Ascending edges, the row that fills each bin (-1 where the file has a gap), and notes."""
    if not 1 <= len(series.values) <= MAX_BINS + 2:
        raise InputError(f"a spectrum has 1 to {MAX_BINS:,} bins; got {len(series.values):,}")
    low, high, notes = _bounds(series)
    if len(bad := np.flatnonzero(~(low < np.inf) | ~(high > -np.inf))):
        raise InputError(f"row {bad[0] + 1} of the table lacks an edge of its bin")
    rows = np.flatnonzero((low != -np.inf) & (high != np.inf))
    rows = rows[np.argsort(low[rows], kind="stable")]
    if len(rows) > 5:
        endless = (high - low)[rows[[0, -1]]] > _ENDLESS * abs(high[rows[-2]] - low[rows[1]])
        rows = rows[int(endless[0]) : len(rows) - endless[1]]
    if len(rows) < len(low):
        notes.append("Left out the bins that reach to infinity.")
    if not len(rows):
        raise InputError("it has no bin of finite width")
    low, high = low[rows], high[rows]
    widths = high - low
    if len(bad := np.flatnonzero(widths <= 0)):
        raise InputError(f"the bin from {low[bad[0]]:.10g} to {high[bad[0]]:.10g} has no width")
    gaps, slack = low[1:] - high[:-1], _ROUNDING * np.minimum(widths[1:], widths[:-1])
    if len(bad := np.flatnonzero(gaps < -slack)):
        first, second = (f"{low[at]:.10g} to {high[at]:.10g}" for at in (bad[0], bad[0] + 1))
        raise InputError(f"the bins {first} and {second} overlap")
    absent = np.where(
        gaps > slack, np.maximum(np.rint(2 * gaps / (widths[1:] + widths[:-1])), 1), 0
    )
    if len(rows) + absent.sum() > MAX_BINS:
        raise InputError(f"a spectrum has at most {MAX_BINS:,} bins, with those in its gaps")
    places = np.arange(len(rows)) + np.append(0, np.cumsum(absent)).astype(int)
    known = np.full(places[-1] + 2, np.nan)
    known[places + 1], known[places] = high, low
    have = np.flatnonzero(~np.isnan(known))
    filled = np.full(len(known) - 1, -1)
    filled[places] = rows
    return tidy(np.interp(np.arange(len(known)), have, known[have])), filled, notes


def tidy(edges: FloatArray) -> FloatArray:
    """Remove the last digits' noise, by which 1.1165 - 0.0165 misses 1.1."""
    with np.errstate(all="ignore"):
        power = 10.0 ** (13 - np.ceil(np.log10(np.abs(edges).max())))
        rounded = np.rint(edges * power) / power
        return np.where(
            np.abs(rounded - edges) <= 4 * np.spacing(np.abs(edges).max()), rounded, edges
        )


def check_holes_are_empty(
    grid: Spectrum, values: FloatArray, variances: FloatArray | None, holes: BoolArray
) -> None:
    """Publishers omit empty bins, but blinded ones too. Only a sparse tail tells them apart."""
    edges, unknown = grid.edges, holes | grid.blinded
    counts = values if variances is None else np.nan_to_num(values**2 / variances)
    # A file that lists zeros omits none. Where weights cancel, a small value may be many events.
    cancels = bool((values < 0).any())
    doubtful = cancels or (values[~unknown] == 0).any()
    if variances is None and not is_whole(values):  # They may be a density.
        counts = np.maximum(counts, counts / values[values > 0].min(initial=1))
    padded = np.pad(np.where(unknown, np.nan, counts), 1, constant_values=np.nan)
    for start, stop in runs(holes):
        fewer, more = (pick(padded[start], padded[stop + 1]) for pick in (np.fmin, np.fmax))
        sparse = (fewer - 1) * (stop - start) <= _MOST_IN_EMPTY_HOLE
        if doubtful or not (sparse and more <= 2 * _MOST_IN_EMPTY_HOLE):
            why = "negative values, as where a background is subtracted, and " if cancels else ""
            raise InputError(
                f"it has {why}no value from {edges[start]:.10g} to {edges[stop]:.10g}, and nothing "
                "shows that this gap is empty; use --gaps empty if it held no events, "
                "or --gaps blind to leave it out of the fit"
            )


def _bounds(series: RawSeries) -> tuple[FloatArray, FloatArray, list[str]]:
    if series.low is not None and series.high is not None:
        return series.low, series.high, []
    given = {"low edges": series.low, "high edges": series.high, "centres": series.centres}
    meaning, positions = next(item for item in given.items() if item[1] is not None)
    assert positions is not None
    if meaning == "low edges" and series.blank is not None and series.blank[-1]:
        # One edge more than values: the last row only closes the last bin.
        return positions[:-1], positions[1:], []
    width = _common_width(positions, meaning)
    low = positions - width * {"low edges": 0, "centres": 0.5, "high edges": 1}[meaning]
    return low, low + width, [f"Took the masses as the {meaning} of bins {width:.6g} wide."]


def _common_width(positions: FloatArray, meaning: str) -> float:
    if len(bad := np.flatnonzero(~np.isfinite(positions))):
        raise InputError(f"row {bad[0] + 1} has no mass")
    ordered = np.sort(positions)
    steps = np.diff(ordered)
    if not len(steps):
        raise InputError("one mass alone does not fix a bin; give its low and high edges")
    if not steps.all():
        raise InputError(f"two bins overlap at {ordered[np.argmin(steps)]:.10g}")
    multiples = np.rint(steps / np.median(steps[steps < 1.5 * steps.min()]))
    width = (ordered[-1] - ordered[0]) / multiples.sum()
    drift = np.abs(np.cumsum(steps - multiples * width)).max()
    if drift > _ROUNDING * width or (multiples == 1).sum() < min(len(steps), 3):
        raise InputError(
            f"the {meaning} of the bins are unevenly spaced, so they do not fix the edges; "
            "give each bin's low and high edge"
        )
    return float(width)
