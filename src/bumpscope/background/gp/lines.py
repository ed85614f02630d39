"""A peak as a component of the model: a Gaussian, with power-law tails if the data need them.

Its distribution function is Φ(h), with h² = ln(1 + κ d²) / κ at d sigmas from the mass. Each side
has its own κ. It is a Gaussian for κ = 0, and falls as a Breit-Wigner does for κ = 1.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy.special import ndtr

from bumpscope.arrays import FloatArray
from bumpscope.background.gp.bins import Bins

#: The priors of the logarithm of the yield, of the mass in sigmas, and of the logarithm of sigma.
HEIGHT, SHIFT, STRETCH = 1.0, 0.7, 0.3
# The prior of each ln κ, which is higher on the side of radiative tails, and the range of κ.
_USUAL_TAILS, _TAIL_SPREAD, _TAILS = (0.3, 0.15), 1.0, (0.002, 1.5)
# With tails, the logarithm of the shape may also vary as an RBF of this length in asinh(d), whose
# amplitude grows from the core outwards.
_LENGTH = 0.8
_KNOTS = np.arange(-7, 8) * 0.8 * _LENGTH
_FREEDOM = 0.04 + 0.06 * _KNOTS**2
NO_RIPPLES = (0.0,) * len(_KNOTS)
#: The least sigma in bins, and the greatest as a share of the range and of the mass.
NARROWEST, WIDEST, WIDEST_OF_MASS = 0.1, 1 / 9, 0.18


@dataclass(frozen=True)
class Line:
    """`tails` are κ below and above the mass, and `ripples` the coefficients of the RBF."""

    mass: float
    sigma: float
    events: float
    tails: tuple[float, ...] = ()
    ripples: tuple[float, ...] = ()

    shift_prior: ClassVar[float] = SHIFT

    @property
    def usual_tails(self) -> tuple[float, float]:
        return _USUAL_TAILS

    @cached_property
    def start(self) -> FloatArray:
        """The coefficients at which `shape` is this line."""
        tails = np.log(np.divide(self.tails, self.usual_tails[: len(self.tails)])) / _TAIL_SPREAD
        return np.concatenate([np.zeros(3), tails, self.ripples])

    def with_tails(self) -> Line:
        return replace(self, sigma=0.85 * self.sigma, tails=_USUAL_TAILS, ripples=NO_RIPPLES)

    def alternatives(self) -> list[tuple[Line, ...]]:
        """What else the same events could be: two peaks, or one with no tails."""
        halves = tuple(
            Line(self.mass + side * 0.8 * self.sigma, 0.6 * self.sigma, self.events / 2)
            for side in (-1, 1)
        )
        plain = (Line(self.mass, 1.1 * self.sigma, self.events),)
        return [halves, plain] if self.tails else [halves]

    def scores(self, d: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Φ⁻¹ of the distribution function without `tails`, and its slope."""
        return d, np.ones(1)

    def limits(self, bins: Bins, mass: float) -> tuple[float, float, float]:
        """The nearest mass that it may have, and the least and the greatest sigma there."""
        low, high, _ = bins.quadrature.limits
        mass = min(max(mass, low), high)
        return mass, *sigma_range(bins, mass)

    def shape(self, edges: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The logarithm of the events in each bin, and its columns, with unit Gaussian priors."""
        d = (edges - self.mass) / self.sigma
        g, steepness = self.scores(d)
        h, slope, columns = g, np.ones(1), np.empty((len(self.start), len(edges) - 1))
        if self.tails:
            kappa = np.where(g < 0, *self.tails)
            x = kappa * g * g + 1e-12
            shrink = np.sqrt(np.log1p(x) / x)
            h, slope = g * shrink, 1 / ((1 + x) * shrink)
        # Each side from its own tail, so that far bins keep their digits.
        shares = np.diff(np.copysign(ndtr(-np.abs(h)), -h) + 0.0) + np.diff(~np.signbit(h))
        density = np.exp(-0.5 * np.minimum(h * h, 200)) / math.sqrt(2 * math.pi)
        inverse = (shares > 1e-13) / (shares + 1e-100)
        columns[0] = HEIGHT
        columns[1] = -self.shift_prior * np.diff(density * slope * steepness) * inverse
        columns[2] = -STRETCH * np.diff(density * slope * steepness * d) * inverse
        if self.tails:
            change = _TAIL_SPREAD * density * (slope * g - h) / 2
            columns[3:5] = np.diff([change * (g < 0), change * (g > 0)]) * inverse
            u = (np.arcsinh((d[:-1] + d[1:]) / 2) - _KNOTS[:, None]) / _LENGTH
            columns[5:] = _FREEDOM[:, None] * np.exp(-np.minimum(u * u, 40))
        logs = np.log(self.events * np.maximum(shares, 1e-40))
        return logs - self.start[:5] @ columns[:5], columns.T

    def moved(self, coefficients: FloatArray, bins: Bins) -> Self:
        """Centred on its fitted `coefficients`."""
        changes = coefficients - self.start
        height, shift, stretch = (changes[:3] * (HEIGHT, self.shift_prior, STRETCH)).tolist()
        # The logarithm of a Gaussian is a parabola, which these three changes leave a parabola.
        precision = min(max(1 - 2 * stretch, 0.4), 2.5)
        shift = min(max(shift / precision, -1.5), 1.5)
        height += precision * shift**2 / 2 - stretch - math.log(precision) / 2
        mass, least, most = self.limits(bins, self.mass + shift * self.sigma)
        growth = np.exp(np.clip(_TAIL_SPREAD * changes[3:5], -0.7, 0.7))
        return replace(
            self,
            mass=mass,
            sigma=min(max(self.sigma / math.sqrt(precision), least), most),
            events=self.events * math.exp(min(max(height, -3), 3)),
            tails=tuple(np.clip(self.tails * growth, *_TAILS).tolist()),
            ripples=tuple(coefficients[5:].tolist()),
        )


def sigma_range(bins: Bins, mass: float) -> tuple[float, float]:
    stretch = mass + bins.quadrature.limits[2]
    most = min(WIDEST * bins.span, WIDEST_OF_MASS) * stretch
    place = float(bins.quadrature.position(np.array(mass)))
    return min(NARROWEST * bins.width_at(place) * stretch, most), most
