"""What a linearised fit leaves of the data, and how much of that another curve would explain."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.gp.laplace import Point


@dataclass(frozen=True, eq=False)
class Residuals:
    """`left` is in standard deviations: (bins,), or (toys, bins). The fit takes up `hat` `hat`ᵀ.

    `per_log` turns a change of the background's logarithm into standard deviations, and
    `per_event` a number of events.
    """

    left: FloatArray
    hat: FloatArray
    per_log: FloatArray
    per_event: FloatArray

    @staticmethod
    def of(point: Point) -> Residuals:
        # The data stand in for a fit that is far from them, and no bin counts as quite empty.
        seen = (point.whitening**2 + 0.2) * point.design.bins.weights
        return Residuals(
            left=point.linearised - point.solved[0] @ point.jacobian,
            hat=point.jacobian.T @ point.spread,
            per_log=point.whitening * point.background / point.expected,
            per_event=point.whitening / seen,
        )

    def beside(self, signal: FloatArray) -> Residuals:
        """With a free yield of these events in each bin."""
        whitened = signal * self.per_event
        absorbed = self.hat.T @ whitened
        size = np.sqrt(np.maximum(whitened @ whitened - absorbed @ absorbed, 1e-30))
        column = (whitened - self.hat @ absorbed) / size
        left = self.left - np.multiply.outer(self.left @ whitened / size, column)
        return replace(self, left=left, hat=np.column_stack([self.hat, column]))

    def measure(
        self, curves: FloatArray, squares: FloatArray, whitening: FloatArray
    ) -> tuple[FloatArray, ...]:
        """Each curve's best amplitude, its Z, and its information on a known background.

        `squares` are those of `curves`, (curves, bins).
        """
        absorbed = curves @ (self.hat * whitening[:, None])
        whole = squares @ whitening**2
        information = np.maximum(whole - np.vecdot(absorbed, absorbed), 1e-13 * whole) + 1e-100
        overlaps = (self.left * whitening) @ curves.T
        return overlaps / information, overlaps / np.sqrt(information), whole

    def gains(self, columns: FloatArray) -> FloatArray:
        """In log evidence, from adding each set of whitened `columns`, (sets, columns, bins)."""
        absorbed, information = columns @ self.hat, columns @ columns.mT
        ridge = 1 + 1e-12 * information.trace(axis1=1, axis2=2)[:, None, None]
        information += ridge * np.eye(columns.shape[1]) - absorbed @ absorbed.mT
        pulls = columns @ self.left
        fitted = np.linalg.solve(information, pulls[..., None])[..., 0]
        return (np.vecdot(pulls, fitted) - np.linalg.slogdet(information)[1]) / 2
