"""Finding a narrow component that slides through a combination of features, with the networks.

No single feature shows a Z whose mass is the product of a pT and an angle, but a network can learn
it. So where the passing share of the data has an excess, the events of all other masses are carried
to that mass and to its neighbours, and scored there. If they too pass more often at that mass than
mixed events do, the excess belongs to the selection, and is no signal.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.features.inputs.labels import effective_events
from bumpscope.pipeline.decorrelation.features import Decorrelation
from bumpscope.pipeline.decorrelation.mixing import FalsePeak, bells, masses_nearby
from bumpscope.pipeline.decorrelation.scaling import MassScaling, PowerScaling
from bumpscope.pipeline.decorrelation.thresholds import Thresholds, cut_at
from bumpscope.pipeline.decorrelation.trend import CUBIC
from bumpscope.pipeline.events.samples import Samples

# The log odds of those rows of the data, given their inputs.
Scoring = Callable[[Mapping[str, np.ndarray], np.ndarray], FloatArray]

_SHARES, _FEWEST_PASSING = (0.3, 0.1, 0.03, 0.01), 200
_STEPS, _MOST_EXCESSES, _EXCESS_Z = 200, 2, 2.5
# Events this near to the excess, in the signal's widths, may be signal.
_REACH = 3
# Masses about the excess, in those widths, and differences on them that a smooth curve lacks.
_THOROUGH = (
    (-8, -4, -2, 0, 2, 4, 8),
    np.array([[0, 1, -4, 6, -4, 1, 0], [1, -4, 0, 6, 0, -4, 1]]) / 6,
)
_GLANCE = (-3, 0, 3), np.array([[-0.5, 1, -0.5]])
_SIGNIFICANT_Z = 3.3
# So many events are carried, or for a clear excess enough to leave it this significance.
_CARRIED, _ENOUGH_Z = 40_000, 1.7
# A false peak matters if it is this large, and this share of the excess.
_LEAST_Z, _LEAST_PART = 0.5, 0.15


@dataclass(frozen=True)
class SlidingCombination:
    """A component that makes a false `peak`, and would stand still under these `scalings`."""

    scalings: dict[str, MassScaling]
    peak: FalsePeak


@dataclass(frozen=True)
class _Excess:
    """`z` sigma at `mass` among the `share` that passes, where `events` count before the cut."""

    z: float
    mass: float
    share: float
    events: float


def sliding_combination(
    samples: Samples, decorrelation: Decorrelation, scoring: Scoring
) -> SlidingCombination | None:
    own, data = decorrelation.scalings, samples.data
    shares = [each for each in _SHARES if each * effective_events(data.weights) > _FEWEST_PASSING]
    log_odds = scoring(decorrelation.inputs(data), np.arange(len(data)))
    thresholds = Thresholds.fitted(log_odds, data, samples.span, shares, CUBIC)
    for excess in _excesses(samples, thresholds(log_odds, data.mass), shares):
        part = max(_CARRIED / len(data), (_ENOUGH_Z / excess.z) ** 2 if excess.z > _EXCESS_Z else 0)
        least = thresholds.log_odds_at(excess.share, excess.mass)
        carrier = partial(_Carrier.of, samples, decorrelation, scoring, least, excess)
        many, few = carrier(part, _THOROUGH), carrier(min(part, 1) / 4, _GLANCE)
        directions = filter(None, _directions(decorrelation, few))
        found = [(*many.foretold(each), each) for each in directions]
        z, significance, along = max(found, key=lambda each: each[1], default=(0.0, 0.0, {}))
        if significance > _SIGNIFICANT_Z and z > max(_LEAST_Z, _LEAST_PART * excess.z):
            # The peak goes if a feature that it needs is left to the classifier's scaling.
            left = {n: many.foretold(along | {n: own[n]})[0] for n in along}
            needed = {n: along[n] for n in along if left[n] <= max(z / 2, min(left.values()))}
            return SlidingCombination(needed, FalsePeak(z, excess.mass))
    return None


def _directions(decorrelation: Decorrelation, few: _Carrier) -> Iterator[dict[str, MassScaling]]:
    """Other scalings, under which a component may stand still.

    They are all features as they are, all under their usual scalings, and the change to a single
    feature that a `few` events favour.
    """
    others = {
        name: [each for each in decorrelation.candidates[name] if each.describe() != own.describe()]
        for name, own in decorrelation.scalings.items()
    }
    singles = [{name: each} for name in others for each in others[name]]
    as_it_is = PowerScaling().describe()
    yield {n: each for n in others for each in others[n] if each.describe() == as_it_is}
    yield {n: usual for n in others if (usual := decorrelation.candidates[n][0]) in others[n]}
    yield max(singles, key=lambda each: few.foretold(each)[1], default={})


def _excesses(samples: Samples, scores: FloatArray, shares: list[float]) -> Iterator[_Excess]:
    """Whatever lies at the signal's mass, and the greatest others, in Gaussians of its width."""
    mass, weights, width = samples.data.mass, samples.data.weights, _width(samples)
    edges = np.geomspace(*samples.span, _STEPS + 1)
    masses = np.sqrt(edges[1:] * edges[:-1])
    peaks = bells(_STEPS, (width / np.log(edges[1] / edges[0]),))
    sums, squares = (peaks**2 @ np.histogram(mass, edges, weights=weights**n)[0] for n in (1, 2))
    squares += 1e-300
    found: list[_Excess] = []
    for share in shares:
        surplus = np.histogram(mass, edges, weights=weights * ((scores > cut_at(share)) - share))[0]
        z = peaks @ surplus / np.sqrt(share * (1 - share) * squares)
        found += map(_Excess, z.tolist(), masses.tolist(), [share] * _STEPS, sums**2 / squares)
    # A component like the signal would bias its limit even where it makes no clear excess.
    place = np.abs(masses - np.quantile(samples.peaks[:, 1], 0.5, method="lower")).argmin()
    if at_signal := found[place::_STEPS]:
        yield max(at_signal, key=lambda each: each.z)
    found = [each for each in found if abs(np.log(each.mass / masses[place])) > width]
    for _ in range(_MOST_EXCESSES):
        if found := [each for each in found if each.z > _EXCESS_Z]:
            yield (best := max(found, key=lambda each: each.z))
            found = [each for each in found if abs(np.log(each.mass / best.mass)) > _REACH * width]


def _width(samples: Samples) -> float:
    span = np.log(samples.span[1] / samples.span[0])
    return float(np.clip(samples.signal_width, span / _STEPS, span / 20))


@dataclass(frozen=True, eq=False)
class _Carrier:
    """Some `rows` of the data beside an excess, each with a mixed twin at another mass.

    `masses` are those of the events and of their twins. They pass with log odds above `least`.
    """

    own: Mapping[str, MassScaling]
    scoring: Scoring
    excess: _Excess
    least: float
    targets: FloatArray
    filters: FloatArray
    rows: IntArray
    masses: FloatArray
    weights: FloatArray
    inputs: dict[str, np.ndarray]

    @classmethod
    def of(
        cls,
        samples: Samples,
        decorrelation: Decorrelation,
        scoring: Scoring,
        least: float,
        excess: _Excess,
        part: float,
        stencil: tuple[Sequence[int], FloatArray],
    ) -> _Carrier:
        """For that `part` of the data."""
        data, width = samples.data, _width(samples)
        masses = np.vstack([data.mass, masses_nearby(data.mass, data.weights, samples.span, 1)])
        # Twins go together, so that without a sliding component they are interchangeable.
        rows = np.flatnonzero(np.abs(np.log(masses / excess.mass)).min(axis=0) > _REACH * width)
        rows = rows[:: max(round(1 / part), 1)]
        return cls(
            own=decorrelation.scalings,
            scoring=scoring,
            excess=excess,
            least=least,
            targets=excess.mass * np.exp(np.array(stencil[0]) * width),
            filters=stencil[1],
            rows=rows,
            masses=masses[:, rows],
            weights=data.weights[rows],
            inputs=decorrelation.inputs(data[rows]),
        )

    def foretold(self, along: Mapping[str, MassScaling]) -> tuple[float, float]:
        """The false peak in sigma, and how sure it is, with features carried `along` scalings."""
        if self.weights.sum() <= 0:
            return 0.0, 0.0
        real, mixed = (self._passing(along, mass) for mass in self.masses)
        differences = self.filters @ (real - mixed) * self.weights
        significances = differences.sum(axis=1) / np.sqrt(np.sum(differences**2, axis=1) + 1e-300)
        height = differences[best := np.argmax(significances)].sum() / self.weights.sum()
        z = height * np.sqrt(self.excess.events / self.excess.share)
        return float(z), float(significances[best])

    def _passing(self, along: Mapping[str, MassScaling], mass: FloatArray) -> FloatArray:
        """(targets, events): 1 where an event of that mass would pass at the target."""
        own = self.own
        held = {n: each(own[n].inverse(self.inputs[n], mass), mass) for n, each in along.items()}
        passing = np.empty((len(self.targets), len(mass)))
        for row, target in zip(passing, self.targets[:, None], strict=True):
            moved = {n: own[n](along[n].inverse(held[n], target), target) for n in along}
            row[:] = self.scoring(self.inputs | moved, self.rows) > self.least
        return passing
