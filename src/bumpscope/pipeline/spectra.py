"""Spectra of events in memory, and the share of one spectrum in another."""

from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.gaussian_process import GaussianProcess
from bumpscope.errors import InputError
from bumpscope.pipeline.samples import EventSet
from bumpscope.spectrum import Spectrum

# Bins are merged until each expects this many passing events, and no more than so many are left.
_LEAST_PASSING, _MOST_SHARES = 25, 40
_PEAK_BINS, _PEAK_REACH = 80, 3


def histogram(
    mass: FloatArray, weights: FloatArray, edges: FloatArray, label: str = "mass", unit: str = ""
) -> Spectrum:
    """Of masses within the edges. A bin whose weights sum to less than 0 is empty, with a note."""
    places = np.searchsorted(edges[1:-1], mass, side="right")
    sums, squares = (np.bincount(places, weights**power, len(edges) - 1) for power in (1, 2))
    negative = np.count_nonzero(sums < 0)
    notes = [f"{negative} bins have weights that sum to less than 0"] * bool(negative)
    variances = None if (weights == 1).all() else squares
    return Spectrum(edges, sums.clip(0), variances, label=label, unit=unit, notes=notes)


def strong_peaks(events: EventSet, span: tuple[float, float]) -> list[tuple[float, float]]:
    """The ranges of the peaks that a background fit would leave out, at 4.5 sigma and above."""
    spectrum = histogram(events.mass, events.weights, np.geomspace(*span, _PEAK_BINS + 1))
    try:
        peaks = GaussianProcess().prepare(spectrum).peaks
    except InputError:  # Too few bins hold events.
        return []
    windows = (peak.window(_PEAK_REACH) for peak in peaks)
    # A curve can bridge a gap, but runs wild beyond its last events.
    return [(low, high) for low, high in windows if span[0] < low and high < span[1]]


@dataclass(frozen=True, eq=False)
class Shares:
    """The share that passes from `low` to `high`, with the error that the target's would have."""

    low: FloatArray
    high: FloatArray
    values: FloatArray
    errors: FloatArray


def shares(part: Spectrum, whole: Spectrum, target: float) -> Shares:
    """In merged bins, without the blinded and the empty ones."""
    seen = np.cumsum(whole.counts())
    size = max(_LEAST_PASSING / target, seen[-1] / _MOST_SHARES)
    starts, reached = [0], 0.0
    for index, before in enumerate(seen[:-1], 1):
        full = before - reached >= size and seen[-1] - before >= size / 2
        if full or whole.blinded[index] != whole.blinded[index - 1]:
            starts.append(index)
            reached = before
    edges = whole.edges[[*starts, -1]]
    part, whole = part.rebin(edges), whole.rebin(edges)
    shown = whole.values() > 0
    totals = whole.values()[shown]
    errors = np.sqrt(target * (1 - target) * whole.variances()[shown]) / totals
    return Shares(edges[:-1][shown], edges[1:][shown], part.values()[shown] / totals, errors)
