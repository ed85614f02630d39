"""Kernels for the whole range."""

from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.kernels.base import Covariance


@dataclass(frozen=True)
class Trend(Covariance):
    """A polynomial of this `degree`, whose terms each change by about `amplitude` over `length`."""

    length: float = 1.0
    amplitude: float = 30.0
    degree: int = 2

    @property
    def smoothness(self) -> float:
        return self.length

    def __call__(self, a: FloatArray, b: FloatArray) -> FloatArray:
        product = (2 * a / self.length - 1) * (2 * b / self.length - 1)
        return self.amplitude**2 * np.polyval(np.ones(self.degree + 1), product)


@dataclass(frozen=True)
class RBF(Covariance):
    """A² exp(-d² / 2ℓ²): smooth changes of about `amplitude` over `length`."""

    length: float
    amplitude: float = 1.0

    @property
    def smoothness(self) -> float:
        return self.length

    def __call__(self, a: FloatArray, b: FloatArray) -> FloatArray:
        return self.amplitude**2 * np.exp(-0.5 * ((a - b) / self.length) ** 2)


@dataclass(frozen=True)
class Matern(Covariance):
    """The Matérn kernel of order 5/2, for a background with only two derivatives.

    It changes by about `amplitude` over `length`.
    """

    length: float
    amplitude: float = 1.0

    def __call__(self, a: FloatArray, b: FloatArray) -> FloatArray:
        distance = np.sqrt(5) * np.abs(a - b) / self.length
        return self.amplitude**2 * (1 + distance + distance**2 / 3) * np.exp(-distance)
