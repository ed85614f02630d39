"""Signals given as histograms, and the interpolation between their masses."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from scipy.special import ndtr

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.counting import without_slight_negatives
from bumpscope.errors import InputError, blaming
from bumpscope.inputs import Binned
from bumpscope.signals.signal import Factor, Signal, off_zero
from bumpscope.spectrum import Spectrum, as_spectrum

# The shares at which two templates' quantiles are matched.
_LEVELS = ndtr(np.linspace(-6, 6, 1201))
_POINTS_PER_BIN = 16
# The interquartile range of a Gaussian, in sigmas.
_QUARTILES = 1.349
# A template is cut off if it ends above this share of its height. A Gaussian then lacks 3%.
_CUT_OFF = 0.17


class Template(Signal):
    """A histogram of the signal, in any normalisation.

    `events_per_bin` is an array with an entry for each bin of the data, or a histogram with edges
    of its own, which may be finer than the data's or reach beyond them. `mass` labels the template;
    by default it is the median. A `signed` template may have negative bins, as an interference
    does; its own edges may also be given as NumPy's pair (values, edges). A histogram's
    statistical errors count in `measure`.
    """

    def __init__(
        self, events_per_bin: Binned, mass: float | None = None, *, signed: bool = False
    ) -> None:
        try:
            values, self.edges, variance = (_signed if signed else _unsigned)(events_per_bin)
        except InputError as error:
            cause = str(error).split(";")[0]
            if not signed and Template(events_per_bin, signed=True).shares.min() < 0:
                cause += "; for a peak and a dip, say that it is signed"
            raise InputError(f"the template is unusable: {cause}") from error
        if not values.any():
            raise InputError("the template has no events")
        if mass is not None and not np.isfinite(mass):
            raise InputError(f"a template's mass must be a number; got {mass}")
        self.shares: FloatArray = values / np.abs(values).sum()
        #: One over its effective number of entries, or 0 if it is exact.
        self.noise = variance / float(np.abs(values).sum()) ** 2
        self.mass = None if mass is None else float(mass)

    @staticmethod
    def interpolated(
        templates: Sequence[Template], mass: float, edges: FloatArray | None = None
    ) -> Template:
        """The template at `mass`, from the two of `templates` on either side of it.

        Each quantile moves linearly with the mass, so a peak slides instead of splitting in two.
        Templates that are plain arrays need the data's `edges`.
        """
        between = Morphing(templates, edges).at(mass)[0]
        # Their bins may leave a gap, through which the peak has to slide.
        bins = (each._own_edges(edges) for each in templates)
        merged = np.unique(np.concatenate([between.quantiles[::10], *bins]))
        shares, is_signed = between.in_bins(merged), min(t.shares.min() for t in templates) < 0
        return Template((shares if is_signed else shares.clip(0), merged), mass, signed=True)

    def in_bins(self, edges: FloatArray, scale: Factor = 1, resolution: Factor = 1) -> FloatArray:
        own = self._own_edges(edges)
        if np.all(scale == 1) and np.all(resolution == 1):
            if np.array_equal(own, edges):
                return self.shares * scale * resolution
            moved = np.asarray(edges, float) * scale * resolution
        else:
            median = _quantiles(own, self.shares, 0.5)
            moved = median + (np.asarray(edges, float) / scale - median) / resolution
        shares = np.diff(_distribution(own, self.shares)(np.clip(moved, own[0], own[-1])))
        return shares if self.shares.min() < 0 else np.maximum(shares, 0)

    def locate(self, edges: FloatArray) -> tuple[float, float]:
        own = self._own_edges(edges)
        median = float(_quantiles(own, self.shares, 0.5))
        return _located(median if self.mass is None else self.mass, median, self._sigma(own))

    def _sigma(self, own: FloatArray) -> float:
        """Of a peak and a dip, the larger one sets it."""
        shares = self.shares
        if shares.min() < 0:
            lobe = np.maximum(np.copysign(1, shares.sum()) * shares, 0)
            shares = lobe / lobe.sum()
        return float(np.ptp(_quantiles(own, shares, [0.25, 0.75])) / _QUARTILES)

    def _own_edges(self, edges: FloatArray | None) -> FloatArray:
        own = np.asarray(edges if self.edges is None else self.edges, float)
        if len(own) - 1 != len(self.shares):
            raise InputError(f"the data have {len(own) - 1} bins and the template {len(self)}")
        return own

    def __len__(self) -> int:
        return len(self.shares)

    def __repr__(self) -> str:
        return "Template()" if self.mass is None else f"Template(mass={self.mass:g})"


@dataclass(frozen=True, eq=False)
class Morphing:
    """`Template.interpolated` as a function of the mass. Plain arrays have the data's `edges`."""

    templates: Sequence[Template]
    edges: FloatArray | None = None

    @cached_property
    def masses(self) -> FloatArray:
        if any(each.edges is None for each in self.templates) and self.edges is None:
            raise InputError("to interpolate templates that are plain arrays, give their edges")
        masses = np.array([each.locate(each._own_edges(self.edges))[0] for each in self.templates])
        if len(np.unique(masses)) < max(len(masses), 2):
            raise InputError("interpolation needs two or more templates, each at its own mass")
        return masses

    @property
    def span(self) -> tuple[float, float]:
        return float(self.masses.min()), float(self.masses.max())

    def at(self, mass: float) -> tuple[_Morphed]:
        masses, order = np.sort(self.masses), np.argsort(self.masses)
        if not masses[0] <= mass <= masses[-1]:
            raise InputError(f"the templates cover {masses[0]:g} to {masses[-1]:g}; got {mass:g}")
        above = max(int(np.searchsorted(masses, mass)), 1)
        part = (mass - masses[above - 1]) / (masses[above] - masses[above - 1])
        pair = [self._curves[each] for each in order[above - 1 : above + 1]]
        (low, narrow, _), (high, wide, _) = pair
        if 0 < part < 1 and (ends := [end for *_, cut in pair for end in cut]):
            raise InputError(
                f"a template beside {mass:g} is cut off at {ends[0]:g}, so the shapes between "
                "it and the next are not known; give it bins that hold all of it, or leave it out"
            )
        quantiles, below = (1 - part) * low + part * high
        return (_Morphed(mass, (1 - part) * narrow + part * wide, quantiles, below),)

    @cached_property
    def _curves(self) -> list[tuple[FloatArray, float, FloatArray]]:
        """For each: its quantiles and its signed share below them, its sigma, and any cut ends."""
        curves = []
        for each in self.templates:
            own = each._own_edges(self.edges)
            quantiles = _quantiles(own, each.shares, _LEVELS)
            below = _distribution(own, each.shares)(quantiles)
            below = below if each.shares.min() < 0 else np.maximum.accumulate(below)
            heights = np.abs(each.shares) / np.diff(own)
            cut = own[[0, -1]][heights[[0, -1]] > _CUT_OFF * heights.max()]
            curves.append((np.array([quantiles, below]), each._sigma(own), cut))
        return curves


@dataclass(frozen=True, eq=False, repr=False)
class _Morphed(Signal):
    """A template between two others. It has the signed share `below` each of its `quantiles`."""

    mass: float
    sigma: float
    quantiles: FloatArray
    below: FloatArray

    def in_bins(self, edges: FloatArray, scale: Factor = 1, resolution: Factor = 1) -> FloatArray:
        median = self.quantiles[len(_LEVELS) // 2]
        moved = median + (np.asarray(edges, float) / scale - median) / resolution
        return np.diff(np.interp(moved, self.quantiles, self.below))

    def in_groups(self, edges: FloatArray, borders: IntArray, *factors: Factor) -> FloatArray:
        return self.in_bins(edges[borders], *factors)

    def locate(self, edges: FloatArray) -> tuple[float, float]:
        return _located(self.mass, self.quantiles[len(_LEVELS) // 2], self.sigma)

    def __repr__(self) -> str:
        return f"Template(mass={self.mass:g})"


def _located(mass: float, median: float, sigma: float) -> tuple[float, float]:
    """The width is a share of the median, unless that lies too near 0 to stand for the mass."""
    mass = off_zero(mass, sigma)
    return mass, float(sigma / abs(median if min(mass, median) > _QUARTILES * sigma else mass))


def _unsigned(given: Any) -> tuple[FloatArray, FloatArray | None, float]:
    """Values, any edges, and the summed variance. A histogram of whole numbers is a sample."""
    if hasattr(given, "axes"):
        values = (spectrum := as_spectrum(given)).values()
        is_sample = spectrum.has_variances or np.all(values == values.round())
        return values, spectrum.edges, float(spectrum.variances().sum()) if is_sample else 0
    with suppress(TypeError, ValueError):  # Spectrum has the better message.
        given = without_slight_negatives(np.asarray(given, float))
    return Spectrum(np.arange(max(np.size(given), 1) + 1), given).values(), None, 0


def _signed(given: Any) -> tuple[FloatArray, FloatArray | None, float]:
    values, edges = given, None
    if len(getattr(given, "axes", ())) == 1:
        (axis,) = given.axes
        values = given.sums if isinstance(given, Spectrum) else given.values()
        edges = [axis[0][0], *(axis[index][1] for index in range(len(axis)))]
    elif isinstance(given, tuple) and len(given) == 2 and np.ndim(given[0]):
        values, edges = given
    with blaming("its bins must hold numbers", TypeError, ValueError):
        values = np.asarray(values, float)
    own = np.arange(max(values.size, 1) + 1) if edges is None else edges
    checked = Spectrum(own, np.abs(values))
    return values, None if edges is None else checked.edges, 0


def _quantiles(edges: FloatArray, shares: FloatArray, levels: Any) -> FloatArray:
    """Of the absolute value."""
    return np.interp(levels, *_finely(edges.tobytes(), np.abs(shares).tobytes()))


@lru_cache(maxsize=32)
def _finely(edges: bytes, shares: bytes) -> tuple[FloatArray, FloatArray]:
    """The share below each of many masses, and those masses."""
    own, filled = np.frombuffer(edges), np.flatnonzero(np.frombuffer(shares))
    steps = np.arange(filled[0] * _POINTS_PER_BIN, (filled[-1] + 1) * _POINTS_PER_BIN + 1)
    points = np.interp(steps / _POINTS_PER_BIN, np.arange(len(own)), own)
    return np.maximum.accumulate(_spline(edges, shares)(points)), points


def _distribution(edges: FloatArray, shares: FloatArray) -> Callable[[FloatArray], FloatArray]:
    """A smooth curve through the histogram's cumulative sums, which overshoots nowhere."""
    return _spline(edges.tobytes(), shares.tobytes())


@lru_cache(maxsize=512)
def _spline(edges: bytes, shares: bytes) -> Callable[[FloatArray], FloatArray]:
    from scipy.interpolate import PchipInterpolator

    with np.errstate(over="ignore"):  # The slopes of a far tail are inverted.
        return PchipInterpolator(np.frombuffer(edges), np.append(0, np.frombuffer(shares).cumsum()))
