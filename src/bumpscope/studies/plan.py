"""The validation of one model on one truth: its toys, and the table that they give."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bumpscope.hypotheses.signal_input import Shares
from bumpscope.inference.analysis import Analysis
from bumpscope.studies import checks
from bumpscope.studies.analyses import (
    FITS,
    OWN,
    WHOLE,
    YIELDS,
    background_fits,
    own_toys,
    whole_search,
    yield_fits,
)
from bumpscope.studies.batches import NULL_RATIO, Part, Records
from bumpscope.studies.criteria import Criteria
from bumpscope.studies.experiment import Experiment
from bumpscope.studies.finders import Finders
from bumpscope.studies.placement import Placement
from bumpscope.studies.power import Null
from bumpscope.studies.trials import Trials, examples
from bumpscope.studies.validation_result import Run
from bumpscope.studies.yields import YieldPoint


def scans(experiment: Experiment, finders: Finders, toys: int, searches: int) -> dict[Any, Part]:
    """The signal-free toys that test the fit and the p-values."""
    part, whole = experiment.part, experiment.needs_whole_fits
    return {
        "fits": part(partial(background_fits, finders), FITS, toys, whole),
        "own": part(partial(own_toys, finders), OWN, NULL_RATIO * toys),
        "whole": part(partial(whole_search, finders), WHOLE, searches, True),
    }


def yields(
    experiment: Experiment, signals: Sequence[Placement], strength: float, shares: Shares, toys: int
) -> Part:
    """Toys with the first of `signals` at this strength, in which all are fitted."""
    first, whole = signals[0], experiment.needs_whole_fits
    fits = Analysis.of(experiment.truth, [each.signal for each in signals], None, shares, None)
    measure, shapes = partial(yield_fits, fits, strength * first.events), (len(signals),)
    # The background is tuned as `extract` and `limits` tune it, and not for the search's signals.
    experiment = replace(experiment, signed=fits.signed).adding(first.added(strength))
    return experiment.part(measure, dict.fromkeys(YIELDS, shapes), toys, whole)


def concluded(
    names: tuple[str, str, bool],
    experiment: Experiment,
    finders: Finders,
    placements: Sequence[Placement],
    ndf: float,
    records: dict[Any, Records],
    wanted: Criteria,
    seed: int,
) -> Run:
    """`records` has the `scans`, and the `yields` by their signals' numbers and their strength."""
    fits, own, whole = (records.pop(name) for name in ("fits", "own", "whole"))
    points, events = [], []
    for (numbers, strength), found in records.items():
        for column, number in enumerate(numbers):
            figures = {name: each[:, column] for name, each in found.items()}
            point = YieldPoint.of(number, placements[number], strength, figures)
            points.append(replace(point, whole=experiment.needs_whole_fits))
            events.append(figures["events"])
    # Few events give few values of a statistic; ties are broken at random to keep p flat.
    ties = np.random.default_rng(seed).random(len(fits["z"]))
    search_p, hunt_p = (Null(own[name]).p(fits[name], ties) for name in ("z", "t"))
    fixed_p = (fixed := Null(own["fixed_t"])).p(fits["t"])
    kinds = "background fits", "whole searches", "toys of its own fit", "yield fits"
    results = dict(zip(kinds, (fits["z"], whole["p"], own["z"], np.hstack(events)), strict=True))
    tests = (
        *checks.of_fits(wanted, fits, fixed_p, ndf),
        checks.of_alarms(wanted, "hunt_alarms", "BumpHunter, refitted:", hunt_p, len(own["t"])),
        checks.of_alarms(wanted, "search_alarms", "search: global", search_p, len(own["z"])),
        checks.of_alarms(wanted, "whole_alarms", "whole searches: global", whole["p"], math.inf),
        checks.of_flatness(wanted, whole["p"]),
        checks.of_clustering(wanted, experiment.truth, fits["window"], own["fixed_window"]),
        *checks.of_yields(wanted, points),
        checks.of_failures(wanted, results),
    )
    table = tuple(checks.judged(test, wanted.sigmas) for test in tests)
    return Run(
        *names,
        passed=all(check.passed for check in table),
        checks=table,
        search=Trials.of(search_p, fits["peak"]),
        whole=Trials.of(whole["p"], whole["peak"]),
        hunt=Trials.of(fixed_p, fits["window"]),
        yields=tuple(points),
        example=next(examples(experiment, finders[1], fixed, seed), None),
    )
