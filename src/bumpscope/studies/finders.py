"""The two searches that a study puts to the test.

`find` gives every toy's "statistic" and the "interval" that it flags, which is NaN if it has none.
With None for the toys, it judges the spectrum that the model was tuned on, as data are judged.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.fixed import Fixed
from bumpscope.background.model import Model
from bumpscope.hypotheses.hypotheses import Hypotheses
from bumpscope.scan.hunt.expectation import Expectation
from bumpscope.scan.hunt.grid import Grid, as_grid
from bumpscope.scan.hunt.hunter import Hunter
from bumpscope.scan.hunt.scanner import Best, Scanner
from bumpscope.scan.hunt.settings import HuntSettings
from bumpscope.scan.scanning import Scan
from bumpscope.signals.signal import describe_kind
from bumpscope.studies.batches import Records
from bumpscope.studies.experiment import Experiment
from bumpscope.studies.placement import are_gaussian

#: The shapes of what is found in one toy.
FOUND = {"statistic": (), "interval": (2,)}

# Sizes of window beyond this many add time and nothing else.
_MOST_SIZES = 25


@dataclass(frozen=True, eq=False)
class PeakFinder:
    """`search`: the greatest likelihood ratio among the `hypotheses`."""

    hypotheses: Hypotheses

    def find(self, tuned: Model, values: FloatArray | None, _: Any = None) -> Records:
        scan, shift = Scan(tuned, self.hypotheses), self.hypotheses.channels.shift
        if values is None:
            peak, _, z = scan.excesses(weak=1).found[0]
            return {"statistic": np.array([z]), "interval": np.array([peak.window(1)]) - shift}
        (zs, best), grid = scan.statistic.best(values), scan.grid
        intervals = grid.masses[best, None] * (1 + grid.widths[best, None] * [-1, 1])
        return {"statistic": zs, "interval": intervals - shift}

    def quoted(self, tuned: Model, values: FloatArray, generator: np.random.Generator) -> Records:
        """As many toys of the model's own fit, from which `search` quotes its p-value."""
        return self.find(tuned, tuned.source().draw(generator, len(values)))

    def describe(self) -> str:
        grid = self.hypotheses
        low, high = (f"{100 * end(grid.widths):.3g}%" for end in (np.min, np.max))
        widths = f"width {low}" if low == high else f"widths {low} to {high}"
        shapes = grid.signal(len(grid.masses) // 2)
        kind = "" if are_gaussian(shapes) else f" for {describe_kind(shapes)}"
        return f"search{kind}, {widths}"


@dataclass(frozen=True, eq=False)
class WindowFinder:
    """BumpHunter: the least probable window. Each channel's background is `refitted`, or fixed.

    Channels combine as in `bump_hunt`, unless a bump in any one `alone` is to count.
    """

    grids: Sequence[Grid]
    refitted: Sequence[bool]
    settings: HuntSettings
    alone: bool = False

    @classmethod
    def of(cls, experiment: Experiment, bins: Any, alone: bool = False) -> WindowFinder:
        """By default windows have from 2 bins to a tenth of the range, and up to 10 at least."""
        count = min(map(len, experiment.truth))
        if bins is None:
            bins = min(2, count), max(count // 10, min(10, count // 2), 2)
        ((least, most),) = HuntSettings.checked(1, bins=bins).limits
        step = max(int((min(most, count) - least) // _MOST_SIZES) + 1, 1)
        has_known = experiment.known is not None
        refitted = [has_known or not isinstance(model, Fixed) for model in experiment.models]
        settings = HuntSettings.checked(1, bins=bins, width_step=step)
        return cls(list(map(as_grid, experiment.truth)), refitted, settings, alone)

    def find(
        self, tuned: Model, values: FloatArray | None, _: Any = None, refits: Any = None
    ) -> Records:
        """A caller that has refitted the toys already passes the `refits`."""
        hunter = self.hunter(tuned)
        if values is not None:
            refits = None if refits is None else tuned.in_events(refits)
            return self._found(hunter, hunter.bests(tuned.in_events(values), refits))
        data = (each.values for each in tuned.plain().channels)
        scans, lowered = zip(*map(Scanner.observe_robustly, hunter.scanners, data), strict=True)
        plain, robust = (self._found(hunter, each) for each in ([s.best for s in scans], lowered))
        return plain | {"statistic": np.minimum(plain["statistic"], robust["statistic"])}

    def quoted(self, tuned: Model, values: FloatArray, generator: np.random.Generator) -> Records:
        """As many toys about the fit held fixed, from which a p-value is commonly quoted."""
        hunter = replace(self, refitted=[False] * len(self.grids)).hunter(tuned)
        return self._found(hunter, [s.sample(generator, len(values)) for s in hunter.scanners])

    def describe(self) -> str:
        return "BumpHunter, windows of {:g} to {:g} bins".format(*self.settings.limits[0])

    def hunter(self, tuned: Model) -> Hunter:
        parts = zip(self.grids, map(Expectation.fitted, tuned.channels, self.refitted), strict=True)
        return Hunter([Scanner.of(grid, each, self.settings) for grid, each in parts])

    def _found(self, hunter: Hunter, bests: Sequence[Best]) -> Records:
        if not self.alone:
            return {"statistic": hunter.statistic(bests), "interval": hunter.regions(bests)[:, 0]}
        pairs = zip(hunter.scanners, bests, strict=True)
        intervals = np.array([Hunter([scanner]).regions([own])[:, 0] for scanner, own in pairs])
        statistics = np.array([t for t, _ in bests])
        best = statistics.argmax(axis=0), np.arange(statistics.shape[1])
        return {"statistic": statistics[best], "interval": intervals[best]}


Finder = PeakFinder | WindowFinder
Finders = tuple[PeakFinder, WindowFinder]
