"""A Gaussian process with fixed kernels, fitted to Poisson counts by Laplace's approximation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.quadrature import Quadrature
from bumpscope.kernels import Covariance
from bumpscope.likelihood.basis import Basis
from bumpscope.likelihood.poisson import Likelihood

# A mode is dropped if the data's information about it is below this share of its prior's.
_NEGLIGIBLE = 1e-3
# Modes are judged as if each bin held at least this, since a toy may put an event anywhere.
_FLOOR_ENTRIES = 0.02
_DEAD_OFFSET = -200.0


@dataclass(frozen=True, eq=False)
class Process:
    """Counts whose log density is `level` plus a Gaussian process.

    Bins where `inverse_weights` is 0 are not fitted, and bins outside `live` hold no events.
    """

    quadrature: Quadrature
    values: FloatArray
    weights: FloatArray
    inverse_weights: FloatArray
    live: np.ndarray
    level: float

    def rough_log_density(self) -> FloatArray:
        """The data themselves, interpolated to the quadrature's points: (bins, points)."""
        used, positions = self.inverse_weights > 0, self.quadrature.positions
        density = (self.values + self.weights / 2) / np.diff(self.quadrature.edges)
        return np.interp(positions, positions[used].mean(1), np.log(density[used])) - self.level

    def tangent(self, log_density: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The offset and shares of `Quadrature.tangent`, and the expected events."""
        offset, shares = self.quadrature.tangent(log_density)
        offset = np.where(self.live, offset + self.level, _DEAD_OFFSET)
        shares *= self.live[:, None]
        return offset, shares, np.exp(np.clip(offset + np.vecdot(shares, log_density), -200, 200))

    def basis(
        self, kernels: Sequence[Covariance], scale: float, log_density: FloatArray
    ) -> tuple[Basis, FloatArray]:
        """The leading modes of `scale` × Σ kernels near `log_density`, per bin and per point."""
        offset, shares, expected = self.tangent(log_density)
        factor = np.sqrt(scale) * np.dstack([self.quadrature.factor(each) for each in kernels])
        averaged = np.einsum("bp,bpr->br", shares, factor)
        whitened = np.sqrt(expected / self.weights + _FLOOR_ENTRIES)[:, None] * averaged
        _, sizes, axes = np.linalg.svd(np.linalg.qr(whitened, mode="r"), full_matrices=False)
        kept = axes[sizes**2 > _NEGLIGIBLE].T
        return Basis(offset, averaged @ kept, np.ones(kept.shape[1])), factor @ kept

    def fit(
        self, kernels: Sequence[Covariance], scale: float, log_density: FloatArray
    ) -> tuple[Likelihood, FloatArray]:
        """The likelihood at its maximum, and the log density, starting from a guess at it."""
        for _ in range(5):
            basis, modes = self.basis(kernels, scale, log_density)
            likelihood = Likelihood(basis, self.inverse_weights, self.values)
            log_density = modes @ likelihood.coefficients
            # The integrals were expanded about the last guess: see if they have moved.
            slip = self.tangent(log_density)[2] - likelihood.background
            if slip**2 / likelihood.background @ self.inverse_weights < 1e-3:
                break
        return likelihood, log_density
