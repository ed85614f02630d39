"""Curves that change slowly with the mass."""

from dataclasses import dataclass, field

import numpy as np
from numpy.polynomial import legendre

from bumpscope.arrays import FloatArray
from bumpscope.features.inputs.labels import as_counts
from bumpscope.pipeline.events.samples import Range

# A cubic cannot follow a peak, so it neither makes one nor hides one.
CUBIC, HIGHEST_DEGREE = 3, 7
# The prior on each Legendre coefficient, in spreads of the values. It steadies a sparse tail.
PRIOR = np.array([20, 10, 0.5, 0.2, 0.2, 0.2, 0.2, 0.2])


@dataclass(frozen=True, eq=False)
class MassTrend:
    """A polynomial in ln m over the masses in `span`, plus a `table` at even steps in ln m."""

    span: Range
    coefficients: FloatArray
    table: FloatArray = field(default_factory=lambda: np.zeros(1))

    def __call__(self, mass: FloatArray) -> FloatArray:
        place = position(mass, self.span)
        listed = np.interp(place, np.linspace(-1, 1, len(self.table)), self.table)
        return legendre.legval(place, self.coefficients) + listed


def position(mass: FloatArray, span: Range) -> FloatArray:
    """ln m, mapped so that the `span` runs from -1 to 1."""
    return 2 * np.log(mass / span[0]) / np.log(span[1] / span[0]) - 1


def median_trend(
    mass: FloatArray, values: FloatArray, weights: FloatArray, span: Range
) -> MassTrend:
    """The cubic of least absolute deviations, by reweighted least squares."""
    design, weights = legendre.legvander(position(mass, span), CUBIC), as_counts(weights)
    # Only the curvature needs a prior, and that is in units of the scatter about the curve.
    precision = np.diag([0, 0, *PRIOR[2 : CUBIC + 1] ** -2])
    curve = np.full(len(values), np.median(values))
    for _ in range(15):
        distances = np.abs(values - curve)
        spread = np.quantile(distances, 0.683) or 1.0
        pulls = design.T * (weights / np.maximum(distances / spread, 0.1))
        coefficients = np.linalg.lstsq(pulls @ design + precision, pulls @ values)[0]
        curve = design @ coefficients
    return MassTrend(span, coefficients)
