"""Validation of background models on pseudo-experiments."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from numbers import Real
from typing import Any

from scipy.special import chdtrc

from bumpscope.background.channels import Spectra, by_channel, named
from bumpscope.background.goodness import pearson_chi2
from bumpscope.background.gp.continuum import ProcessContinuum
from bumpscope.background.masks import Mask
from bumpscope.background.model import Model
from bumpscope.background.signal_input import Shares, as_hypotheses
from bumpscope.errors import InputError
from bumpscope.studies.batches import Part, Records, checked_toys, run_parts
from bumpscope.studies.checks import Checker
from bumpscope.studies.criteria import Criteria
from bumpscope.studies.experiment import Experiment, describe_models
from bumpscope.studies.finders import PeakFinder, WindowFinder, check_usable
from bumpscope.studies.placement import Placement, checked_strengths, injected_among, placed
from bumpscope.studies.plan import ValidationPlan
from bumpscope.studies.truth import as_truth, fitted_truth, without_noise
from bumpscope.studies.validation_result import GIVEN, Run, Validation
from bumpscope.toys.seeds import Seed, child_seed, seed_of

_TOYS_PER_SEARCH, _FEWEST_SEARCHES = 10, 10
# A model's truth holds others to account only if the input does not rule it out.
_PLAUSIBLE_P = 0.01


def validate(
    truth: Any,
    width: Any = None,
    *,
    signal: Any = None,
    background: Any = None,
    known: Any = None,
    veto: Mask = None,
    mass_range: Mask = None,
    shares: Shares = None,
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
    overrides that choice. A list or dict of those are channels. The arguments from `width` to
    `shares` are those of the `search` to be tested, and `bins` is as for `bump_hunt`. `background`
    may also be a list or dict of several to compare. With `cross`, each of those is also tested on
    the others' fits to the truth.

    The yield of each of `signals` is fitted without a signal, and with it at each of `strengths`
    (s/√b). They are shapes, or masses for the search's own signal. The default is that signal
    across the range, injected at five masses. Each of these tests has `toys` toys, re-tuned in
    batches. Another `searches`, by default a tenth as many, are each searched from scratch, and
    as many are fitted from scratch to confirm an injection that fails.
    """
    toys, seed = checked_toys("toys", toys), seed_of(rng)
    if searches is None:
        searches = max(toys // _TOYS_PER_SEARCH, _FEWEST_SEARCHES)
    searches, strengths = checked_toys("searches", searches), checked_strengths(strengths)
    if not isinstance(criteria := Criteria() if criteria is None else criteria, Criteria):
        raise InputError(f"criteria must be a Criteria, as in Criteria(bias=0.3); got {criteria!r}")
    known = list(known) if isinstance(known, Iterator) else known
    names, models = _models(background, list(named(truth)))
    # A truth with a template's noise in it would be unfair to a model that has no template.
    smoother = models[0] if all(_has_template(truth, each) for each in models) else None
    truth, smoothings = as_truth(truth, smooth, smoother, known, veto)
    peaks = PeakFinder(as_hypotheses(truth, width, signal, shares, mass_range))
    shapes = placed(signals, truth, width, signal, shares, mass_range)
    experiments = [Experiment.of(truth, model, known) for model in models]
    prepared = [each.tuned() for each in experiments]
    names = names or _distinct(list(map(describe_models, prepared)))

    truths = _truths(truth, dict(zip(names, prepared, strict=True)) if cross else {})
    plans, smoothed = [], any(each is not None for each in smoothings)
    for name, experiment, tuned in zip(names, experiments, prepared, strict=True):
        check_usable(tuned, peaks, windows := WindowFinder.of(experiment, bins, alone=True))
        approximate = any(isinstance(each, ProcessContinuum) for each in tuned.continua)
        traits = sum(fit.ndf for fit in tuned.fits), approximate, peaks, windows
        for maker in (maker for maker in truths if maker != name):
            made, parameters, counts = truths[maker]
            if smoothed:
                channels = replace(experiment, truth=made).tuned().channels
                made = truth.replaced(map(without_noise, channels, smoothings, parameters))
            on_it = replace(experiment, truth=made, signed=peaks.hypotheses.signed)
            placements = [Placement.of(each.signal, made, shares) for each in shapes]
            placements = [replace(each, entries=on_it.entries(each)) for each in placements]
            yields = placements, injected_among(placements, signals), strengths
            plans.append(ValidationPlan(name, maker, counts, on_it, *(traits + yields)))
    runs = _carried_out(plans, Checker(criteria), toys, searches, seed, executor)
    verdicts = {n: all(r.passed for r in runs if r.model == n and r.counts) for n in names}
    return Validation(
        passed=all(verdicts.values()),
        verdicts=verdicts,
        runs=runs,
        truth=truth[0],
        further_truths=truth[1:],
        notes=max((each.notes(shares) for each in experiments), key=len),
        smoothed=smoothed,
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


def _truths(
    given: Spectra, fitted: Mapping[str, Model]
) -> dict[str, tuple[Spectra, list[float], bool]]:
    """Each maker's truth, the parameters that went into each channel, and whether it counts."""
    return {GIVEN: (given, [math.inf] * len(given), True)} | {
        name: (
            given.replaced(map(fitted_truth, tuned.channels)),
            [fit.effective_dof for fit in tuned.fits],
            all(map(_is_plausible, tuned.channels)),
        )
        for name, tuned in fitted.items()
    }


def _models(background: Any, channels: list[str]) -> tuple[list[str], list[Any]]:
    """The names, if they are given, and the backgrounds to compare.

    A list of numbers is one fixed background, and so is one entry for each of several channels.
    """
    if isinstance(background, Mapping) and sorted(map(str, background)) != sorted(channels):
        names, models = _distinct(list(map(str, background))), list(background.values())
    else:
        is_several = isinstance(background, list | tuple) and not (
            1 < len(channels) == len(background) or any(isinstance(x, Real) for x in background)
        )
        names, models = [], list(background) if is_several else [background]
    if not models:
        raise InputError("background must be a model, or a list or dict of them; got none")
    return names, models


def _has_template(truth: Any, background: Any) -> bool:
    models = (model for _, _, model in by_channel(truth, background, "background"))
    return any(getattr(model, "template", None) is not None for model in models)


def _distinct(names: list[str]) -> list[str]:
    clashing = len({*names, GIVEN}) <= len(names)
    return [f"{n}: {name}" for n, name in enumerate(names, 1)] if clashing else names


def _is_plausible(tuned: Model) -> bool:
    """The truth has no noise, so the χ² of a fit to it is what data would add to their ndf."""
    fit, inverse = tuned.fits[0], tuned.inverse_weights
    chi2 = pearson_chi2(tuned.values * inverse, fitted_truth(tuned).values() * inverse)[0]
    return bool(chdtrc(fit.ndf, fit.ndf + chi2) > _PLAUSIBLE_P)
