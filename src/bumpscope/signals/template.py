"""Signals given as histograms, and the interpolation between their masses."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.special import ndtr

from bumpscope.arrays import FloatArray
from bumpscope.counting import without_slight_negatives
from bumpscope.errors import InputError
from bumpscope.signals.signal import Signal
from bumpscope.spectrum import Spectrum, as_spectrum

# The shares at which two templates' quantiles are matched.
_LEVELS = ndtr(np.linspace(-6, 6, 1201))
_POINTS_PER_BIN = 16
# The interquartile range of a Gaussian, in sigmas.
_QUARTILES = 1.349


class Template(Signal):
    """A histogram of the signal, in any normalisation.

    `events_per_bin` is an array with an entry for each bin of the data, or a histogram with edges
    of its own, which may be finer than the data's or reach beyond them. `mass` labels the template;
    by default it is the median.
    """

    def __init__(self, events_per_bin: Any, mass: float | None = None) -> None:
        has_edges = hasattr(events_per_bin, "axes")
        try:
            given = as_spectrum(events_per_bin) if has_edges else _on_unit_bins(events_per_bin)
        except InputError as error:
            raise InputError(f"the template is unusable: {str(error).split(';')[0]}") from error
        if not given.values().any():
            raise InputError("the template has no events")
        if mass is not None and not np.isfinite(mass):
            raise InputError(f"a template's mass must be a number; got {mass}")
        self.shares: FloatArray = given.values() / given.values().sum()
        self.edges: FloatArray | None = given.edges if has_edges else None
        self.mass = None if mass is None else float(mass)

    @staticmethod
    def interpolated(
        templates: Sequence[Template], mass: float, edges: FloatArray | None = None
    ) -> Template:
        """The template at `mass`, from the two of `templates` on either side of it.

        Each quantile moves linearly with the mass, so a peak slides instead of splitting in two.
        Templates that are plain arrays need the data's `edges`.
        """
        if any(each.edges is None for each in templates) and edges is None:
            raise InputError("to interpolate templates that are plain arrays, give their edges")
        bins = [each._own_edges(edges) for each in templates]
        masses = np.array([each.locate(own)[0] for each, own in zip(templates, bins, strict=True)])
        if len(np.unique(masses)) < max(len(masses), 2):
            raise InputError("interpolation needs two or more templates, each at its own mass")
        if not masses.min() <= mass <= masses.max():
            raise InputError(
                f"the templates cover {masses.min():g} to {masses.max():g}; got {mass:g}"
            )
        order = np.argsort(masses)
        above = max(int(np.searchsorted(masses[order], mass)), 1)
        pair = order[above - 1 : above + 1]
        low, high = (templates[index]._quantiles(bins[index], _LEVELS) for index in pair)
        part = (mass - masses[pair[0]]) / np.ptp(masses[pair])
        quantiles = (1 - part) * low + part * high
        merged = np.unique(np.concatenate([quantiles[[0, -1]], *(bins[index] for index in pair)]))
        # Their bins may leave a gap, through which the peak has to slide.
        merged = np.union1d(merged, quantiles[::10])
        shares = np.diff(np.interp(merged, quantiles, _LEVELS, left=0, right=1))
        return Template(Spectrum(merged, shares), mass)

    def in_bins(
        self,
        edges: FloatArray,
        scale: FloatArray | float = 1.0,
        resolution: FloatArray | float = 1.0,
    ) -> FloatArray:
        own = self._own_edges(edges)
        if np.array_equal(own, edges) and np.all(scale == 1) and np.all(resolution == 1):
            return self.shares * scale * resolution
        median = self._quantiles(own, np.array(0.5))
        moved = median + (np.asarray(edges, float) / scale - median) / resolution
        below = _distribution(own.tobytes(), self.shares.tobytes())
        return np.maximum(np.diff(below(np.clip(moved, own[0], own[-1]))), 0)

    def locate(self, edges: FloatArray) -> tuple[float, float]:
        low, median, high = self._quantiles(self._own_edges(edges), np.array([0.25, 0.5, 0.75]))
        width = (high - low) / _QUARTILES / max(abs(median), high - low)
        return float(median) if self.mass is None else self.mass, float(width)

    def _own_edges(self, edges: FloatArray | None) -> FloatArray:
        own = np.asarray(edges if self.edges is None else self.edges, float)
        if len(own) - 1 != len(self.shares):
            raise InputError(f"the data have {len(own) - 1} bins and the template {len(self)}")
        return own

    def _quantiles(self, own: FloatArray, levels: FloatArray) -> FloatArray:
        filled = np.flatnonzero(self.shares)
        steps = np.arange(filled[0] * _POINTS_PER_BIN, (filled[-1] + 1) * _POINTS_PER_BIN + 1)
        points = np.interp(steps / _POINTS_PER_BIN, np.arange(len(own)), own)
        below = _distribution(own.tobytes(), self.shares.tobytes())(points)
        return np.interp(levels, np.maximum.accumulate(below), points)

    def __len__(self) -> int:
        return len(self.shares)

    def __repr__(self) -> str:
        return "Template()" if self.mass is None else f"Template(mass={self.mass:g})"


def _on_unit_bins(values: Any) -> Spectrum:
    with suppress(TypeError, ValueError):  # Spectrum has the better message.
        values = without_slight_negatives(np.asarray(values, float))
    return Spectrum(np.arange(max(np.size(values), 1) + 1), values)


@lru_cache(maxsize=512)
def _distribution(edges: bytes, shares: bytes) -> Callable[[FloatArray], FloatArray]:
    """A smooth, rising distribution function through the histogram's cumulative sums."""
    from scipy.interpolate import PchipInterpolator

    with np.errstate(over="ignore"):  # The slopes of a far tail are inverted.
        return PchipInterpolator(np.frombuffer(edges), np.append(0, np.frombuffer(shares).cumsum()))
