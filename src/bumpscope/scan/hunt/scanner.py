"""The scan of one channel, for its data and for its toys."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from bumpscope.arrays import MEMORY_ELEMENTS, FloatArray, IntArray, batches
from bumpscope.background.model import Model
from bumpscope.scan.hunt.expectation import Expectation
from bumpscope.scan.hunt.grid import Grid
from bumpscope.scan.hunt.scan import TIE, Boxes, box_sums, scan
from bumpscope.scan.hunt.screen import Lines, bounding_lines, screen
from bumpscope.scan.hunt.settings import HuntSettings
from bumpscope.scan.hunt.tails import deviations
from bumpscope.scan.hunt.windows import find_windows
from bumpscope.toys.source import ToySource
from bumpscope.toys.tables import LANES, table_counts, table_residuals

#: Each toy's largest t, and its window or −1.
Best = tuple[FloatArray, IntArray]

# Toys are drawn this many cells at a time, so that they are still in the cache when scanned.
_CELLS_AT_ONCE = 1 << 19
# A window's fluctuation must fit an int32.
_MAX_SCREENED_MEAN = 1e16


class Windows(NamedTuple):
    """For one histogram: each window's count and mean in effective entries, and its t = −ln p."""

    counts: FloatArray
    means: FloatArray
    dispersions: FloatArray
    statistics: FloatArray

    @property
    def best(self) -> Best:
        """As `Scanner.best` gives it for one toy."""
        top = self.statistics.max(keepdims=True)
        return top, np.where(top > 0, np.argmax(self.statistics >= top * (1 - TIE)), -1)


@dataclass(frozen=True, eq=False)
class Scanner:
    """One channel's windows, `boxes`, and the `source` of its toys.

    It works in effective entries, whose sum over a window is Poisson also for weighted data.
    """

    grid: Grid
    expectation: Expectation
    settings: HuntSettings
    source: ToySource
    boxes: Boxes

    @classmethod
    def of(cls, grid: Grid, expectation: Expectation, settings: HuntSettings) -> Scanner:
        source = ToySource(expectation.truth, grid.cells.weights, expectation.variances)
        boxes = find_windows(grid, expectation.shown, expectation.hidden, settings)
        return cls(grid, expectation, settings, source, boxes)

    @property
    def tuned(self) -> Model | None:
        return self.expectation.tuned

    @property
    def is_poisson(self) -> bool:
        return not self.source.dispersions.any()

    @property
    def is_exact(self) -> bool:
        """Whether each window's p-value is exactly that of its count."""
        return self.is_poisson and self.tuned is None and not self.settings.normalise

    @property
    def nanoseconds(self) -> float:
        """The rough cost of a toy, which sizes the blocks."""
        windows, cells = len(self.boxes) * len(self.settings.signs), len(self.source)
        if self._lines is not None:
            return 150 + windows / 8 + cells
        return 500 + 4 * windows + cells * (300 if self.tuned else 2 if self.is_poisson else 60)

    def sums(self, rows: FloatArray) -> FloatArray:
        """(rows, cells) summed over each window: (rows, windows)."""
        return box_sums(rows, self.grid.height, self.boxes)

    def expected(self, values: FloatArray) -> FloatArray:
        """The background that events, (toys, cells), are held against. One row may serve all."""
        if self.tuned is None:
            return self.source.expected[None]
        return np.where(self.expectation.hidden, 0, self.tuned.refit(values))

    def best(self, values: FloatArray, expected: FloatArray | None = None) -> Best:
        """Of events, (toys, cells). A caller that has refitted them passes that as `expected`."""
        expected = self.expected(values) if expected is None else expected
        return self._scan(self._entries(values), self._entries(expected))

    def windows(self, values: FloatArray) -> Windows:
        """Every window of one toy's events, (cells,)."""
        each = np.zeros((4, len(self.boxes)))
        self._scan(self._entries(values[None]), self._entries(self.expected(values[None])), each)
        return Windows(*each)

    def observe(self, values: FloatArray) -> Windows:
        """Every window of the data.

        Toys scatter about an uncertain fixed background, but the data scatter about the truth,
        which it only estimates. One more effective entry in it makes up for that: the p-value of
        an excess is then the exact binomial test of two Poisson counts.
        """
        counts, means, dispersions, statistics = windows = self.windows(values)
        redo = (dispersions > 0) & (counts > means) & (statistics > 0) & (self.tuned is None)
        raised = means[redo] * (growth := 1 + dispersions[redo])
        exact = deviations(counts[redo], raised, dispersions[redo] / growth) if redo.any() else 0
        statistics[redo] = exact * (counts[redo] > raised)
        return windows

    def observe_robustly(self, values: FloatArray) -> tuple[Windows, Best]:
        """`observe`, and the best window once each peak is shrunk to what its rivals leave of it.

        Peaks that overlap are together far more significant than each is beside the others. So a
        window that owes its count to peaks also claims no more than one of them may. Refitted toys
        absorb part of their own fluctuations, so a peak that a rival lowers loses up to 1σ more.
        """
        plain = self.observe(values)
        if not (peaks := self.tuned.found if self.tuned else ()):
            return plain, plain.best
        events = np.array([peak.expected for peak in peaks])
        zs, claims = np.transpose([(peak.z, min(peak.claims[0], peak.z)) for peak in peaks])
        most, unclaimed = np.max(claims - (zs - claims).clip(max=1)), 1 - claims / zs
        shrunk, window = self.observe((values - unclaimed @ events).clip(0)).best
        rest = self.observe((values - events.sum(axis=0)).clip(0)).best[0]
        return plain, (np.minimum(shrunk, np.maximum(rest, -log_ndtr(-most))), window)

    def sample(self, generator: np.random.Generator, toys: int) -> Best:
        """`best` of new background toys."""
        at_once = max(_CELLS_AT_ONCE // (len(self.source) * LANES), 1) * LANES
        counts = (min(at_once, toys - done) for done in range(0, toys, at_once))
        parts = [part for count in counts for part in self._sample(generator, count)]
        return np.concatenate([p[0] for p in parts]), np.concatenate([p[1] for p in parts])

    def _sample(self, generator: np.random.Generator, toys: int) -> Iterator[Best]:
        source, groups = self.source, -(-toys // LANES)
        if self._lines is not None:
            residuals = table_residuals(generator, source.means, groups)
            best, winners = screen(residuals, self.grid.height, self._lines)
            yield best[:toys], winners[:toys]
        elif self.is_poisson:
            for counts in table_counts(generator, source.means, toys):
                means = (
                    self.expected(counts * source.weights) if self.tuned else source.expected[None]
                )
                yield self._scan(counts, self._entries(means))
        else:
            for rows in batches(np.arange(toys), len(source), MEMORY_ELEMENTS):
                yield self.best(source.draw(generator, len(rows)))

    @cached_property
    def _lines(self) -> Lines | None:
        """For the fast screen, which serves a plain scan against an exact background."""
        means = self.source.means
        if not self.is_exact or self.settings.veto or means.sum() >= _MAX_SCREENED_MEAN:
            return None
        means, floors = self.sums(np.array([means, np.floor(means)]))
        return bounding_lines(self.boxes, self.grid.shape[0], means, floors, self.settings.signs)

    def _entries(self, events: FloatArray) -> FloatArray:
        weights = np.where(self.expectation.hidden, np.inf, self.source.weights)
        return np.divide(events, weights, order="C")

    def _scan(self, counts: FloatArray, means: FloatArray, each: FloatArray | None = None) -> Best:
        source, settings = self.source, self.settings
        options = 1 in settings.signs, -1 in settings.signs, settings.veto, settings.normalise
        variances = source.dispersions * source.means**2
        each = np.empty((0, 0)) if each is None else each
        return scan(counts, means, variances, self.grid.height, self.boxes, options, each)
