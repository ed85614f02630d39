"""Finding the model with the greatest evidence, by adding, dropping and replacing components."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.gp import laplace
from bumpscope.background.gp.bins import Bins
from bumpscope.background.gp.features import Feature, Kind
from bumpscope.background.gp.laplace import Component, Model, Point, best_of, guess
from bumpscope.background.gp.lines import Line
from bumpscope.background.gp.prominence import prominent_lines
from bumpscope.background.gp.proposals import Catalogue
from bumpscope.background.gp.residuals import Residuals
from bumpscope.kernels import RBF, Covariance

MAX_COMPONENTS = 40
# A change must gain this much log evidence. One is fitted if its screen says it loses under this.
_GAIN, _DOUBT = 0.3, 3.0
# Below this significance a peak's tails cannot show.
_TAILS_Z = 8
# The share of a peak's evidence that its nearest neighbour on the grid misses.
_MISSED = 0.15
_TRIES = 2
# A peak is broad beside one that is this many times narrower.
_BROAD = 2.5
# An RBF shorter than this many sigmas of a peak is no background to it.
_SHORTEST = 3
# From this significance on a peak may be claimed, and by this much a rival is out of the race.
_CLAIM_Z, _HOPELESS = 4.5, 30
# A feature with more log evidence than this is fitted, not averaged over.
_FAINT = 3.0

#: The log evidence that a fit may reach with one more component.
Offer = tuple[float, Point, Component]


class Tried(NamedTuple):
    """What is kept of a fit: enough to make it again."""

    evidence: float
    model: Model
    log_density: FloatArray


class Climb:
    """`terms` has the alternatives for each term of the kernel, and `kinds` the features allowed.

    `tried` keeps every model that was fitted.
    """

    def __init__(
        self, bins: Bins, terms: Sequence[Sequence[Covariance]], kinds: Sequence[Kind], most: int
    ) -> None:
        self.bins, self.terms, self._most = bins, terms, most
        self.catalogue = Catalogue(bins, kinds)
        self.tried: list[Tried] = []
        self._adds_peaks, self._tries, self._doubt = True, _TRIES, _DOUBT

    def best(self, start: Model | None = None) -> tuple[Point, list[Point]]:
        """The best model, and for each of its peaks the best model without that peak."""
        lines, beneath = prominent_lines(self.bins, MAX_COMPONENTS // 2)
        if start is None:
            point = self._from_scratch(Model((), lines=lines), beneath)
        else:
            point = self._grown(self._tidied(self._fit(start, beneath)))
        for _ in range(MAX_COMPONENTS):
            point, rivals = self._exchanged(point), []
            for line in point.model.lines:
                rivals.append(better := self._without_line(point, line))
                if not better.evidence > point.evidence + _GAIN:
                    better = self._restored(better, point, line)
                if better.evidence > point.evidence + _GAIN:
                    break
            else:
                return point, rivals
            point = self._grown(better)
        return point, [self._without_line(point, line) for line in point.model.lines]

    def doubt(self, model: Model, residuals: Residuals, signal: FloatArray) -> FloatArray:
        """The log evidence that a weak `signal` owes to features too faint to be in the model.

        The data may hold any one of them, each with its own odds. A signal that takes the place
        of a likely one lowers those odds, and has gained less than it seems.
        """
        if len(model.features) >= self._most:
            return np.zeros(residuals.left.shape[:-1])
        odds = self.catalogue.log_odds
        return np.clip(odds(residuals) - odds(residuals.beside(signal)), 0, _FAINT)

    def neighbours(self, model: Model) -> Iterator[Model]:
        """With a nearby alternative for one term of the kernel, or with one feature less."""
        for index, (term, kernel) in enumerate(zip(self.terms, model.kernels, strict=True)):
            pick = term.index(kernel)
            for other in term[max(pick - 2, 0) : pick + 3]:
                yield model.with_kernel(index, other)
        yield from map(model.without, model.features)

    def _from_scratch(self, kept: Model, log_density: FloatArray) -> Point:
        """From the stiffest kernel, and the components of `kept`."""
        stiffest = replace(kept, kernels=tuple(term[0] for term in self.terms))
        first = self._grown(self._tidied(self._fit(stiffest, log_density)))
        if self._stiffer(first.model, 4).kernels == stiffest.kernels:
            return first
        # A flexible kernel can stand in for several components, so that none pays alone.
        pairs = zip(self.terms, first.model.kernels, strict=True)
        tall = (each for each in first.model.lines if first.significance(each) > _TAILS_Z)
        lines = tuple(tall) if self._adds_peaks else first.model.lines
        kernels = tuple(term[term.index(kernel) // 3] for term, kernel in pairs)
        point = self._fit(Model(kernels, kept.features, lines), first.log_density)
        for _ in range(3):
            offers = (each[0][2] for each in self._offers(point) if each)
            fits = [self._fit(point.model.adding(each), first.log_density) for each in offers]
            if (larger := best_of([point, *fits])) is point:
                break
            point = larger
        return best_of([first, self._grown(self._tidied(point))])

    def _offers(self, base: Point, old: Component | None = None) -> tuple[list[Offer], list[Offer]]:
        """The features and the peak that promise most, best first."""
        residuals = Residuals.of(base)
        features = (
            self.catalogue.features(residuals) if len(base.model.features) < self._most else []
        )
        peaks = (
            [self.catalogue.line(residuals, old if isinstance(old, Line) else None)]
            if self._adds_peaks
            else []
        )

        def offer(gain: float, component: Component) -> Offer:
            # What the grid misses grows with the misfit that there is to explain.
            gain += laplace.ROOM * (isinstance(component, Line) and not base.model.lines)
            return base.hope + gain + _MISSED * max(gain, 0), base, component

        return [offer(*each) for each in features], [offer(*each) for each in peaks]

    def _grown(self, point: Point, most: int = MAX_COMPONENTS) -> Point:
        for _ in range(most):
            if len(point.model.components) >= MAX_COMPONENTS:
                break
            larger = best_of([point, *self._larger(point)])
            if not larger.evidence > point.evidence + _GAIN:
                break
            point = larger
        return point

    def _exchanged(self, point: Point) -> Point:
        """Put other components in the place of each, in turn, until a whole round gains nothing."""
        turn, idle = 0, 0
        while idle < len(point.model.components) and turn < 4 * MAX_COMPONENTS:
            component = point.model.components[turn % len(point.model.components)]
            other = best_of([point, *self._instead(point, component)])
            turn, idle = turn + 1, idle + 1
            if other.evidence > point.evidence + _GAIN:
                # Polishing a component opens no new way for the others.
                idle *= other.evidence < point.evidence + _DOUBT
                point = self._grown(other)
        return point

    def _instead(self, point: Point, component: Component) -> Iterator[Point]:
        model = point.model.without(component)
        if isinstance(component, Feature):
            base = self._fit(model, point.log_density)
            yield self._tidied(base)
            yield from self._larger(base, point, component)
        elif self._adds_peaks and point.significance(component) > _TAILS_Z:
            for parts in component.alternatives():
                other = replace(model, lines=(*model.lines, *parts))
                yield self._tidied(self._fit(other, point.log_density, point.evidence))
            # A broad peak may stand for narrow ones on a feature.
            if component.sigma > _BROAD * min(each.sigma for each in point.model.lines):
                base = self._fit(model, point.log_density)
                for larger in self._larger(base, base, component):
                    yield self._grown(larger, most=2)

    def _without_line(self, point: Point, line: Line) -> Point:
        """Features may take its place, but no new peak, and no RBF as narrow as a peak."""
        scale = line.sigma / (line.mass + self.bins.quadrature.limits[2])
        climb = copy.copy(self)
        climb._adds_peaks, climb._most = False, min(self._most, len(point.model.features) + 3)
        climb.terms = [
            [k for k in term if _length(k) >= min(_SHORTEST * scale, _length(own) / 2)]
            for term, own in zip(self.terms, point.model.kernels, strict=True)
        ]
        base = self._fit(point.model.without(line), point.log_density)
        rival = climb._grown(climb._tidied(base))
        is_hopeless = rival.evidence < point.evidence - _HOPELESS and len(point.model.lines) > 2
        if is_hopeless or base.evidence > point.evidence - 2:
            return rival
        # A claim rests on this search, so it tries harder, and also starts afresh near the peak.
        far = [f for f in base.model.features if not is_near(f, line, self.bins)]
        if point.significance(line) < _CLAIM_Z:
            return climb._exchanged(rival) if len(far) < len(base.model.features) else rival
        climb._tries, climb._doubt = 2 * _TRIES, 3 * _DOUBT
        fresh = climb._from_scratch(replace(base.model, features=tuple(far)), base.log_density)
        return best_of([climb._exchanged(climb._grown(rival)), climb._exchanged(fresh)])

    def _restored(self, rival: Point, point: Point, line: Line) -> Point:
        """The peak on its rival's background, which may be the better one away from the peak."""
        far = [each for each in rival.model.features if not is_near(each, line, self.bins)]
        ours = [each for each in point.model.features if not is_near(each, line, self.bins)]
        if [each.kind for each in far] == [each.kind for each in ours]:
            return point
        near = (each for each in point.model.features if each not in ours)
        model = replace(point.model, kernels=rival.model.kernels, features=(*far, *near))
        return self._tidied(self._fit(model, point.log_density, point.evidence))

    def _larger(
        self, point: Point, rival: Point | None = None, old: Component | None = None
    ) -> Iterator[Point]:
        """Fits with one more component, of the few that promise most.

        They are to beat `rival`, in which `old` stood instead.
        """
        best = rival or point
        # A flexible kernel hides much of what a component would explain.
        stiffer = dict.fromkeys(self._stiffer(point.model, steps) for steps in (0, 2, 5))
        bases = [point, *(guess(self.bins, each, best.log_density) for each in list(stiffer)[1:])]
        for offers in zip(*(self._offers(base, old) for base in bases), strict=True):
            ranked = sorted(itertools.chain(*offers), key=lambda offer: -offer[0])
            tried: list[Component] = []
            for hope, base, component in ranked:
                if hope + self._doubt < best.evidence or len(tried) == self._tries:
                    break
                if not any(_is_like(component, each) for each in (old, *tried)):
                    tried.append(component)
                    larger = self._fit(
                        base.model.adding(component), best.log_density, best.evidence
                    )
                    new = larger.model.lines[len(base.model.lines) :]
                    larger = self._tidied(best_of([larger, *self._with_tails(larger, new)]))
                    best = best_of([best, larger])
                    yield larger
        if self._adds_peaks:
            yield from map(self._tidied, self._with_tails(point, point.model.lines))

    def _with_tails(self, point: Point, lines: Sequence[Line]) -> Iterator[Point]:
        for line in lines:
            if not line.tails and point.significance(line) > _TAILS_Z:
                model = point.model.without(line).adding(line.with_tails())
                tailed = self._fit(model, point.log_density, point.evidence)
                if tailed.evidence > point.evidence - _DOUBT:
                    yield tailed

    def _tidied(self, point: Point) -> Point:
        """With the kernel tuned again, and without what has become needless."""
        point = self._retuned(point)
        while len(point.model.components) > 1:
            needs = {each: _need(point, each) for each in point.model.components}
            if needs[idle := min(needs, key=needs.__getitem__)] > 1:
                break
            smaller = self._fit(point.model.without(idle), point.log_density)
            if smaller.evidence < point.evidence:
                break
            point = self._retuned(smaller)
        return point

    def _retuned(self, point: Point) -> Point:
        """Walk along each term's alternatives, in either direction, while the evidence grows."""
        best = point
        for index, term in enumerate(self.terms):
            before, start = best, term.index(best.model.kernels[index])
            for picks in (term[:start][::-1], term[start + 1 :]):
                for kernel in picks if best is before else ():
                    model = before.model.with_kernel(index, kernel)
                    other = guess(self.bins, model, point.log_density)
                    if other.hope < best.hope - 1:
                        break
                    best = other if other.hope > best.hope else best
        if best is point:
            return point
        return best_of([point, self._fit(best.model, point.log_density)])

    def _stiffer(self, model: Model, steps: int) -> Model:
        kernels = tuple(
            term[max(term.index(kernel) - steps, 0)]
            for term, kernel in zip(self.terms, model.kernels, strict=True)
        )
        return replace(model, kernels=kernels)

    def _fit(self, model: Model, log_density: FloatArray, rival: float = -np.inf) -> Point:
        point = laplace.fit(self.bins, model, log_density, rival)
        self.tried.append(Tried(point.evidence, point.model, point.log_density))
        return point


def is_near(feature: Feature, line: Line, bins: Bins) -> bool:
    place = float(bins.quadrature.position(np.array(line.mass)))
    scale = line.sigma / (line.mass + bins.quadrature.limits[2])
    return abs(feature.place - place) < 4 * (feature.scale + scale)


def _length(kernel: Covariance) -> float:
    return kernel.length if isinstance(kernel, RBF) else np.inf


def _need(point: Point, component: Component) -> float:
    """The log evidence that dropping it would lose, from the fit's curvature."""
    own, bins = point.own(component), point.design.bins
    if isinstance(component, Line):
        z, events = point.significance(component), point.peaks[point.model.lines.index(component)]
        room = laplace.ROOM * (len(point.model.lines) == 1)
        return z**2 / 2 - np.log1p(z) - component.price(bins, events, point.expected) + room
    root = laplace.triangle_of(point.spread[own].T)
    pulls = np.linalg.solve(root.T, point.coefficients[own])
    return float(
        pulls @ pulls / 2
        + np.log(np.abs(root.diagonal())).sum()
        - component.price(point.coefficients[own], bins)
    )


def _is_like(one: Component, other: Component | None) -> bool:
    if isinstance(one, Line) and isinstance(other, Line):
        return (
            abs(one.mass - other.mass) < 1.5 * other.sigma and 0.4 < one.sigma / other.sigma < 2.5
        )
    if isinstance(one, Feature) and isinstance(other, Feature) and one.kind == other.kind:
        return abs(one.place - other.place) < other.scale and 0.6 < one.scale / other.scale < 1.7
    return False
