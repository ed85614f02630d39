"""Kernels for what happens at an edge of the range."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import log_expit, log_ndtr

from bumpscope.arrays import FloatArray, principal_axes
from bumpscope.errors import check_choice
from bumpscope.kernels.base import TOLERANCE, Covariance

# Gauss-Hermite points for the scatter of a trigger's middle, in widths, and of its log width.
_SHIFTS, _SHIFT_WEIGHTS = np.polynomial.hermite_e.hermegauss(7)
_STRETCHES, _STRETCH_WEIGHTS = np.polynomial.hermite_e.hermegauss(3)
_CURVE_WEIGHTS = np.sqrt(np.outer(_SHIFT_WEIGHTS, _STRETCH_WEIGHTS) / (2 * np.pi))


@dataclass(frozen=True)
class TurnOn(Covariance):
    """An RBF of this `length`, whose `amplitude` falls by e for each `reach` from the low edge."""

    reach: float
    length: float
    amplitude: float = 2.0

    def __call__(self, a: FloatArray, b: FloatArray) -> FloatArray:
        exponent = (a + b) / self.reach + 0.5 * ((a - b) / self.length) ** 2
        return self.amplitude**2 * np.exp(-exponent)


@dataclass(frozen=True)
class Trigger(Covariance):
    """Sums of the logarithms of efficiency curves near a given `curve`, "erf" or "logistic".

    Their middles scatter by 0.7 `width` about `middle`, and their widths by a tenth. A narrower
    scatter gives false peaks on turn-ons of other forms, and a wider one costs sensitivity.
    """

    middle: float
    width: float
    curve: Literal["erf", "logistic"] = "erf"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("curve", self.curve, ("erf", "logistic"))

    def __call__(self, a: FloatArray, b: FloatArray) -> FloatArray:
        return np.vecdot(self._curves(a), self._curves(b))

    def factor(self, positions: FloatArray) -> FloatArray:
        curves = self._curves(positions)
        sizes, axes = principal_axes(curves)
        return curves @ axes[sizes**2 > TOLERANCE * sizes[0] ** 2].T

    def _curves(self, positions: FloatArray) -> FloatArray:
        distance = (np.asarray(positions)[..., None, None] - self.middle) / self.width
        distance = (distance - 0.7 * _SHIFTS[:, None]) * np.exp(0.1 * _STRETCHES)
        logs = log_ndtr(distance) if self.curve == "erf" else log_expit(1.7 * distance)
        return (logs * _CURVE_WEIGHTS).reshape(*logs.shape[:-2], -1)


@dataclass(frozen=True)
class Threshold(Covariance):
    """An RBF in ln(t + gap): about a power of the distance from `gap` below the low edge.

    Its `length` is in that logarithm, over which it changes by about `amplitude`.
    """

    gap: float
    length: float = 6.0
    amplitude: float = 10.0

    def __call__(self, a: FloatArray, b: FloatArray) -> FloatArray:
        distance = np.log((a + self.gap) / (b + self.gap))
        return self.amplitude**2 * np.exp(-0.5 * (distance / self.length) ** 2)


@dataclass(frozen=True)
class Mirrored(Covariance):
    """An edge `kernel` for the high edge, which lies at t = `end`."""

    kernel: Covariance
    end: float

    def __call__(self, a: FloatArray, b: FloatArray) -> FloatArray:
        return self.kernel(np.abs(self.end - a), np.abs(self.end - b))

    def factor(self, positions: FloatArray) -> FloatArray:
        return self.kernel.factor(np.abs(self.end - positions))

    def parameters(self) -> dict[str, float]:
        return {f"Mirrored.{name}": value for name, value in self.kernel.parameters().items()}
