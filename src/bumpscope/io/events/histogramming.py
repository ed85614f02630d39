"""Histogramming lists of events as they stream past, in constant memory."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from numbers import Real
from typing import Any

import boost_histogram as bh
import numpy as np
from numpy.typing import ArrayLike

from bumpscope.arrays import FloatArray
from bumpscope.binning import fine_edges
from bumpscope.data.masks import windows
from bumpscope.errors import InputError
from bumpscope.io.events.precision import Precision
from bumpscope.io.events.tables.stream import notes_of, open_tables, stream
from bumpscope.io.events.weights import checked_weights, default_weight
from bumpscope.io.sources import Sources, find_sources
from bumpscope.io.spectra.bins import Range, Windows, checked_range, tidy
from bumpscope.names import electronvolts, label_and_unit
from bumpscope.spectrum import MAX_BINS, Spectrum

Chunks = Callable[[], Iterable[tuple[np.ndarray, FloatArray | None]]]


def histogram_events(
    source: Sources,
    column: str,
    bins: int | ArrayLike = "auto",
    range: Range | None = None,
    *,
    width: float | None = None,
    weight: str | None = None,
    select: str | None = None,
    decimal: str | None = None,
    blind: Windows = (),
    rebin: int | ArrayLike | None = None,
    unit: str = "",
) -> Spectrum:
    """The spectrum of `column`, a name or an expression, over one file of events or many.

    A table in memory, or a friend tree among the files, is taken as by `read_events`.

    `bins` gives the edges, or the number of equal bins in `range`. With "auto" they are so fine
    that a peak loses next to nothing against an unbinned fit, if its sigma / mass is at least
    `width`, or else 1% or a 250th of the range. Finding an end that `range` leaves open takes one
    more pass over the files. A bin holds its low edge, and the last its high edge too.

    `weight` defaults to a column called weight, and `select` is a cut. The events in each
    (low, high) of `blind` are dropped as they are read. `rebin` merges bins before the filling.
    `unit`, such as "GeV", is that of the masses, where the column's name does not give it.

    Where the masses are stored so coarsely that bins hold unequal numbers of the possible values,
    the edges move to halfway between two of those.

    `source` is the table, the file or a list of them.

    >>> import bumpscope as bs
    >>> events = {"mjj": [510.0, 530.0, 640.0, 655.0], "pt": [90.0, 20.0, 75.0, 60.0]}
    >>> bs.histogram_events(events, "mjj", 2, (500, 700), select="pt > 50").values()
    array([1., 2.])
    """
    tables, blinded = open_tables(find_sources(source), decimal), windows(blind, "blind")
    notes, titles = notes_of(tables), titles_of(column, tables[0][1].kinds, unit)
    weight = default_weight(tables, notes) if weight is None else weight

    def chunks() -> Iterator[tuple[np.ndarray, FloatArray | None]]:
        wanted = {"mass": column} | ({"weight": weight} if weight else {})
        for _, chunk in stream(tables, wanted, select):
            if text := [wanted[key] for key in wanted if chunk[key].dtype.kind == "U"]:
                raise InputError(f"{text[0]!r} holds text, which cannot be histogrammed")
            for low, high in blinded.tolist():
                hidden = (chunk["mass"] >= low) & (chunk["mass"] < high)
                chunk = {key: values[~hidden] for key, values in chunk.items()}
            yield chunk["mass"], chunk["weight"].astype(float, copy=False) if weight else None

    ends = np.array(checked_range(range))
    edges = _edges(bins, ends, chunks, width)
    edges = edges if rebin is None else Spectrum(edges, 0 * edges[1:]).rebin(rebin).edges
    totals, precision = _totals(chunks, edges)
    if (moved := precision.edges_for(edges, totals[0], isinstance(bins, str))) is not None:
        notes.append(
            f"The events' {column} is stored at a coarse precision, rounded to steps of up to "
            f"{precision.step(edges).max():.3g}, which would fake peaks. Moved each edge to "
            "halfway between two stored values."
        )
        edges, (totals, _) = moved, _totals(chunks, moved)
    entries, sums, squares = totals[:, 1:-2]
    below, above, missing = totals[0, [0, -2, -1]]
    if not entries.any():
        passing = f" that passes {select!r}" if select else ""
        raise InputError(f"no event{passing} has {column} from {edges[0]:.10g} to {edges[-1]:.10g}")
    if below or above:
        notes.append(f"Left out {below:,.0f} events below the range and {above:,.0f} above it.")
    if missing:
        notes.append(f"Left out {missing:,.0f} events that have no value of {column}.")
    grid = Spectrum(edges, 0 * entries)
    for low, high in blinded:
        # An open end stops at the last event that may be seen, so a window can lie beyond it.
        if np.ndim(bins) == 0 and np.isinf(ends[[high <= edges[0], low >= edges[-1]]]).any():
            notes.append(f"The blinded range, {low:.10g} to {high:.10g}, lies beyond the bins.")
        else:
            grid = grid.blind(low, high)
    weighted = (checked_weights(squares) != entries).any() or (sums != entries).any()
    variances = squares if weighted else None
    return Spectrum(edges, sums, variances, **titles, notes=notes, blinded=grid.blinded)


def titles_of(mass: str, kinds: Mapping[str, str], unit: str) -> dict[str, Any]:
    """A spectrum's label and unit, for a column or an expression. A column's name may give both."""
    label, own = label_and_unit(mass) if mass in kinds else (mass, "")
    if unit and electronvolts(own) not in (None, electronvolts(unit)):
        raise InputError(f"the column {mass!r} is not in {unit}; scale it, as `{mass}` / 1000")
    return {"label": label or "mass", "unit": unit or own}


def fill(masses: np.ndarray, edges: FloatArray, weights: FloatArray | None = None) -> FloatArray:
    """Rows of entries, weights and squared weights.

    Each has the events below the bins, then the bins, the events above, and those that are NaN,
    whose weights count as above.
    """
    # In the precision of the masses, so that float32's 3.6 is not below 3.6.
    single = masses.dtype == np.float32 and np.diff(edges.astype(np.float32)).all()
    bounds = edges.astype(np.float32 if single else float)
    bounds[-1] = np.nextafter(bounds[-1], np.inf)
    axis = bh.axis.Variable(bounds)
    rows = [bh.Histogram(axis).fill(masses).values(flow=True)] * 3
    if weights is not None:
        weighted = bh.Histogram(axis, storage=bh.storage.Weight()).fill(masses, weight=weights)
        rows[1:] = weighted.values(flow=True), weighted.variances(flow=True)
    totals = np.pad(rows, ((0, 0), (0, 1)))
    totals[0, -2:] += np.count_nonzero(np.isnan(masses)) * np.array([-1, 1])
    return totals


@np.errstate(all="ignore")
def _totals(chunks: Chunks, edges: FloatArray) -> tuple[FloatArray, Precision]:
    totals, precision = np.zeros((3, len(edges) + 2)), Precision(edges[0], edges[-1])
    for masses, weights in chunks():
        totals += fill(masses, edges, weights)
        precision.see(masses)
    return totals, precision


def _edges(bins: int | ArrayLike, ends: FloatArray, chunks: Chunks, width: Any) -> FloatArray:
    if np.ndim(bins):
        return Spectrum(bins, np.zeros(max(np.size(bins) - 1, 0))).restrict(*ends).edges
    count = int(bins) if isinstance(bins, int | np.integer) else 0
    if not 1 <= count <= MAX_BINS and str(bins) != "auto":
        raise InputError(
            f'bins must be "auto", edges, or a whole number from 1 to {MAX_BINS:,}; got {bins!r}'
        )
    if width is not None and not (isinstance(width, Real) and 0 < float(width) <= 0.5):
        raise InputError(f"width is sigma / mass, above 0 and at most 0.5; got {width!r}")
    if not np.isfinite(ends).all():
        finite = (masses[np.isfinite(masses)] for masses, _ in chunks())
        extremes = [end for chunk in finite if len(chunk) for end in (chunk.min(), chunk.max())]
        if not extremes:
            raise InputError("no selected event has a mass to histogram")
        ends = np.where(np.isfinite(ends), ends, [float(min(extremes)), float(max(extremes))])
    if ends[0] >= ends[1]:
        raise InputError(f"the range to histogram, {ends[0]:.10g} to {ends[1]:.10g}, is empty")
    (low, high), width = ends.tolist(), None if width is None else float(width)
    edges = tidy(
        np.linspace(low, high, count + 1) if count else fine_edges(low, high, width, MAX_BINS)
    )
    edges[[0, -1]] = ends
    return edges
