"""Picking the few backgrounds that toys choose among, from all that the climb came across."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.gp import lines, priors
from bumpscope.background.gp.climb import Tried
from bumpscope.background.gp.design import Model
from bumpscope.background.gp.judge import TYPICAL_Z, Judge, Smoother
from bumpscope.background.gp.laplace import Point, guess, maximise
from bumpscope.background.gp.tuning import Tuning

_PILOT_TOYS = 64
# At most this many backgrounds are tried on the pilot toys, if they are within this log evidence.
_POOL, _REACH = 24, 25
# A background is kept if it adds this much to the mean log evidence of the toys.
_WORTH = 0.01
# No toy picks a background that fits the toys' mean this much worse, in -ln L.
_HOPELESS = 1000
_SIGNALS = 250
# Backgrounds that differ only where next to nothing is expected are alike.
_FLOOR_ENTRIES = 0.05


def judge_for_background(tuning: Tuning, truth: FloatArray, most: int) -> Judge:
    """For toys about `truth`, with at most `most` backgrounds."""
    expected = np.add.reduceat(truth, tuning.starts)
    bins = replace(tuning.climb.bins, values=expected)
    start = tuning.best.log_density + tuning.climb.bins.level - bins.level
    own = tuning.background
    # Rivals that stand in for a large peak are of no use to toys without it.
    near = [
        each.model for each in _pool(tuning) if len(each.model.features) < len(own.features) + 2
    ]
    distinct: dict[object, Model] = {}
    for model in (own, *tuning.climb.neighbours(own), *near):
        distinct.setdefault(_outline(model), replace(model, lines=()))
    points = [maximise(guess(bins, each, start)) for each in distinct.values()]
    noise = np.random.default_rng(0).standard_normal((_PILOT_TOYS, len(expected)))
    toys = expected + noise * np.sqrt(expected * bins.weights)
    return _shortlisted(tuning, points, expected, toys, most, with_rivals=False)


def judge_for(tuning: Tuning, toys: FloatArray, most: int) -> Judge:
    """For `toys` that resemble the spectrum itself, with any signal that it holds."""
    best = tuning.best
    starts = [(each.model, each.log_density) for each in _pool(tuning)]
    starts += [(model, best.log_density) for model in tuning.climb.neighbours(best.model)]
    points = [best, *(maximise(guess(best.design.bins, *start)) for start in starts)]
    return _shortlisted(tuning, points, best.expected, toys, most, with_rivals=True)


def _pool(tuning: Tuning) -> list[Tried]:
    """The best fit of each distinct background, with and without peaks."""
    ranked = sorted(tuning.climb.tried, key=lambda each: -each.evidence)
    near = [each for each in ranked if each.evidence > tuning.best.evidence - _REACH]
    distinct: dict[object, Tried] = {}
    for each in (*tuning.rivals, *near):
        distinct.setdefault((_outline(each.model), bool(each.model.lines)), each)
    return list(distinct.values())[:_POOL]


def _outline(model: Model) -> tuple[object, ...]:
    return model.kernels, frozenset(Counter(each.kind for each in model.features).items())


def _shortlisted(
    tuning: Tuning,
    points: Sequence[Point],
    expected: FloatArray,
    toys: FloatArray,
    most: int,
    with_rivals: bool,
) -> Judge:
    """The first of `points`, and those that bring the evidence of `toys` closest to their best."""
    bins = points[0].design.bins
    points = [each for each in points if each.cost < points[0].cost + _HOPELESS]
    masses, sigmas, shapes = map(np.concatenate, zip(*_signals(tuning, points[0]), strict=True))
    whitening = bins.used / np.sqrt((expected + _FLOOR_ENTRIES * bins.weights) * bins.weights)
    signals = shapes * whitening
    signals /= np.linalg.norm(signals, axis=1, keepdims=True) + 1e-100
    signals[signals < 1e-10] = 0
    places = priors.log_places(masses, sigmas, bins)
    judge = Judge(
        tuning.starts,
        expected,
        whitening,
        signals.T.astype(np.float32),
        places,
        tuning.climb if with_rivals else None,
    )
    prices = priors.place_price(masses, sigmas, bins)
    smoothers = [_smoother(point, judge, signals.T, prices) for point in points]
    plain, with_peak, _ = replace(judge, smoothers=smoothers).evidences(toys)
    evidences, kept = (
        np.hstack([np.maximum(plain, with_peak + priors.ROOM), *[plain] * with_rivals]),
        [0],
    )
    while len(kept) < most:
        gains = np.maximum(evidences - evidences[kept].max(axis=0), 0).mean(axis=1)
        if not gains.max() > _WORTH:
            break
        kept.append(int(gains.argmax()))
    return replace(judge, smoothers=[smoothers[index] for index in kept])


def _signals(tuning: Tuning, point: Point) -> Iterator[tuple[FloatArray, ...]]:
    """The widest peaks of the catalogue, which a background could hide, and any that was fitted."""
    masses, sigmas, shapes = tuning.climb.catalogue.peaks
    widest = np.argsort(priors.log_places(masses, sigmas, point.design.bins))[:_SIGNALS]
    yield masses[widest], sigmas[widest], shapes[widest]
    for line in point.model.lines:
        events, columns = point.events(line), line.shape(point.design.bins.edges)[1]
        steps = np.linspace(-2, 2, 5) / max(point.significance(line), 3) / [[lines.SHIFT], [0.5]]
        grid = np.reshape(np.meshgrid(*steps), (2, -1)).T
        count = len(grid)
        yield (
            np.full(count, line.mass),
            np.full(count, line.sigma),
            events * np.exp(grid @ columns[:, 1:3].T),
        )


def _smoother(point: Point, judge: Judge, signals: FloatArray, prices: FloatArray) -> Smoother:
    rank, count = point.design.null_rank, len(judge.expected)
    columns = point.slopes()[:rank].T * judge.whitening[:, None]
    hat, triangle = np.linalg.qr(np.vstack([columns, np.eye(rank)]))
    null = point.background + sum(map(point.events, point.model.known))
    pulls = (judge.expected - null) * judge.whitening
    centre = np.append(pulls, -point.coefficients[:rank])
    misfit = centre - hat @ (hat.T @ centre)
    absorbed = hat[:count].T @ signals
    gain = 1 / np.sqrt(np.maximum(1 - np.sum(absorbed**2, axis=0), 1e-6))
    occam = np.log(np.abs(triangle.diagonal())).sum()
    prices = prices + priors.strength_price(TYPICAL_Z * gain)
    arrays = -misfit[:count], hat[:count], absorbed, misfit[:count] @ signals, gain, prices
    constant = np.float64(-misfit @ misfit / 2 - occam - point.background_price)
    single: list[Any] = [each.astype(np.float32) for each in arrays]
    return Smoother(point.model, point.background, constant, *single)
