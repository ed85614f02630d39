"""A global p-value that stops drawing toys once it is plainly not small."""

from __future__ import annotations

from typing import Any

import numpy as np

from bumpscope.scan.search_statistic import SearchStatistic
from bumpscope.toys.seeds import child_seed
from bumpscope.toys.significance import Significance, global_p
from bumpscope.toys.source import ToySource
from bumpscope.toys.tally import Tally

_FIRST_TOYS, _GROWTH, _ENOUGH_EXCEEDING = 50, 10, 10


def sequential_p(
    statistic: SearchStatistic,
    source: ToySource,
    observed: float,
    *,
    toys: int,
    rng: int,
    block: int,
    **settings: Any,
) -> Significance:
    """`global_p`, unless ten toys reach the data in a round of 50, or 500, or 5,000...

    This is Besag and Clifford's sequential test, in rounds. Stopping leaves (k + 1) / (n + 1)
    valid: a round gives only p-values above those with which it would have gone on.

    The first round gives none below 0.2. Its toys keep the data's choice of background, since
    finding the others that they might pick would take five times as long as the round itself.
    """
    generator, count = np.random.default_rng(child_seed(rng, 100)), _FIRST_TOYS

    def tallied(size: int) -> Tally:
        values = source.draw(generator, size)
        if count > _FIRST_TOYS:
            return Tally.of(statistic(values), observed)
        return Tally.of(statistic.scan().largest(values, statistic.penalties)[0], observed)

    while count < toys:
        first, *rest = (tallied(min(block, count - done)) for done in range(0, count, block))
        if (tally := sum(rest, first)).exceeding >= _ENOUGH_EXCEEDING:
            return Significance.counted(tally)
        count *= _GROWTH
    return global_p(statistic, source, observed, toys=toys, rng=rng, block=block, **settings)
