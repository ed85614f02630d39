"""One scan of a tuned model, which a search and the studies of a search share."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from bumpscope.background.model import Model
from bumpscope.background.preparing import prepare_channels
from bumpscope.data.channels import Spectra
from bumpscope.hypotheses.hypotheses import Hypotheses
from bumpscope.scan.excesses import Excesses, find_excesses
from bumpscope.scan.search_statistic import SearchStatistic


@dataclass(frozen=True, eq=False)
class Scan:
    """Of those `hypotheses` that the model has bins to test."""

    tuned: Model
    hypotheses: Hypotheses

    @staticmethod
    def of(spectra: Spectra, hypotheses: Hypotheses, background: Any, known: Any = None) -> Scan:
        """With the `background` tuned to the data."""
        return Scan(prepare_channels(spectra, background, known, hypotheses.signed), hypotheses)

    @cached_property
    def grid(self) -> Hypotheses:
        return self.hypotheses.over(self.tuned.truth, self.tuned.inverse_weights)

    @cached_property
    def statistic(self) -> SearchStatistic:
        """For toys."""
        return SearchStatistic(self.tuned, self.grid.templates, self.grid.penalties)

    def excesses(self, weak: int = 8) -> Excesses:
        """Of the data: every one above 4σ, and at most this many `weak` ones."""
        return find_excesses(self.tuned, self.grid, self.statistic.scan(), weak)
