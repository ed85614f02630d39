"""A quantile that changes slowly with the mass."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre
from scipy.optimize import minimize
from scipy.special import expit

from bumpscope.arrays import FloatArray

# A cubic cannot follow a peak, so it neither makes one nor hides one.
DEGREE = 3
# The prior on each Legendre coefficient, in spreads of the values. It steadies a sparse tail.
_PRIOR = np.array([np.inf, 10, 0.5, 0.15])
# The kink of the loss is rounded over this share of the residuals' spread.
_ROUNDING = 0.05
_MOST_EVENTS = 100_000


@dataclass(frozen=True, eq=False)
class Trend:
    """A polynomial in ln m over the masses in `span`."""

    span: tuple[float, float]
    coefficients: FloatArray

    def __call__(self, mass: FloatArray) -> FloatArray:
        return legendre.legval(_position(mass, self.span), self.coefficients)


def quantile_trend(
    mass: FloatArray,
    values: FloatArray,
    weights: FloatArray,
    span: tuple[float, float],
    above: float = 0.5,
    degree: int = DEGREE,
) -> Trend:
    """The curve that a share `above` of the weight exceeds at each mass: quantile regression."""
    position, values, weights = _thinned(_position(mass, span), values, weights, above)
    design = legendre.legvander(position, degree)
    start = np.zeros(degree + 1)
    line = slice(2)
    start[line] = np.linalg.lstsq(
        design[:, line], np.clip(values, *np.quantile(values, [1e-3, 0.999]))
    )[0]
    residuals = values - design @ start
    spread = float(np.ptp(np.quantile(residuals, [0.16, 0.84]))) / 2 or 1.0
    start[0] += (offset := np.quantile(residuals, 1 - above))
    residuals = (residuals - offset) / spread
    weights = weights * weights.sum() / np.sum(weights**2)
    precision = _PRIOR[: degree + 1] ** -2 / 2
    scale = np.sqrt(weights.sum())

    def loss(step: FloatArray) -> tuple[float, FloatArray]:
        shift = design @ (step := step / scale)
        excess = (residuals - shift) / _ROUNDING
        total = weights @ (_ROUNDING * np.logaddexp(0, excess) + above * shift)
        slope = (weights * (above - expit(excess))) @ design
        return total + precision @ step**2 / 2, (slope + precision * step) / scale

    step = minimize(loss, np.zeros(degree + 1), jac=True, options={"gtol": 1e-3}).x / scale
    return Trend(span, start + spread * step)


def _position(mass: FloatArray, span: tuple[float, float]) -> FloatArray:
    return 2 * np.log(mass / span[0]) / np.log(span[1] / span[0]) - 1


def _thinned(
    position: FloatArray, values: FloatArray, weights: FloatArray, above: float
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Fewer events where they abound, and all of those in a sparse tail."""
    bins = np.clip((position + 1) * 10, 0, 19).astype(int)
    most = _MOST_EVENTS / 20 / min(4 * above, 1)
    chance = np.minimum(most / np.bincount(bins)[bins], 1)
    kept = np.random.default_rng(0).random(len(bins)) < chance
    return position[kept], values[kept], (weights / chance)[kept]
