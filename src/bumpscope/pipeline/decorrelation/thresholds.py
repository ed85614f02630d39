"""From log odds to a score on which a fixed cut keeps one share of the background at every mass."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial import legendre
from scipy.special import chdtrc, logit, ndtr, ndtri

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.pipeline.decorrelation.shares import NODES, smooth_logits, tally
from bumpscope.pipeline.decorrelation.trend import CUBIC, MassTrend
from bumpscope.pipeline.events.samples import EventSet, Range, quantiles

_KNOTS = 400
# The degree rises only where the share that passes departs from flat with a p-value below this.
_UNEVEN_P = 0.001
# Curves that would cross are held this far apart.
_LEAST_GAP = 1e-6


@dataclass(frozen=True, eq=False)
class Thresholds:
    """The score is the share of the background, at an event's mass, that has lower log odds.

    `knots` and `levels` map log odds to a unit Gaussian over all masses. On that scale, each of
    `curves` is exceeded by one of the falling `shares` of the background. Scores are exact on the
    curves, and interpolated between them.
    """

    knots: FloatArray
    levels: FloatArray
    shares: tuple[float, ...]
    curves: tuple[MassTrend, ...]

    @classmethod
    def fitted(
        cls,
        log_odds: FloatArray,
        background: EventSet,
        span: Range,
        shares: Iterable[float],
        degree: int,
    ) -> Thresholds:
        """Curves for the median and for each of `shares`. A `degree` of 0 makes them flat.

        What is fitted is the share above each knot, by a polynomial of at most that degree. A curve
        runs to wherever those shares meet its own. So it bends as sharply as it must to cross the
        equal scores of a count or a flag, while the share that passes stays smooth.
        """
        levels = knot_levels(len(log_odds))
        knots = np.quantile(log_odds, ndtr(levels))
        values = np.interp(log_odds, knots, levels)
        parts, counts = tally(np.searchsorted(knots, log_odds), background, span, _KNOTS + 1)
        above = 1 - parts.cumsum(axis=0)[:-1]
        # Fits that are made one by one may cross.
        logits = cache(lambda degree: np.sort(-smooth_logits(above, counts, degree), axis=0))

        def curve(share: float) -> MassTrend:
            found = MassTrend(span, quantiles(values, background.weights, [1 - share]))
            for each in range(CUBIC, degree + 1):
                table = [np.interp(-logit(share), column, levels) for column in logits(each).T]
                found = MassTrend(span, np.zeros(1), np.array(table))
                passing, _ = tally(values > found(background.mass), background, span, 2)
                if _is_even(passing[1], counts, share, degree):
                    break
            return found

        falling = sorted({0.5, *(float(each) for each in shares if each < 1)}, reverse=True)
        return cls(knots, levels, tuple(falling), tuple(map(curve, falling)))

    def __call__(self, log_odds: FloatArray, mass: FloatArray) -> FloatArray:
        levels, targets = np.interp(log_odds, self.knots, self.levels), -ndtri(self.shares)
        lower = self.curves[0](mass)
        score = targets[0] + np.minimum(levels - lower, 0)
        for curve, step in zip(self.curves[1:], np.diff(targets), strict=True):
            upper = np.maximum(curve(mass), lower + _LEAST_GAP)
            score += step * np.clip((levels - lower) / (upper - lower), 0, 1)
            lower = upper
        return ndtr(score + np.maximum(levels - lower, 0))

    def log_odds_at(self, efficiency: float, mass: float) -> float:
        """Those above which an event of this mass passes the cut of that efficiency."""
        scores = self(self.knots, np.array([mass]))
        return float(np.interp(cut_at(efficiency), scores, self.knots))


def knot_levels(events: int) -> FloatArray:
    """Evenly spaced values of a unit Gaussian, as far out as so many events reach."""
    return np.linspace(1, -1, _KNOTS) * ndtri(0.5 / events)


def _is_even(passing: FloatArray, counts: FloatArray, share: float, degree: int) -> bool:
    """The score test of the share that passes, against a polynomial of this degree."""
    design = np.linalg.qr(legendre.legvander(NODES, degree) * np.sqrt(counts)[:, None])[0]
    scores = (passing - share) * np.sqrt(counts / (share * (1 - share))) @ design
    return bool(chdtrc(max(degree - CUBIC, 1), scores @ scores) > _UNEVEN_P)


def categories_of(scores: FloatArray, cuts: Sequence[float]) -> IntArray:
    """Between cuts of rising efficiency: 1 for the most signal-like, and 0 for events in none."""
    passed = sum(scores > (cut_at(each) if each < 1 else -1) for each in cuts)
    return np.where(passed > 0, len(cuts) + 1 - passed, 0)


def cut_at(efficiency: float) -> float:
    """The score above which that share of the background lies."""
    return round(1 - efficiency, 12)
