"""Validation of background models on pseudo-experiments."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from itertools import product
from numbers import Real
from typing import Any

from scipy.special import chdtrc

from bumpscope.background.fit import Fit
from bumpscope.background.goodness import pearson_chi2
from bumpscope.background.model import Model
from bumpscope.background.preparing import backgrounds_by_channel
from bumpscope.data.channels import Spectra, named
from bumpscope.data.masks import Mask
from bumpscope.errors import InputError
from bumpscope.hypotheses.signal_input import Shares, as_hypotheses
from bumpscope.inputs import (
    Backgrounds,
    ByChannel,
    Histograms,
    Known,
    Shape,
    Signals,
    Widths,
    WindowSizes,
)
from bumpscope.studies.batches import (
    FEWEST_TOYS,
    NULL_RATIO,
    TOYS,
    WHOLE_TOYS,
    Part,
    check_total,
    checked_toys,
    run_parts,
)
from bumpscope.studies.criteria import Criteria
from bumpscope.studies.experiment import Experiment, describe_models
from bumpscope.studies.finders import PeakFinder, WindowFinder
from bumpscope.studies.placement import Placement, checked_strengths, injected_among, placed
from bumpscope.studies.plan import concluded, scans, yields
from bumpscope.studies.truth import as_truth, fitted_truth, sample_of, without_noise
from bumpscope.studies.validation_result import GIVEN, Validation
from bumpscope.toys.seeds import Seed, child_seed, seed_of

_TOYS_PER_SEARCH = 10
# A model's truth holds others to account only if the input does not rule it out.
_PLAUSIBLE_P = 0.01


def validate(
    truth: Histograms | ByChannel[Fit],
    width: Widths = None,
    *,
    signal: Signals = None,
    background: Backgrounds | ByChannel[Backgrounds] = None,
    known: Known = None,
    veto: Mask = None,
    mass_range: Mask = None,
    shares: Shares = None,
    signals: Sequence[float | Shape] | float | Shape | None = None,
    strengths: Sequence[float] = (3, 10),
    bins: WindowSizes = None,
    criteria: Criteria | None = None,
    cross: bool = True,
    smooth: bool | None = None,
    toys: int | None = None,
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
    across the range, injected at five masses. Each of these tests has `toys` toys, by default 500.
    Another `searches`, by default a tenth as many, are searched from scratch with their own toys.

    A Gaussian process is tuned from scratch on every toy, and each of its yields is tested on
    `searches` toys. The default is then 2,000 `toys`, so that those are 200.

    `signal` and `mass_range` describe the search, and `signals` what is put into the toys.

    >>> import bumpscope as bs
    >>> truth = bs.Dijet(3).fit(bs.demo_spectrum(0).restrict(600, 1400))
    >>> search = {"width": 0.04, "background": bs.Dijet(3)}
    >>> study = bs.validate(truth, signals=[900], toys=20, searches=10, rng=0, **search)
    >>> study.save_plot("spurious.png", "spurious signal")
    """
    seed, strengths = seed_of(rng), checked_strengths(strengths)
    if not isinstance(criteria := Criteria() if criteria is None else criteria, Criteria):
        raise InputError(f"criteria must be a Criteria, as in Criteria(bias=0.3); got {criteria!r}")
    known = list(known) if isinstance(known, Iterator) else known
    names, models = _models(background, list(named(truth)))
    # A truth with a template's noise in it would be unfair to a model that has no template.
    smoother = next((each for each in models if not _has_template(truth, each)), models[0])
    truth, smoothings = as_truth(truth, smooth, smoother, known, veto)
    peaks = PeakFinder(as_hypotheses(truth, width, signal, shares, mass_range))
    shapes = placed(signals, truth, width, signal, shares, mass_range)
    experiments = [Experiment.of(truth, model, known) for model in models]
    prepared = [each.tuned().plain() for each in experiments]
    names = names or _distinct(list(map(describe_models, prepared)))
    whole = any(each.needs_whole_fits for each in experiments)
    usual = _TOYS_PER_SEARCH * WHOLE_TOYS if whole else TOYS // 2
    toys = checked_toys("toys", usual if toys is None else toys)
    searches = max(toys // _TOYS_PER_SEARCH, FEWEST_TOYS) if searches is None else searches
    searches, everywhere = checked_toys("searches", searches), tuple(range(len(shapes)))
    points = [(everywhere, 0.0), *product(zip(injected_among(shapes, signals)), strengths)]
    truths = _truths(truth, dict(zip(names, prepared, strict=True)) if cross else {})
    check_total(len(names) * max(len(truths) - 1, 1) * (len(points) + NULL_RATIO + 1) * toys)

    parts: dict[Any, Part] = {}
    conclusions, smoothed = {}, any(each is not None for each in smoothings)
    for name, experiment, tuned in zip(names, experiments, prepared, strict=True):
        finders = peaks, WindowFinder.of(experiment, bins, alone=True)
        for finder in finders:  # Bad settings are refused here, and not counted as failed toys.
            finder.find(tuned, tuned.values[None])
        ndf = sum(fit.ndf for fit in tuned.fits)
        fits = searches if experiment.needs_whole_fits else toys
        for maker in (maker for maker in truths if maker != name):
            made, parameters, counts = truths[maker]
            if smoothed:
                channels = replace(experiment, truth=made).tuned().plain().channels
                made = truth.replaced(map(without_noise, channels, smoothings, parameters))
            on_it = replace(experiment, truth=made, signed=peaks.hypotheses.signed)
            placements = [Placement.of(each.signal, made, shares) for each in shapes]
            placements = [replace(each, entries=on_it.entries(each)) for each in placements]
            tests = scans(on_it, finders, toys, searches)
            for numbers, strength in points:
                chosen = [placements[number] for number in numbers]
                tests[numbers, strength] = yields(on_it, chosen, strength, shares, fits)
            run = name, maker, counts
            parts |= {(run, key): part for key, part in tests.items()}
            conclusions[run] = partial(concluded, run, on_it, finders, placements, ndf)
    records = run_parts(parts, child_seed(seed, 0), executor, whole)
    runs = tuple(
        conclude({key: records[run, key] for own, key in parts if own == run}, criteria, seed)
        for run, conclude in conclusions.items()
    )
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
        methods=tuple(finder.describe() for finder in finders),
        toys=toys,
        searches=searches,
        seed=seed,
    )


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
    inputs = backgrounds_by_channel(truth, background)
    return any(sample_of(model) is not None for _, _, model in inputs)


def _distinct(names: list[str]) -> list[str]:
    clashing = len({*names, GIVEN}) <= len(names)
    return [f"{n}: {name}" for n, name in enumerate(names, 1)] if clashing else names


def _is_plausible(tuned: Model) -> bool:
    """The truth has no noise, so the χ² of a fit to it is what data would add to their ndf."""
    fit, inverse = tuned.fits[0], tuned.inverse_weights
    chi2 = pearson_chi2(tuned.values * inverse, fitted_truth(tuned).values() * inverse)[0]
    return bool(chdtrc(fit.ndf, fit.ndf + chi2) > _PLAUSIBLE_P)
