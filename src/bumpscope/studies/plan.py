"""The validation of one model on one truth: its toys, and the table that they give."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from bumpscope.inference.analysis import Analysis
from bumpscope.studies import analyses
from bumpscope.studies.batches import Part, Records
from bumpscope.studies.checks import Checker
from bumpscope.studies.experiment import Experiment, Toys
from bumpscope.studies.finders import PeakFinder, WindowFinder
from bumpscope.studies.placement import Placement
from bumpscope.studies.power import Null
from bumpscope.studies.trials import Trials, example
from bumpscope.studies.validation_result import Run
from bumpscope.studies.yields import YieldPoint

# Toys of the model's own fit, for each toy of the truth.
_OWN_RATIO = 5


@dataclass(frozen=True, eq=False)
class ValidationPlan:
    """One model on the truth of one `maker`. `injected` are indices of `placements`.

    A model's batches are `approximate` if they re-tune among some of its settings only.
    """

    name: str
    maker: str
    counts: bool
    experiment: Experiment
    ndf: float
    approximate: bool
    peaks: PeakFinder
    windows: WindowFinder
    placements: list[Placement]
    injected: list[int]
    strengths: tuple[float, ...]

    def parts(self, toys: int, searches: int) -> dict[Any, Part]:
        part, both = self.experiment.part, (self.peaks, self.windows)
        own, whole = partial(analyses.own_toys, *both), partial(analyses.whole_search, self.peaks)
        return {
            "spurious": self._yields(self.placements, 0, toys),
            "fits": part(partial(analyses.background_fits, *both), analyses.FITS, toys),
            "own": part(own, analyses.OWN, _OWN_RATIO * toys, "own", most=2500),
            "whole": part(whole, analyses.WHOLE, searches, "whole"),
        } | {
            (index, strength): self._yields([self.placements[index]], strength, toys)
            for index, strength in product(self.injected, self.strengths)
        }

    def confirmations(
        self, records: Mapping[Any, Records], judge: Checker, searches: int
    ) -> dict[Any, Part]:
        """Whole fits wherever an injection fails in batches that are only an approximation.

        Near an edge, a strong signal changes the tuning more than a batch can follow.
        """
        failing = judge.failing_injections(self._points(records)) if self.approximate else []
        return {
            ("whole", each.signal, each.strength): self._yields(
                [self.placements[each.signal]], each.strength, searches, "whole"
            )
            for each in failing
        }

    def run(self, records: Mapping[Any, Records], judge: Checker, seed: int) -> Run:
        fits, own, whole = records["fits"], records["own"], records["whole"]
        # Few events give few values of a statistic; ties are broken at random to keep p flat.
        ties = np.random.default_rng(seed).random(len(fits["z"]))
        search_p, hunt_p = (Null(own[name]).p(fits[name], ties) for name in ("z", "t"))
        fixed_p = (fixed := Null(own["fixed_t"])).p(fits["t"])
        points = self._points(records)
        failures = {
            "background fits": (int(np.isnan(fits["z"]).sum()), len(fits["z"])),
            "whole searches": (int(np.isnan(whole["p"]).sum()), len(whole["p"])),
            "toys of its own fit": (int(np.isnan(own["z"]).sum()), len(own["z"])),
            "yield fits": (sum(p.failed for p in points), sum(p.tried for p in points)),
        }
        checks = (
            *judge.of_fits(fits, fixed_p, self.ndf),
            judge.of_false_alarms("hunt_alarms", "BumpHunter, refitted:", hunt_p, len(own["t"])),
            judge.of_false_alarms("search_alarms", "search: global", search_p, len(own["z"])),
            judge.of_false_alarms("whole_alarms", "whole searches: global", whole["p"], math.inf),
            judge.of_flatness(whole["p"]),
            judge.of_clustering(self.experiment.truth, fits["window"], own["fixed_window"]),
            *judge.of_yields(points),
            judge.of_failures(failures),
        )
        return Run(
            model=self.name,
            truth=self.maker,
            counts=self.counts,
            passed=all(check.passed for check in checks),
            checks=checks,
            search=Trials.of(search_p, fits["peak"]),
            whole=Trials.of(whole["p"], whole["peak"]),
            hunt=Trials.of(fixed_p, fits["window"]),
            yields=tuple(points),
            example=example(self.experiment, self.windows, fixed, seed),
        )

    def _yields(
        self, signals: list[Placement], strength: float, toys: int, kind: Toys = "batch"
    ) -> Part:
        """The first of `signals` is injected at this strength."""
        first = signals[0]
        # The background is tuned as `extract` would tune it, and not for the search's signals.
        extraction = Analysis.of(self.experiment.truth, [first.signal], None, first.parts, None)
        experiment = replace(self.experiment, signed=extraction.signed)
        fits = partial(analyses.yield_fits, signals, strength * first.events)
        shapes = dict.fromkeys(analyses.YIELDS, (len(signals),))
        return experiment.part(fits, shapes, toys, kind, first.added(strength))

    def _points(self, records: Mapping[Any, Records]) -> list[YieldPoint]:
        points = [
            YieldPoint.of(index, placement, 0.0, records["spurious"], index)
            for index, placement in enumerate(self.placements)
        ]
        for index, strength in product(self.injected, self.strengths):
            whole = records.get(("whole", index, strength))
            found = whole or records[index, strength]
            point = YieldPoint.of(index, self.placements[index], strength, found, 0)
            points.append(replace(point, whole=bool(whole)))
        return points
