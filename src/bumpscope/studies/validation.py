"""Validation of background models on pseudo-experiments."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import chdtrc

from bumpscope.background.fit import Fit
from bumpscope.background.fixed import as_background
from bumpscope.background.model import Background
from bumpscope.errors import InputError
from bumpscope.likelihood.hypotheses import Channels, ladder
from bumpscope.spectrum import Spectrum
from bumpscope.studies import experiments
from bumpscope.studies.batches import (
    WHOLE_BATCH,
    Part,
    Records,
    batch_size,
    checked_toys,
    run_parts,
)
from bumpscope.studies.checks import Judge
from bumpscope.studies.criteria import Criteria
from bumpscope.studies.finders import PeakFinder, WindowFinder, p_values
from bumpscope.studies.placement import Placement, checked_strengths, placed
from bumpscope.studies.trials import Example, Trials
from bumpscope.studies.truth import as_truth, like
from bumpscope.studies.validation_result import GIVEN, Run, Validation
from bumpscope.studies.yields import YieldPoint, evenly, spread_over
from bumpscope.toys.seeds import Seed, child_seed, seed_of

_TOYS_PER_SEARCH, _FEWEST_SEARCHES = 20, 10
# Toys of the model's own fit, for each toy of the truth.
_OWN_RATIO = 2
_INJECTED_MASSES = 5
# A model's truth holds others to account only if the input does not rule it out.
_PLAUSIBLE_P = 0.01


def validate(
    truth: Any,
    width: float | Sequence[float] | None = None,
    *,
    background: Any = None,
    signals: Any = None,
    strengths: Sequence[float] = (3, 10),
    bins: Any = None,
    criteria: Criteria | None = None,
    cross: bool = True,
    smooth: bool | None = None,
    toys: int = 1000,
    searches: int | None = None,
    rng: Seed = None,
    executor: Executor | None = None,
) -> Validation:
    """Test a background on pseudo-experiments, against `criteria`.

    `truth` is a histogram of expected events, a `Fit`, or data, which are smoothed first; `smooth`
    overrides that choice. `background` is a model, expected events to hold fixed, or a list or dict
    of those. With `cross`, each of several is also tested on the others' fits to the truth.

    `width` is as for `search`, and `bins` as for `bump_hunt`. The yield of each of `signals` is
    fitted without a signal, and with it at each of `strengths` (s/√b). By default they are Gaussians
    across the range, of which five are injected. Each of these tests has `toys` toys, re-tuned in
    batches. Another `searches`, by default a twentieth as many, are each searched from scratch.
    """
    toys, seed = checked_toys("toys", toys), seed_of(rng)
    if searches is None:
        searches = max(toys // _TOYS_PER_SEARCH, _FEWEST_SEARCHES)
    searches, strengths = checked_toys("searches", searches), checked_strengths(strengths)
    if not isinstance(criteria := Criteria() if criteria is None else criteria, Criteria):
        raise InputError(
            f"criteria must be a Criteria, such as Criteria(bias=0.3); got {criteria!r}"
        )
    names, models = _models(background)
    truth = as_truth(truth, smooth)
    widths = ladder(Channels([truth.edges]), width)
    fits = [model.prepare(truth, widths).fit for model in models]
    names = names or _distinct([fit.model for fit in fits])
    if chosen := signals is None:
        signals = spread_over(truth, widths[(len(widths) - 1) // 2])
    signals = [placement.signal for placement in placed(signals, truth)]
    injected = evenly(len(signals), _INJECTED_MASSES if chosen else len(signals))

    plans = []
    for name, model, own in zip(names, models, fits, strict=True):
        finders = PeakFinder(model, widths), WindowFinder.of(model, truth, bins)
        others = [pair for pair in zip(names, fits, strict=True) if cross and pair[0] != name]
        for maker, fit in [(GIVEN, None), *others]:
            made = truth if fit is None else like(truth, fit.expected * (truth.values() > 0))
            counts = fit is None or _is_plausible(fit)
            on = placed(signals, made)
            plans.append(
                _Plan(name, maker, counts, made, own.ndf, *finders, on, injected, strengths)
            )
    parts = {
        (plan, key): part for plan in plans for key, part in plan.parts(toys, searches).items()
    }
    records = run_parts(parts, seed, executor)
    runs = [
        plan.run(
            {key: each for (owner, key), each in records.items() if owner is plan},
            Judge(criteria),
            child_seed(seed, index),
        )
        for index, plan in enumerate(plans)
    ]
    verdicts = {n: all(r.passed for r in runs if r.model == n and r.counts) for n in names}
    return Validation(
        passed=all(verdicts.values()),
        verdicts=verdicts,
        runs=tuple(runs),
        truth=truth,
        criteria=criteria,
        methods=(plans[0].peaks.describe(), plans[0].windows.describe()),
        toys=toys,
        searches=searches,
        seed=seed,
    )


@dataclass(frozen=True, eq=False)
class _Plan:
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


def _models(background: Any) -> tuple[list[str], list[Background]]:
    """The names, if they are given, and the models. A list of numbers is one fixed background."""
    names: list[str] = []
    if isinstance(background, Mapping):
        names, background = _distinct(list(map(str, background))), list(background.values())
    elif not isinstance(background, list | tuple) or any(isinstance(x, Real) for x in background):
        background = [background]
    if not background:
        raise InputError("background must be a model, or a list or dict of them; got none")
    return names, list(map(as_background, background))


def _distinct(names: list[str]) -> list[str]:
    clashing = len({*names, GIVEN}) <= len(names)
    return [f"{n}: {name}" for n, name in enumerate(names, 1)] if clashing else names


def _is_plausible(fit: Fit) -> bool:
    """The truth has no noise, so the χ² of a fit to it is what data would add to their ndf."""
    return bool(chdtrc(fit.ndf, fit.ndf + fit.chi2) > _PLAUSIBLE_P)
