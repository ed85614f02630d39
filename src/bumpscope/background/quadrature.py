"""A Gaussian process at points inside the bins, and its integral over each bin."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.kernels import Covariance

# Gauss-Legendre: good to 1e-6 for a density that falls by a factor of 20 within one bin.
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(4)


class Quadrature:
    """Points in each bin, at positions t = ln((m + shift) / (low + shift)) between 0 and `span`.

    `shift` is 0 unless the range starts so near 0, or below it, that ln m would be useless.
    """

    def __init__(self, edges: FloatArray, low: float, high: float, shift: float) -> None:
        self.edges, self.limits = edges, (low, high, shift)
        half = np.diff(edges)[:, None] / 2
        self.positions = self.position(edges[:-1, None] + half * (1 + _NODES))
        self.log_weights = np.log(half * _WEIGHTS)
        self.span = float(self.position(np.array(high)))
        self._factors: dict[Covariance, tuple[FloatArray, FloatArray]] = {}

    def __getstate__(self) -> dict[str, object]:
        """Without its factors, which are quicker to make than to send."""
        return self.__dict__ | {"_factors": {}}

    @staticmethod
    def of(edges: FloatArray, low: float, high: float, shift: float) -> Quadrature:
        """The same object for the same bins, as studies fit them again and again."""
        return _shared(edges.tobytes(), low, high, shift)

    def position(self, masses: FloatArray) -> FloatArray:
        return np.log(self.stretch(np.clip(masses, *self.limits[:2])))

    def stretch(self, masses: FloatArray | float) -> FloatArray:
        """e^t, also outside the limits."""
        low, _, shift = self.limits
        return np.add(masses, shift) / (low + shift)

    def located(self, mass: float, reach: float) -> tuple[float, float]:
        """The place and the scale, as positions, of something with this `reach` in mass."""
        return float(np.log(self.stretch(mass))), reach / (mass + self.limits[2])

    def in_masses(self, place: float, scale: float) -> tuple[float, float]:
        """The inverse of `located`."""
        low, _, shift = self.limits
        shifted = float((low + shift) * np.exp(place))
        return shifted - shift, float(shifted * scale)

    def factor(self, covariance: Covariance) -> tuple[FloatArray, FloatArray]:
        """F, (rank, points × bins), with Fᵀ F the covariance, and each row's greatest square."""
        if covariance not in self._factors:
            factor = covariance.factor(self.positions.T.ravel())
            variances = np.max(factor**2, axis=0, initial=0)
            order = np.argsort(-variances)
            self._factors[covariance] = np.ascontiguousarray(factor.T[order]), variances[order]
        return self._factors[covariance]

    def tangent(self, log_density: FloatArray) -> tuple[FloatArray, FloatArray]:
        """(offset, shares) with ln ∫ exp f = offset + Σ shares × f in each bin.

        It is exact to first order in the difference between f and `log_density` (bins, points).
        """
        terms = log_density + self.log_weights
        shares = np.exp(terms - terms.max(axis=1, keepdims=True))
        total = shares.sum(axis=1)
        shares /= total[:, None]
        return np.log(total) + terms.max(axis=1) - np.vecdot(shares, log_density), shares


@lru_cache(maxsize=4)
def _shared(edges: bytes, low: float, high: float, shift: float) -> Quadrature:
    return Quadrature(np.frombuffer(edges), low, high, shift)
