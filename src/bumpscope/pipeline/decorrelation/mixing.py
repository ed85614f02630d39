"""Finding the narrow components of a background that a feature's scaling turns into peaks.

A real Z has one mass in every event, and a jet's greatest pT grows with the searched mass. Under
the right scaling such a component stands still. Under any other it slides through the features as
the mass rises, and passes a cut at one mass only, just as a signal does.

Only the events of other masses can tell the two apart. So they are carried to the mass of an excess
and to its neighbours, and scored there. Each has a mixed twin, which has the same scaled features
and another mass. If the real events pass more often at that mass than their twins do, the excess
belongs to the selection.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.features.inputs.labels import effective_events
from bumpscope.pipeline.decorrelation.features import Decorrelation, FalsePeak
from bumpscope.pipeline.decorrelation.scaling import MassScaling, PowerScaling, mixed_masses
from bumpscope.pipeline.decorrelation.shares import (
    node_masses,
    peak_pulls,
    peak_width,
    tally,
    under_peak,
)
from bumpscope.pipeline.decorrelation.thresholds import Thresholds, cut_at
from bumpscope.pipeline.decorrelation.trend import CUBIC
from bumpscope.pipeline.events.samples import Samples

# The log odds of those rows of the data, given their inputs.
Scoring = Callable[[Mapping[str, np.ndarray], np.ndarray], FloatArray]
# The false peak in sigma, and how sure it is, if features are carried along these scalings.
Foretelling = Callable[[Mapping[str, MassScaling]], tuple[float, float]]

USUAL_CUTS, _FEWEST_PASSING = (0.3, 0.1, 0.03, 0.01), 200
_MOST_EXCESSES, _EXCESS_Z = 2, 2.5
# Masses about the excess, in those widths, and differences on them that a smooth curve lacks.
_FOURTH = np.array([[0, 1, -4, 6, -4, 1, 0], [1, -4, 0, 6, 0, -4, 1]]) / 6
_THOROUGH = (-8, -4, -2, 0, 2, 4, 8), _FOURTH
_GLANCE = (-3, 0, 3), np.array([[-0.5, 1, -0.5]])
_SIGNIFICANT_Z = 3.3
# So many events are carried, or for a clear excess enough to leave it this significance.
_CARRIED, _ENOUGH_Z = 40_000, 1.7
# A false peak matters if it is this large, and this share of the excess.
_LEAST_Z, _LEAST_PART = 0.5, 0.15


@dataclass(frozen=True)
class _Excess:
    """`z` sigma at `mass` among the `share` that passes, where `events` count before the cut."""

    z: float
    mass: float
    share: float
    events: float


def sliding_component(
    samples: Samples, decorrelation: Decorrelation, scoring: Scoring
) -> tuple[dict[str, MassScaling], FalsePeak] | None:
    """The scalings under which it would stand still, and the false peak that it makes."""
    own, data = decorrelation.scalings, samples.data
    shares = [e for e in USUAL_CUTS if e * effective_events(data.weights) > _FEWEST_PASSING]
    log_odds = scoring(decorrelation.inputs(data), np.arange(len(data)))
    thresholds = Thresholds.fitted(log_odds, data, samples.span, shares, CUBIC)
    for excess in _excesses(samples, thresholds(log_odds, data.mass), shares):
        part = max(_CARRIED / len(data), (_ENOUGH_Z / excess.z) ** 2 if excess.z > _EXCESS_Z else 0)
        least = thresholds.log_odds_at(excess.share, excess.mass)
        carrier = partial(_foretelling, samples, decorrelation, scoring, least, excess)
        many, few = carrier(part, _THOROUGH), carrier(min(part, 1) / 4, _GLANCE)
        directions = filter(None, _directions(decorrelation, few))
        found = [(*many(each), each) for each in directions]
        z, significance, along = max(found, key=lambda each: each[1], default=(0.0, 0.0, {}))
        if significance > _SIGNIFICANT_Z and z > max(_LEAST_Z, _LEAST_PART * excess.z):
            # The peak goes if a feature that it needs is left to the classifier's scaling.
            left = {n: many(along | {n: own[n]})[0] for n in along}
            needed = {n: along[n] for n in along if left[n] <= max(z / 2, min(left.values()))}
            return needed, FalsePeak(z, excess.mass)
    return None


def _directions(decorrelation: Decorrelation, few: Foretelling) -> Iterator[dict[str, MassScaling]]:
    """Other scalings, under which a component may stand still.

    They are all features as they are, all under their usual scalings, and the change to a single
    feature that a `few` events favour.
    """
    own, candidates = decorrelation.scalings, decorrelation.candidates
    others = {n: [e for e in candidates[n] if e.describe() != own[n].describe()] for n in own}
    singles = [{name: each} for name in others for each in others[name]]
    as_it_is = PowerScaling().describe()
    yield {n: each for n in others for each in others[n] if each.describe() == as_it_is}
    yield {n: usual for n in others if (usual := candidates[n][0]) in others[n]}
    yield max(singles, key=lambda each: few(each)[1], default={})


def _excesses(samples: Samples, scores: FloatArray, shares: list[float]) -> Iterator[_Excess]:
    """Whatever lies at the signal's mass, and the greatest others, in Gaussians of its width."""
    width, masses = peak_width(samples), node_masses(samples.span)
    found: list[_Excess] = []
    for share in shares:
        passing, counts = tally(scores > cut_at(share), samples.data, samples.span, 2)
        z, events = peak_pulls(passing[1], np.array(share), counts, samples)
        found += map(_Excess, z.tolist(), masses.tolist(), [share] * len(z), events)
    # A component like the signal would bias its limit even where it makes no clear excess.
    place = np.abs(masses - np.quantile(samples.peaks[:, 1], 0.5, method="lower")).argmin()
    if at_signal := found[place :: len(masses)]:
        yield max(at_signal, key=lambda each: each.z)
    found = [each for each in found if abs(np.log(each.mass / masses[place])) > width]
    for _ in range(_MOST_EXCESSES):
        if found := [each for each in found if each.z > _EXCESS_Z]:
            yield (best := max(found, key=lambda each: each.z))
            found = [each for each in found if not under_peak(each.mass, best.mass, samples)]


def _foretelling(
    samples: Samples,
    decorrelation: Decorrelation,
    scoring: Scoring,
    least: float,
    excess: _Excess,
    part: float,
    stencil: tuple[Sequence[int], FloatArray],
) -> Foretelling:
    """From that `part` of the data beside the excess. Events pass with log odds above `least`."""
    data, own = samples.data, decorrelation.scalings
    targets = excess.mass * np.exp(np.array(stencil[0]) * peak_width(samples))
    twins = np.vstack([data.mass, mixed_masses(data, samples.span)])
    # Twins go together, so that without a sliding component they are interchangeable.
    rows = np.flatnonzero(~under_peak(twins, excess.mass, samples).any(axis=0))
    rows = rows[:: max(round(1 / part), 1)]
    weights, inputs = data.weights[rows], decorrelation.inputs(data[rows])

    def passing(along: Mapping[str, MassScaling], mass: FloatArray) -> Iterator[BoolArray]:
        held = {n: each(own[n].inverse(inputs[n], mass), mass) for n, each in along.items()}
        for target in targets[:, None]:
            moved = {n: own[n](along[n].inverse(held[n], target), target) for n in along}
            yield scoring(inputs | moved, rows) > least

    def foretold(along: Mapping[str, MassScaling]) -> tuple[float, float]:
        if weights.sum() <= 0:
            return 0.0, 0.0
        real, mixed = (np.array([*passing(along, mass)], float) for mass in twins[:, rows])
        differences = stencil[1] @ (real - mixed) * weights
        significances = differences.sum(axis=1) / np.sqrt(np.sum(differences**2, axis=1) + 1e-300)
        height = differences[best := np.argmax(significances)].sum() / weights.sum()
        return float(height * np.sqrt(excess.events / excess.share)), float(significances[best])

    return foretold
