"""One scan of a tuned model, which a search and the studies of a search share."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bumpscope.background.model import Tuned
from bumpscope.likelihood.hypotheses import Hypotheses
from bumpscope.scan.excesses import Excesses, find_excesses
from bumpscope.scan.search_statistic import SearchStatistic

# At this significance on a known background, a dip takes at most half of any bin.
_DEEPEST_Z = 5.0


@dataclass(frozen=True, eq=False)
class Scan:
    """Those of the `hypotheses` that the model has bins to test."""

    tuned: Tuned
    hypotheses: Any
    widths: Any = None

    @cached_property
    def grid(self) -> Hypotheses:
        truth, inverse = self.tuned.truth, self.tuned.inverse_weights
        grid: Hypotheses = self.hypotheses
        if self.widths is not None:
            grid = Hypotheses.grid(self.hypotheses, self.widths)
        grid = grid.testable(inverse > 0)
        if not (templates := grid.templates).is_signed:
            return grid
        # Otherwise one nearly empty bin in the dip's tail would forbid any yield.
        errors = (templates**2 @ (inverse**2 / (truth * inverse + 1))) ** -0.5
        floor = -templates.under(truth) / templates.spread(2 * _DEEPEST_Z * errors)
        return replace(grid, templates=templates.maximum(np.minimum(floor, 0)))

    @cached_property
    def statistic(self) -> SearchStatistic:
        """For toys."""
        return SearchStatistic(self.tuned, self.grid.templates, self.grid.penalties)

    def excesses(self, weak: int = 8) -> Excesses:
        """Of the data: every one above 4σ, and at most this many `weak` ones."""
        return find_excesses(self.tuned, self.grid, weak)
