"""Tail probabilities too small to count, by importance sampling.

Toys are drawn with a signal in them, so that about half exceed the data, and each is weighted by
its likelihood under the background over its likelihood under the whole mixture of signals.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
from scipy import special

from bumpscope.arrays import FloatArray
from bumpscope.toys.engine import run_blocks
from bumpscope.toys.seeds import child_seed
from bumpscope.toys.tally import reaches

Statistic = Callable[[FloatArray], FloatArray]

TARGET_ERROR = 0.08
# Beyond this relative error a few weights carry the sum, and the error itself is in doubt.
TRUSTED_ERROR = 0.25
MAX_TOYS = 40_000
_FIRST_TOYS = 1024
BLOCK = 256


class Proposal(Protocol):
    def draw(self, generator: np.random.Generator, toys: int) -> tuple[FloatArray, FloatArray]:
        """Events, (toys, bins), and the logarithm of each toy's weight."""


@dataclass(frozen=True)
class TailEstimate:
    log_p: float
    relative_error: float
    toys: int


def weighted_toys(
    statistic: Statistic, proposal: Proposal, toys: int, seed: int, executor: Executor | None
) -> FloatArray:
    """Two rows: the statistic of each toy, and the logarithm of its weight."""
    work = partial(_weighted_block, statistic, proposal)
    return np.hstack(list(run_blocks(work, toys, block=BLOCK, rng=seed, executor=executor)))


def tail_probability(
    statistic: Statistic,
    proposal: Proposal,
    level: float,
    seed: int,
    executor: Executor | None,
    max_toys: int = MAX_TOYS,
) -> TailEstimate:
    """P(statistic ≥ level), from as many toys as `TARGET_ERROR` takes, up to `max_toys`."""
    sample, wanted = np.empty((2, 0)), min(_FIRST_TOYS, max_toys)
    while True:
        done = sample.shape[1]
        more = weighted_toys(statistic, proposal, wanted - done, child_seed(seed, done), executor)
        sample = np.hstack([sample, more])
        estimate = estimate_from(sample, level)
        at_best = estimate.relative_error * math.sqrt(wanted / max_toys)
        is_hopeless = wanted >= max_toys / 10 and at_best > TRUSTED_ERROR
        if estimate.relative_error <= TARGET_ERROR or wanted >= max_toys or is_hopeless:
            return estimate
        growth = min(1.15 * (estimate.relative_error / TARGET_ERROR) ** 2, 4)
        wanted = min(math.ceil(wanted * growth / BLOCK) * BLOCK, max_toys)


def estimate_from(sample: FloatArray, level: float) -> TailEstimate:
    statistics, log_weights = sample
    toys, log_weights = len(statistics), log_weights[reaches(statistics, level)]
    if not len(log_weights):
        return TailEstimate(-math.inf, math.inf, toys)
    log_sum = special.logsumexp(log_weights)
    variance = np.sum(np.exp(2 * (log_weights - log_sum))) - 1 / toys
    return TailEstimate(min(float(log_sum) - math.log(toys), 0), math.sqrt(max(variance, 0)), toys)


def _weighted_block(
    statistic: Statistic, proposal: Proposal, generator: np.random.Generator, toys: int
) -> FloatArray:
    values, log_weights = proposal.draw(generator, toys)
    return np.array([statistic(values), log_weights])
