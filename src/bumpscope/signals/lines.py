"""Line shapes given by a formula."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import ndtr, wofz

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.errors import InputError
from bumpscope.signals.signal import Signal

_FWHM = math.sqrt(8 * math.log(2))
# A Cauchy variable is a normal one over |Y|, with Y normal. The trapezoid rule in ln Y then gives
# the Voigt distribution function to 1e-7.
_MIXTURE_NODES = np.exp(np.arange(-15, 1.8, 0.3))
_MIXTURE_WEIGHTS = _MIXTURE_NODES * np.exp(-(_MIXTURE_NODES**2) / 2)
_MIXTURE_WEIGHTS /= _MIXTURE_WEIGHTS.sum()
#: The greatest sigma / mass of a line.
WIDEST = 0.5
# An interference fades as a Gaussian of this many of its own sigmas, and ends at five times that.
_FADING = 5
# Its density is summed between these distances, in its own sigmas, which crowd about the mass.
_STEPS = np.sinh(np.linspace(-1, 1, 1201) * math.asinh(5 * _FADING))


@dataclass(frozen=True)
class LineShape(Signal):
    """A peak at `mass`, whose Gaussian part has sigma = `width` × `mass`."""

    mass: float
    width: float

    def __post_init__(self) -> None:
        self._check("mass", 0, math.inf, "a number above 0")
        self._check("width", 0, WIDEST, "sigma / mass, above 0 and at most 0.5")

    def in_bins(
        self,
        edges: FloatArray,
        scale: FloatArray | float = 1.0,
        resolution: FloatArray | float = 1.0,
    ) -> FloatArray:
        distance = np.asarray(edges, float) / (scale * self.mass) - 1
        shares = np.diff(self._below(distance, self.width * resolution))
        return shares if isinstance(self, Interference) else np.maximum(shares, 0)

    def locate(self, edges: FloatArray) -> tuple[float, float]:
        return self.mass, self.width

    def in_groups(self, edges: FloatArray, borders: IntArray, *factors: Any) -> FloatArray:
        return self.in_bins(edges[borders], *factors)

    def changed(self, scale: float = 1.0, resolution: float = 1.0) -> LineShape:
        if scale == resolution == 1:
            return self
        return replace(self, mass=self.mass * scale, width=min(self.width * resolution, WIDEST))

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
        return self.mass, _core(self.width, self.natural_width)

    def _below(self, distance: FloatArray, sigma: FloatArray | float) -> FloatArray:
        distance, sigma = np.broadcast_arrays(distance, sigma)
        # Far from the pole, the smearing of the Breit-Wigner's arctangent is a short series.
        z = distance + 0.5j * self.natural_width
        u = (sigma / z) ** 2
        series = u * (1 / 2 + u * (3 / 4 + u * (5 / 2 + u * 105 / 8)))
        below = 1 - (np.angle(z) - series.imag) / math.pi
        near = distance**2 + self.natural_width**2 / 4 < (7 * sigma) ** 2
        sigmas = np.sqrt(sigma[near, None] ** 2 + (self.natural_width / 2 / _MIXTURE_NODES) ** 2)
        below[near] = ndtr(distance[near, None] / sigmas) @ _MIXTURE_WEIGHTS
        return below


@dataclass(frozen=True)
class Interference(LineShape):
    """A Breit-Wigner's interference with the background, smeared by a Gaussian.

    The density is cos(`phase`) times the Voigt peak, plus sin(`phase`) times its dispersive
    partner. So π/2 is a peak below the mass and a dip above it, -π/2 the reverse, and π a dip
    alone. The far tails depend on the process and not on the resonance, so they fade as a Gaussian
    five times as wide as the core. For an exact shape, use a signed `Template`.
    """

    natural_width: float
    phase: float = math.pi / 2

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("natural_width", 0, 1, "Γ / mass, above 0 and at most 1")
        self._check("phase", -6.3, 6.3, "an angle in radians, from -2π to 2π")

    def locate(self, edges: FloatArray) -> tuple[float, float]:
        return self.mass, _core(self.width, self.natural_width)

    def _below(self, distance: FloatArray, sigma: FloatArray | float) -> FloatArray:
        if np.ndim(sigma):
            distances, sigmas = np.broadcast_arrays(distance, sigma)
            rows = (each.reshape(-1, each.shape[-1]) for each in (distances, sigmas))
            below = [self._below(row, own[0]) for row, own in zip(*rows, strict=True)]
            return np.reshape(below, distances.shape)
        points = _STEPS * _core(float(sigma), self.natural_width)
        z = (points + 0.5j * self.natural_width) / (math.sqrt(2) * sigma)
        density = (wofz(z) * np.exp(1j * self.phase - (_STEPS / _FADING) ** 2 / 2)).real
        areas = (density[1:] + density[:-1]) / 2 * np.diff(points)
        return np.interp(distance, points, np.append(0, areas.cumsum()) / np.abs(areas).sum())


def _core(sigma: float, gamma: float) -> float:
    """The sigma of a Gaussian as wide as a Voigt at half height (Olivero and Longbothum)."""
    return (0.5346 * gamma + math.sqrt(0.2166 * gamma**2 + (_FWHM * sigma) ** 2)) / _FWHM


def _beyond(t: FloatArray, alpha: float | None, n: float) -> FloatArray:
    """The area of one side of a Crystal Ball of height 1, beyond `t` ≥ 0 sigmas."""
    if alpha is None:
        return math.sqrt(2 * math.pi) * ndtr(-t)
    core = math.sqrt(2 * math.pi) * (ndtr(-np.minimum(t, alpha)) - ndtr(-alpha))
    fall = np.exp((1 - n) * np.log1p(alpha / n * np.maximum(t - alpha, 0)))
    return core + math.exp(-(alpha**2) / 2) * n / alpha / (n - 1) * fall
