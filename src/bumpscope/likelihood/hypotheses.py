"""The Gaussian peaks that a scan tries, as a grid in mass and width."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, hstack
from scipy.special import ndtr

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.errors import InputError

# The grid's step in sigmas. A peak between two points loses about 2% of its significance.
_STEP = 0.5
_RUNG = 1.5
_FAIR_TRIALS = 400
# Templates end this many sigmas out, where less than one event in a million is left.
_REACH = 5
# A wider peak than this share of the range cannot be told from a smooth background.
_WIDEST = 1 / 11


@dataclass(frozen=True, eq=False)
class Channels:
    """The edges of each channel, and the share of the signal that it receives.

    The edges have had `shift` added, and so have all masses that refer to them.
    """

    edges: Sequence[FloatArray]
    shares: Sequence[float] = (1.0,)
    shift: float = 0.0

    def templates(self, masses: FloatArray, widths: FloatArray) -> csr_array:
        """The share of each peak in each bin, (peaks, bins), with the channels end to end."""
        pairs = zip(self.edges, self.shares, strict=True)
        parts = [share * _gaussians(edges, masses, widths) for edges, share in pairs]
        return parts[0] if len(parts) == 1 else hstack(parts, format="csr")

    def positive_edges(self) -> FloatArray:
        """At each mass the finest binning; a width in proportion to the mass needs it above 0."""
        kept = np.empty(0)
        for edges in sorted(self.edges, key=lambda edges: np.median(np.diff(edges))):
            outside = (edges < kept.min(initial=np.inf)) | (edges > kept.max(initial=-np.inf))
            kept = np.union1d(kept, edges[outside & (edges > 0)])
        return kept


@dataclass(frozen=True, eq=False)
class Hypotheses:
    """Peaks at `masses` with sigma = `widths` × mass, and their `templates`."""

    masses: FloatArray
    widths: FloatArray
    templates: csr_array

    @classmethod
    def grid(cls, channels: Channels, widths: Sequence[float]) -> Hypotheses:
        edges = channels.positive_edges()
        # Where a rung is much narrower than a bin, the next one already covers it.
        rungs = [_masses(edges, width, width < max(widths)) for width in widths]
        masses, each = np.concatenate(rungs), np.repeat(widths, list(map(len, rungs)))
        return cls(masses, each, channels.templates(masses, each))

    @cached_property
    def spacings(self) -> FloatArray:
        """From each one to the nearest other mass of its width, and 0 if it has none."""
        gaps = np.where(np.diff(self.widths) == 0, np.abs(np.diff(self.masses)), np.inf)
        nearest = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
        return np.where(np.isinf(nearest), 0, nearest)

    @property
    def penalties(self) -> FloatArray:
        """The look-elsewhere penalty on each one's Z in a ranking; 0 unless bins are very fine.

        A width with thousands of places to try would win by chance alone, and drown the others.
        It is set back by what its number of trials adds to a 3 sigma fluctuation.
        """
        trials = np.ptp(np.log(self.masses)) / (_STEP * self.widths)
        return np.log(np.maximum(trials / max(trials.min(), _FAIR_TRIALS), 1)) / 3

    def testable(self, used: BoolArray, masses: tuple[float, float]) -> Hypotheses:
        """Those within `masses` that lie mostly in `used` bins."""
        kept = self.templates @ used >= 0.4 * self.templates.sum(axis=1)
        kept &= (self.masses >= masses[0]) & (self.masses <= masses[1])
        if not kept.any():
            raise InputError(f"no mass from {masses[0]:g} to {masses[1]:g} has bins to test it")
        return Hypotheses(self.masses[kept], self.widths[kept], self.templates[kept])


def ladder(channels: Channels, width: float | Sequence[float] | None) -> tuple[float, ...]:
    """The widths to scan: those given or, for None, from about one bin up."""
    edges = channels.positive_edges()
    if len(edges) < 2:
        raise InputError("a peak's width is sigma / mass, so the bins must lie at positive masses")
    if width is not None:
        widths = np.unique(np.asarray(width, float))
        if not len(widths) or not np.all((widths > 0) & (widths <= 0.5)):
            raise InputError(f"width is sigma / mass, above 0 and at most 0.5; got {width}")
        return tuple(widths.tolist())
    bins = np.diff(np.log(edges))
    widest = min(bins.sum() * _WIDEST, 0.15)
    narrowest = min(0.6 * np.quantile(bins, 0.1), widest)
    rungs = 1 + math.ceil(math.log(widest / narrowest, _RUNG) - 0.25)
    return tuple(float(f"{width:.3g}") for width in np.geomspace(narrowest, widest, rungs))


def _masses(edges: FloatArray, width: float, skip_coarse: bool) -> FloatArray:
    logs = np.log(edges)
    bins = np.diff(logs)
    steps = np.append(0, np.cumsum(np.minimum(bins / (_STEP * width), 2)))
    count = math.ceil(steps[-1] - 1e-6)
    positions = np.interp(np.linspace(0, steps[-1], count + 1), steps, logs)
    if count > 1:
        positions = positions[1:-1]
    if skip_coarse:
        index = np.searchsorted(logs[1:-1], positions)
        positions = positions[bins[index] < 1.75 * width]
    return np.exp(positions)


def _gaussians(edges: FloatArray, masses: FloatArray, widths: FloatArray) -> csr_array:
    """`Gaussian.in_bins` for thousands of peaks at once, on only the bins that each reaches."""
    sigmas, bins = widths * masses, len(edges) - 1
    first = np.searchsorted(edges[1:], masses - _REACH * sigmas)
    lengths = np.maximum(np.searchsorted(edges[:-1], masses + _REACH * sigmas) - first, 0)
    starts = np.append(0, np.cumsum(lengths))
    rows = np.repeat(np.arange(len(masses)), lengths)
    columns = np.arange(starts[-1]) + (first - starts[:-1])[rows]
    low, high = ndtr((edges[[columns, columns + 1]] - masses[rows]) / sigmas[rows])
    return csr_array((high - low, columns, starts), shape=(len(masses), bins))
