"""One scan of a tuned model, which a search and the studies of a search share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from bumpscope.background.channels import Spectra
from bumpscope.background.joint import prepare_channels
from bumpscope.background.model import Tuned
from bumpscope.likelihood.hypotheses import Hypotheses
from bumpscope.scan.absorbed import with_absorbed_signal
from bumpscope.scan.excesses import Excesses, find_excesses
from bumpscope.scan.search_statistic import SearchStatistic
from bumpscope.spectrum import Spectrum

# At this significance on a known background, a dip takes at most half of any bin.
_DEEPEST_Z = 5.0


@dataclass(frozen=True, eq=False)
class Scan:
    """Those of the `hypotheses` that the model has bins to test."""

    tuned: Tuned
    hypotheses: Any
    widths: Any = None

    @staticmethod
    def of(spectra: Spectra, hypotheses: Hypotheses, background: Any, known: Any = None) -> Scan:
        """Tunes the `background` to the data. Only a signed signal has a say in that."""
        prepare = partial(_prepared, spectra, background, known)
        scan = Scan(prepare(spectra), hypotheses)
        if not hypotheses.templates.is_signed:
            return scan
        tuned = with_absorbed_signal(scan.tuned, scan.grid, prepare)
        return scan if tuned is scan.tuned else Scan(tuned, hypotheses)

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


def _prepared(named: Spectra, background: Any, known: Any, spectra: Sequence[Spectrum]) -> Tuned:
    renamed = Spectra(spectra)
    renamed.names = named.names
    return prepare_channels(renamed, background, known)
