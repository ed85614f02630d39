"""The counts that the model is fitted to: the spectrum's own bins, or groups of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.background.quadrature import Quadrature

# Longer spectra are tuned on this many groups, and on at most this many more about sharp features.
_GROUPS, _FINE_GROUPS = 200, 400
# The number of bins that look sharp by chance. Groups about those would seem to scatter.
_SHARP_BY_CHANCE = 0.005
_TRUSTED_SIGMAS = 4


@dataclass(frozen=True, eq=False)
class Bins:
    """Each bin holds `weights` × Poisson counts. Only those that are `used` are fitted.

    The fitted density is multiplied by `exposure`, which is a template's density or 1.
    """

    quadrature: Quadrature
    values: FloatArray
    weights: FloatArray
    used: BoolArray
    exposure: FloatArray

    def __len__(self) -> int:
        return len(self.values)

    @property
    def edges(self) -> FloatArray:
        return self.quadrature.edges

    @property
    def span(self) -> float:
        return self.quadrature.span

    @cached_property
    def entries(self) -> FloatArray:
        return self.values / self.weights * self.used

    @cached_property
    def log_entries(self) -> FloatArray:
        return np.log(np.maximum(self.entries, 1e-300))

    @cached_property
    def fitted(self) -> FloatArray:
        """`used` as 1 and 0."""
        return self.used.astype(float)

    @cached_property
    def sizes(self) -> FloatArray:
        """The events in each bin for a density of 1."""
        return np.diff(self.edges) * self.exposure

    @cached_property
    def positions(self) -> FloatArray:
        """Of the quadrature, (points, bins), since sums over the points are then quickest."""
        return np.ascontiguousarray(self.quadrature.positions.T)

    @cached_property
    def log_weights(self) -> FloatArray:
        """The logarithm of the events at each point of the quadrature, for a density at `level`."""
        return (
            np.ascontiguousarray(self.quadrature.log_weights.T) + np.log(self.exposure) + self.level
        )

    @cached_property
    def trusted(self) -> tuple[FloatArray, FloatArray]:
        """The means, in entries, beyond which -ln L goes on as a parabola in their logarithm.

        Tall peaks and steep turn-ons that a model lacks then mislead neither its fit nor the
        search for what it lacks.
        """
        root = np.sqrt(np.maximum(self.entries, 0))
        return np.maximum(root - _TRUSTED_SIGMAS / 2, 0) ** 2, (root + _TRUSTED_SIGMAS / 2) ** 2

    @cached_property
    def borders(self) -> FloatArray:
        """The positions of the edges."""
        return self.quadrature.position(self.edges)

    @cached_property
    def centres(self) -> FloatArray:
        return (self.borders[:-1] + self.borders[1:]) / 2

    @cached_property
    def filled(self) -> tuple[float, float]:
        """The positions between which there are events."""
        first, last = np.flatnonzero(self.entries > 0)[[0, -1]]
        return float(self.borders[first]), float(self.borders[last + 1])

    @cached_property
    def level(self) -> float:
        """The typical log density, about which the process varies."""
        return float(self._log_densities[self.used].mean())

    def rough_log_density(self, known: BoolArray) -> FloatArray:
        """The data in the `known` bins, at every point of the quadrature, less `level`."""
        heights = self._log_densities[known] - self.level
        return np.interp(self.positions, self.centres[known], heights)

    def compared(self, expected: FloatArray) -> tuple[float, FloatArray, FloatArray]:
        """-ln L, the root of its curvature in ln `expected`, and the residuals in those units."""
        means, entries = expected / self.weights, self.entries
        near = np.minimum(np.maximum(means, self.trusted[0]), self.trusted[1])
        gap, excess, root = np.log(means / near), entries - near, np.sqrt(near)
        pulls = excess - near * gap
        terms = entries * (self.log_entries - np.log(near)) - excess - gap * (excess + pulls) / 2
        return float(terms @ self.fitted), root * self.fitted, pulls / root * self.fitted

    def beside(self, windows: Sequence[tuple[float, float]]) -> BoolArray:
        """The bins in use outside each (mass, reach), unless hardly any are."""
        beside = self.used.copy()
        for mass, reach in windows:
            beside &= (self.edges[1:] < mass - reach) | (self.edges[:-1] > mass + reach)
        return beside if beside.sum() > 1 else self.used

    def width_at(self, position: float) -> float:
        """Of the bins there, as a difference of positions."""
        return float(np.interp(position, *self._widths))

    def widened(self, scatter: FloatArray) -> Bins:
        """With each variance multiplied by `scatter`."""
        return replace(self, weights=self.weights * scatter)

    def grouped(self, starts: IntArray) -> Bins:
        if len(starts) == len(self):
            return self
        quadrature = Quadrature.of(
            np.append(self.edges[starts], self.edges[-1]), *self.quadrature.limits
        )
        weights = np.add.reduceat(self.weights, starts) / np.diff(starts, append=len(self))
        values, sizes = (np.add.reduceat(each, starts) for each in (self.values, self.sizes))
        return Bins(
            quadrature, values, weights, self.used[starts], sizes / np.diff(quadrature.edges)
        )

    def group_starts(self) -> IntArray:
        """The first bin of each group. Groups are fine at the edges and about anything sharp."""
        count = len(self)
        if count <= _GROUPS:
            return np.arange(count)
        even = np.linspace(0, 1, _GROUPS)
        wanted = self.span * (even + (1 - np.cos(np.pi * even)) / 2) / 2
        starts = np.minimum(np.searchsorted(self.borders[:-1], wanted), count - 1)
        starts = np.union1d(starts, [0, 1, 2, count - 2, count - 1])
        starts = np.union1d(starts, np.flatnonzero(np.diff(self.used)) + 1)
        return np.union1d(starts, self._sharp_edges(int(np.diff(starts).max())))

    def _sharp_edges(self, longest: int) -> IntArray:
        """Edges that resolve the places where a run of bins differs from both its neighbours."""
        events, widths = (np.append(0, each.cumsum()) for each in (self.entries, self.sizes))
        found, strengths = [np.empty(0, np.int64)], [np.empty(0)]
        for size in (2**power for power in range(longest.bit_length())):
            held, wide = events[size:] - events[:-size], widths[size:] - widths[:-size] + 1e-100
            root, variance = np.sqrt((held + 3 / 8) / wide), 1 / (4 * wide)
            left, middle, right = slice(-2 * size), slice(size, -size), slice(2 * size, None)
            z = np.abs(2 * root[middle] - root[left] - root[right])
            z /= np.sqrt(4 * variance[middle] + variance[left] + variance[right])
            step, sharp = (
                max(size // 2, 1),
                np.flatnonzero(z > -ndtri(_SHARP_BY_CHANCE / len(self))),
            )
            about = np.arange(0, 3 * size + 1, step)
            found.append(((sharp // step * step)[:, None] + about).ravel())
            strengths.append(np.repeat(z[sharp], len(about)))
        ranked = np.concatenate(found)[np.argsort(-np.concatenate(strengths), kind="stable")]
        firsts = np.sort(np.unique(ranked, return_index=True)[1])
        return np.minimum(ranked[firsts[:_FINE_GROUPS]], len(self) - 1)

    @cached_property
    def _log_densities(self) -> FloatArray:
        return np.log((np.maximum(self.values, 0) + self.weights / 2) / self.sizes)

    @cached_property
    def _widths(self) -> tuple[FloatArray, FloatArray]:
        widths = np.diff(self.borders)
        return self.centres[widths > 0], widths[widths > 0]
