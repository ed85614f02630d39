"""The global p-value of a statistic: by counting toys, and in the far tail by weighting them."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import astuple, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.poisson import p_from_log_p, z_from_log_p
from bumpscope.summary import LEAST_P, with_error
from bumpscope.toys.engine import run_blocks
from bumpscope.toys.far_tail import (
    TRUSTED_ERROR,
    Statistic,
    TailEstimate,
    tail_probability,
)
from bumpscope.toys.mixture import DenseTilts, Directions, Mixture
from bumpscope.toys.seeds import Seed, child_seed, seed_of
from bumpscope.toys.source import ToySource
from bumpscope.toys.tally import Tally

#: Draws so many toys, and gives (statistics, toys).
Sample = Callable[[np.random.Generator, int], FloatArray]

_BOUND_CONFIDENCE = 0.95
ENOUGH_EXCEEDING = 100
# Further out, sampling takes many toys to improve on the union bound by half a sigma.
_FURTHEST_SAMPLED = 9.5


@dataclass(frozen=True, eq=False)
class Significance:
    """A global p-value, its standard `error` and its one-sided significance `z`.

    `p` is never 0, and `log_p` goes on where it would underflow. If `is_bound`, the true p-value is
    smaller and the true `z` larger. `method` is "toys", "importance sampling" or "union bound".
    `exceeding` of the `toys` background-only toys reached the data, and `edges` and `counts` are
    the histogram of their statistic. `tail_toys` more were drawn for importance sampling.
    """

    p: float
    log_p: float
    error: float
    z: float
    method: str
    is_bound: bool
    toys: int
    exceeding: int
    tail_toys: int
    edges: FloatArray
    counts: IntArray

    @classmethod
    def counted(cls, tally: Tally) -> Significance:
        """The data count as one more toy, so that p is valid for any number of toys."""
        toys, is_bound = tally.toys, tally.exceeding == 0
        p = (tally.exceeding + 1) / (toys + 1)
        error = math.sqrt(p * max(1 - p, 1 / (toys + 1)) / toys)
        if is_bound:
            p = -math.expm1(math.log(1 - _BOUND_CONFIDENCE) / toys)
        z = float(z_from_log_p(math.log(min(p, 1 - 0.5 / (toys + 1)))))
        found = p, math.log(p), error, z, "toys", is_bound
        return cls(*found, toys, tally.exceeding, 0, tally.edges, tally.counts)

    @property
    def figures(self) -> dict[str, Any]:
        """The fields of a result that has this significance."""
        own = {"global_p": self.p, "global_p_error": self.error, "global_z": self.z}
        return own | {"significance": self}

    @property
    def needs_far_tail(self) -> bool:
        """Whether too few toys reached the data: under 1% of them, and under a hundred."""
        return self.exceeding < min(ENOUGH_EXCEEDING, self.toys / 100)

    @property
    def is_unresolved(self) -> bool:
        """Whether all that is known is that no plain toy reached the data."""
        return self.is_bound and self.method == "toys"

    def refined(self, estimate: TailEstimate, *, is_bound: bool = False) -> Significance:
        """With the outcome of importance sampling, where that is sound and the more precise."""
        counted_error = 1 / math.sqrt(max(self.exceeding, 1))
        spent = replace(self, tail_toys=self.tail_toys + estimate.toys)
        if estimate.relative_error > min(TRUSTED_ERROR, counted_error):
            return spent
        if is_bound and (not self.is_bound or estimate.log_p > self.log_p):
            return spent
        log_p = estimate.log_p + (math.log1p(2 * estimate.relative_error) if is_bound else 0)
        error = p_from_log_p(log_p) * estimate.relative_error
        return spent.with_log_p(log_p, error=error, method="importance sampling", is_bound=is_bound)

    def bounded(self, log_p: float) -> Significance:
        """With a union bound, where nothing better is known."""
        if not (self.is_unresolved and log_p < self.log_p):
            return self
        return self.with_log_p(log_p, error=p_from_log_p(log_p), method="union bound")

    def with_log_p(self, log_p: float, **others: Any) -> Significance:
        """With another p-value, and any `others` of its fields."""
        z = float(z_from_log_p(min(log_p, -1e-9)))
        return replace(self, p=p_from_log_p(log_p), log_p=log_p, z=z, **others)

    def describe_p(self) -> str:
        """Such as "0.63 ± 0.0048" or "< 3e-31"."""
        if self.is_bound or self.log_p < math.log(LEAST_P):
            return f"< {max(self.p, LEAST_P):.2g}"
        return with_error(self.p, self.error)

    def state_p(self) -> str:
        """Such as "p = 0.63 ± 0.0048" or "p < 3e-31"."""
        value = self.describe_p()
        return f"p {value}" if value.startswith("<") else f"p = {value}"

    def describe_z(self) -> str:
        """A p-value of a half or more has no significance."""
        return f"{'> ' if self.is_bound else ''}{self.z:.2f}σ" if self.z > 0 else "0σ"

    def describe_method(self) -> str:
        counted = f"{self.exceeding:,} of {self.toys:,} toys reach the data"
        if self.method == "importance sampling":
            return f"importance sampling with {self.tail_toys:,} toys; {counted}"
        return counted if self.method == "toys" else f"{self.method}; {counted}"


def global_p(
    statistic: Statistic,
    source: ToySource,
    observed: float,
    *,
    toys: int,
    rng: Seed,
    executor: Executor | None = None,
    directions: Callable[[], Directions] | None = None,
    block: int = 500,
) -> Significance:
    """The probability that the background gives a statistic of at least `observed`.

    `statistic` is picklable and maps events, (toys, bins), to (toys,); larger is more extreme.
    When too few toys reach `observed`, `directions()` is called and importance sampling goes on.
    It gives, for each way in which the statistic can reach `observed`, the
    likeliest change in the expected events that does so. For a statistic that is linear in the
    events, a·n, that change is proportional to a × variance. For an enormous excess, or where the
    weights are too uneven to trust, the result is the union bound over those hypotheses.
    """
    seed = seed_of(rng)
    sample = partial(_sampled, statistic, source)
    (found,) = count_toys(sample, [observed], toys, block, seed, executor)
    if directions is None or not found.needs_far_tail or not len((aims := directions()).shifts):
        return found
    tilts, spreads = DenseTilts.along(source, aims.shifts), [1] if aims.credit else [1, 3]
    proposal = replace(Mixture.of(tilts, 1 / aims.counts, spreads), credit=aims.credit)
    if 2 * tilts.divergences.min() <= _FURTHEST_SAMPLED**2:
        estimate = tail_probability(statistic, proposal, observed, child_seed(seed, 0), executor)
        found = found.refined(estimate)
    # The sum of the Chernoff bounds on reaching each hypothesis.
    return found.bounded(float(special.logsumexp(np.log(aims.counts) - tilts.divergences)))


def count_toys(
    sample: Sample,
    observed: Sequence[float],
    toys: int,
    block: int,
    rng: Seed,
    executor: Executor | None,
) -> list[Significance]:
    """Plain toys for several statistics at once."""
    work = partial(_tallied, sample, tuple(observed))
    totals: list[Tally] = []
    for outcome in run_blocks(work, toys, block=block, rng=rng, executor=executor):
        tallies = [Tally(*fields) for fields in outcome]
        totals = list(map(operator.add, totals, tallies)) if totals else tallies
    return [Significance.counted(total) for total in totals]


def _sampled(
    statistic: Statistic, source: ToySource, generator: np.random.Generator, toys: int
) -> FloatArray:
    return np.asarray(statistic(source.draw(generator, toys)), float)[None]


def _tallied(
    sample: Sample, observed: Sequence[float], generator: np.random.Generator, toys: int
) -> list[tuple[Any, ...]]:
    return [astuple(tally) for tally in map(Tally.of, sample(generator, toys), observed)]
