"""The validation of one model on one truth: its toys, and the table that they give."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bumpscope.spectrum import Spectrum
from bumpscope.studies import experiments
from bumpscope.studies.batches import (
    WHOLE_BATCH,
    Part,
    Records,
    batch_size,
)
from bumpscope.studies.checks import Judge
from bumpscope.studies.finders import PeakFinder, WindowFinder, p_values
from bumpscope.studies.placement import Placement
from bumpscope.studies.trials import Example, Trials
from bumpscope.studies.validation_result import Run
from bumpscope.studies.yields import YieldPoint

# Toys of the model's own fit, for each toy of the truth.
_OWN_RATIO = 2


@dataclass(frozen=True, eq=False)
class Plan:
    """One model on the truth of one `maker`. `injected` are indices of `placements`."""

    name: str
    maker: str
    counts: bool
    truth: Spectrum
    ndf: float
    peaks: PeakFinder
    windows: WindowFinder
    placements: list[Placement]
    injected: list[int]
    strengths: tuple[float, ...]

    def parts(self, toys: int, searches: int) -> dict[Any, Part]:
        batch, both = batch_size(self.truth), (self.peaks, self.windows, self.truth)
        whole = partial(experiments.whole_searches, self.peaks, self.truth)
        yields = partial(experiments.yield_fits, self.peaks.model, self.truth)
        return {
            "spurious": Part(partial(yields, self.placements, 0.0), toys, batch),
            "fits": Part(partial(experiments.background_fits, *both), toys, batch),
            "own": Part(
                partial(experiments.own_toys, *both), _OWN_RATIO * toys, _OWN_RATIO * batch
            ),
            "whole": Part(whole, searches, WHOLE_BATCH),
        } | {
            (index, strength): Part(
                partial(yields, [self.placements[index]], strength), toys, batch
            )
            for index in self.injected
            for strength in self.strengths
        }

    def run(self, records: Mapping[Any, Records], judge: Judge, seed: int) -> Run:
        fits, own, whole = records["fits"], records["own"], records["whole"]
        # Few events give few values of a statistic; ties are broken at random to keep p flat.
        ties = np.random.default_rng(seed).random(len(fits["z"]))
        search_p, hunt_p = (p_values(fits[name], own[name], ties) for name in ("z", "t"))
        fixed_p = p_values(fits["t"], own["fixed_t"])
        points = [
            YieldPoint.of(index, placement, 0.0, records["spurious"], index)
            for index, placement in enumerate(self.placements)
        ] + [
            YieldPoint.of(index, self.placements[index], strength, records[index, strength], 0)
            for index in self.injected
            for strength in self.strengths
        ]
        failures = {
            "background fits": (int(np.isnan(fits["z"]).sum()), len(fits["z"])),
            "whole searches": (int(np.isnan(whole["p"]).sum()), len(whole["p"])),
            "toys of its own fit": (int(np.isnan(own["z"]).sum()), len(own["z"])),
            "yield fits": (sum(p.failed for p in points), len(points) * len(fits["z"])),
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
