"""The far tail of a scan with too many hypotheses to aim at each, from a sample of them.

A toy that reaches the level does so through one winning hypothesis. So the p-value is a sum over
hypotheses, which the sampled ones estimate: a toy counts only if one of them wins, and then for
all that it stands for (Horvitz and Thompson's estimator).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.toys.mixture import Mixture


@dataclass(frozen=True, eq=False)
class SampledDirections:
    """Each of `shifts` (directions, bins) stands for `counts` hypotheses.

    `credit` maps toys to the count of their winner, which is 0 if that is not in the sample.
    """

    shifts: FloatArray
    counts: FloatArray
    credit: Callable[[FloatArray], FloatArray]

    def __len__(self) -> int:
        return len(self.shifts)


@dataclass(frozen=True, eq=False)
class SampledMixture:
    """A proposal whose weights leave out the toys with no `credit`."""

    mixture: Mixture
    credit: Callable[[FloatArray], FloatArray]

    def __len__(self) -> int:
        return len(self.mixture)

    def draw(self, generator: np.random.Generator, toys: int) -> FloatArray:
        return self.mixture.draw(generator, toys)

    def log_weights(self, values: FloatArray) -> FloatArray:
        if not (kept := (counts := self.credit(values)) > 0).any():
            return np.empty(0)
        return self.mixture.log_weights(values[kept]) + np.log(counts[kept])
