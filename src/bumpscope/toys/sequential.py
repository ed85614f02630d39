"""A global p-value that stops drawing toys once it is plainly not small."""

from __future__ import annotations

from typing import Any

import numpy as np

from bumpscope.toys.far_tail import Statistic
from bumpscope.toys.seeds import child_seed
from bumpscope.toys.significance import Significance, global_p
from bumpscope.toys.source import ToySource
from bumpscope.toys.tally import Tally

_FIRST_TOYS, _GROWTH, _ENOUGH_EXCEEDING = 50, 10, 10


def sequential_p(
    statistic: Statistic,
    source: ToySource,
    observed: float,
    *,
    toys: int,
    rng: int,
    block: int = 500,
    **settings: Any,
) -> Significance:
    """`global_p`, unless ten of the first 50, 500, 5,000... toys already reach the data.

    This is Besag and Clifford's sequential test, in rounds. Stopping leaves (k + 1) / (n + 1)
    valid: a round gives only p-values above those with which it would have gone on.
    """
    generator, wanted = np.random.default_rng(child_seed(rng, 100)), _FIRST_TOYS
    tally, drawn = None, 0
    while wanted < toys:
        more = Tally.of(statistic(source.draw(generator, min(wanted - drawn, block))), observed)
        tally = tally + more if tally else more
        if (drawn := tally.toys) == wanted:
            if tally.exceeding >= _ENOUGH_EXCEEDING:
                return Significance.counted(tally)
            wanted *= _GROWTH
    return global_p(statistic, source, observed, toys=toys, rng=rng, block=block, **settings)
