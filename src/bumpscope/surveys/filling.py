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
from bumpscope.features.fourvectors.kinematics import FourVector, summed
from bumpscope.features.inputs.table import names_of
from bumpscope.signals.lines import WIDEST, LineShape
from bumpscope.signals.recipe import Lines
from bumpscope.spectrum import Spectrum
from bumpscope.surveys.events import Categories, event_chunks
from bumpscope.surveys.inputs import Collection

MAX_SPECTRA = 100_000
_SIZES = (2, 3, 4)
# Such bins lose half a per cent of a significance. Without a width they are 1% wide.
_BINS_PER_SIGMA, _USUAL_WIDTH, _FINEST = 2, 0.02, 0.0005
# The lightest of the events, which trail off over decades of mass, are left out.
_LOWEST_SHARE = 1e-3
# A tail is followed by this many empty bins, and ends in a bin with fewer events than this.
_EMPTY_BINS, _TAIL_EVENTS = 6, 10
_FURTHEST_LOG = 50


def fill_spectra(
    events: Any,
    objects: Sequence[str] | str,
    categories: Categories = (),
    step: float = 0.01,
    whole_range: bool = False,
    **reading: Any,
) -> Collection:
    """Spectra named like "category/l1+l2", in bins that are `step` wide in ln m.

    An event enters every combination whose objects it has. Unless the `whole_range` is wanted, a
    spectrum starts at the median of its events' scales of pT. `reading` goes to `event_chunks`.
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
        for names in (each for n in _SIZES for each in itertools.combinations(chunk.vectors, n)):
            has, bins = _bins([chunk.vectors[name] for name in names], step)
            for category, passes in chunk.categories.items():
                kept = np.flatnonzero(has & passes)
                weights = None if chunk.weights is None else chunk.weights[kept]
                for row, own_bins in enumerate(bins):
                    histograms[category]["+".join(names)].fill(row, own_bins[kept], weight=weights)
    for category, own in histograms.items():
        for combination, histogram in own.items():
            with found.trying(name := f"{category}/{combination}" if category else combination):
                spectrum = _spectrum(histogram, step, whole_range, f"m({combination})")
                found.spectra[name] = as_spectra(spectrum)
    if not histograms:
        raise InputError("there is no event to fill the spectra with")
    found.notes.append(
        "Cuts on pT make a peak of their own, which the whole range includes: p-values near the "
        "maximum of a spectrum can be far too small."
        if whole_range
        else "Each spectrum starts above the peak that cuts on pT make, near twice an object's "
        "usual pT. Lower masses are not searched."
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
    """Of masses in its first row, and of the scales of pT in its second."""
    axes = (
        bh.axis.Integer(0, 2, underflow=False, overflow=False),
        bh.axis.Integer(0, 1, growth=True),
    )
    return bh.Histogram(*axes, storage=bh.storage.Weight())


@np.errstate(all="ignore")
def _bins(vectors: Sequence[FourVector], step: float) -> tuple[BoolArray, np.ndarray]:
    """The events that have these objects, and (2, events): the bins of their mass and their scale.

    Bin n starts at exp(n × step). The scale is 2 √(ET ET') for a pair: its mass if it were back
    to back and at one rapidity. Events pile up there, so a cut on pT makes a peak in the mass.
    """
    squares = np.mean([np.log(each.e**2 - each.pz**2) for each in vectors], axis=0)
    logs = np.array([np.log(summed(vectors).mass), math.log(len(vectors)) + squares / 2])
    return (np.abs(logs) < _FURTHEST_LOG).all(axis=0), np.floor(logs / step).astype(np.int32)


def _spectrum(histogram: bh.Histogram, step: float, whole_range: bool, label: str) -> Spectrum:
    """Whole bins only: a cut on the mass may have emptied a part of the first and the last."""
    (sums, scales), (squares, _) = (
        np.pad(histogram.view()[part], ((0, 0), (0, _EMPTY_BINS))) for part in ("value", "variance")
    )
    if not len(filled := np.flatnonzero(squares)):
        raise InputError("no event has these objects")
    first = 1 + max(_quantile(sums, _LOWEST_SHARE), 0 if whole_range else _quantile(scales, 0.5))
    last = int(filled[-1])
    end = last + 1 + _EMPTY_BINS if sums[last] ** 2 < _TAIL_EVENTS * squares[last] else last
    if min(end, last + 1) <= first:
        raise InputError("no event lies above the masses that are left out")
    edges: FloatArray = np.exp((histogram.axes[1].value(0) + np.arange(first, end + 1)) * step)
    variances = None if np.array_equal(sums, squares) else squares[first:end]
    return Spectrum(edges, sums[first:end], variances, label=label)


def _quantile(contents: FloatArray, share: float) -> int:
    below = np.abs(contents).cumsum()
    return int(np.searchsorted(below, share * below[-1]))
