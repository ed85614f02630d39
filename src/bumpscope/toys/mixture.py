"""A proposal for the far tail: the background plus one of many signals, chosen at random."""

from __future__ import annotations

from concurrent.futures import Executor

import numpy as np
from scipy import special

from bumpscope.arrays import FloatArray
from bumpscope.toys.far_tail import Statistic, weighted_toys
from bumpscope.toys.seeds import child_seed
from bumpscope.toys.source import ToySource
from bumpscope.toys.tally import reaches

# A relative error e in a direction multiplies the variance by exp(e² z²). Past this significance
# no direction is known well enough, and the p-value there is given as a bound.
MAX_SIGMA = 12.0
_SMALLEST_RATIO = 0.02
_PILOT_TOYS = 256
_PILOT_ROUNDS = 4


class Mixture:
    """Each row of `directions`, (hypotheses, bins), is a change in the expected events."""

    def __init__(self, source: ToySource, directions: FloatArray) -> None:
        self.source = source
        shifted = source.means + directions / source.weights
        self.means = np.maximum(shifted, _SMALLEST_RATIO * source.means) * (source.means > 0)
        self.slopes, self.offsets = source.tilt(self.means)
        divergence = np.maximum(np.sum(self.slopes * self.means, axis=1) - self.offsets, 0)
        #: How far each hypothesis lies from the background, in sigma.
        self.distances = np.sqrt(2 * divergence)
        # Ideally a hypothesis is drawn as often as the background fakes it. Half of the toys
        # ignore that, in case the distances are off.
        self.shares = (special.softmax(-divergence) + 1 / len(divergence)) / 2

    def draw(self, generator: np.random.Generator, toys: int) -> tuple[FloatArray, FloatArray]:
        chosen = generator.choice(len(self.shares), toys, p=self.shares)
        counts = self.source.draw_counts(generator, self.means[chosen])
        log_ratios = counts @ self.slopes.T + (np.log(self.shares) - self.offsets)
        return counts * self.source.weights, -log_sum_exp(log_ratios)


def log_sum_exp(terms: FloatArray) -> FloatArray:
    """Along the last axis, overwriting `terms`: several times faster than SciPy's."""
    top = terms.max(axis=-1, keepdims=True)
    terms -= top
    return np.log(np.exp(np.maximum(terms, -700, out=terms), out=terms).sum(axis=-1)) + top[..., 0]


def aimed_mixture(
    statistic: Statistic,
    source: ToySource,
    directions: FloatArray,
    observed: float,
    max_sigma: float,
    seed: int,
    executor: Executor | None,
) -> tuple[Mixture, float]:
    """The mixture, scaled so that about half of its toys reach a level, and that level.

    The level is `observed`, unless that lies beyond `max_sigma`.
    """
    mixture = Mixture(source, directions)
    for attempt in range(_PILOT_ROUNDS):
        out_of_reach = np.median(mixture.distances) > max_sigma
        if out_of_reach:
            mixture = _at_distance(source, directions, max_sigma)
        pilot = weighted_toys(statistic, mixture, _PILOT_TOYS, child_seed(seed, attempt), executor)
        if out_of_reach:
            return mixture, min(observed, float(np.median(pilot[0])))
        share = (np.count_nonzero(reaches(pilot[0], observed)) + 0.5) / (_PILOT_TOYS + 1)
        if 0.3 < share < 0.85:
            break
        distance = max(float(np.median(mixture.distances)), 1)
        directions = directions * max(1 - special.ndtri(share) / distance, 0.5)
        mixture = Mixture(source, directions)
    return mixture, observed


def _at_distance(source: ToySource, directions: FloatArray, sigma: float) -> Mixture:
    for _ in range(8):
        mixture = Mixture(source, directions)
        directions = directions * (sigma / np.maximum(mixture.distances, 1))[:, None]
    return mixture
