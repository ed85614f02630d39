"""One fitted form of the model, and what its linearised likelihood says of further components."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.gp.bins import Bins
from bumpscope.background.gp.components import Components
from bumpscope.background.gp.laplace import Point


@dataclass(frozen=True, eq=False)
class Candidate:
    """The fit `point` of the kernel with the number `kernel`, and of some parts, to `bins`.

    `evidence` is the logarithm of its evidence times its prior. Its peaks' `head_start` joins that
    in its `score`, by which candidates are chosen, and the linearised likelihood would `promise`
    some more. `spread` `spread`ᵀ is the covariance of the coefficients. `zs` has each peak's
    significance, and `needs` the evidence that would be lost without each part.
    """

    bins: Bins
    kernel: int
    point: Point
    evidence: float
    head_start: float
    promise: float
    spread: FloatArray
    zs: FloatArray
    needs: FloatArray

    @property
    def parts(self) -> Components:
        return self.point.parts

    @property
    def score(self) -> float:
        return self.evidence + self.head_start

    @property
    def predicted_score(self) -> float:
        return self.score + self.promise

    @cached_property
    def hat(self) -> FloatArray:
        """The fit takes up `hat` `hat`ᵀ of any change of the data, in standard deviations."""
        return self.point.jacobian.T @ self.spread

    @cached_property
    def per_log(self) -> FloatArray:
        """What turns a change of the background's logarithm into standard deviations."""
        return self.point.whitening * self.point.background

    @cached_property
    def per_event(self) -> FloatArray:
        """The same for events. Counts stand in for a far fit, and no bin is quite empty."""
        root = self.point.whitening * self.point.expected / self.point.shrinking
        return root * self.point.shrinking / ((root**2 + 0.2) * self.bins.weights)

    def log_density(self, *absorbed: int) -> FloatArray:
        """Of the background, once it has taken in the events of any peaks among these parts."""
        point = self.point
        if not (peaks := [index for index in absorbed if index < len(point.events)]):
            return point.log_density
        shares = np.maximum(point.events[peaks].sum(axis=0) / point.background, -0.9)
        return (point.log_density.reshape(-1, len(shares)) + np.log1p(shares)).ravel()


def best_of(*candidates: Candidate) -> Candidate:
    return max(candidates, key=lambda each: each.score)
