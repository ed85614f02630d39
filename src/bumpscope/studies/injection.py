"""Signal injection: how often a signal is found, at a true rate of false alarms."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from itertools import product
from numbers import Real
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.masks import Mask
from bumpscope.background.signal_input import Shares, as_hypotheses
from bumpscope.errors import InputError, check_choice
from bumpscope.studies.batches import Part, Records, checked_toys, run_parts
from bumpscope.studies.experiment import Experiment, describe_models
from bumpscope.studies.finders import FOUND, Finder, PeakFinder, WindowFinder, check_usable
from bumpscope.studies.injection_result import Detection, Injection
from bumpscope.studies.placement import Placement, checked_strengths, injected_among, placed
from bumpscope.studies.power import Null, half_strength
from bumpscope.studies.trials import Trials, example
from bumpscope.studies.truth import as_truth
from bumpscope.toys.seeds import Seed, child_seed, seed_of

STRENGTHS = (1, 2, 3, 4, 5, 7, 10, 15, 20, 30)
# The threshold rests on this many signal-free toys for each with a signal, and on this many alarms.
_NULL_RATIO, _NULL_ALARMS = 5, 300
_RAREST_ALARM = 1e-4


def inject(
    truth: Any,
    signals: Any = None,
    *,
    strengths: Sequence[float] = STRENGTHS,
    background: Any = None,
    known: Any = None,
    veto: Mask = None,
    method: str = "search",
    width: Any = None,
    signal: Any = None,
    mass_range: Mask = None,
    shares: Shares = None,
    bins: Any = None,
    false_alarm: float = 0.1,
    whole: bool = False,
    smooth: bool | None = None,
    toys: int = 1000,
    rng: Seed = None,
    executor: Executor | None = None,
) -> Injection:
    """Add each of `signals` to `truth` at each of `strengths`, and count how often it is found.

    A strength is s/√b within ±1 sigma of the mass. `truth` and `signals` are as for `validate`.
    `method` is "search", whose `width`, `signal` and `mass_range` these are, or "bump_hunt", with
    windows of `bins`. `background`, `known`, `veto` and `shares` are as for `search`.

    A signal is found if the statistic passes what `false_alarm` of signal-free toys reach, and the
    centre of the flagged interval lies within 2 sigma of the mass. Each point has `toys` toys,
    which are re-tuned and refitted in batches or, with `whole`, each from scratch. That is far
    slower, and is a check near an edge, where tuning has several optima.
    """
    check_choice("method", method, ("search", "bump_hunt"))
    if any(each is not None for each in ([bins] if method == "search" else [width, mass_range])):
        raise InputError(
            "width and mass_range belong to the method search, and bins to the method bump_hunt"
        )
    if not (isinstance(false_alarm, Real) and _RAREST_ALARM <= false_alarm <= 0.5):
        raise InputError(f"false_alarm must be from {_RAREST_ALARM:g} to 0.5; got {false_alarm!r}")
    if not (strengths := checked_strengths(strengths)):
        raise InputError("inject needs at least one strength above 0")
    toys, seed = checked_toys("toys", toys), seed_of(rng)
    known = list(known) if isinstance(known, Iterator) else known
    truth, _ = as_truth(truth, smooth, background, known, veto)
    placements = placed(signals, truth, width, signal, shares, mass_range)
    placements = [placements[index] for index in injected_among(placements, signals)]
    is_search = method == "search"
    hypotheses = as_hypotheses(truth, width, signal, shares, mass_range) if is_search else None
    experiment = Experiment.of(truth, background, known, hypotheses.signed if hypotheses else ())
    finder = PeakFinder(hypotheses) if hypotheses else WindowFinder.of(experiment, bins)
    check_usable(tuned := experiment.tuned(), finder)

    null_toys = max(_NULL_RATIO * toys, math.ceil(_NULL_ALARMS / false_alarm))
    parts: dict[Any, Part] = {
        "null": experiment.part(finder.find, FOUND, null_toys, most=5000),
        "quoted": experiment.part(finder.quoted, FOUND, null_toys, "own", most=5000),
    }
    for each, strength in product(placements, strengths):
        parts[each, strength] = injecting(experiment, finder, each.added(strength), toys, whole)
    records = run_parts(parts, seed, executor)
    null, quoted = (Null(records[name]["statistic"]) for name in ("null", "quoted"))

    def detection(index: int, placement: Placement) -> Detection:
        found = [records["null"], *(records[placement, strength] for strength in strengths)]
        rates, errors, anywhere, quoted_rates = np.transpose(
            [rates_of(each, placement) for each in found]
        )
        shown = strengths[int(np.argmax(rates[1:] >= min(0.5, rates[1:].max())))]
        return Detection(
            label=placement.label,
            mass=placement.mass,
            width=placement.width,
            place=placement.place,
            events=placement.events,
            shares=placement.shares[tuned.bins[0]],
            rates=rates,
            errors=errors,
            rates_anywhere=anywhere,
            quoted_rates=quoted_rates,
            trials=tuple(Trials.of(null.p(each["statistic"]), each["interval"]) for each in found),
            example_strength=shown,
            example=example(
                experiment,
                finder,
                null,
                child_seed(seed, index),
                placement.added(shown),
                lambda p, intervals: (p <= false_alarm) & placement.holds(intervals),
            ),
        )

    def rates_of(found: Records, placement: Placement) -> tuple[float, ...]:
        given, right = (found["statistic"], false_alarm), placement.holds(found["interval"])
        return *null.rate(*given, right), null.rate(*given)[0], quoted.rate(*given, right)[0]

    detections = [detection(*each) for each in enumerate(placements)]
    halves = [half_strength((0, *strengths), each.rates, each.errors, toys) for each in detections]
    return Injection(
        truth=truth[0],
        further_truths=truth[1:],
        notes=experiment.notes(shares),
        model=describe_models(tuned),
        method=finder.describe(),
        strengths=np.array(strengths),
        rates=np.array([each.rates[1:] for each in detections]),
        half_strengths=np.array([half for half, _ in halves]),
        half_strength_errors=np.array([error for _, error in halves]),
        detections=tuple(detections),
        false_alarm=float(false_alarm),
        quoted_false_alarm=float(np.mean(~(quoted.p(null.statistics) > false_alarm))),
        failed=sum(int(np.isnan(each["statistic"]).sum()) for each in records.values()),
        whole=bool(whole),
        toys=toys,
        null_toys=null_toys,
        seed=seed,
    )


def injecting(
    experiment: Experiment, finder: Finder, signal: FloatArray, toys: int, whole: bool = False
) -> Part:
    """What is found in toys with these events added."""
    if whole:
        return experiment.part(finder.observed, FOUND, toys, "whole", signal)
    return experiment.part(finder.find, FOUND, toys, "batch", signal)
