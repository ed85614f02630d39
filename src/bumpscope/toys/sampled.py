"""The far tail of a scan with too many hypotheses to aim at each, from a sample of them.

A toy that reaches the level does so through one winning hypothesis. So the p-value is a sum over
hypotheses, which the sampled ones estimate: a toy counts only if one of them wins, and then for
all that it stands for (Horvitz and Thompson's estimator).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from bumpscope.arrays import FloatArray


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
