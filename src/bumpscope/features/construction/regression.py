"""Logistic regression that heavy tails cannot throw: the log odds are 2 asinh(β·x / 2)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from bumpscope.arrays import FloatArray
from bumpscope.features.inputs.sample import Truth
from bumpscope.features.metrics.roc import cross_entropy

_RIDGE = 1e-7


@dataclass(frozen=True)
class Regression:
    """A fit to `rows`, shape (variables, events), with each event's slope and curvature of loss."""

    rows: FloatArray
    coefficients: FloatArray
    loss: float
    slope: FloatArray
    curvature: FloatArray

    def gains(self, candidates: np.ndarray, squares: np.ndarray) -> FloatArray:
        """The fall in loss that each candidate row promises: Rao's score test, all at once."""
        weighted = self.rows * self.curvature
        products = candidates @ np.vstack([weighted, self.slope]).T.astype(np.float32)
        overlaps, pulls = products[:, :-1].astype(float), products[:, -1]
        whole = squares @ self.curvature.astype(np.float32)
        known = np.sum(overlaps * _solve(weighted @ self.rows.T, overlaps.T).T, axis=1)
        # In single precision, a smaller remainder is rounding: the row is one of the fit's own.
        return pulls**2 / (2 * np.maximum(whole - known, 1e-4 * whole + _RIDGE))


def regress(rows: FloatArray, truth: Truth, start: FloatArray, steps: int = 8) -> Regression:
    """Fisher scoring from `start`, halving any step that would raise the loss."""
    fit = _at(start, rows, truth)
    for _ in range(steps):
        gradient = rows @ fit.slope
        step = _solve((rows * fit.curvature) @ rows.T, gradient)
        if gradient @ step < 1e-6:
            break
        trials = (_at(fit.coefficients - step / 2**halvings, rows, truth) for halvings in range(6))
        better = next((trial for trial in trials if trial.loss < fit.loss), None)
        if better is None:
            break
        fit = better
    return fit


def linear_part(log_odds: np.ndarray) -> np.ndarray:
    """The value of β·x that gives these log odds."""
    return 2 * np.sinh(log_odds / 2)


def _at(coefficients: FloatArray, rows: FloatArray, truth: Truth) -> Regression:
    # Bounded, since an event of negative weight rewards being wrong without limit.
    half = np.clip(coefficients @ rows / 2, -500, 500)
    log_odds, derivative = 2 * np.arcsinh(half), 1 / np.sqrt(1 + half**2)
    chance = expit(log_odds)
    return Regression(
        rows,
        coefficients,
        loss=float(cross_entropy(log_odds, truth.is_signal) @ truth.balanced),
        slope=truth.balanced * (chance - truth.is_signal) * derivative,
        curvature=np.abs(truth.balanced) * chance * (1 - chance) * derivative**2,
    )


def _solve(matrix: FloatArray, right: np.ndarray) -> np.ndarray:
    return np.linalg.solve(matrix + _RIDGE * np.eye(len(matrix)), right)
