"""A quantile that changes slowly with the mass."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre
from scipy.optimize import minimize
from scipy.special import chdtrc, expit

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.features.inputs.labels import as_counts
from bumpscope.features.inputs.thinning import fixed_generator

# A cubic cannot follow a peak, so it neither makes one nor hides one.
CUBIC, HIGHEST_DEGREE = 3, 7
# The prior on each Legendre coefficient, in spreads of the values. It steadies a sparse tail.
_PRIOR = np.array([np.inf, 10, 0.5, 0.2, 0.2, 0.2, 0.2, 0.2])
# The degree rises only where the share that passes departs from flat with a p-value below this.
_UNEVEN_P = 0.001
# The kink of the loss is rounded over this share of the residuals' spread.
_ROUNDING = 0.05
_MOST_EVENTS = 60_000


@dataclass(frozen=True, eq=False)
class MassTrend:
    """A polynomial in ln m over the masses in `span`."""

    span: tuple[float, float]
    coefficients: FloatArray

    def __call__(self, mass: FloatArray) -> FloatArray:
        return np.asarray(legendre.legval(_position(mass, self.span), self.coefficients), float)


def quantile_trend(
    mass: FloatArray,
    values: FloatArray,
    weights: FloatArray,
    span: tuple[float, float],
    above: float = 0.5,
    most: int = CUBIC,
) -> MassTrend:
    """The curve that a share `above` of the weight exceeds at each mass: quantile regression.

    It is a cubic, unless only a higher degree, up to `most`, keeps that share even.
    """
    position, values, weights = _thinned(_position(mass, span), values, weights, above)
    design = np.asarray(legendre.legvander(position, most), float)
    start = np.zeros(most + 1)
    tamed = np.clip(values, *np.quantile(values, [0.001, 0.999]))
    start[:2] = np.linalg.lstsq(design[:, :2], tamed)[0]
    low, high, offset = np.quantile(values - design @ start, [0.16, 0.84, 1 - above])
    start[0] += offset
    spread = (high - low) / 2 or 1.0
    residuals = (values - design @ start) / spread
    weights = as_counts(weights)
    for degree in range(CUBIC, most + 1):
        used = design[:, : degree + 1]
        step = _least_loss(used, residuals, weights, above)
        if degree == most or _is_even(design, degree, residuals > used @ step, weights, above):
            break
    return MassTrend(span, start[: degree + 1] + spread * step)


def _is_even(
    design: FloatArray, degree: int, passing: BoolArray, weights: FloatArray, above: float
) -> bool:
    """The score test for the terms beyond `degree`."""
    scores = np.linalg.qr(design * weights[:, None])[0][:, degree + 1 :].T @ (passing - above)
    return bool(chdtrc(len(scores), scores @ scores / (above * (1 - above))) > _UNEVEN_P)


def _least_loss(
    design: FloatArray, values: FloatArray, weights: FloatArray, above: float
) -> FloatArray:
    """The coefficients that minimise the pinball loss with the prior."""
    # The loss is about half of a log likelihood.
    precision = _PRIOR[: design.shape[1]] ** -2 / 2

    def loss(coefficients: FloatArray) -> tuple[float, FloatArray]:
        curve = design @ coefficients
        excess = (values - curve) / _ROUNDING
        rounded = np.maximum(excess, 0) + np.log1p(np.exp(-np.abs(excess).clip(max=50)))
        total = weights @ (_ROUNDING * rounded + above * curve) + precision @ coefficients**2 / 2
        return total, (weights * (above - expit(excess))) @ design + precision * coefficients

    def curvature(coefficients: FloatArray) -> FloatArray:
        passing = expit((values - design @ coefficients) / _ROUNDING)
        density = weights * passing * (1 - passing) / _ROUNDING
        return design.T * density @ design + np.diag(precision)

    start, options = np.zeros(design.shape[1]), {"gtol": 0.01, "maxiter": 100}
    return minimize(loss, start, method="trust-exact", jac=True, hess=curvature, options=options).x


def _position(mass: FloatArray, span: tuple[float, float]) -> FloatArray:
    return 2 * np.log(mass / span[0]) / np.log(span[1] / span[0]) - 1


def _thinned(
    position: FloatArray, values: FloatArray, weights: FloatArray, above: float
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Fewer events where they abound, and all of those in a sparse tail."""
    bins = np.clip((position + 1) * 10, 0, 19).astype(int)
    most = _MOST_EVENTS / 20 / min(4 * above, 1)
    chance = np.minimum(most / np.bincount(bins)[bins], 1)
    kept = fixed_generator().random(len(bins)) < chance
    return position[kept], values[kept], (weights / chance)[kept]
