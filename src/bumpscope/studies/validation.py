"""Validation of background models on pseudo-experiments."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from numbers import Real
from typing import Any

from scipy.special import chdtrc

from bumpscope.background.fit import Fit
from bumpscope.background.fixed import as_background
from bumpscope.background.model import Background
from bumpscope.errors import InputError
from bumpscope.likelihood.hypotheses import Channels, ladder
from bumpscope.spectrum import Spectrum
from bumpscope.studies.batches import Part, Records, checked_toys, run_parts
from bumpscope.studies.checks import Checker
from bumpscope.studies.criteria import Criteria
from bumpscope.studies.finders import PeakFinder, WindowFinder, check_usable
from bumpscope.studies.placement import checked_strengths, placed
from bumpscope.studies.plan import ValidationPlan
from bumpscope.studies.truth import as_truth, like, without_noise
from bumpscope.studies.validation_result import GIVEN, Run, Validation
from bumpscope.studies.yields import evenly, spread_over
from bumpscope.toys.seeds import Seed, child_seed, seed_of

_TOYS_PER_SEARCH, _FEWEST_SEARCHES = 10, 10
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
    toys: int = 500,
    searches: int | None = None,
    rng: Seed = None,
    executor: Executor | None = None,
) -> Validation:
    """Test a background on pseudo-experiments, against `criteria`.

    `truth` is a histogram of expected events, a `Fit`, or data, which are smoothed first; `smooth`
    overrides that choice. `background` is a model, expected events to hold fixed, or a list or dict
    of those. With `cross`, each of several is also tested on the others' fits to the truth.

    `width` is as for `search`, and `bins` as for `bump_hunt`. The yield of each of `signals` is
    fitted without a signal, and with it at each of `strengths` (s/√b). The default is Gaussians
    across the range, of which five are injected. Each of these tests has `toys` toys, re-tuned in
    batches. Another `searches`, by default a tenth as many, are each searched from scratch, and
    as many are fitted from scratch to confirm an injection that fails.
    """
    toys, seed = checked_toys("toys", toys), seed_of(rng)
    if searches is None:
        searches = max(toys // _TOYS_PER_SEARCH, _FEWEST_SEARCHES)
    searches, strengths = checked_toys("searches", searches), checked_strengths(strengths)
    if not isinstance(criteria := Criteria() if criteria is None else criteria, Criteria):
        raise InputError(f"criteria must be a Criteria, as in Criteria(bias=0.3); got {criteria!r}")
    names, models = _models(background)
    truth, smoothing = as_truth(truth, smooth)
    widths = ladder(Channels([truth.edges]), width)
    prepared = [model.prepare(truth) for model in models]
    fits = [tuned.fit for tuned in prepared]
    names = names or _distinct([fit.model for fit in fits])
    if chosen := signals is None:
        signals = spread_over(truth, widths[(len(widths) - 1) // 2])
    signals = [placement.signal for placement in placed(signals, truth)]
    injected = evenly(len(signals), _INJECTED_MASSES if chosen else len(signals))

    truths = _truths(truth, dict(zip(names, fits, strict=True)) if cross else {})
    plans = []
    for name, model, tuned in zip(names, models, prepared, strict=True):
        peaks, windows = PeakFinder(model, widths), WindowFinder.of(model, truth, bins)
        check_usable(tuned, peaks, windows)
        traits = tuned.fit.ndf, tuned.adapted(tuned.values[None]) is not tuned, peaks, windows
        for maker in (maker for maker in truths if maker != name):
            made, parameters, counts = truths[maker]
            if smoothing is not None:
                noise = min(parameters, smoothing.effective_dof), smoothing.spectrum.blinded
                made = without_noise(made, model.prepare(made).fit, *noise)
            yields = placed(signals, made), injected, strengths
            plans.append(ValidationPlan(name, maker, counts, made, *(traits + yields)))
    runs = _carried_out(plans, Checker(criteria), toys, searches, seed, executor)
    verdicts = {n: all(r.passed for r in runs if r.model == n and r.counts) for n in names}
    return Validation(
        passed=all(verdicts.values()),
        verdicts=verdicts,
        runs=runs,
        truth=truth,
        smoothed=smoothing is not None,
        criteria=criteria,
        methods=(plans[0].peaks.describe(), plans[0].windows.describe()),
        toys=toys,
        searches=searches,
        seed=seed,
    )


def _carried_out(
    plans: list[ValidationPlan],
    judge: Checker,
    toys: int,
    searches: int,
    seed: int,
    executor: Executor | None,
) -> tuple[Run, ...]:
    records: dict[ValidationPlan, dict[Any, Records]] = {plan: {} for plan in plans}

    def add(stage: int, parts_of: Callable[[ValidationPlan], dict[Any, Part]]) -> None:
        parts = {(plan, key): part for plan in plans for key, part in parts_of(plan).items()}
        for (plan, key), found in run_parts(parts, child_seed(seed, stage), executor).items():
            records[plan][key] = found

    add(0, lambda plan: plan.parts(toys, searches))
    add(1, lambda plan: plan.confirmations(records[plan], judge, searches))
    return tuple(plan.run(records[plan], judge, child_seed(seed, 2)) for plan in plans)


def _truths(given: Spectrum, fits: Mapping[str, Fit]) -> dict[str, tuple[Spectrum, float, bool]]:
    """Each maker's truth, the number of parameters that went into it, and whether it counts."""
    live = given.values() > 0
    return {GIVEN: (given, math.inf, True)} | {
        name: (like(given, fit.expected * live), fit.effective_dof, _is_plausible(fit))
        for name, fit in fits.items()
    }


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
