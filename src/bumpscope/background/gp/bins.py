"""The counts that the model is fitted to: the spectrum's own bins, or groups of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.background.quadrature import Quadrature
from bumpscope.kernels import Covariance, Trend

# Longer spectra are tuned on this many groups, and on at most this many more about sharp features.
_GROUPS, _FINE_GROUPS = 200, 400
# The number of bins that look sharp by chance. Groups about those would seem to scatter.
_SHARP_BY_CHANCE = 0.005
# A mode is dropped if the data could have no more than this share of its prior's information.
_NEGLIGIBLE = 1e-4


class Counts(NamedTuple):
    """`Bins` as compiled code reads them, and the events of any peaks that are held `fixed`.

    The quadrature's points run through all bins in turn.
    """

    entries: FloatArray
    inverse_weights: FloatArray
    dispersions: FloatArray
    borders: FloatArray
    stretches: FloatArray
    positions: FloatArray
    log_weights: FloatArray
    tables: FloatArray
    fixed: FloatArray
    first: float
    last: float
    span: float
    rarity: float


@dataclass(frozen=True, eq=False)
class Bins:
    """Each bin holds `weights` × Poisson counts. Only those that are `used` are fitted.

    The fitted density is multiplied by `exposure`, which is a control region's density or 1, and
    whose squared relative errors are `dispersions`. `tables` has the curves of the components.
    """

    quadrature: Quadrature
    values: FloatArray
    weights: FloatArray
    used: BoolArray
    exposure: FloatArray
    dispersions: FloatArray
    tables: FloatArray
    #: What a feature pays in log evidence, besides its usual penalty.
    rarity: float = 0.0

    def __len__(self) -> int:
        return len(self.values)

    @property
    def edges(self) -> FloatArray:
        return self.quadrature.edges

    @cached_property
    def span(self) -> float:
        """The range that priors refer to. Empty bins at the ends do not count."""
        return max(self.filled[1] - self.filled[0], 0.7 * self.quadrature.span)

    @cached_property
    def counts(self) -> Counts:
        return Counts(
            self.entries,
            self.used / self.weights,
            self.dispersions,
            self.borders,
            self.quadrature.stretch(self.edges),
            self.positions,
            self.log_weights,
            self.tables,
            np.zeros(len(self)),
            *self.filled,
            self.span,
            self.rarity,
        )

    @cached_property
    def entries(self) -> FloatArray:
        return self.values / self.weights * self.used

    @cached_property
    def effective(self) -> FloatArray:
        """The share of each bin's entries that a control region's noise leaves in effect."""
        return 1 / (1 + self.entries * self.dispersions)

    @cached_property
    def sizes(self) -> FloatArray:
        """The events in each bin for a density of 1."""
        return np.diff(self.edges) * self.exposure

    @cached_property
    def positions(self) -> FloatArray:
        """Of the quadrature's first point in each bin, then of its second, and so on."""
        return self.quadrature.positions.T.ravel()

    @cached_property
    def log_weights(self) -> FloatArray:
        """The logarithm of the events at each point of the quadrature, for a density at `level`."""
        return (self.quadrature.log_weights.T + np.log(self.exposure) + self.level).ravel()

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

    def beneath(self, peaks: np.ndarray) -> FloatArray:
        """The data's log density less `level`, at `positions`, with bridges under the `peaks`."""
        places, reaches = peaks["place"][:, None], 4 * peaks["scale"][:, None]
        under = (self.borders[1:] > places - reaches) & (self.borders[:-1] < places + reaches)
        beside = self.used & ~under.any(axis=0)
        beside = beside if beside.sum() > 1 else self.used
        heights = self._log_densities[beside] - self.level
        return np.interp(self.positions, self.centres[beside], heights)

    def smooth_columns(self, kernel: Sequence[Covariance], looser: float = 1.0) -> FloatArray:
        """Of the sum of these terms, at `positions`. All but a trend are multiplied by `looser`."""
        blocks, most = [], self.entries.sum() + len(self)
        for term in kernel:
            # A trend is free already. Any looser, and its parabola could be a Gaussian peak.
            factor, variances = self.quadrature.factor(term)
            own = 1.0 if isinstance(term, Trend) else looser
            blocks.append(
                factor[: np.count_nonzero(own * variances * most > _NEGLIGIBLE)] * own**0.5
            )
        return np.concatenate(blocks)

    def widened(self, scatter: FloatArray) -> Bins:
        """With each variance multiplied by `scatter`."""
        return replace(self, weights=self.weights * scatter, dispersions=self.dispersions * scatter)

    def grouped(self, starts: IntArray) -> Bins:
        if len(starts) == len(self):
            return self
        quadrature = Quadrature.of(
            np.append(self.edges[starts], self.edges[-1]), *self.quadrature.limits
        )
        weights = np.add.reduceat(self.weights, starts) / np.diff(starts, append=len(self))
        values, sizes = (np.add.reduceat(each, starts) for each in (self.values, self.sizes))
        exposure = sizes / np.diff(quadrature.edges)
        dispersions = np.add.reduceat(self.dispersions * self.sizes**2, starts) / sizes**2
        rest = self.used[starts], exposure, dispersions, self.tables, self.rarity
        return Bins(quadrature, values, weights, *rest)

    def group_starts(self) -> IntArray:
        """The first bin of each group. Groups are fine at the edges and about anything sharp."""
        count = len(self)
        if count <= _GROUPS:
            return np.arange(count)
        even = np.linspace(0, 1, _GROUPS)
        wanted = self.quadrature.span * (even + (1 - np.cos(np.pi * even)) / 2) / 2
        starts = np.minimum(np.searchsorted(self.borders[:-1], wanted), count - 1)
        starts = np.union1d(starts, [0, 1, 2, count - 2, count - 1])
        starts = np.union1d(starts, np.flatnonzero(np.diff(self.used)) + 1)
        return np.union1d(starts, self._sharp_edges(int(np.diff(starts).max())))

    def _sharp_edges(self, longest: int) -> IntArray:
        """Edges that resolve the places where a run of bins differs from both its neighbours."""
        events, widths = (
            np.append(0, np.cumsum(each * self.effective)) for each in (self.entries, self.sizes)
        )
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
