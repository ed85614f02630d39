"""Stepwise selection: adding, dropping and replacing components while the evidence grows."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.gp import laplace, prior
from bumpscope.background.gp.bins import Bins, Counts
from bumpscope.background.gp.candidate import Candidate, best_of
from bumpscope.background.gp.catalogue import Catalogue
from bumpscope.background.gp.components import (
    Components,
    Kind,
    are_found,
    are_inner,
    are_like,
    are_near,
    are_peaks,
    changed,
    components,
    joined,
    without,
)
from bumpscope.background.gp.known import distances, in_place_of
from bumpscope.background.peaks import SIGNIFICANT_Z
from bumpscope.kernels import Covariance

MAX_COMPONENTS = 40
#: A change must gain this much log evidence.
GAIN = 0.3
#: Below this significance a peak's tails cannot show.
TAILS_Z = 8
# The share of a component's evidence that its nearest neighbour on the grid misses.
_MISSED = 0.15
# How often a fit may move its features.
_MOVES = 8
# The last kernel of the ladder that is too stiff to hide a peak.
_STIFF = 4
# In a rough pass no bin counts for more entries than this.
_ROUGH_ENTRIES = 1000


class Tried(NamedTuple):
    """What is kept of a fit: enough to make it again."""

    score: float
    evidence: float
    kernel: int
    parts: Components
    log_density: FloatArray

    @staticmethod
    def of(fitted: Candidate) -> Tried:
        return Tried(
            fitted.score, fitted.evidence, fitted.kernel, fitted.parts, fitted.log_density()
        )


@dataclass(frozen=True, eq=False)
class Selection:
    """It picks one of `kernels`, each a sum of terms, and components from the two catalogues.

    The kernels of a `ladder` grow ever more flexible. A step fits at most `tries` of the `features`
    and as many `peaks`, if they promise to come within `slack` of the best log evidence.

    Peaks have a `head_start` in log evidence: the first one, so that a background gains nothing by
    hiding a weak signal, and each significant one, so that it is listed where the data cannot tell
    it from a feature. Only parts near any `focus` are exchanged. `tried` keeps every fit.
    """

    bins: Bins
    counts: Counts
    kernels: Sequence[Sequence[Covariance]]
    ladder: bool
    features: Catalogue
    peaks: Catalogue | None
    most_features: int
    head_start: float
    count_fit: Callable[[], object]
    tries: int = 2
    slack: float = 3.0
    focus: np.void | None = None
    tried: list[Tried] = field(default_factory=list)
    _smooth: dict[int, tuple[FloatArray, float]] = field(default_factory=dict)

    def fit(
        self,
        kernel: int,
        parts: Components,
        log_density: FloatArray,
        rival: float = -math.inf,
        moves: int = _MOVES,
    ) -> Candidate:
        """As `laplace.fit`. It gives up early if it cannot reach the score of a `rival`."""
        if kernel not in self._smooth:
            terms = self.kernels[kernel]
            penalty = sum(prior.kernel_penalty(term, self.bins.span) for term in terms)
            self._smooth[kernel] = self.bins.smooth_columns(terms), penalty
        smooth, penalty = self._smooth[kernel]
        ahead = self.head_start * int(are_found(parts).sum()) if rival > -math.inf else 0.0
        point, hope, spread, zs, needs = laplace.fit(
            self.counts, smooth, parts, log_density, moves, rival + penalty - ahead
        )
        peaks = zip(zs.tolist(), parts["number"][: len(point.events)].tolist(), strict=False)
        found = [z >= SIGNIFICANT_Z for z, number in peaks if number < 0]
        ahead = self.head_start * max(sum(found), 1) if found else 0.0
        figures = point.evidence - penalty, ahead, hope - point.evidence
        fitted = Candidate(self.bins, kernel, point, *figures, spread, zs, needs)
        if moves > 0:
            self.tried.append(Tried.of(fitted))
            self.count_fit()
        return fitted

    def linearised(self, kernel: int, parts: Components, log_density: FloatArray) -> Candidate:
        return self.fit(kernel, parts, log_density, moves=-1)

    def around(self, best: Candidate, index: int) -> tuple[Selection, Candidate, int, Components]:
        """With the peaks that are far from one part held fixed, which makes its fits cheap.

        Gives that selection, its fit of the other parts, the part's number there, and those peaks.
        """
        is_far = are_peaks(best.parts) & ~are_near(best.parts, best.parts[index], 6)
        if is_far.sum() < 2:
            return self, best, index, best.parts[:0]
        fixed = self.counts.fixed + is_far[: len(best.point.events)] @ best.point.events
        local = replace(self, counts=self.counts._replace(fixed=fixed), tried=[])
        start = local.fit(best.kernel, best.parts[~is_far], best.log_density(), moves=0)
        return local, start, index - int(is_far[:index].sum()), best.parts[is_far]

    def best(self, parts: Components, log_density: FloatArray) -> Candidate:
        """The model that no single step improves, starting from these `parts`."""
        first = self._started(parts, log_density)
        if self.peaks and len(first.point.events) and self.bins.entries.max() > _ROUGH_ENTRIES:
            first = self._started_roughly(parts, log_density) or first
        first = self._built(first)
        # A flexible kernel or some steps can stand in for several components, so that none of
        # those pays alone. So a second path holds the kernel stiff, and beside a tall peak it
        # takes only peaks and the features of an edge.
        is_tall = first.zs > TAILS_Z
        is_crowded, is_inner = bool(self.peaks and is_tall.any()), are_inner(first.parts).any()
        if not self.ladder or (first.kernel <= _STIFF and not (is_crowded and is_inner)):
            return self.exchanged(first)
        stiff = replace(self, kernels=self.kernels[: first.kernel // 3 + 1])
        if is_crowded:
            stiff = replace(stiff, features=self.features.only(~are_inner(self.features.parts)))
        kept = (first.parts["number"] >= 0) | (is_tall if self.peaks else are_peaks(first.parts))
        given = joined(first.parts[kept], parts[~are_peaks(parts) & (parts["number"] < 0)])
        second = stiff.fit(first.kernel // 3, given, first.log_density())
        second = stiff.grown(second, 6 if is_crowded else 3)
        second = self.grown(self.tidied(second), rival=first.score)
        return self.exchanged(best_of(first, second))

    def _started(self, parts: Components, log_density: FloatArray) -> Candidate:
        start = self.linearised(min(_STIFF, len(self.kernels) - 1), parts, log_density)
        first = self.fit(self._best_kernel(start).kernel, parts, log_density)
        return self._with_rise(first) if self.peaks else first

    def _started_roughly(self, parts: Components, log_density: FloatArray) -> Candidate | None:
        """With the large features found under wider errors, if a tall peak stays beside them.

        With many events, a missing feature outweighs any prior, and would twist that peak's tails
        beyond recovery.
        """
        bins = self.bins.widened(1 + self.bins.entries / _ROUGH_ENTRIES)
        rough = replace(self, bins=bins, counts=bins.counts, tried=[])
        start = rough._started(parts, log_density)
        if _has_tall(start) and _has_tall(built := rough._built(start)):
            return self.fit(built.kernel, built.parts, built.log_density())
        return None

    def _built(self, best: Candidate) -> Candidate:
        """The shapes of tall peaks come first, or other components would patch them."""
        is_bare = (best.zs > TAILS_Z) & (best.parts["kind"] == Kind.PEAK.value)
        for index in np.flatnonzero(is_bare).tolist() if self.peaks else ():
            best = self._with_tails(best, index)
        return self.grown(self.tidied(best))

    def grown(
        self, best: Candidate, most: int = MAX_COMPONENTS, rival: float = -math.inf
    ) -> Candidate:
        """Add at most so many components, while they pay and may catch up with a `rival` score."""
        for _ in range(most):
            if np.count_nonzero(best.parts["number"] < 0) >= MAX_COMPONENTS:
                break
            larger = self._larger(best.parts, best.point.log_density, best)
            if not larger.score > best.score + GAIN:
                break
            best, gain = larger, larger.score - best.score
            if gain < (rival - best.score) / 8:
                break
        return best

    def exchanged(self, best: Candidate) -> Candidate:
        """Put other components in the place of each, until none is left that might gain."""
        settled = best.parts[:0]
        for _ in range(4 * MAX_COMPONENTS):
            parts, is_peak = best.parts, are_peaks(best.parts)
            is_open = np.where(is_peak, self.peaks is not None, parts["number"] < 0)
            is_open &= True if self.focus is None else are_near(parts, self.focus)
            due = np.flatnonzero(is_open).tolist()
            left = (k for k in due if not are_like(settled, parts[k]).any())
            if (index := next(left, None)) is None:
                break
            local, start, own, far = self.around(best, index)
            others = local._reshaped(start, own) if is_peak[index] else local._replaced(start, own)
            if (other := best_of(start, *others)).score < start.score + GAIN:
                other = best
            elif len(far):
                other = self.fit(other.kernel, joined(far, other.parts), other.log_density())
            if other.score > best.score + self.slack:  # Mere polishing opens no way for the rest.
                settled = settled[are_peaks(settled) & ~are_near(settled, parts[index])]
            settled = joined(settled, parts[index : index + 1])
            best = self.grown(other) if other.score > best.score + GAIN else best
        return best

    def tidied(self, best: Candidate) -> Candidate:
        """With the kernel tuned again, and without what has become needless."""
        while True:
            if (kernel := self._best_kernel(best).kernel) != best.kernel:
                best = best_of(best, self.fit(kernel, best.parts, best.point.log_density))
            if (idle := self._idlest(best)) is None:
                return best
            smaller = self.fit(best.kernel, without(best.parts, idle), best.log_density(idle))
            if smaller.score < best.score:
                return best
            best = smaller

    def _with_rise(self, best: Candidate) -> Candidate:
        """The top of a turn-on stands out as a peak does, and would be slow to try with tails.

        A rise takes its place only if nothing more is needed, as a real peak may lie on that top.
        """
        on_rise = best.parts["place"] - 4 * best.parts["scale"] < self.counts.first
        if not (tops := np.flatnonzero(on_rise & are_found(best.parts)).tolist()):
            return best
        rises = replace(self, features=self.features.only(~are_inner(self.features.parts)))
        rest, under = without(best.parts, *tops), best.log_density(*tops)
        risen = replace(rises, peaks=None)._larger(rest, under, best)
        grown = self.grown(risen, most=1)
        is_enough = grown.score < risen.score + self.head_start and grown.kernel <= _STIFF
        return grown if is_enough else best

    def _idlest(self, best: Candidate) -> int | None:
        """The component that the fit needs least, if it may well do without it."""
        needs = np.where(best.parts["number"] < 0, best.needs, np.inf)
        is_alone = best.head_start == self.head_start and best.zs.max(initial=0) < SIGNIFICANT_Z
        needs += np.where(
            (best.zs >= SIGNIFICANT_Z) | (is_alone & (best.zs > 0)), self.head_start, 0
        )
        return int(needs.argmin()) if needs.min(initial=np.inf) <= 1 else None

    def _best_kernel(self, start: Candidate) -> Candidate:
        """By the linearised likelihood. Only a ladder has one top, past which the walk may end."""
        best, every = start, range(len(self.kernels))
        for kernels in (every[: start.kernel][::-1], every[start.kernel + 1 :]):
            for kernel in kernels if best is start or not self.ladder else ():
                other = self.linearised(kernel, start.parts, start.point.log_density)
                if self.ladder and other.predicted_score < best.predicted_score - 1:
                    break
                best = other if other.predicted_score > best.predicted_score else best
        return best

    def _replaced(self, best: Candidate, index: int) -> Iterator[Candidate]:
        """With another component, or with none, in the place of a feature."""
        rest, feature, log_density = (
            without(best.parts, index),
            best.parts[index],
            best.log_density(),
        )
        yield self._larger(rest, log_density, best, best.parts[index : index + 1])
        bare = self._best_kernel(self.linearised(best.kernel, rest, log_density))
        if bare.predicted_score + self.slack > best.score:
            yield self.tidied(self.fit(bare.kernel, rest, log_density))
        # A rise that is far from the usual power may have bent to take in a peak on its top.
        if self.peaks and not are_inner(best.parts)[index] and 0 < feature["size"] < 0.7:
            scale = feature["scale"] / math.sqrt(feature["size"])
            place = feature["place"] - 2.3 * feature["facing"] * (scale - feature["scale"])
            usual = changed(best.parts[index : index + 1], size=1, scale=scale, place=place)
            yield replace(self, most_features=0)._larger(joined(rest, usual), log_density, best)
        # Two features side by side can imitate a peak, and then neither can go alone.
        partners = (
            are_near(rest, feature) & (rest["place"] > feature["place"]) & (rest["number"] < 0)
        )
        for partner in np.flatnonzero(partners & ~are_peaks(rest)).tolist() if self.peaks else ():
            yield replace(self, most_features=0)._larger(without(rest, partner), log_density, best)

    def _reshaped(self, best: Candidate, index: int) -> Iterator[Candidate]:
        """With another shape for a peak, which may take in a component near it."""
        peak, log_density = best.parts[index : index + 1], best.log_density()
        others: list[Components] = []
        rest, is_known = without(best.parts, index), peak["number"][0] >= 0
        for near in np.flatnonzero(are_near(rest, peak[0], 2.5) & (rest["number"] < 0)).tolist():
            if best.zs[index] > TAILS_Z:
                shapes = (*_tailed(peak), _doubled(peak)) if is_known else _tailed(peak)
                others += (joined(without(rest, near), each) for each in shapes)
        for near in np.flatnonzero(are_found(rest)).tolist() if is_known else ():
            if distances(peak, rest[near : near + 1]) < prior.KNOWN_REACH:
                others.append(joined(without(rest, near), in_place_of(peak, rest[near])))
        if best.zs[index] > TAILS_Z:
            others += (joined(rest, each) for each in _other_shapes(peak))
        for parts in others:
            other = self.fit(best.kernel, parts, log_density, best.score)
            if other.score > best.score - 4 * self.slack:
                yield self.tidied(other)
        if not is_known and self.focus is None and best.zs[index] >= SIGNIFICANT_Z:
            yield from self._narrowed(best, index)
            yield from self._evened(best, index)

    def _evened(self, best: Candidate, index: int) -> Iterator[Candidate]:
        """A tall peak that came before its narrower neighbours may have kept some of their events.

        Its tails may then stand for a feature too.
        """
        parts, peak = best.parts, best.parts[index]
        is_close = are_found(parts) & are_near(parts, peak, 2.5) & (best.zs > TAILS_Z)
        if peak["scale"] > 1.5 * (least := parts["scale"][is_close].min(initial=np.inf)):
            even = changed(parts[is_close], kind=Kind.TAILED, tails=0, scale=least)
            other = self.fit(best.kernel, joined(parts[~is_close], even), best.log_density())
            yield self.grown(other, most=2, rival=best.score)

    def _narrowed(self, best: Candidate, index: int) -> Iterator[Candidate]:
        """A broad peak, or one beside a sharp step, may stand for narrow ones on a feature."""
        peak, rest = best.parts[index], without(best.parts, index)
        is_step = are_inner(rest) & are_near(rest, peak, 2) & (rest["scale"] < peak["scale"])
        is_step &= (rest["number"] < 0) & (best.zs[index] > TAILS_Z)
        least = 2.5 * best.parts["scale"][are_peaks(best.parts)].min()
        # Broad peaks excuse each other's width, so they go together.
        gone = is_step | (are_found(rest) & (rest["scale"] > least) & (peak["scale"] > least))
        if self.peaks and (peak["scale"] > least or is_step.any()):
            peaks = self.peaks.only(self.peaks.parts["scale"] < peak["scale"] / 2)
            wide = self.features.only(self.features.parts["scale"] > peak["scale"] / 2)
            narrow = replace(self, features=wide, peaks=peaks, focus=peak)
            absorbed = np.delete(np.arange(len(best.parts)), index)[gone].tolist()
            other = self.fit(best.kernel, rest[~gone], best.log_density(index, *absorbed))
            other = replace(narrow, peaks=None).grown(self.tidied(other), most=2)
            other = narrow.grown(other, most=3)
            if other.score > best.score - 8 * self.slack:
                other = replace(self, focus=peak).exchanged(self.grown(other))
            yield other

    def _with_tails(self, best: Candidate, index: int) -> Candidate:
        """The peak keeps its place in the list."""
        start = best
        for tailed in _tailed(start.parts[index : index + 1]):
            parts = joined(start.parts[:index], tailed, start.parts[index + 1 :])
            best = best_of(best, self.fit(start.kernel, parts, start.log_density(), best.score))
        return best

    def _larger(
        self,
        parts: Components,
        log_density: FloatArray,
        best: Candidate,
        old: Components | None = None,
    ) -> Candidate:
        """The `best` so far, or a better fit of `parts` and one more, unlike any `old` one."""
        # A flexible kernel hides much of what a component would explain.
        kernels = dict.fromkeys(
            max(best.kernel - steps, 0) for steps in (0, 2, 5)[: 3 if self.ladder else 1]
        )
        is_fitted, own = parts is best.parts, best.kernel
        bases = [
            best if is_fitted and k == own else self.linearised(k, parts, log_density)
            for k in kernels
        ]
        count = len(bases[0].point.events)
        for offers in (self._feature_offers(bases), self._peak_offers(bases)):
            tried, tries = parts[:0] if old is None else old, 0
            for promise, kernel, new in sorted(offers, key=lambda offer: -offer[0]):
                if promise + self.slack < best.score:
                    break
                # A stiff kernel's offers promise the more, the worse it fits. They must not crowd
                # out one that would pay on the kernel as it is.
                is_due = kernel == own and promise > best.score and tries == self.tries
                if (is_due or tries < self.tries) and not are_like(tried, new[0]).any():
                    tried, tries = joined(tried, new), tries + 1
                    larger = self.fit(kernel, joined(parts, new), log_density, best.score)
                    added = count if are_peaks(new)[0] else len(parts)
                    if larger.zs[added] > TAILS_Z:
                        larger = self._with_tails(larger, added)
                    # Otherwise tidying would only find the way back.
                    if larger.score > best.score or self._idlest(larger) != added:
                        best = best_of(best, self.tidied(larger))
        return best

    def _feature_offers(
        self, bases: Sequence[Candidate]
    ) -> Iterator[tuple[float, int, Components]]:
        """The score that each promises, and on which kernel."""
        if len(bases[0].parts) - len(bases[0].point.events) >= self.most_features:
            return
        for base in bases:
            for gain, feature in self.features.features(base, -self.slack - 1, 8 * self.tries):
                yield base.predicted_score + gain + _MISSED * max(gain, 0), base.kernel, feature

    def _peak_offers(self, bases: Sequence[Candidate]) -> Iterator[tuple[float, int, Components]]:
        if not self.peaks or not len(self.peaks.parts):
            return
        for base in bases:
            gain, peak = self.peaks.peak(base)
            gain += self.head_start if gain > -self.head_start or not base.head_start else 0
            yield base.predicted_score + gain + _MISSED * max(gain, 0), base.kernel, peak


def _has_tall(fitted: Candidate) -> bool:
    return bool((fitted.zs > TAILS_Z).any())


def _tailed(peak: Components) -> list[Components]:
    """With tails. A known peak may keep its declared shape under them, or do without."""
    if peak["kind"][0] == Kind.TAILED.value and peak["table"][0] < 0:
        return [peak]
    plain = changed(peak, kind=Kind.TAILED, table=-1, tails=0, scale=0.85 * peak["scale"])
    if peak["table"][0] < 0:
        return [plain]
    return [changed(peak, kind=Kind.TAILED), *([plain] if peak["number"][0] >= 0 else [])]


def _doubled(peak: Components) -> Components:
    """A Gaussian core on a wide one, which is what a detector makes of many a known peak."""
    wide = components(Kind.PEAK, peak["place"], scale=2 * peak["scale"], size=0.2 * peak["size"])
    return joined(changed(peak, kind=Kind.PEAK, table=-1, tails=0, size=0.8 * peak["size"]), wide)


def _other_shapes(peak: Components) -> Iterator[Components]:
    """What else the same events could be: a peak with other tails or without any, or two peaks."""
    plain = changed(peak, kind=Kind.PEAK, tails=0)
    yield from (each for each in (*_tailed(peak), plain) if each.tobytes() != peak.tobytes())
    if peak["table"][0] < 0 and peak["number"][0] < 0:
        places, size = peak["place"] + 0.8 * peak["scale"] * [-1, 1], peak["size"] / 2
        yield changed(plain.repeat(2), place=places, scale=0.6 * peak["scale"], size=size)
