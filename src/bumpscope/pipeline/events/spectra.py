"""Spectra of events in memory, and the share of one spectrum in another."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.io.events.histogramming import fill
from bumpscope.io.events.precision import Precision
from bumpscope.pipeline.events.samples import EventSet, Range, Samples
from bumpscope.spectrum import Spectrum

# Bins are merged until each expects this many passing events, and no more than so many are left.
_LEAST_PASSING, _MOST_SHARES = 25, 40
_COARSE_BINS = 80
_MOVED = "The masses are stored coarsely, so each edge has moved to halfway between two values."


def histogram(events: EventSet, axis: Spectrum) -> Spectrum:
    """In the bins of `axis`, with its titles, notes and vetoes."""
    _, sums, squares = fill(events.mass, axis.edges, events.weights)[:, 1:-2]
    variances = None if (events.weights == 1).all() else squares
    given: dict[str, Any] = axis.to_dict() | {"values": sums, "variances": variances}
    return Spectrum(**given)


def vetoed(spectrum: Spectrum, ranges: Sequence[Range]) -> Spectrum:
    for low, high in ranges:
        spectrum = spectrum.veto(low, high) if spectrum.overlapping(low, high).any() else spectrum
    return spectrum


def axis_of(
    samples: Samples, edges: FloatArray, vetoes: Sequence[Range] = (), **titles: Any
) -> Spectrum:
    """Empty bins at these edges, unless the masses are stored so coarsely as to fake peaks."""
    precision = Precision(edges[0], edges[-1])
    precision.see(samples.data.mass)
    moved = precision.edges_for(edges, fill(samples.data.mass, edges)[0])
    edges, notes = (edges, []) if moved is None else (moved, [_MOVED])
    return vetoed(Spectrum(edges, 0 * edges[1:], notes=notes, **titles), vetoes)


def coarse_spectrum(samples: Samples, data: EventSet) -> Spectrum:
    """Of the data's continuum, in bins of its own, so that the user's bins change no training."""
    edges = np.geomspace(*samples.span, _COARSE_BINS + 1)
    spectrum = histogram(data, axis_of(samples, edges, samples.resonant))
    return spectrum.blind(*samples.blinded) if samples.blinded else spectrum


@dataclass(frozen=True, eq=False)
class Shares:
    """The share that passes from `low` to `high`, with the error that the target's would have."""

    low: FloatArray
    high: FloatArray
    values: FloatArray
    errors: FloatArray


def shares(part: Spectrum, whole: Spectrum, target: float, resonant: Sequence[Range]) -> Shares:
    """In merged bins of the continuum, without the blinded and the empty ones."""
    whole = vetoed(whole, resonant)
    seen = np.cumsum(whole.counts() * whole.usable)
    size = max(_LEAST_PASSING / target, seen[-1] / _MOST_SHARES)
    starts, reached = [0], 0.0
    for index, before in enumerate(seen[:-1], 1):
        full = before - reached >= size and seen[-1] - before >= size / 2
        if full or whole.usable[index] != whole.usable[index - 1]:
            starts.append(index)
            reached = before
    edges = whole.edges[[*starts, -1]]
    part, whole = part.rebin(edges), whole.rebin(edges)
    shown = (whole.values() > 0) & whole.usable
    totals = whole.values()[shown]
    errors = np.sqrt(target * (1 - target) * whole.variances()[shown]) / totals
    return Shares(edges[:-1][shown], edges[1:][shown], part.values()[shown] / totals, errors)
