"""The statistic of a search: the greatest local significance, after re-tuning and refitting."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from bumpscope.arrays import MEMORY_ELEMENTS, FloatArray, IntArray
from bumpscope.background.model import Model
from bumpscope.hypotheses.templates import Templates
from bumpscope.scan.fluctuations import likeliest_fluctuations, most_fluctuations, sampled
from bumpscope.scan.ratio import RatioScan
from bumpscope.toys.mixture import Directions

# Elements in a block of toys, which should be large against NumPy's cost per call, yet fit memory.
_BLOCK_ELEMENTS, _MOST_ELEMENTS = 200_000, 2_400_000


@dataclass(frozen=True, eq=False)
class SearchStatistic:
    """Maps toys, (toys, bins), to their greatest Z among `templates`, less its penalty.

    Given the `level` that they are compared with, it is exact only for the toys near that.
    """

    tuned: Model
    templates: Templates
    penalties: FloatArray
    level: float | None = None
    _scans: dict[int, RatioScan] = field(default_factory=dict, repr=False)

    @property
    def block(self) -> int:
        bins = len(self.tuned.truth)
        return min(int(np.clip(_BLOCK_ELEMENTS // bins, 50, 2500)), max(MEMORY_ELEMENTS // bins, 1))

    def block_for(self, toys: int) -> int:
        """Larger in a long run: each form's fits then take fewer calls, which hold the GIL."""
        most = min(12 * self.block, _MOST_ELEMENTS // len(self.tuned.truth))
        return max(min(toys // 8, most), self.block)

    def __call__(self, values: FloatArray) -> FloatArray:
        return self.best(values)[0]

    def best(self, values: FloatArray) -> tuple[FloatArray, IntArray]:
        """Each toy's greatest Z, and the template that gives it."""
        z, where = np.empty(len(values)), np.empty(len(values), np.int64)
        for form, rows in self.tuned.groups(values):
            scan = self.scan(form)
            z[rows], where[rows] = scan.largest(values[rows], self.penalties, self.level)
        return z, where

    def directions(self, observed: float) -> Directions:
        """For importance sampling: how the background fakes each signal, or a sample of them."""
        (count, bins), penalties = self.templates.shape, self.penalties
        aim = partial(likeliest_fluctuations, self.tuned, self.templates, penalties, observed)
        if count <= most_fluctuations(bins):
            return Directions(aim(np.arange(count))[0])
        counts = sampled(penalties, observed, most_fluctuations(bins))
        shifts, rows = aim(np.flatnonzero(counts))
        return Directions(shifts, counts[rows], partial(self._credit, counts))

    def _credit(self, counts: FloatArray, values: FloatArray) -> FloatArray:
        return counts[self.best(values)[1]]

    def scan(self, form: int = 0) -> RatioScan:
        if form not in self._scans:
            scan = RatioScan(self.tuned.likelihood(form), self.templates)
            self._scans.setdefault(form, scan)  # Another thread may have been first.
        return self._scans[form]
