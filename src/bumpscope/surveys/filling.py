"""The mass of each combination of objects in each category, filled as the events stream past."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

import boost_histogram as bh
import numpy as np

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.background.channels import as_spectra
from bumpscope.errors import InputError
from bumpscope.features.fourvectors.kinematics import summed
from bumpscope.features.inputs.table import names_of
from bumpscope.signals.lines import WIDEST, LineShape
from bumpscope.signals.recipe import Lines
from bumpscope.spectrum import Spectrum
from bumpscope.surveys.events import Categories, EventChunk, event_chunks
from bumpscope.surveys.inputs import Collection

MAX_SPECTRA = 100_000
_SIZES = (2, 3, 4)
# Such bins lose half a per cent of a significance. Without a width they are 1% wide.
_BINS_PER_SIGMA, _USUAL_WIDTH, _FINEST = 2, 0.02, 0.0005
# The lightest of the events, which trail off over decades of mass, are left out.
_LOWEST_SHARE = 1e-3
# A tail is followed by this many empty bins, and ends in a bin with fewer events than this.
_EMPTY_BINS, _TAIL_EVENTS = 6, 10


def fill_spectra(
    events: Any,
    objects: Sequence[str] | str,
    categories: Categories = (),
    step: float = 0.01,
    **reading: Any,
) -> Collection:
    """Spectra named like "category/l1+l2", in bins that are `step` wide in ln m.

    An event enters every combination whose objects it has. `reading` goes to `event_chunks`.
    """
    if not (isinstance(step, Real) and _FINEST <= float(step) <= WIDEST):
        raise InputError(f"bin_width is a share of the mass, {_FINEST} to {WIDEST}; got {step!r}")
    found = Collection()
    histograms: dict[str, dict[str, bh.Histogram]] = defaultdict(lambda: defaultdict(_histogram))
    for chunk in event_chunks(events, names_of(objects), categories, found.notes, **reading):
        count = sum(math.comb(len(chunk.vectors), size) for size in _SIZES)
        if not 0 < (count := count * len(histograms.keys() | chunk.categories)) <= MAX_SPECTRA:
            raise InputError(
                f"a survey fills 1 to {MAX_SPECTRA:,} spectra, from two objects or more; "
                f"these objects and categories make {count:,}"
            )
        for combination, has, bins in _combinations(chunk, step):
            for category, passes in chunk.categories.items():
                weights = None if chunk.weights is None else chunk.weights[has & passes]
                histograms[category][combination].fill(bins[has & passes], weight=weights)
    for category, own in histograms.items():
        for combination, histogram in own.items():
            with found.trying(name := f"{category}/{combination}" if category else combination):
                found.spectra[name] = as_spectra(_spectrum(histogram, step, f"m({combination})"))
    if not histograms:
        raise InputError("there is no event to fill the spectra with")
    return found


def step_for(*settings: Any) -> float:
    """The width of bins, over their mass, that suits the narrowest of these widths or signals."""
    widths = [each for each in _widths(settings) if 0 < each <= WIDEST]
    return max(min(widths, default=_USUAL_WIDTH) / _BINS_PER_SIGMA, _FINEST)


def _widths(given: Any) -> Iterator[float]:
    """Those that are plain numbers. A function of the mass has none until the masses are known."""
    if isinstance(given, Lines | LineShape):
        yield from _widths(given.width)
    elif isinstance(given, Mapping | list | tuple) or np.ndim(given):
        for each in given.values() if isinstance(given, Mapping) else given:
            yield from _widths(each)
    else:
        with suppress(TypeError, ValueError):
            yield float(given)


def _histogram() -> bh.Histogram:
    return bh.Histogram(bh.axis.Integer(0, 1, growth=True), storage=bh.storage.Weight())


def _combinations(chunk: EventChunk, step: float) -> Iterator[tuple[str, BoolArray, np.ndarray]]:
    """The name of each, the events that have it, and their bins, which start at exp(n × step)."""
    for size in _SIZES:
        for names in itertools.combinations(chunk.vectors, size):
            with np.errstate(all="ignore"):
                bins = np.floor(np.log(summed(chunk.vectors[name] for name in names).mass) / step)
                yield "+".join(names), np.abs(bins * step) < 50, bins.astype(np.int32)


def _spectrum(histogram: bh.Histogram, step: float, label: str) -> Spectrum:
    """Whole bins only: a cut on the mass may have emptied a part of the first and the last."""
    sums, squares = (np.pad(histogram.view()[n], (0, _EMPTY_BINS)) for n in ("value", "variance"))
    if not len(filled := np.flatnonzero(squares)):
        raise InputError("no event has these objects")
    first = int(np.searchsorted(np.cumsum(np.abs(sums)), _LOWEST_SHARE * np.abs(sums).sum())) + 1
    last = int(filled[-1])
    end = last + 1 + _EMPTY_BINS if sums[last] ** 2 < _TAIL_EVENTS * squares[last] else last
    if end <= first:
        raise InputError("all of its events have nearly one mass")
    edges: FloatArray = np.exp((histogram.axes[0].value(0) + np.arange(first, end + 1)) * step)
    variances = None if np.array_equal(sums, squares) else squares[first:end]
    return Spectrum(edges, sums[first:end], variances, label=label)
