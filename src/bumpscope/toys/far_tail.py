"""Tail probabilities too small to count, by importance sampling.

Toys are drawn with a signal in them, so that about half exceed the data, and each is weighted by
its likelihood under the background over its likelihood under the whole mixture of signals.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np
from scipy import special

from bumpscope.arrays import MEMORY_ELEMENTS, FloatArray, batches
from bumpscope.toys.engine import run_blocks
from bumpscope.toys.mixture import Mixture
from bumpscope.toys.seeds import child_seed
from bumpscope.toys.tally import reaches

Statistic = Callable[[FloatArray], FloatArray]

TARGET_ERROR = 0.08
# Beyond this relative error a few weights carry the sum, and the error itself is in doubt.
TRUSTED_ERROR = 0.25
_BLOCK = 256
# Long spectra make dear toys, so their number is limited by toys × bins, within these bounds.
_MOST_ELEMENTS, _MOST_TOYS = 8_000_000, (10_000, 40_000)
_FIRST_TOYS, _PILOT_TOYS, _PILOT_ROUNDS = 4 * _BLOCK, 2 * _BLOCK, 4


class Proposal(Protocol):
    """A `Mixture`, or a product of those of several channels."""

    def __len__(self) -> int: ...

    def draw(self, generator: np.random.Generator, toys: int) -> FloatArray: ...

    def log_weights(self, values: FloatArray) -> FloatArray: ...


@dataclass(frozen=True)
class TailEstimate:
    log_p: float
    relative_error: float
    toys: int

    @classmethod
    def of(cls, log_weights: FloatArray, toys: int) -> TailEstimate:
        """From the weights of those of the `toys` that reach the level."""
        if not len(log_weights):
            return cls(-math.inf, math.inf, toys)
        log_sum = special.logsumexp(log_weights)
        variance = np.sum(np.exp(2 * (log_weights - log_sum))) - 1 / toys
        return cls(min(float(log_sum) - math.log(toys), 0), math.sqrt(max(variance, 0)), toys)


def tail_probability(
    statistic: Statistic, proposal: Proposal, level: float, seed: int, executor: Executor | None
) -> TailEstimate:
    """P(statistic ≥ level), from as many toys as `TARGET_ERROR` takes, up to a limit."""
    if isinstance(proposal, Mixture) and not proposal.credit:
        proposal = _adapted(statistic, proposal, level, child_seed(seed, 1), executor)
    work = partial(_log_weights, statistic, proposal, level)
    most = int(np.clip(_MOST_ELEMENTS // len(proposal), *_MOST_TOYS))
    log_weights, done, wanted = np.empty(0), 0, _FIRST_TOYS
    while True:
        rng = child_seed(seed, done)
        more = run_blocks(work, wanted - done, block=_BLOCK, rng=rng, executor=executor)
        log_weights, done = np.hstack([log_weights, *more]), wanted
        estimate = TailEstimate.of(log_weights, done)
        at_best = estimate.relative_error * math.sqrt(done / most)
        is_hopeless = done >= most / 10 and at_best > TRUSTED_ERROR
        if estimate.relative_error <= TARGET_ERROR or done >= most or is_hopeless:
            return estimate
        growth = min(1.15 * (estimate.relative_error / TARGET_ERROR) ** 2, 4)
        wanted = min(math.ceil(done * growth / _BLOCK) * _BLOCK, most)


def _adapted(
    statistic: Statistic, first: Mixture, level: float, seed: int, executor: Executor | None
) -> Mixture:
    """Pilot runs move toys to the tilts that turn out to carry the p-value."""
    mixture, origins = first, np.full(len(first.shares), -np.inf)
    for attempt in range(_PILOT_ROUNDS):
        work, rng = partial(_pilot, statistic, mixture, level), child_seed(seed, attempt)
        blocks = run_blocks(work, _PILOT_TOYS, block=_BLOCK, rng=rng, executor=executor)
        log_weights, more = zip(*blocks, strict=True)
        if TailEstimate.of(np.hstack(log_weights), _PILOT_TOYS).relative_error < TRUSTED_ERROR:
            break
        origins = special.logsumexp([origins, *more], axis=0)
        mixture = first.towards(origins)
    return mixture


def _reaching(
    statistic: Statistic, proposal: Proposal, level: float, rng: np.random.Generator, toys: int
) -> Iterator[tuple[FloatArray, FloatArray]]:
    """The toys that reach the level and the logarithms of their weights, a batch at a time."""
    for rows in batches(np.arange(toys), len(proposal), MEMORY_ELEMENTS):
        values = proposal.draw(rng, len(rows))
        if len(values := values[reaches(statistic(values), level)]):
            yield values, proposal.log_weights(values)


def _log_weights(*arguments: Any) -> FloatArray:
    return np.hstack([np.empty(0), *(log_weights for _, log_weights in _reaching(*arguments))])


def _pilot(statistic: Statistic, mixture: Mixture, *rest: Any) -> tuple[FloatArray, FloatArray]:
    """`_log_weights`, and the logarithm of the weight that came from each tilt."""
    log_weights, origins = np.empty(0), np.full(len(mixture.shares), -np.inf)
    for values, own in _reaching(statistic, mixture, *rest):
        shares = mixture.origins(values, special.softmax(own)) + 1e-300
        origins = np.logaddexp(origins, np.log(shares) + special.logsumexp(own))
        log_weights = np.append(log_weights, own)
    return log_weights, origins
