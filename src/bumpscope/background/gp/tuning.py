"""The one model of a spectrum: chosen on groups of bins, and then fitted to all of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.background.gp import laplace
from bumpscope.background.gp.bins import Bins
from bumpscope.background.gp.candidate import Candidate
from bumpscope.background.gp.components import (
    Components,
    Kind,
    are_found,
    are_inner,
    are_like,
    are_near,
    are_peaks,
    joined,
    without,
)
from bumpscope.background.gp.rivals import Claim, contest
from bumpscope.background.gp.scatter import fitted_scatter, rough_scatter
from bumpscope.background.gp.selection import Selection, Tried
from bumpscope.background.peaks import SIGNIFICANT_Z
from bumpscope.kernels import Covariance

_SCATTER_ROUNDS = 4
# Yields allow for so many further features, from models within so much log evidence of the best.
_MOST, _PLAUSIBLE = 2, 3.0


@dataclass(frozen=True, eq=False)
class Tuning:
    """`best` is the model that `selection` chose on the groups that begin at `starts`.

    `claims` are those of the peaks that it found, by their numbers in it. `final` is its fit to all
    bins, without any peak that is not significant. There the variances are multiplied by `scatter`.
    """

    selection: Selection
    starts: IntArray
    best: Candidate
    claims: Mapping[int, Claim]
    final: Candidate
    scatter: FloatArray

    @property
    def kernel(self) -> tuple[Covariance, ...]:
        return tuple(self.selection.kernels[self.best.kernel])

    @property
    def features(self) -> Components:
        return self.best.parts[~are_peaks(self.best.parts)]

    @cached_property
    def rival_features(self) -> Components:
        """Its own, and the likely ones beside them. Elsewhere one would only weaken a limit."""
        likely = self._with_likely(self.features)
        return likely[np.array([are_near(self.features, each, 2).any() for each in likely], bool)]

    def _with_likely(self, features: Components) -> Components:
        """These, and the others that the data leave likely: those of models nearly as good."""
        most, least = len(features) + _MOST, self.best.evidence - _PLAUSIBLE
        for each in sorted(self.selection.tried, key=lambda each: -each.evidence):
            for feature in each.parts[~are_peaks(each.parts)] if each.evidence > least else ():
                if len(features) < most and _is_new(feature, features):
                    features = joined(features, np.array([feature]))
        return features

    def form(self) -> tuple[tuple[Covariance, ...], Components]:
        """The kernel and the features to freeze.

        A sample that a form is taken from should hold no signal, so there peaks start behind.
        """
        behind = self.selection.head_start
        tried = [Tried.of(self.best), *self.selection.tried]
        plausible = (each for each in tried if each.evidence > self.best.evidence - 2 * behind)
        best = max(plausible, key=lambda each: each.evidence - behind * are_found(each.parts).sum())
        features = self._with_likely(best.parts[~are_peaks(best.parts)])
        return tuple(self.selection.kernels[best.kernel]), features

    @cached_property
    def null(self) -> Candidate:
        """`best` without any peak that is not significant."""
        if not (weak := _weak(self.best)):
            return self.best
        parts, log_density = without(self.best.parts, *weak), self.best.log_density(*weak)
        return self.selection.fit(self.best.kernel, parts, log_density, moves=0)


def tune(
    bins: Bins, select: Callable[[Bins], tuple[Selection, Components]], undersmoothing: float
) -> Tuning:
    """`select` gives the selection on groups of the `bins`, and the parts that it starts from."""
    starts = bins.group_starts()
    groups, sizes = bins.grouped(starts), np.diff(starts, append=len(bins))
    scatter, parts = rough_scatter(groups), None
    for rounds_left in reversed(range(_SCATTER_ROUNDS)):
        (selection, first), used = select(groups.widened(scatter)), scatter
        if parts is None:
            best = selection.best(first, groups.beneath(first[are_peaks(first)]))
        else:
            best = selection.fit(best.kernel, parts, best.log_density())
            best = selection.exchanged(selection.grown(selection.tidied(best)))
        if not rounds_left or _agree(scatter := fitted_scatter(best, groups, sizes.mean()), used):
            chosen, (best, claims) = best, contest(selection, best)
            if best is not chosen or not rounds_left:
                scatter = fitted_scatter(best, groups, sizes.mean())
            if _agree(scatter, used):
                break
        parts = best.parts
    scatter = np.repeat(np.maximum(used, scatter), sizes)
    final = _on_all_bins(selection, best, bins.widened(scatter), undersmoothing)
    # Groups average out what only single bins show.
    if len(groups) < len(bins) and ((single := fitted_scatter(final, bins)) > scatter).any():
        scatter = np.maximum(scatter, single)
        final = _on_all_bins(selection, best, bins.widened(scatter), undersmoothing)
    return Tuning(selection, starts, best, claims, final, scatter)


def _on_all_bins(
    selection: Selection, best: Candidate, bins: Bins, undersmoothing: float
) -> Candidate:
    """The events of a peak that is not significant go to the background, but to no peak's tail."""
    parts, groups, weak = without(best.parts, *_weak(best)), best.bins, _weak(best)
    # The shape of a known resonance is never exact, even where the data do not show that.
    # It varies about the one that was fitted, and a step's curve is the table of a Gaussian.
    is_bare = (parts["kind"] == Kind.PEAK.value) & ~are_found(parts)
    parts["table"][is_bare & (parts["table"] < 0)] = Kind.STEP
    parts["kind"][is_bare] = Kind.TAILED
    order = np.argsort(groups.positions, kind="stable")
    guess = np.interp(bins.positions, groups.positions[order], best.log_density(*weak)[order])
    # Beside a peak's tails, a loose background could take any shape, and toys would inherit it.
    looser = 1.0 if are_peaks(parts).any() else undersmoothing
    smooth = bins.smooth_columns(selection.kernels[best.kernel], looser)
    guess += groups.level - bins.level
    beside = [k for k in weak if are_near(parts[are_peaks(parts)], best.parts[k], 3).any()]
    densities = best.point.events[beside].sum(axis=0) / groups.sizes
    counts = bins.counts._replace(
        fixed=np.interp(bins.centres, groups.centres, densities) * bins.sizes
    )
    point, _, *weighed = laplace.fit(counts, smooth, parts, guess, 0, -math.inf)
    if point.gain > 1:  # It stalled.
        parts, guess = point.parts, point.log_density
        point, _, *weighed = laplace.fit(counts, smooth, parts, guess, 0, -math.inf)
    return Candidate(bins, best.kernel, point, point.evidence, 0, 0, *weighed)


def _is_new(feature: np.void, features: Components) -> bool:
    """The drift of an edge already stands for its other forms."""
    is_same_edge = ~are_inner(features) & (features["facing"] == feature["facing"])
    is_edge = not are_inner(np.array([feature]))[0]
    return not (are_like(features, feature).any() or (is_edge and is_same_edge.any()))


def _weak(best: Candidate) -> list[int]:
    return list(np.flatnonzero(are_found(best.parts) & (best.zs < SIGNIFICANT_Z)).tolist())


def _agree(scatter: FloatArray, other: FloatArray) -> bool:
    return bool(np.abs(np.log(scatter / other)).max() < math.log(1.5))
