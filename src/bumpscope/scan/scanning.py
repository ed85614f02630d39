"""One scan of a tuned model, which a search and the studies of a search share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from bumpscope.background.model import Tuned
from bumpscope.likelihood.hypotheses import Channels, Hypotheses
from bumpscope.scan.excesses import Excesses, find_excesses
from bumpscope.scan.search_statistic import SearchStatistic


@dataclass(frozen=True, eq=False)
class Scan:
    """Gaussians of these `widths`, at every mass within `masses` that has bins to test it."""

    tuned: Tuned
    channels: Channels
    widths: Sequence[float]
    masses: tuple[float, float] = (0, math.inf)

    @cached_property
    def grid(self) -> Hypotheses:
        grid = Hypotheses.grid(self.channels, self.widths)
        return grid.testable(self.tuned.inverse_weights > 0, self.masses)

    @cached_property
    def statistic(self) -> SearchStatistic:
        """For toys."""
        return SearchStatistic(self.tuned, self.grid.templates, self.grid.penalties)

    def excesses(self, weak: int = 8) -> Excesses:
        """Of the data: every one above 4σ, and at most this many `weak` ones."""
        return find_excesses(self.tuned, self.channels, self.grid, weak)
