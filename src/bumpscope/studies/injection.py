"""Signal injection: how often a signal is found, at a true rate of false alarms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import ndtri

from bumpscope.arrays import FloatArray
from bumpscope.background.fixed import as_background
from bumpscope.errors import InputError, check_choice
from bumpscope.likelihood.hypotheses import Channels, ladder
from bumpscope.spectrum import Spectrum
from bumpscope.studies.batches import (
    FIT_ERRORS,
    WHOLE_BATCH,
    Part,
    Records,
    batch_size,
    checked_toys,
    joined,
    run_parts,
)
from bumpscope.studies.finders import Finder, PeakFinder, WindowFinder, check_usable, p_values
from bumpscope.studies.injection_result import Detection, Injection
from bumpscope.studies.placement import Placement, checked_strengths, placed
from bumpscope.studies.trials import Example, Trials
from bumpscope.studies.truth import as_truth, draw
from bumpscope.toys.seeds import Seed, child_seed, seed_of

STRENGTHS = (1, 2, 3, 4, 5, 7, 10, 15, 20, 30)
# The threshold rests on this many signal-free toys for each with a signal, and on this many alarms.
_NULL_RATIO, _NULL_ALARMS = 5, 300
_RAREST_ALARM = 1e-4
_CANDIDATES = 20


def inject(
    truth: Any,
    signals: Any,
    *,
    strengths: Sequence[float] = STRENGTHS,
    background: Any = None,
    method: str = "search",
    width: float | Sequence[float] | None = None,
    bins: Any = None,
    false_alarm: float = 0.1,
    whole: bool = False,
    smooth: bool | None = None,
    toys: int = 1000,
    rng: Seed = None,
    executor: Executor | None = None,
) -> Injection:
    """Add each of `signals` to `truth` at each of `strengths`, and count how often it is found.

    A strength is s/√b within ±1 sigma of the mass. `truth` is as for `validate`. `method` is
    "search", which scans `width`, or "bump_hunt", with windows of `bins`. A signal is found if the
    statistic passes what `false_alarm` of signal-free toys reach, and the centre of the flagged
    interval lies within 2 sigma of the mass. Each point has `toys` toys, which are re-tuned and
    refitted in batches or, with `whole`, each from scratch. That is far slower, and is a check
    near an edge, where tuning has several optima.
    """
    check_choice("method", method, ("search", "bump_hunt"))
    if (bins if method == "search" else width) is not None:
        raise InputError("width belongs to the method search, and bins to the method bump_hunt")
    if not (isinstance(false_alarm, Real) and _RAREST_ALARM <= false_alarm <= 0.5):
        raise InputError(f"false_alarm must be from {_RAREST_ALARM:g} to 0.5; got {false_alarm!r}")
    if not (strengths := checked_strengths(strengths)):
        raise InputError("inject needs at least one strength above 0")
    toys, seed, model = checked_toys("toys", toys), seed_of(rng), as_background(background)
    truth, _ = as_truth(truth, smooth)
    placements = placed(signals, truth)
    finder: Finder = (
        PeakFinder(model, ladder(Channels([truth.edges]), width))
        if method == "search"
        else WindowFinder.of(model, truth, bins)
    )
    check_usable(tuned := finder.prepare(truth), finder)

    null_toys = max(_NULL_RATIO * toys, math.ceil(_NULL_ALARMS / false_alarm))
    work, batch = (whole_toys, WHOLE_BATCH) if whole else (batched_toys, batch_size(truth))
    parts: dict[Any, Part] = {
        "null": Part(partial(batched_toys, finder, truth), null_toys, batch_size(truth, 5000)),
        "quoted": Part(partial(_quoted, finder, truth), null_toys, batch_size(truth, 5000)),
    }
    for placement in placements:
        for strength in strengths:
            expected = placement.added_to(truth, strength)
            parts[placement, strength] = Part(partial(work, finder, expected), toys, batch)
    records = run_parts(parts, seed, executor)

    judge = _Judge(records["null"], records["quoted"]["statistic"], float(false_alarm))
    detections = []
    for index, placement in enumerate(placements):
        found = [records[placement, strength] for strength in strengths]
        example = partial(_example, finder, truth, placement, judge, child_seed(seed, index))
        detections.append(judge.detection(placement, strengths, found, example))
    halves = [_half_strength((0, *strengths), each, toys) for each in detections]
    return Injection(
        truth=truth,
        model=tuned.fit.model,
        method=finder.describe(),
        strengths=np.array(strengths),
        rates=np.array([each.rates[1:] for each in detections]),
        half_strengths=np.array([half for half, _ in halves]),
        half_strength_errors=np.array([error for _, error in halves]),
        detections=tuple(detections),
        false_alarm=float(false_alarm),
        quoted_false_alarm=float(np.mean(~(judge.quoted_p(records["null"]) > false_alarm))),
        failed=sum(int(np.isnan(each["statistic"]).sum()) for each in records.values()),
        whole=bool(whole),
        toys=toys,
        null_toys=null_toys,
        seed=seed,
    )


class _Judge:
    """Turns statistics into p-values, by the signal-free toys `null`, and those into rates."""

    def __init__(self, null: Records, quoted: FloatArray, false_alarm: float) -> None:
        self.null, self.quoted, self.false_alarm = null, quoted, false_alarm

    def p(self, records: Records) -> FloatArray:
        return p_values(records["statistic"], self.null["statistic"])

    def quoted_p(self, records: Records) -> FloatArray:
        return p_values(records["statistic"], self.quoted)

    def detection(
        self, placement: Placement, strengths: Sequence[float], found: list[Records], example: Any
    ) -> Detection:
        level = self.false_alarm
        slack = math.sqrt(level * (1 - level) / len(self.null["statistic"]))
        rows, trials = [], []
        for records in (self.null, *found):
            p, right = self.p(records), placement.holds(records["interval"])
            low, rate, high = (np.mean(right & (p <= level + k * slack)) for k in (-1, 0, 1))
            # The threshold has an error of its own, from the number of signal-free toys.
            spread = math.sqrt(max(rate * (1 - rate), 1 / len(p)) / len(p))
            quoted = np.mean(right & (self.quoted_p(records) <= level))
            rows.append((rate, math.hypot(spread, (high - low) / 2), np.mean(p <= level), quoted))
            trials.append(Trials.of(p, records["interval"]))
        rates, errors, anywhere, quoted_rates = np.array(rows).T
        shown = int(np.argmax(rates[1:] >= min(0.5, rates[1:].max())))
        return Detection(
            label=placement.label,
            mass=placement.mass,
            width=placement.width,
            place=placement.place,
            events=placement.events,
            shares=placement.shares,
            rates=rates,
            errors=errors,
            rates_anywhere=anywhere,
            quoted_rates=quoted_rates,
            trials=tuple(trials),
            example_strength=strengths[shown],
            example=example(strengths[shown]),
        )


def _half_strength(strengths: Sequence[float], found: Detection, toys: int) -> tuple[float, float]:
    """Where the rate first passes 1/2, and its error. The rate's probit is close to linear."""
    if not (reached := np.flatnonzero(found.rates[1:] >= 0.5)).size:
        return math.inf, math.inf
    pair = slice(reached[0], reached[0] + 2)
    probits = ndtri(np.clip(found.rates[pair], 0.5 / toys, 1 - 0.5 / toys))
    errors = found.errors[pair] * math.sqrt(2 * math.pi) * np.exp(probits**2 / 2)
    (low, high), rise = strengths[pair], max(probits[1] - probits[0], 1e-3)
    part = float(np.clip(-probits[0] / rise, 0, 1))
    error = math.hypot(*(errors * [1 - part, part])) / rise
    return low + part * (high - low), float(min(error, 1) * (high - low))


def batched_toys(
    finder: Finder, expected: Spectrum, generator: np.random.Generator, toys: int
) -> Records:
    """The statistic and interval of toys about `expected`, re-tuned together."""
    return _found(finder, expected, draw(expected, generator, toys))


def whole_toys(
    finder: Finder, expected: Spectrum, generator: np.random.Generator, toys: int
) -> Records:
    """The same, with each toy tuned from scratch."""
    values = draw(expected, generator, toys)
    return joined([_found(finder, expected.with_values(each), each[None]) for each in values])


def _found(finder: Finder, tuned_on: Spectrum, values: FloatArray) -> Records:
    statistic, interval = np.full(len(values), np.nan), np.full((len(values), 2), np.nan)
    with suppress(*FIT_ERRORS):
        tuned = finder.prepare(tuned_on)
        if tuned.fit.converged:
            is_whole = np.array_equal(values, tuned.values[None])
            found = (
                finder.observed(tuned) if is_whole else finder.find(tuned.adapted(values), values)
            )
            statistic, interval = found
    return {"statistic": statistic, "interval": interval}


def _quoted(finder: Finder, truth: Spectrum, generator: np.random.Generator, toys: int) -> Records:
    return {"statistic": finder.quoted(finder.prepare(truth), generator, toys)[0]}


def _example(
    finder: Finder,
    truth: Spectrum,
    placement: Placement,
    judge: _Judge,
    seed: int,
    strength: float,
) -> Example | None:
    """A pseudo-experiment in which the signal is found, if one of a few is."""
    expected = placement.added_to(truth, strength)
    values = draw(expected, np.random.default_rng(seed), _CANDIDATES)
    with suppress(*FIT_ERRORS):
        tuned = finder.prepare(expected).adapted(values)
        statistic, intervals = finder.find(tuned, values)
        p = judge.p({"statistic": statistic})
        row = np.argmax((p <= judge.false_alarm) & placement.holds(intervals))
        return Example(values[row], tuned.refit(values[[row]])[0], intervals[row], float(p[row]))
    return None
