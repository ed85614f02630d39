"""Spectra of events in memory, and the share of one spectrum in another."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.io.events.histogramming import fill
from bumpscope.io.events.precision import Precision
from bumpscope.pipeline.events.samples import EventSet, Samples
from bumpscope.scan.search import search
from bumpscope.scan.search_result import Excess, Search
from bumpscope.spectrum import Spectrum

# Bins are merged until each expects this many passing events, and no more than so many are left.
_LEAST_PASSING, _MOST_SHARES = 25, 40
_COARSE_BINS, _PEAK_REACH, _STRONG_Z = 80, 3, 4.5


def histogram(events: EventSet, edges: FloatArray, label: str = "mass", unit: str = "") -> Spectrum:
    _, sums, squares = fill(events.mass, edges, events.weights)[:, 1:-2]
    variances = None if (events.weights == 1).all() else squares
    return Spectrum(edges, sums, variances, label=label, unit=unit)


def vetoed(spectrum: Spectrum, ranges: Sequence[tuple[float, float]]) -> Spectrum:
    for low, high in ranges:
        spectrum = spectrum.veto(low, high) if spectrum.overlapping(low, high).any() else spectrum
    return spectrum


def true_edges(data: EventSet, edges: FloatArray) -> FloatArray:
    """These, unless the masses are stored so coarsely that they would fake peaks in them."""
    precision = Precision(edges[0], edges[-1])
    precision.see(data.mass)
    moved = precision.edges_for(edges, fill(data.mass, edges)[0])
    return edges if moved is None else moved


def coarse_spectrum(data: EventSet, samples: Samples) -> Spectrum:
    """Of the continuum, in bins of its own, so that the user's bins change no training."""
    edges = true_edges(samples.data, np.geomspace(*samples.span, _COARSE_BINS + 1))
    spectrum = vetoed(histogram(data, edges), samples.resonant)
    return spectrum.blind(*samples.blinded) if samples.blinded else spectrum


def strong_peaks(data: EventSet, samples: Samples) -> list[tuple[float, float]]:
    """The ranges of the peaks in some of the data that would pull a curve towards themselves."""
    low, high = samples.span
    step = np.log(high / low) / _COARSE_BINS
    width = float(np.clip(samples.signal_width, step / 2, min(8 * step, 0.5)))
    try:
        found = search(coarse_spectrum(data, samples), width, toys=1, rng=0)
    except InputError:  # Too few bins hold events.
        return []
    peaks: list[Search | Excess] = [found, *found.others]
    masses = np.array([each.mass for each in peaks if each.local_z > _STRONG_Z])
    windows = zip(
        masses * (1 - _PEAK_REACH * width), masses * (1 + _PEAK_REACH * width), strict=True
    )
    # A curve can bridge a gap, but runs wild beyond its last events.
    return [window for window in windows if low < window[0] and window[1] < high]


@dataclass(frozen=True, eq=False)
class Shares:
    """The share that passes from `low` to `high`, with the error that the target's would have."""

    low: FloatArray
    high: FloatArray
    values: FloatArray
    errors: FloatArray


def shares(
    part: Spectrum, whole: Spectrum, target: float, resonant: Sequence[tuple[float, float]]
) -> Shares:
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
