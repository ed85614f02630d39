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

from bumpscope.arrays import BoolArray, FloatArray, runs
from bumpscope.data.channels import as_spectra
from bumpscope.errors import InputError
from bumpscope.features.fourvectors.kinematics import FourVector, summed
from bumpscope.features.inputs.table import names_of
from bumpscope.io.events.tables.stream import open_tables
from bumpscope.io.sources import Sources, find_sources
from bumpscope.io.spectra.bins import Range, checked_range
from bumpscope.signals.lines import WIDEST, LineShape
from bumpscope.signals.recipe import Lines
from bumpscope.spectrum import Spectrum
from bumpscope.surveys.events import Categories, event_chunks
from bumpscope.surveys.inputs import Collection
from bumpscope.surveys.ranges import masses_to_search

MAX_SPECTRA = 100_000
_SIZES = (2, 3, 4)
# Such bins lose half a per cent of a significance. Without a width they are 1% wide.
_BINS_PER_SIGMA, _USUAL_WIDTH, _FINEST = 2, 0.02, 0.0005
_FURTHEST_LOG = 50


def fill_spectra(
    events: Sources,
    objects: Sequence[str] | str,
    categories: Categories = (),
    step: float = 0.01,
    whole_range: bool = False,
    *,
    range: Range | None = None,
    decimal: str | None = None,
    **cuts: str | None,
) -> Collection:
    """Spectra named like "category/l1+l2", in bins that are `step` wide in ln m.

    An event enters every combination whose objects it has. Unless the `whole_range` is wanted, or
    `range` has a low end, the peak that cuts on pT make is left out. `cuts` are select and weight.
    """
    if not (isinstance(step, Real) and _FINEST <= float(step) <= WIDEST):
        raise InputError(f"bin_width is a share of the mass, {_FINEST} to {WIDEST}; got {step!r}")
    found, tables = Collection(), open_tables(find_sources(events), decimal)
    ends = checked_range(range)
    whole_range = whole_range or math.isfinite(ends[0])
    histograms: dict[str, dict[str, bh.Histogram]] = defaultdict(lambda: defaultdict(_histogram))
    chunks = event_chunks(tables, names_of(objects), categories, found.notes, **cuts)
    for vectors, passing, weights in chunks:
        count = sum(math.comb(len(vectors), size) for size in _SIZES)
        if not 0 < (count := count * len(histograms.keys() | passing)) <= MAX_SPECTRA:
            raise InputError(
                f"a survey fills 1 to {MAX_SPECTRA:,} spectra, from two objects or more; "
                f"these objects and categories make {count:,}"
            )
        for names in (each for n in _SIZES for each in itertools.combinations(vectors, n)):
            has, bins = _bins([vectors[name] for name in names], step)
            for category, passes in passing.items():
                kept = np.flatnonzero(has & passes)
                weight = None if weights is None else weights[kept]
                for row, own_bins in enumerate(bins):
                    histograms[category]["+".join(names)].fill(row, own_bins[kept], weight=weight)
    for category, own in histograms.items():
        for combination, histogram in own.items():
            with found.trying(name := f"{category}/{combination}" if category else combination):
                spectrum, scan = _spectrum(histogram, step, whole_range, f"m({combination})")
                found.spectra[name] = as_spectra(spectrum.restrict(*ends))
                if not scan.all():
                    found.scans[name] = spectrum.edges[runs(scan)].tolist()
    if not histograms:
        raise InputError("there is no event to fill the spectra with")
    found.notes.append(
        "Cuts on pT make a peak of their own, which this range may include: p-values near the "
        "maximum of a spectrum can be far too small."
        if whole_range
        else "Each spectrum starts above the peak that cuts on pT make, near twice an object's "
        "usual pT. Lower masses are searched only where they hold a large, narrow peak."
    )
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
    """Its rows are the masses, the scales of pT, and the ratios of the two."""
    rows = bh.axis.Integer(0, 3, underflow=False, overflow=False)
    return bh.Histogram(rows, bh.axis.Integer(0, 1, growth=True), storage=bh.storage.Weight())


@np.errstate(all="ignore")
def _bins(vectors: Sequence[FourVector], step: float) -> tuple[BoolArray, np.ndarray]:
    """The events that have these objects, and (3, events): the bins of mass, scale and ratio.

    Bin n starts at exp(n × step). The scale is 2 √(ET ET') for a pair: its mass if it were back
    to back and at one rapidity. Events pile up there, so a cut on pT makes a peak in the mass.
    """
    squares = np.mean([np.log(each.e**2 - each.pz**2) for each in vectors], axis=0)
    logs = np.array([np.log(summed(vectors).mass), math.log(len(vectors)) + squares / 2])
    bins = np.floor(logs / step).astype(np.int32)
    return (np.abs(logs) < _FURTHEST_LOG).all(axis=0), np.vstack([bins, bins[0] - bins[1]])


def _spectrum(
    histogram: bh.Histogram, step: float, whole_range: bool, label: str
) -> tuple[Spectrum, BoolArray]:
    """With the bins that are not to be fitted vetoed; and marks for those to scan."""
    (sums, scales, ratios), (squares, *_) = histogram.view()["value"], histogram.view()["variance"]
    if not squares.any():
        raise InputError("no event is in this category and has these objects")
    offset = int(histogram.axes[1].value(0))
    # Each scale with each ratio, whose bins add up to that of a mass.
    mixed = np.convolve(scales, ratios)[-offset:][: len(sums)]
    kinematics = None if whole_range else (scales, mixed)
    fitted, scanned = masses_to_search(sums, squares, kinematics, step)
    if not (fitted[: len(sums)] & (squares > 0)).any():
        raise InputError("no event lies above the masses that are left out")
    first, end = runs(fitted)[[0, -1], [0, 1]]
    sums, squares = (np.pad(each, (0, len(fitted)))[first:end] for each in (sums, squares))
    edges: FloatArray = np.exp((offset + np.arange(first, end + 1)) * step)
    variances = None if np.array_equal(sums, squares) else squares
    spectrum = Spectrum(edges, sums, variances, label=label, vetoed=~fitted[first:end])
    return spectrum, scanned[first:end]
