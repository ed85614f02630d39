"""Logistic regression that heavy tails cannot throw: the log odds are 2 asinh(β·x / 2)."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.optimize import minimize

from bumpscope.arrays import FloatArray
from bumpscope.features.inputs.sample import Truth

_RIDGE = 1e-7
# Rows are standardised, so at this slope the loss is within about 1e-6 of its least.
_FLAT = 2e-4


@dataclass(frozen=True)
class Regression:
    """A fit to `rows`, shape (variables, events), with each event's slope and curvature of loss."""

    rows: FloatArray
    coefficients: FloatArray
    loss: float
    slope: FloatArray
    curvature: FloatArray

    @property
    def information(self) -> FloatArray:
        """Fisher's, kept positive definite where two rows are alike."""
        return (self.rows * self.curvature) @ self.rows.T + _RIDGE * np.eye(len(self.rows))

    def gains(self, candidates: np.ndarray, squares: np.ndarray) -> FloatArray:
        """The fall in loss that each candidate row promises: Rao's score test, all at once."""
        weighted = self.rows * self.curvature
        products = candidates @ np.vstack([weighted, self.slope]).T.astype(np.float32)
        overlaps, pulls = products[:, :-1].astype(float), products[:, -1]
        whole = squares @ self.curvature.astype(np.float32)
        known = np.sum(overlaps * np.linalg.solve(self.information, overlaps.T).T, axis=1)
        # In single precision, a smaller remainder is rounding: the row is one of the fit's own.
        return pulls**2 / (2 * np.maximum(whole - known, 1e-4 * whole + _RIDGE))


def regress(rows: FloatArray, truth: Truth, start: FloatArray) -> Regression:
    """The coefficients of least loss, by Fisher scoring within a trust region."""

    @lru_cache(maxsize=2)
    def at(*coefficients: float) -> Regression:
        return _at(np.array(coefficients), rows, truth)

    found = minimize(
        lambda point: at(*point).loss,
        start,
        jac=lambda point: rows @ at(*point).slope,
        hess=lambda point: at(*point).information,
        method="dogleg",
        options={"initial_trust_radius": 10, "gtol": _FLAT, "maxiter": 30},
    )
    return at(*found.x)


def linear_part(log_odds: np.ndarray) -> np.ndarray:
    """The value of β·x that gives these log odds."""
    return 2 * np.sinh(log_odds / 2)


def _at(coefficients: FloatArray, rows: FloatArray, truth: Truth) -> Regression:
    # Bounded, since an event of negative weight rewards being wrong without limit.
    half = np.clip(coefficients @ rows / 2, -500, 500)
    # The chance of an event's own class is (1 ± half / √(1 + half²)) / 2.
    derivative, signs = 1 / np.sqrt(1 + half**2), 2.0 * truth.is_signal - 1
    right = (1 + signs * half * derivative) / 2
    return Regression(
        rows,
        coefficients,
        loss=float(-np.log(right) @ truth.balanced),
        slope=truth.balanced * signs * (right - 1) * derivative,
        curvature=np.abs(truth.balanced) * (derivative**2 / 2) ** 2,
    )
