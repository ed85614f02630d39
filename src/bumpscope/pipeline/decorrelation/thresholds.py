"""From log odds to a score on which a fixed cut keeps one share of the background at every mass."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.pipeline.decorrelation.trend import MassTrend, quantile_trend
from bumpscope.pipeline.events.samples import EventSet, quantiles

_KNOTS = 1000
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
        span: tuple[float, float],
        shares: Iterable[float],
        degree: int,
    ) -> Thresholds:
        """Curves of at most that `degree`, for the median and for each of `shares`."""
        reach = -ndtri(0.5 / len(log_odds))
        levels = np.linspace(-reach, reach, _KNOTS)
        knots = np.quantile(log_odds, ndtr(levels))
        values, mass, weights = (
            np.interp(log_odds, knots, levels),
            background.mass,
            background.weights,
        )
        falling = sorted({0.5, *(float(each) for each in shares if each < 1)}, reverse=True)
        curves = (
            quantile_trend(mass, values, weights, span, share, degree)
            if degree
            else MassTrend(span, quantiles(values, weights, [1 - share]))
            for share in falling
        )
        return cls(knots, levels, tuple(falling), tuple(curves))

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


def categories_of(scores: FloatArray, cuts: Sequence[float]) -> IntArray:
    """Between cuts of rising efficiency: 1 for the most signal-like, and 0 for events in none."""
    passed = np.sum([scores > (cut_at(each) if each < 1 else -1) for each in cuts], axis=0)
    return np.where(passed > 0, len(cuts) + 1 - passed, 0)


def cut_at(efficiency: float) -> float:
    """The score above which that share of the background lies."""
    return round(1 - efficiency, 12)
