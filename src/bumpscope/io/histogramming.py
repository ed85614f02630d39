"""Histogramming lists of events as they stream past, in constant memory."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.io.bins import Range, checked_range, tidy
from bumpscope.io.sources import Sources, find_sources
from bumpscope.io.tables.stream import open_tables, stream
from bumpscope.io.tally import tally
from bumpscope.io.weights import checked_weights, default_weight
from bumpscope.names import label_and_unit
from bumpscope.spectrum import MAX_BINS, Spectrum


def histogram_events(
    source: Sources,
    column: str,
    bins: int | ArrayLike,
    range: Range | None = None,
    *,
    weight: str | None = None,
    select: str | None = None,
    decimal: str | None = None,
) -> Spectrum:
    """The spectrum of `column`, a name or an expression, over one file of events or many.

    `bins` gives the edges, or the number of equal bins in `range`; finding an end that `range`
    leaves open takes one more pass over the files. A bin holds its low edge, and the last its high
    edge too. `weight` defaults to a column called weight, and `select` is a cut.
    """
    tables = open_tables(find_sources(source), decimal)
    notes = list(dict.fromkeys(note for _, table in tables for note in table.notes))
    if weight is None:
        weight = default_weight(tables, notes)

    def masses_and_weights() -> Iterable[tuple[np.ndarray, np.ndarray | None]]:
        wanted = {"mass": column} | ({"weight": weight} if weight else {})
        for _, chunk in stream(tables, wanted, select):
            if text := [wanted[key] for key in wanted if chunk[key].dtype.kind == "U"]:
                raise InputError(f"{text[0]!r} holds text, which cannot be histogrammed")
            yield chunk["mass"], chunk["weight"].astype(float, copy=False) if weight else None

    edges = _edges(bins, checked_range(range), (masses for masses, _ in masses_and_weights()))
    # Beside the bins lie the events below them, those above, and those without a mass.
    entries, sums, squares = totals = np.zeros((3, len(edges) + 2))
    with np.errstate(all="ignore"):
        for masses, weights in masses_and_weights():
            totals += tally(masses, edges, weights)
    checked_weights(squares[1:-2])
    below, above, missing = entries[[0, -2, -1]]
    if not entries[1:-2].any():
        passing = f" that passes {select!r}" if select else ""
        raise InputError(f"no event{passing} has {column} from {edges[0]:.10g} to {edges[-1]:.10g}")
    if below or above:
        notes.append(f"Left out {below:,.0f} events below the range and {above:,.0f} above it.")
    if missing:
        notes.append(f"Left out {missing:,.0f} events that have no value of {column}.")
    if len(negative := np.flatnonzero(sums[1:-2] < 0)):
        low, high = edges[negative[0] : negative[0] + 2]
        raise InputError(
            f"the weights from {low:.10g} to {high:.10g} sum to less than 0; "
            "use wider bins or a narrower range"
        )
    weighted = (totals[:, 1:-2] != entries[1:-2]).any()
    contents = (sums[1:-2], squares[1:-2]) if weighted else (entries[1:-2], None)
    label, unit = label_and_unit(column) if column in tables[0][1].kinds else (column, "")
    return Spectrum(edges, *contents, label=label or "mass", unit=unit, notes=notes)


def _edges(
    bins: int | ArrayLike,
    mass_range: tuple[float, float],
    masses: Iterable[np.ndarray],
) -> FloatArray:
    if np.ndim(bins):
        given = Spectrum(bins, np.zeros(max(np.size(bins) - 1, 0)))
        return given.restrict(*mass_range).edges
    if not isinstance(bins, int | np.integer) or not 1 <= bins <= MAX_BINS:
        raise InputError(
            f"bins must be edges, or a whole number from 1 to {MAX_BINS:,}; got {bins!r}"
        )
    ends = np.array(mass_range)
    if not np.isfinite(ends).all():
        finite = (chunk[np.isfinite(chunk)] for chunk in masses)
        extremes = [end for chunk in finite if len(chunk) for end in (chunk.min(), chunk.max())]
        if not extremes:
            raise InputError("no selected event has a mass to histogram")
        ends = np.where(np.isfinite(ends), ends, [float(min(extremes)), float(max(extremes))])
    if ends[0] >= ends[1]:
        raise InputError(f"the range to histogram, {ends[0]:.10g} to {ends[1]:.10g}, is empty")
    edges = tidy(np.linspace(ends[0], ends[1], bins + 1))
    edges[[0, -1]] = ends
    return edges
