"""The two searches that a study puts to the test, on batches of pseudo-experiments."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.background.model import Background, Tuned
from bumpscope.likelihood.hypotheses import Channels
from bumpscope.scan.hunt.expectation import Expectation
from bumpscope.scan.hunt.grid import as_grid
from bumpscope.scan.hunt.scanner import Scanner
from bumpscope.scan.hunt.settings import HuntSettings
from bumpscope.scan.scanning import Scan
from bumpscope.spectrum import Spectrum

#: Each toy's statistic, (toys,), and the interval that it flags, (toys, 2). NaN where it has none.
Found = tuple[FloatArray, FloatArray]

# Sizes of window beyond this many add time and nothing else.
_MOST_SIZES = 25


@dataclass(frozen=True)
class PeakFinder:
    """`search`: the greatest likelihood ratio among Gaussians of these widths."""

    model: Background
    widths: tuple[float, ...]

    def prepare(self, spectrum: Spectrum) -> Tuned:
        return self.model.prepare(spectrum)

    def find(self, tuned: Tuned, values: FloatArray) -> Found:
        scan = self._scan(tuned)
        statistic, grid = scan.statistic, scan.grid
        batches = np.split(values, range(statistic.block, len(values), statistic.block))
        z, best = map(np.concatenate, zip(*map(statistic.best, batches), strict=True))
        return z, grid.masses[best, None] * (1 + grid.widths[best, None] * [-1, 1])

    def observed(self, tuned: Tuned) -> Found:
        """Of the spectrum that it was tuned on, as `search` judges data."""
        first = self._scan(tuned).excesses(weak=1).found[0]
        return np.array([first.statistic]), np.array([first.peak.window(1)])

    def quoted(self, tuned: Tuned, generator: np.random.Generator, toys: int) -> Found:
        """The toys from which the search quotes its p-value."""
        return self.find(tuned, tuned.source().draw(generator, toys))

    def describe(self) -> str:
        low, high = (f"{100 * width:.3g}%" for width in (self.widths[0], self.widths[-1]))
        return f"search, width {low}" if low == high else f"search, widths {low} to {high}"

    def _scan(self, tuned: Tuned) -> Scan:
        return Scan(tuned, Channels([tuned.fit.spectrum.edges]), self.widths)


@dataclass(frozen=True)
class WindowFinder:
    """BumpHunter: the least probable excess over the refitted background."""

    model: Background
    settings: HuntSettings

    @classmethod
    def of(cls, model: Background, truth: Spectrum, bins: Any) -> WindowFinder:
        """By default windows have from 2 bins to a tenth of the range, and up to 10 at least."""
        if bins is None:
            bins = min(2, len(truth)), max(len(truth) // 10, min(10, len(truth) // 2), 2)
        ((least, most),) = HuntSettings.checked(1, bins=bins).limits
        step = int((min(most, len(truth)) - least) // _MOST_SIZES) + 1
        return cls(model, HuntSettings.checked(1, bins=bins, width_step=max(step, 1)))

    def prepare(self, spectrum: Spectrum) -> Tuned:
        return self.model.prepare(spectrum)

    def find(self, tuned: Tuned, values: FloatArray, refits: FloatArray | None = None) -> Found:
        scanner = self._scanner(tuned, refitted=True)
        return _flagged(tuned, scanner, *scanner.best(values, refits))

    def observed(self, tuned: Tuned) -> Found:
        return self.find(tuned, tuned.values[None])

    def quoted(self, tuned: Tuned, generator: np.random.Generator, toys: int) -> Found:
        """Toys about the fit held fixed, from which BumpHunter's p-value is commonly quoted."""
        scanner = self._scanner(tuned, refitted=False)
        return _flagged(tuned, scanner, *scanner.sample(generator, toys))

    def describe(self) -> str:
        return "BumpHunter, windows of {:g} to {:g} bins".format(*self.settings.limits[0])

    def _scanner(self, tuned: Tuned, refitted: bool) -> Scanner:
        hidden, expected = tuned.inverse_weights == 0, tuned.fit.expected
        truth, model = np.where(hidden, 0, expected), tuned if refitted else None
        expectation = Expectation(truth, expected, hidden, tuned.variances, model)
        return Scanner.of(as_grid(tuned.fit.spectrum), expectation, self.settings)


Finder = PeakFinder | WindowFinder


def check_usable(tuned: Tuned, *finders: Finder) -> None:
    """Scan once, so that bad settings are refused and not counted as failed toys.

    It also starts numba, whose first call is not safe from several threads at once.
    """
    for finder in finders:
        finder.find(tuned, tuned.values[None])


def p_values(statistics: FloatArray, null: FloatArray, ties: Any = 1.0) -> FloatArray:
    """The share of `null` at or above each statistic, which counts as one more toy.

    `ties` is the part of the equal ones that counts. A failed toy, NaN, counts as above.
    """
    null = np.sort(np.where(np.isnan(null), np.inf, null))
    first, end = (np.searchsorted(null, statistics, side) for side in ("left", "right"))
    p = (len(null) - end + ties * (end - first + 1)) / (len(null) + 1)
    return np.where(np.isnan(statistics), np.nan, p)


def _flagged(tuned: Tuned, scanner: Scanner, best: FloatArray, winners: IntArray) -> Found:
    intervals = tuned.fit.spectrum.edges[scanner.boxes[winners, :2]]
    return best, np.where(winners[:, None] < 0, np.nan, intervals)
