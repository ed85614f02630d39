"""The global p-value of a bump hunt as a function of its statistic."""

from __future__ import annotations

import math
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.poisson import log_p_from_z, z_from_log_p
from bumpscope.scan.hunt.hunter import Hunter
from bumpscope.toys.far_tail import TARGET_ERROR, TRUSTED_ERROR
from bumpscope.toys.seeds import child_seed
from bumpscope.toys.significance import count_toys

_LEAST_TOYS = 1000
_LEAST_EXCEEDING = 30
_LOG_P_STEP = 4.0
_MAX_STEPS = 40


@dataclass(frozen=True)
class NullCurve:
    """ln P(statistic ≥ level) at rising `levels`. Between them it is close to a straight line."""

    levels: FloatArray
    log_p: FloatArray

    def z_at(self, statistics: FloatArray) -> FloatArray:
        """From 0 up to that of the last level."""
        return np.maximum(z_from_log_p(np.interp(statistics, self.levels, self.log_p)), 0)

    def statistic_at(self, z: float) -> float:
        return float(np.interp(-log_p_from_z(z), -self.log_p, self.levels))

    def z_error(self, z: float) -> float:
        return TARGET_ERROR / (z + 0.5)


def null_curve(
    hunter: Hunter, z: float, toys: int, seed: int, executor: Executor | None
) -> NullCurve:
    """Out to the significance `z`, or as far as importance sampling is sound."""
    rows = [0.0] * (len(hunter.scanners) + (len(hunter.scanners) > 1))
    toys = max(toys, _LEAST_TOYS)
    plain = count_toys(
        hunter.sample, rows, toys=toys, block=hunter.block, rng=seed, executor=executor
    )[0]
    beyond = np.cumsum(plain.counts[::-1])[::-1]
    known = (beyond >= _LEAST_EXCEEDING) & (plain.counts > 0)
    levels, log_p = list(plain.edges[:-1][known]), list(np.log(beyond[known] / toys))
    rise = _LOG_P_STEP
    for step in range(_MAX_STEPS):
        if log_p[-1] < log_p_from_z(z):
            break
        estimate = hunter.tail(levels[-1] + rise, child_seed(seed, step), executor)
        if estimate is None or estimate.relative_error > TRUSTED_ERROR:
            break
        fall = max(log_p[-1] - estimate.log_p, 1e-6)
        levels.append(levels[-1] + rise)
        log_p.append(log_p[-1] - fall)
        rise *= min(_LOG_P_STEP / fall, math.e)
    return NullCurve(np.array(levels), np.array(log_p))
