"""The validation of one model on one truth: its toys, and the table that they give."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from bumpscope.spectrum import Spectrum
from bumpscope.studies import experiments
from bumpscope.studies.batches import WHOLE_BATCH, Part, Records, batch_size
from bumpscope.studies.checks import Checker
from bumpscope.studies.finders import PeakFinder, WindowFinder, p_values
from bumpscope.studies.placement import Placement
from bumpscope.studies.trials import Example, Trials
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
    truth: Spectrum
    ndf: float
    approximate: bool
    peaks: PeakFinder
    windows: WindowFinder
    placements: list[Placement]
    injected: list[int]
    strengths: tuple[float, ...]

    def parts(self, toys: int, searches: int) -> dict[Any, Part]:
        batch, both = batch_size(self.truth), (self.peaks, self.windows, self.truth)
        model, own = self.peaks.model, partial(experiments.own_toys, *both)
        spurious = partial(experiments.yield_fits, model, self.truth, self.placements, 0.0)
        whole = partial(experiments.whole_searches, self.peaks, self.truth)
        return {
            "spurious": Part(spurious, toys, batch),
            "fits": Part(partial(experiments.background_fits, *both), toys, batch),
            "own": Part(own, _OWN_RATIO * toys, batch_size(self.truth, 2500)),
            "whole": Part(whole, searches, WHOLE_BATCH),
        } | {
            point: Part(self._injecting(experiments.yield_fits, *point), toys, batch)
            for point in product(self.injected, self.strengths)
        }

    def confirmations(
        self, records: Mapping[Any, Records], judge: Checker, searches: int
    ) -> dict[Any, Part]:
        """Whole fits wherever an injection fails in batches that are only an approximation.

        Near an edge, a strong signal changes the tuning more than a batch can follow.
        """
        failing = judge.failing_injections(self._points(records)) if self.approximate else []
        works = {
            ("whole", *point): self._injecting(experiments.whole_yield_fits, *point)
            for point in ((each.signal, each.strength) for each in failing)
        }
        return {key: Part(work, searches, WHOLE_BATCH) for key, work in works.items()}

    def run(self, records: Mapping[Any, Records], judge: Checker, seed: int) -> Run:
        fits, own, whole = records["fits"], records["own"], records["whole"]
        # Few events give few values of a statistic; ties are broken at random to keep p flat.
        ties = np.random.default_rng(seed).random(len(fits["z"]))
        search_p, hunt_p = (p_values(fits[name], own[name], ties) for name in ("z", "t"))
        fixed_p = p_values(fits["t"], own["fixed_t"])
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
            judge.of_clustering(self.truth, fits["window"], own["fixed_window"]),
            *judge.of_yields(points),
            judge.of_failures(failures),
        )
        values, expected = fits["example"][0]
        example = Example(values, expected, fits["window"][0], float(fixed_p[0]))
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
            example=None if math.isnan(example.p) else example,
        )

    def _injecting(self, work: Any, index: int, strength: float) -> Any:
        signal = self.placements[index]
        expected = signal.added_to(self.truth, strength)
        return partial(work, self.peaks.model, expected, [signal], strength * signal.events)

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
