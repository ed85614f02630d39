"""Line shapes given by a formula."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass
from numbers import Real

import numpy as np
from scipy.special import ndtr

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.signals.signal import Signal

_FWHM = math.sqrt(8 * math.log(2))
# A Cauchy variable is a normal one over |Y|, with Y normal. The trapezoid rule in ln Y then gives
# the Voigt distribution function to 1e-5.
_MIXTURE_NODES = np.exp(np.arange(-13, 1.7, 0.4))
_MIXTURE_WEIGHTS = _MIXTURE_NODES * np.exp(-(_MIXTURE_NODES**2) / 2)
_MIXTURE_WEIGHTS /= _MIXTURE_WEIGHTS.sum()


@dataclass(frozen=True)
class LineShape(Signal):
    """A peak at `mass`, whose Gaussian part has sigma = `width` × `mass`."""

    mass: float
    width: float

    def __post_init__(self) -> None:
        self._check("mass", 0, math.inf, "a number above 0")
        self._check("width", 0, 0.5, "sigma / mass, above 0 and at most 0.5")

    def in_bins(
        self,
        edges: FloatArray,
        scale: FloatArray | float = 1.0,
        resolution: FloatArray | float = 1.0,
    ) -> FloatArray:
        distance = np.asarray(edges, float) / (scale * self.mass) - 1
        return np.maximum(np.diff(self._below(distance, self.width * resolution)), 0)

    def locate(self, edges: FloatArray) -> tuple[float, float]:
        return self.mass, self.width

    @abstractmethod
    def _below(self, distance: FloatArray, sigma: FloatArray | float) -> FloatArray:
        """The distribution function, with both arguments in units of the mass."""

    def _check(self, name: str, above: float, most: float, meaning: str) -> None:
        value = getattr(self, name)
        if not (isinstance(value, Real) and math.isfinite(value) and above < float(value) <= most):
            raise InputError(f"a signal's {name} must be {meaning}; got {value!r}")
        object.__setattr__(self, name, float(value))


@dataclass(frozen=True)
class Gaussian(LineShape):
    """A Gaussian of mean `mass` and sigma = `width` × `mass`."""

    def _below(self, distance: FloatArray, sigma: FloatArray | float) -> FloatArray:
        return ndtr(distance / sigma)


@dataclass(frozen=True)
class CrystalBall(LineShape):
    """A Gaussian core that turns into a tail of power `n` at `alpha` sigmas below the mass.

    With `alpha_high` and `n_high` it has a second tail above the mass. With `alpha=None` it has
    that one alone.
    """

    alpha: float | None = 1.5
    n: float = 5.0
    alpha_high: float | None = None
    n_high: float = 5.0

    def __post_init__(self) -> None:
        super().__post_init__()
        for alpha, power in (("alpha", "n"), ("alpha_high", "n_high")):
            if getattr(self, alpha) is not None:
                self._check(alpha, 0, math.inf, "a number of sigmas above 0")
            self._check(power, 1, math.inf, "above 1, or its tail holds infinitely many events")

    def _below(self, distance: FloatArray, sigma: FloatArray | float) -> FloatArray:
        t, peak = distance / sigma, np.zeros(())
        low, high = (self.alpha, self.n), (self.alpha_high, self.n_high)
        total = _beyond(peak, *low) + _beyond(peak, *high)
        size = np.abs(t)
        return np.where(t < 0, _beyond(size, *low), total - _beyond(size, *high)) / total


@dataclass(frozen=True)
class Voigt(LineShape):
    """A Breit-Wigner of full width `natural_width` × `mass`, smeared by a Gaussian."""

    natural_width: float

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("natural_width", 0, 1, "Γ / mass, above 0 and at most 1")

    def locate(self, edges: FloatArray) -> tuple[float, float]:
        # Olivero and Longbothum's formula for the full width at half maximum.
        gamma = self.natural_width
        full = 0.5346 * gamma + math.sqrt(0.2166 * gamma**2 + (_FWHM * self.width) ** 2)
        return self.mass, full / _FWHM

    def _below(self, distance: FloatArray, sigma: FloatArray | float) -> FloatArray:
        sigmas = np.hypot(np.expand_dims(sigma, -1), self.natural_width / 2 / _MIXTURE_NODES)
        return ndtr(distance[..., None] / sigmas) @ _MIXTURE_WEIGHTS


def _beyond(t: FloatArray, alpha: float | None, n: float) -> FloatArray:
    """The area of one side of a Crystal Ball of height 1, beyond `t` ≥ 0 sigmas."""
    if alpha is None:
        return math.sqrt(2 * math.pi) * ndtr(-t)
    core = math.sqrt(2 * math.pi) * (ndtr(-np.minimum(t, alpha)) - ndtr(-alpha))
    fall = np.exp((1 - n) * np.log1p(alpha / n * np.maximum(t - alpha, 0)))
    return core + math.exp(-(alpha**2) / 2) * n / alpha / (n - 1) * fall
