"""Signal injection: how often a signal is found, at a true rate of false alarms."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from itertools import chain, pairwise, product
from numbers import Real
from typing import Any

import numpy as np

from bumpscope.background.fit import Fit
from bumpscope.data.masks import Mask
from bumpscope.errors import InputError, check_choice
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
    NULL_RATIO,
    PILOT_TOYS,
    TOYS,
    WHOLE_TOYS,
    Part,
    check_total,
    checked_toys,
    run_parts,
)
from bumpscope.studies.experiment import Experiment, describe_models
from bumpscope.studies.finders import FOUND, PeakFinder, WindowFinder
from bumpscope.studies.injection_result import Detection, Injection
from bumpscope.studies.placement import Placement, checked_strengths, injected_among, placed
from bumpscope.studies.power import Null, half_strength
from bumpscope.studies.trials import Trials, examples
from bumpscope.studies.truth import as_truth
from bumpscope.toys.seeds import Seed, child_seed, seed_of

STRENGTHS = (1, 2, 3, 4, 5, 7, 10, 15, 20, 30)
# The threshold rests on at least this many false alarms.
_NULL_ALARMS = 300


def inject(
    truth: Histograms | ByChannel[Fit],
    signals: Sequence[float | Shape] | float | Shape | None = None,
    *,
    strengths: Sequence[float] = STRENGTHS,
    background: Backgrounds = None,
    known: Known = None,
    veto: Mask = None,
    method: str = "search",
    width: Widths = None,
    signal: Signals = None,
    mass_range: Mask = None,
    shares: Shares = None,
    bins: WindowSizes = None,
    false_alarm: float = 0.1,
    whole: bool = False,
    smooth: bool | None = None,
    toys: int | None = None,
    rng: Seed = None,
    executor: Executor | None = None,
) -> Injection:
    """Add each of `signals` to `truth` at each of `strengths`, and count how often it is found.

    A strength is s/√b within ±1 sigma of the mass. `truth` and `signals` are as for `validate`.
    `method` is "search", whose `width`, `signal` and `mass_range` these are, or "bump_hunt", with
    windows of `bins`. `background`, `known`, `veto` and `shares` are as for `search`.

    A signal is found if the statistic passes what `false_alarm` of signal-free toys reach, and the
    centre of the flagged interval lies within 2 sigma of the mass. Each point has `toys` toys.

    A Gaussian process is tuned from scratch on each toy with a signal, and with `whole` any other
    background is too. The default is then 200 toys, and 20 at a strength where these and those of
    the next weaker one are all found. Otherwise it is 1,000 toys, which are refitted together.

    `smooth` is as for `validate`.

    >>> import bumpscope as bs
    >>> truth = bs.Dijet(3).fit(bs.demo_spectrum(0).restrict(600, 1400))
    >>> signals = [bs.Gaussian(900, 0.04)]
    >>> search = {"width": 0.04, "background": bs.Dijet(3)}
    >>> study = bs.inject(truth, signals, strengths=(2, 8), toys=30, rng=0, **search)
    >>> study.save_plot("rates.png")
    """
    check_choice("method", method, ("search", "bump_hunt"))
    if any(each is not None for each in ([bins] if method == "search" else [width, mass_range])):
        raise InputError(
            "width and mass_range belong to the method search, and bins to the method bump_hunt"
        )
    if not (isinstance(false_alarm, Real) and 0 < false_alarm <= 0.5):
        raise InputError(f"false_alarm must be above 0 and at most 0.5; got {false_alarm!r}")
    if not (strengths := checked_strengths(strengths)):
        raise InputError("inject needs at least one strength above 0")
    known = list(known) if isinstance(known, Iterator) else known
    truth, _ = as_truth(truth, smooth, background, known, veto)
    placements = placed(signals, truth, width, signal, shares, mass_range)
    placements = [placements[index] for index in injected_among(placements, signals)]
    is_search = method == "search"
    hypotheses = as_hypotheses(truth, width, signal, shares, mass_range) if is_search else None
    experiment = Experiment.of(truth, background, known, hypotheses.signed if hypotheses else ())
    finder = PeakFinder(hypotheses) if hypotheses else WindowFinder.of(experiment, bins)
    # Bad settings are refused here, and not counted as failed toys.
    finder.find(tuned := experiment.tuned(), tuned.values[None])

    whole, seed, levels = bool(whole or experiment.needs_whole_fits), seed_of(rng), (0, *strengths)
    is_piloted, usual = whole and toys is None, WHOLE_TOYS if whole else TOYS
    toys = checked_toys("toys", usual if toys is None else toys)
    null_toys = max(NULL_RATIO * toys, math.ceil(_NULL_ALARMS / false_alarm))
    check_total(2 * null_toys + len(placements) * len(strengths) * toys)

    def injecting(points: Iterable[tuple[Placement, float]], toys: int) -> dict[Any, Part]:
        given = finder.find, FOUND, toys, whole
        return {(p, s): experiment.adding(p.added(s)).part(*given) for p, s in points}

    def rates_at(each: Placement, strength: float) -> tuple[float, ...]:
        found = records[each, strength] if strength else records["null"]
        given, right = (found["statistic"], false_alarm), each.holds(found["interval"])
        return *null.rate(*given, right), null.rate(*given)[0], quoted.rate(*given, right)[0]

    parts = injecting(product(placements, strengths), PILOT_TOYS if is_piloted else toys)
    parts["null"] = experiment.part(finder.find, FOUND, null_toys)
    parts["quoted"] = experiment.part(finder.quoted, FOUND, null_toys)
    records = run_parts(parts, seed, executor, whole)
    null, quoted = (Null(records[name]["statistic"]) for name in ("null", "quoted"))
    if is_piloted:
        steps = product(placements, pairwise(levels))
        unsure = [(p, pair[1]) for p, pair in steps if min(rates_at(p, s)[0] for s in pair) < 1]
        records |= run_parts(injecting(unsure, toys), child_seed(seed, 0), executor, whole)

    def detection(number: int, each: Placement) -> Detection:
        found = [records["null"], *(records[each, strength] for strength in strengths)]
        rates, errors, anywhere, as_quoted = np.transpose([rates_at(each, s) for s in levels])
        shown = strengths[int(np.argmax(rates[1:] >= min(0.5, rates[1:].max())))]
        drawn = experiment.adding(each.added(shown)), finder, null, child_seed(seed, number)
        alarms = (toy for toy in examples(*drawn) if toy.p <= false_alarm)
        hits = (toy for toy in alarms if each.holds(toy.interval[None]))
        return Detection(
            label=each.label,
            mass=each.mass,
            width=each.width,
            place=each.place,
            events=each.events,
            shares=each.shares[tuned.bins[0]],
            rates=rates,
            errors=errors,
            rates_anywhere=anywhere,
            quoted_rates=as_quoted,
            trials=tuple(Trials.of(null.p(one["statistic"]), one["interval"]) for one in found),
            example_strength=shown,
            example=next(chain(hits, examples(*drawn)), None),
        )

    detections = [detection(*each) for each in enumerate(placements, 1)]
    halves = [half_strength(levels, each.rates, each.errors, toys) for each in detections]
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
        whole=whole,
        toys=toys,
        null_toys=null_toys,
        seed=seed,
    )
