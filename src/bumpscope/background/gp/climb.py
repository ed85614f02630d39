"""Finding the model with the greatest evidence, by adding, dropping and replacing components."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from bumpscope.arrays import FloatArray
from bumpscope.background.gp import laplace, priors
from bumpscope.background.gp.bins import Bins
from bumpscope.background.gp.design import Component, Model
from bumpscope.background.gp.features import Feature
from bumpscope.background.gp.known import (
    OTHER_FORMS,
    REACH,
    Declaration,
    first_guess,
    first_guesses,
)
from bumpscope.background.gp.laplace import Point, best_of, guess
from bumpscope.background.gp.lines import Line
from bumpscope.background.gp.prominence import prominent_lines
from bumpscope.background.gp.proposals import Catalogue
from bumpscope.background.gp.residuals import Residuals
from bumpscope.kernels import RBF, Covariance

MAX_COMPONENTS = 40
# A change must gain this much log evidence. One is fitted if its screen says it loses under this.
GAIN, _DOUBT = 0.3, 3.0
# Below this significance a peak's tails cannot show.
_TAILS_Z = 8
# The share of a peak's evidence that its nearest neighbour on the grid misses.
_MISSED = 0.15
# A peak is broad beside one that is this many times narrower.
_BROAD = 2.5
_STIFF_STEPS = 3
# A feature with more log evidence than this is fitted, not averaged over.
_FAINT = 3.0

#: The log evidence that a fit may reach with one more component.
Offer = tuple[float, Point, Component]


class Tried(NamedTuple):
    """What is kept of a fit: enough to make it again."""

    evidence: float
    model: Model
    log_density: FloatArray


@dataclass(frozen=True, eq=False)
class Climb:
    """`terms` has the alternatives for each term of the kernel.

    Of the features and of the peaks that the `catalogue` offers, a step fits at most `tries`, if
    they promise to come within `doubt` of the best log evidence. `tried` keeps every fit.
    """

    catalogue: Catalogue
    terms: Sequence[Sequence[Covariance]]
    most_features: int
    adds_peaks: bool = True
    tries: int = 2
    doubt: float = _DOUBT
    tried: list[Tried] = field(default_factory=list)

    @property
    def bins(self) -> Bins:
        return self.catalogue.bins

    def best(self, declared: Sequence[Declaration], start: Model | None = None) -> Point:
        """The model that no single step improves, from a `start` or from the data's clear peaks."""
        bins = self.bins
        known, lines = first_guesses(declared, bins, prominent_lines(bins, MAX_COMPONENTS // 2))
        windows = [(each.mass, 4.5 * each.sigma) for each in (*known, *lines)]
        beneath = bins.rough_log_density(bins.beside(windows))
        if start is None:
            start = Model(tuple(term[0] for term in self.terms), lines=lines, known=known)
            if known:  # Their shapes come first, or other components would patch them.
                start = self._with_better_known(self.tidied(self.fit(start, beneath))).model
            point = self.from_scratch(start, beneath)
        else:
            point = self.grown(self.tidied(self.fit(start, beneath)))
        if (better := self._with_better_known(point)) is not point:
            point = self.grown(better)
        return self.exchanged(point)

    def _with_better_known(self, point: Point) -> Point:
        """A known peak may take another form, or the place of a peak that was found near it."""
        for index in range(len(point.model.known)):
            # On a background that was too stiff, it may have strayed to mend that. Or it may have
            # taken in a neighbour.
            if (own := point.model.known[index]).has_strayed:
                fresh = first_guess(own.declaration, self.bins, point.background)
                back = guess(self.bins, point.model.with_known(own, fresh), point.log_density)
                alone = self.tidied(self.fit(back.model, point.log_density))
                point = best_of([point, alone, *self._larger(back, alone)])
            for line in point.model.lines:
                if (own := point.model.known[index]).distance(line) < REACH:
                    model = point.model.without(line).with_known(own, own.in_place_of(line))
                    other = self.fit(model, point.log_density)
                    # It is declared, so the first peak's discount does not count against it.
                    if other.evidence + priors.ROOM > point.evidence:
                        point = self.tidied(other)
                        break
            own = point.model.known[index]
            if own.declaration.rough and point.significance(own) > _TAILS_Z:
                mass, sigma = own.as_seen(point.coefficients[point.own(own)])
                seen = replace(own, mass=mass, sigma=sigma)
                others = (seen.in_form(form) for form in OTHER_FORMS if form is not own.form)
                models = (point.model.with_known(own, each) for each in others)
                other = best_of(
                    [self.fit(each, point.log_density, point.evidence) for each in models]
                )
                point = best_of([point, self.tidied(other)])
        return point

    def faint_rivals(self, model: Model, residuals: Residuals, signal: FloatArray) -> FloatArray:
        """The log evidence that a weak `signal` owes to features too faint to be in the model.

        The data may hold any one of them, each with its own odds. A signal that takes the place
        of a likely one lowers those odds, and has gained less than it seems. Z² is lowered by
        this and not by twice this, because background-only toys are not lowered at all.
        """
        if len(model.features) >= self.most_features:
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

    def from_scratch(self, kept: Model, log_density: FloatArray) -> Point:
        """From the stiffest kernel, and the components of `kept`."""
        stiffest = replace(kept, kernels=tuple(term[0] for term in self.terms))
        first = self.grown(self.tidied(self.fit(stiffest, log_density)))
        if self._stiffer(first.model, 4) == stiffest.kernels:
            return first
        # A flexible kernel can stand in for several components, so that none pays alone.
        pairs = zip(self.terms, first.model.kernels, strict=True)
        tall = (each for each in first.model.lines if first.significance(each) > _TAILS_Z)
        lines = tuple(tall) if self.adds_peaks else first.model.lines
        kernels = tuple(term[term.index(kernel) // 3] for term, kernel in pairs)
        point = self.fit(Model(kernels, kept.features, lines, first.model.known), first.log_density)
        most = min(self.most_features, len(kept.features) + _STIFF_STEPS)
        stiff = replace(self, terms=[[each] for each in kernels], most_features=most)
        point = stiff.grown(point, _STIFF_STEPS)
        if not self.adds_peaks:
            point = stiff.exchanged(point)
        return best_of([first, self.grown(self.tidied(point))])

    def _offers(self, base: Point, old: Component | None = None) -> tuple[list[Offer], list[Offer]]:
        """The features and the peak that promise most, best first."""
        residuals = Residuals.of(base)
        features = (
            self.catalogue.features(residuals)
            if len(base.model.features) < self.most_features
            else []
        )
        peaks = (
            [self.catalogue.line(residuals, old if isinstance(old, Line) else None)]
            if self.adds_peaks
            else []
        )

        def offer(gain: float, component: Component) -> Offer:
            # What the grid misses grows with the misfit that there is to explain.
            gain += priors.ROOM * (isinstance(component, Line) and not base.model.lines)
            return base.hope + gain + _MISSED * max(gain, 0), base, component

        return [offer(*each) for each in features], [offer(*each) for each in peaks]

    def grown(self, point: Point, most: int = MAX_COMPONENTS) -> Point:
        """Add components while they pay, and at most this many."""
        for _ in range(most):
            if len(point.model.components) >= MAX_COMPONENTS:
                break
            larger = best_of([point, *self._larger(point)])
            if not larger.evidence > point.evidence + GAIN:
                break
            point = larger
        return point

    def exchanged(self, point: Point) -> Point:
        """Put other components in the place of each, in turn, until a whole round gains nothing."""
        turn, idle = 0, 0
        while idle < len(point.model.components) and turn < 4 * MAX_COMPONENTS:
            component = point.model.components[turn % len(point.model.components)]
            other = best_of([point, *self._instead(point, component)])
            turn, idle = turn + 1, idle + 1
            if other.evidence > point.evidence + GAIN:
                # Polishing a component opens no new way for the others.
                idle *= other.evidence < point.evidence + _DOUBT
                point = self.grown(other)
        return point

    def _instead(self, point: Point, component: Component) -> Iterator[Point]:
        model = point.model.without(component)
        if isinstance(component, Feature):
            base = self.fit(model, point.log_density)
            yield self.tidied(base)
            yield from self._larger(base, point, component)
            # Two features side by side can imitate a peak, and then neither can go alone.
            for partner in model.features if self.adds_peaks else ():
                if _are_a_pair(component, partner):
                    base = self.fit(model.without(partner), point.log_density)
                    yield from replace(self, most_features=0)._larger(base, point)
        elif self.adds_peaks and point.significance(component) > _TAILS_Z:
            for parts in component.alternatives():
                other = replace(model, lines=(*model.lines, *parts))
                yield self.tidied(self.fit(other, point.log_density, point.evidence))
            # A broad peak may stand for narrow ones on a feature.
            if component.sigma > _BROAD * min(each.sigma for each in point.model.lines):
                base = self.fit(model, point.log_density)
                for larger in self._larger(base, base, component):
                    yield self.grown(larger, most=2)

    def _larger(
        self, point: Point, rival: Point | None = None, old: Component | None = None
    ) -> Iterator[Point]:
        """Fits with one more component, of the few that promise most.

        They are to beat `rival`, in which `old` stood instead.
        """
        best = rival or point
        # A flexible kernel hides much of what a component would explain.
        _, *stiffer = dict.fromkeys(self._stiffer(point.model, steps) for steps in (0, 2, 5))
        near = (
            guess(self.bins, point.model, best.log_density)
            if best is not point and stiffer
            else point
        )
        bases = [point, *map(near.under, stiffer)]
        for offers in zip(*(self._offers(base, old) for base in bases), strict=True):
            ranked = sorted(itertools.chain(*offers), key=lambda offer: -offer[0])
            tried: list[Component] = []
            for hope, base, component in ranked:
                if hope + self.doubt < best.evidence:
                    break
                # A stiff kernel's offers promise the more, the worse it fits. They must not crowd
                # out one that would pay on the kernel as it is.
                is_due = base is point and hope > best.evidence and len(tried) == self.tries
                if (is_due or len(tried) < self.tries) and not any(
                    _is_like(component, each) for each in (old, *tried)
                ):
                    tried.append(component)
                    larger = self.fit(base.model.adding(component), best.log_density, best.evidence)
                    new = larger.model.lines[len(base.model.lines) :]
                    added = new[0] if new else larger.model.features[-1]
                    if larger.evidence < best.evidence and _idlest(larger) == (added, True):
                        continue  # Tidying would only find the way back.
                    larger = self.tidied(best_of([larger, *self._with_tails(larger, new)]))
                    best = best_of([best, larger])
                    yield larger
        if self.adds_peaks:
            yield from map(self.tidied, self._with_tails(point, point.model.lines))

    def _with_tails(self, point: Point, lines: Sequence[Line]) -> Iterator[Point]:
        for line in lines:
            if not line.tails and point.significance(line) > _TAILS_Z:
                model = point.model.without(line).adding(line.with_tails())
                tailed = self.fit(model, point.log_density, point.evidence)
                if tailed.evidence > point.evidence - _DOUBT:
                    yield tailed

    def tidied(self, point: Point) -> Point:
        """With the kernel tuned again, and without what has become needless."""
        point = self._retuned(point)
        while len(point.model.components) > 1:
            idle, is_needless = _idlest(point)
            if not is_needless:
                break
            smaller = self.fit(point.model.without(idle), point.log_density)
            if smaller.evidence < point.evidence:
                break
            point = self._retuned(smaller)
        return point

    def _retuned(self, point: Point) -> Point:
        """With the best alternative for each term of the kernel, in turn."""
        best = point
        for index, term in enumerate(self.terms):
            before, start = best, term.index(best.model.kernels[index])
            # Only a ladder of lengths has one top, past which the walk may end.
            is_ladder = all(isinstance(kernel, RBF) for kernel in term)
            for picks in (term[:start][::-1], term[start + 1 :]):
                for kernel in picks if best is before or not is_ladder else ():
                    other = point.under(before.model.with_kernel(index, kernel).kernels)
                    if is_ladder and other.hope < best.hope - 1:
                        break
                    best = other if other.hope > best.hope else best
        if best is point:
            return point
        return best_of([point, self.fit(best.model, point.log_density)])

    def _stiffer(self, model: Model, steps: int) -> tuple[Covariance, ...]:
        pairs = zip(self.terms, model.kernels, strict=True)
        return tuple(term[max(term.index(kernel) - steps, 0)] for term, kernel in pairs)

    def fit(self, model: Model, log_density: FloatArray, rival: float = -np.inf) -> Point:
        point = laplace.fit(self.bins, model, log_density, rival)
        self.tried.append(Tried(point.evidence, point.model, point.log_density))
        return point


def _idlest(point: Point) -> tuple[Component, bool]:
    """The component that the fit needs least, and whether it may well do without it."""
    needs = [_need(point, each) for each in point.model.components]
    return point.model.components[needs.index(min(needs))], min(needs) <= 1


def _need(point: Point, component: Component) -> float:
    """The log evidence that dropping it would lose, from the fit's curvature."""
    own, bins = point.own(component), point.design.bins
    if isinstance(component, Line):
        z, lines = point.significance(component), point.model.lines
        price = priors.line_price(component, point.events(component), point.expected, bins)
        return z**2 / 2 - np.log1p(z) - price + priors.ROOM * (len(lines) == 1)
    root = point.root_of(component)
    pulls = lapack.dtrtrs(root, point.coefficients[own], trans=1)[0]
    return float(
        pulls @ pulls / 2
        + np.log(np.abs(root.diagonal())).sum()
        - priors.feature_price(component, point.coefficients[own], bins)
    )


def _are_a_pair(low: Feature, high: Feature) -> bool:
    is_close = 0 < high.place - low.place < 4 * (low.scale + high.scale)
    return is_close and not (low.kind.empties or high.kind.empties)


def _is_like(one: Component, other: Component | None) -> bool:
    if isinstance(one, Line) and isinstance(other, Line):
        return (
            abs(one.mass - other.mass) < 1.5 * other.sigma and 0.4 < one.sigma / other.sigma < 2.5
        )
    if isinstance(one, Feature) and isinstance(other, Feature) and one.kind == other.kind:
        return abs(one.place - other.place) < other.scale and 0.6 < one.scale / other.scale < 1.7
    return False
