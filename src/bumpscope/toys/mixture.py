"""A proposal for the far tail: the background plus one of many signals, chosen at random."""

from __future__ import annotations

import copy
from concurrent.futures import Executor
from functools import partial

import numpy as np
from scipy import special

from bumpscope.arrays import FloatArray
from bumpscope.toys.engine import run_blocks
from bumpscope.toys.far_tail import BLOCK, Statistic, estimate_from
from bumpscope.toys.seeds import child_seed
from bumpscope.toys.source import ToySource
from bumpscope.toys.tally import reaches

_SMALLEST_RATIO = 1e-6
_PILOT_TOYS = 512
_PILOT_ROUNDS = 4
# With this error from a pilot, a few thousand toys finish the job.
_GOOD_PILOT = 0.25


class Mixture:
    """Each row of `directions`, (hypotheses, bins), is a change in the expected events."""

    def __init__(self, source: ToySource, directions: FloatArray) -> None:
        self.source = source
        shifted = source.means + directions / source.weights
        self.means = np.maximum(shifted, _SMALLEST_RATIO * source.means) * (source.means > 0)
        self.slopes, self.offsets = source.tilt(self.means)
        divergence = np.vecdot(self.slopes, self.means) - self.offsets
        #: How far the nearest hypothesis lies from the background, in sigma.
        self.nearest = float(np.sqrt(2 * max(divergence.min(), 0)))
        #: The sum of the Chernoff bounds on reaching each hypothesis, as a logarithm.
        self.log_union = float(special.logsumexp(-divergence))
        # Ideally a hypothesis is drawn as often as the background fakes it. Half of the toys are
        # spread more widely, since the likeliest ones may often miss the level.
        self.shares = (special.softmax(-divergence) + special.softmax(-divergence / 3)) / 2

    def draw(self, generator: np.random.Generator, toys: int) -> tuple[FloatArray, FloatArray]:
        return self.draw_with_origins(generator, toys)[:2]

    def draw_with_origins(
        self, generator: np.random.Generator, toys: int
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Also the probability that each toy came from each hypothesis, (toys, hypotheses)."""
        chosen = generator.choice(len(self.shares), toys, p=self.shares)
        counts = self.source.draw_counts(generator, self.means[chosen])
        terms = counts @ self.slopes.T
        terms += np.log(np.maximum(self.shares, 1e-300)) - self.offsets
        top = terms.max(axis=1, keepdims=True)
        terms -= top
        total = np.exp(np.maximum(terms, -300, out=terms), out=terms).sum(axis=1, keepdims=True)
        terms /= total
        return counts * self.source.weights, -(top + np.log(total))[:, 0], terms

    def adapted(
        self, statistic: Statistic, level: float, seed: int, executor: Executor | None
    ) -> Mixture:
        """Pilot runs move toys to the hypotheses that turn out to carry the p-value."""
        mixture = self
        for attempt in range(_PILOT_ROUNDS):
            work, rng = partial(_pilot, statistic, mixture, level), child_seed(seed, attempt)
            blocks = run_blocks(work, _PILOT_TOYS, block=BLOCK, rng=rng, executor=executor)
            samples, log_sums, origins = zip(*blocks, strict=True)
            if estimate_from(np.hstack(samples), level).relative_error < _GOOD_PILOT:
                break
            mixture = copy.copy(mixture)
            # A poor pilot says little, so some toys also go to explore all hypotheses alike.
            parts = [mixture.shares, np.full(len(self.shares), 0.5 / len(self.shares))]
            if np.isfinite(log_sums).any():
                parts.append(special.softmax(log_sums) @ np.array(origins))
            mixture.shares = np.sum(parts, axis=0) / np.sum(parts)
        return mixture


def _pilot(
    statistic: Statistic, mixture: Mixture, level: float, generator: np.random.Generator, toys: int
) -> tuple[FloatArray, float, FloatArray]:
    """The toys, the weight of those that reach the level, and the origins of that weight."""
    values, log_weights, origins = mixture.draw_with_origins(generator, toys)
    sample = np.array([statistic(values), log_weights])
    if not (passed := reaches(sample[0], level)).any():
        return sample, -np.inf, mixture.shares
    log_sum = float(special.logsumexp(log_weights[passed]))
    return sample, log_sum, np.exp(log_weights[passed] - log_sum) @ origins[passed]
