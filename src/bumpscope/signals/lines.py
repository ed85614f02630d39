"""Line shapes given by a formula."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy.special import exprel, ndtr, wofz

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.errors import InputError
from bumpscope.signals.signal import Factor, Signal, off_zero

FWHM = math.sqrt(8 * math.log(2))
# A Cauchy variable is a normal one over |Y|, with Y normal. The trapezoid rule in ln Y then gives
# the Voigt distribution function to 1e-7.
_MIXTURE_NODES = np.exp(np.arange(-15, 1.8, 0.3))
_MIXTURE_WEIGHTS = _MIXTURE_NODES * np.exp(-(_MIXTURE_NODES**2) / 2)
_MIXTURE_WEIGHTS /= _MIXTURE_WEIGHTS.sum()
#: The greatest sigma / mass that may be given as a `width`.
WIDEST = 0.5
# A tail with a power of 1 or less ends this many sigmas out, or it would hold infinitely many
# events. Above that power the end recedes so fast that nothing is missing from n = 2 on.
_TAIL_END = 1000
# An interference fades as a Gaussian of this many of its own sigmas, and ends at five times that.
_FADING = 5
# Its density is summed between these distances, in its own sigmas, which crowd about the mass.
_STEPS = np.sinh(np.linspace(-1, 1, 1201) * math.asinh(5 * _FADING))


@dataclass(frozen=True, init=False)
class LineShape(Signal):
    """A peak at `mass`, whose Gaussian part has `sigma` = `width` × |`mass`|. Give one of those.

    With `sigma`, the mass may also be 0 or below, as an energy difference is.
    """

    mass: float
    width: float

    def __init__(self, mass: float, width: float | None = None, *, sigma: float | None = None):
        if (width is None) == (sigma is None):
            raise InputError("a signal takes one of width, as sigma / mass, and sigma")
        if sigma is None:
            mass = _checked("mass", mass, "a number above 0, unless sigma is given")
            width = _checked("width", width, "sigma / mass, above 0 and at most 0.5", most=WIDEST)
        else:
            sigma = _checked("sigma", sigma)
            mass = off_zero(_checked("mass", mass, "a number", -math.inf), sigma)
            width = sigma / abs(mass)
        vars(self).update(mass=mass, width=width)

    @property
    def sigma(self) -> float:
        return self.width * abs(self.mass)

    def in_bins(self, edges: FloatArray, scale: Factor = 1, resolution: Factor = 1) -> FloatArray:
        mass = scale * self.mass
        distance = (np.asarray(edges, float) - mass) / abs(mass)
        below = self._below(distance, self.width * resolution)
        shares = below[..., 1:] - below[..., :-1]
        return shares if isinstance(self, Interference) else np.maximum(shares, 0)

    def locate(self, edges: FloatArray) -> tuple[float, float]:
        return self.mass, self.width

    def in_groups(self, edges: FloatArray, borders: IntArray, *factors: Factor) -> FloatArray:
        return self.in_bins(edges[borders], *factors)

    def changed(self, scale: float = 1.0, resolution: float = 1.0) -> LineShape:
        return self.varied(mass=self.mass * scale, width=self.width * resolution)

    def varied(self, **values: FloatArray | float) -> Self:
        """With other parameters, unchecked. For `in_bins`, each may be an array (..., 1)."""
        vars(other := object.__new__(type(self))).update(vars(self), **values)
        return other

    @abstractmethod
    def _below(self, distance: FloatArray, sigma: FloatArray | float) -> FloatArray:
        """The distribution function, with both arguments in units of the mass."""


class Gaussian(LineShape):
    """A Gaussian of mean `mass`, and of `sigma` or `width` = sigma / mass.

    >>> Gaussian(125, sigma=2.5)
    Gaussian(mass=125.0, width=0.02)
    """

    def _below(self, distance: FloatArray, sigma: FloatArray | float) -> FloatArray:
        return ndtr(distance / sigma)


@dataclass(frozen=True, init=False)
class CrystalBall(LineShape):
    """A Gaussian core that turns into a tail of power `n` at `alpha` sigmas below the mass.

    With `alpha_high` and `n_high` it has a second tail above the mass. With `alpha=None` it has
    that one alone. A tail with a power of 1 or less ends 1,000 sigmas from the mass.
    """

    alpha: float | None
    n: float
    alpha_high: float | None
    n_high: float

    def __init__(
        self,
        mass: float,
        width: float | None = None,
        alpha: float | None = 1.5,
        n: float = 5.0,
        alpha_high: float | None = None,
        n_high: float = 5.0,
        *,
        sigma: float | None = None,
    ):
        super().__init__(mass, width, sigma=sigma)
        for side, start, power in ("", alpha, n), ("_high", alpha_high, n_high):
            vars(self)[f"alpha{side}"] = None if start is None else _checked(f"alpha{side}", start)
            vars(self)[f"n{side}"] = _checked(f"n{side}", power)

    def _below(self, distance: FloatArray, sigma: FloatArray | float) -> FloatArray:
        t, peak = distance / sigma, np.zeros(())
        low, high = (self.alpha, self.n), (self.alpha_high, self.n_high)
        total = _beyond(peak, *low) + _beyond(peak, *high)
        size = np.abs(t)
        return np.where(t < 0, _beyond(size, *low), total - _beyond(size, *high)) / total


@dataclass(frozen=True, init=False)
class Voigt(LineShape):
    """A Breit-Wigner of full width `gamma`, or `natural_width` × `mass`, smeared by a Gaussian."""

    natural_width: float

    def __init__(
        self,
        mass: float,
        width: float | None = None,
        natural_width: float | None = None,
        *,
        sigma: float | None = None,
        gamma: float | None = None,
    ):
        super().__init__(mass, width, sigma=sigma)
        if (natural_width is None) == (gamma is None):
            raise InputError("a Breit-Wigner takes one of natural_width, as Γ / mass, and gamma")
        vars(self)["natural_width"] = (
            _checked("natural_width", natural_width, "Γ / mass, above 0 and at most 1", most=1)
            if gamma is None
            else _checked("gamma", gamma) / abs(self.mass)
        )

    def locate(self, edges: FloatArray) -> tuple[float, float]:
        return self.mass, _core(self.width, self.natural_width)

    def _below(self, distance: FloatArray, sigma: FloatArray | float) -> FloatArray:
        distance, sigma, half = np.broadcast_arrays(distance, sigma, self.natural_width / 2)
        # Far from the pole, the smearing of the Breit-Wigner's arctangent is a short series.
        z = distance + 1j * half
        u = (sigma / z) ** 2
        series = u * (1 / 2 + u * (3 / 4 + u * (5 / 2 + u * 105 / 8)))
        below = 1 - (np.angle(z) - series.imag) / math.pi
        near = distance**2 + half**2 < (7 * sigma) ** 2
        sigmas = np.sqrt(sigma[near, None] ** 2 + (half[near, None] / _MIXTURE_NODES) ** 2)
        below[near] = ndtr(distance[near, None] / sigmas) @ _MIXTURE_WEIGHTS
        return below


@dataclass(frozen=True, init=False)
class Interference(Voigt):
    """A Breit-Wigner's interference with the background, smeared by a Gaussian.

    The density is cos(`phase`) times the Voigt peak, plus sin(`phase`) times its dispersive
    partner. So π/2 is a peak below the mass and a dip above it, -π/2 the reverse, and π a dip
    alone. The far tails depend on the process and not on the resonance, so they fade as a Gaussian
    five times as wide as the core. For an exact shape, use a signed `Template`. It takes `sigma`
    and `gamma` as a `Voigt` does.
    """

    phase: float

    def __init__(
        self,
        mass: float,
        width: float | None = None,
        natural_width: float | None = None,
        phase: float = math.pi / 2,
        **absolute: float,
    ):
        super().__init__(mass, width, natural_width, **absolute)
        vars(self)["phase"] = _checked("phase", phase, "in radians, from -2π to 2π", -6.3, 6.3)

    def _below(self, distance: FloatArray, sigma: FloatArray | float) -> FloatArray:
        each = np.broadcast_arrays(distance, sigma, self.natural_width, self.phase)
        distances, *others = (own.reshape(-1, own.shape[-1]) for own in each)
        # Rows that differ only in their mass share one curve.
        kinds, rows = np.unique([own[:, 0] for own in others], axis=1, return_inverse=True)
        below = np.empty(distances.shape)
        for number, (width, gamma, phase) in enumerate(kinds.T):
            points, own = _STEPS * _core(width, gamma), rows.ravel() == number
            z = (points + 0.5j * gamma) / (math.sqrt(2) * width)
            density = (wofz(z) * np.exp(1j * phase - (_STEPS / _FADING) ** 2 / 2)).real
            areas = np.append(0, (density[1:] + density[:-1]) / 2 * np.diff(points))
            below[own] = np.interp(distances[own], points, areas.cumsum() / np.abs(areas).sum())
        return below.reshape(each[0].shape)


def _checked(
    name: str, value: Any, meaning: str = "above 0", above: float = 0, most: float = math.inf
) -> float:
    if not (isinstance(value, Real) and math.isfinite(value) and above < float(value) <= most):
        raise InputError(f"a signal's {name} must be {meaning}; got {value!r}")
    return float(value)


def _core(sigma: float, gamma: float) -> float:
    """The sigma of a Gaussian as wide as a Voigt at half height (Olivero and Longbothum)."""
    return (0.5346 * gamma + math.sqrt(0.2166 * gamma**2 + (FWHM * sigma) ** 2)) / FWHM


def _beyond(t: FloatArray, alpha: float | None, n: float) -> FloatArray:
    """The area of one side of a Crystal Ball of height 1, beyond `t` ≥ 0 sigmas."""
    if alpha is None:
        return math.sqrt(2 * math.pi) * ndtr(-t)
    core = math.sqrt(2 * math.pi) * (ndtr(-np.minimum(t, alpha)) - ndtr(-alpha))
    near, end = (np.log1p(alpha / n * np.maximum(x - alpha, 0)) for x in (t, _TAIL_END))
    left = np.maximum(end * np.maximum(n, 1) ** 2 - near, 0)
    tail = np.exp((1 - n) * near) * left * exprel((1 - n) * left)
    return core + np.exp(-(alpha**2) / 2) * n / alpha * tail
