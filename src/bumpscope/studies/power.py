"""How often a signal passes a threshold that signal-free toys set, and the strength for half."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.toys.far_tail import TARGET_ERROR, TRUSTED_ERROR, TailEstimate
from bumpscope.toys.significance import ENOUGH_EXCEEDING

#: No search in steps, for a level or a strength, takes more than these.
MAX_STEPS = 40
_LOG_P_STEP = 4.0


@dataclass(frozen=True, eq=False)
class Null:
    """The `statistics` of signal-free toys, in which a failed toy, NaN, counts as the highest.

    Further out, ln P(statistic ≥ level) is `log_p` at rising `levels`, and straight between them.
    """

    statistics: FloatArray
    levels: Sequence[float] = ()
    log_p: Sequence[float] = ()

    def p(self, observed: FloatArray, ties: Any = 1.0) -> FloatArray:
        """Each counts as one more toy. `ties` is the part of the equal ones that counts."""
        null = self._sorted
        first, end = (np.searchsorted(null, observed, side) for side in ("left", "right"))
        p = (len(null) - end + ties * (end - first + 1)) / (len(null) + 1)
        if self.levels:
            far = np.exp(np.interp(observed, self.levels, self.log_p))
            p = np.where(observed > self.levels[0], far, p)
        return np.where(np.isnan(observed), np.nan, p)

    def extended(self, tail: Callable[[float, int], TailEstimate | None], log_p: float) -> Null:
        """Down to `log_p`, or as far as `tail(level, step)` is sound."""
        first = self._sorted[[-ENOUGH_EXCEEDING]]
        levels, logs, rise = first.tolist(), np.log(self.p(first)).tolist(), _LOG_P_STEP
        while logs[-1] >= log_p and len(levels) <= MAX_STEPS:
            estimate = tail(levels[-1] + rise, len(levels))
            if estimate is None or estimate.relative_error > TRUSTED_ERROR:
                break
            fall = max(logs[-1] - estimate.log_p, 1e-6)
            levels.append(levels[-1] + rise)
            logs.append(logs[-1] - fall)
            rise *= min(_LOG_P_STEP / fall, math.e)
        return replace(self, levels=levels, log_p=logs)

    def rate(
        self, observed: FloatArray, false_alarm: float, right: BoolArray | bool = True
    ) -> tuple[float, float]:
        """The share with p ≤ `false_alarm` that are `right`, and its error with the threshold's."""
        slack = math.sqrt(false_alarm * (1 - false_alarm) / len(self.statistics))
        if self.levels and math.log(false_alarm) < self.log_p[0]:
            slack = TARGET_ERROR * false_alarm
        p, levels = self.p(observed), false_alarm + slack * np.array([[-1], [0], [1]])
        low, rate, high = np.mean(right & (p <= levels), axis=1).tolist()
        variance = max(rate * (1 - rate), 1 / len(p)) / len(p)
        return rate, math.hypot(math.sqrt(variance), (high - low) / 2)

    @cached_property
    def _sorted(self) -> FloatArray:
        return np.sort(np.where(np.isnan(self.statistics), np.inf, self.statistics))


def half_strength(
    strengths: Sequence[float], rates: FloatArray, errors: FloatArray, toys: int
) -> tuple[float, float]:
    """Where the rate first passes 1/2, and its error. The rate's probit is close to linear."""
    if not (reached := np.flatnonzero(rates[1:] >= 0.5)).size:
        return math.inf, math.inf
    pair = slice(reached[0], reached[0] + 2)
    probits = ndtri(np.clip(rates[pair], 0.5 / toys, 1 - 0.5 / toys))
    errors = errors[pair] * math.sqrt(2 * math.pi) * np.exp(probits**2 / 2)
    (low, high), rise = strengths[pair], max(probits[1] - probits[0], 1e-3)
    part = float(np.clip(-probits[0] / rise, 0, 1))
    error = math.hypot(*(errors * [1 - part, part])) / rise
    return low + part * (high - low), float(min(error, 1) * (high - low))
