"""A peak as a component of the model: a Gaussian, with power-law tails if the data need them.

Its distribution function is Φ(h), with h² = ln(1 + κ d²) / κ at d sigmas from the mass. Each side
has its own κ. It is a Gaussian for κ = 0, and falls as a Breit-Wigner does for κ = 1.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy.special import ndtr

from bumpscope.arrays import FloatArray
from bumpscope.background.gp.bins import Bins

#: The priors of the logarithm of the yield, of the mass in sigmas, and of the logarithm of sigma.
HEIGHT, SHIFT, STRETCH = 1.0, 0.7, 0.3
#: The usual κ, which is higher on the side of radiative tails. The prior of ln κ has a width of 1.
USUAL_TAILS = 0.3, 0.15
_TAILS, _ROOT_TWO_PI = (0.01, 1.5), math.sqrt(2 * math.pi)
# With tails, the logarithm of the shape may also vary as an RBF of this length in asinh(d), whose
# amplitude grows from the core outwards.
_LENGTH = 0.8
_KNOTS = np.arange(-7, 8) * 0.8 * _LENGTH
_FREEDOM = 0.04 + 0.06 * _KNOTS**2
NO_RIPPLES, IN_CORE = (0.0,) * len(_KNOTS), np.abs(_KNOTS) < 2
FWHM = math.sqrt(8 * math.log(2))
#: The least sigma in bins, and the greatest as a share of the range and of the mass.
NARROWEST, WIDEST, WIDEST_OF_MASS = 0.1, 1 / 9, 0.18


@dataclass(frozen=True)
class Line:
    """`tails` are κ below and above the mass, and `ripples` the coefficients of the RBF.

    `freedom` multiplies the RBF's amplitude within about four sigmas. The next fit starts from
    the `fitted` coefficients, if there are any.
    """

    mass: float
    sigma: float
    events: float
    tails: tuple[float, ...] = ()
    ripples: tuple[float, ...] = ()
    freedom: float = 1.0
    fitted: tuple[float, ...] = field(default=(), compare=False)

    shift_prior: ClassVar[float] = SHIFT
    stretch_prior: ClassVar[float] = STRETCH

    @property
    def tail_priors(self) -> tuple[tuple[float, ...], tuple[float, float]]:
        """The usual value of each of `tails`, and their range."""
        return USUAL_TAILS[: len(self.tails)], _TAILS

    @cached_property
    def start(self) -> FloatArray:
        """The coefficients at which `shape` is this line."""
        tails = np.log(np.divide(self.tails, self.tail_priors[0]))
        return np.concatenate([np.zeros(3), tails, self.ripples])

    def with_tails(self) -> Line:
        return replace(
            self, sigma=0.85 * self.sigma, tails=USUAL_TAILS, ripples=NO_RIPPLES, fitted=()
        )

    def alternatives(self) -> list[tuple[Line, ...]]:
        """What else the same events could be: two peaks, or one with no tails."""
        halves = tuple(
            Line(self.mass + side * 0.8 * self.sigma, 0.6 * self.sigma, self.events / 2)
            for side in (-1, 1)
        )
        plain = (Line(self.mass, 1.1 * self.sigma, self.events),)
        return [halves, plain] if self.tails else [halves]

    def limits(self, bins: Bins, mass: float) -> tuple[float, float, float]:
        """The nearest mass that it may have, and the least and the greatest sigma there."""
        low, high, _ = bins.quadrature.limits
        mass = min(max(mass, low), high)
        return mass, *sigma_range(bins, mass)

    def shape(self, edges: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The logarithm of the events in each bin, and its columns, with unit Gaussian priors."""
        d, first = (edges - self.mass) / self.sigma, 3 + len(self.tails)
        shares, slopes = self.shares(d)
        columns = np.empty((len(self.start), len(shares)))
        columns[0], columns[1:first] = HEIGHT, slopes * ((shares > 1e-13) / (shares + 1e-100))
        columns[1:3] *= [[self.shift_prior], [self.stretch_prior]]
        if self.ripples:
            u = (np.arcsinh((d[:-1] + d[1:]) / 2) - _KNOTS[:, None]) / _LENGTH
            columns[first:] = (self.freedom**IN_CORE * _FREEDOM)[:, None] * np.exp(
                -np.minimum(u * u, 40)
            )
        logs = np.log(self.events * np.maximum(shares, 1e-40))
        return logs - self.start[:first] @ columns[:first], columns.T

    def shares(self, d: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Between these distances, and their slopes in the mass, ln sigma and ln `tails`."""
        h, slope = d, np.ones(1)
        if self.tails:
            x = np.where(d < 0, *self.tails) * d * d + 1e-12
            shrink = np.sqrt(np.log1p(x) / x)
            h, slope = d * shrink, 1 / ((1 + x) * shrink)
        # Each side from its own tail, so that far bins keep their digits.
        below = np.copysign(ndtr(-np.abs(h)), -h) + 0.0
        signs, density = ~np.signbit(h), np.exp(-0.5 * np.minimum(h * h, 200)) / _ROOT_TWO_PI
        rates = [-density * slope, -density * slope * d]
        if self.tails:
            change = density * (slope * d - h) / 2
            rates += [change * (d < 0), change * (d > 0)]
        changes = np.array(rates)
        return below[1:] - below[:-1] + (signs[1:] ^ signs[:-1]), changes[:, 1:] - changes[:, :-1]

    def moved(self, coefficients: FloatArray, variances: FloatArray, bins: Bins) -> Self:
        """Centred on its fitted `coefficients`, whose posterior `variances` are given."""
        changes = coefficients - self.start
        height, shift, stretch = (
            changes[:3] * (HEIGHT, self.shift_prior, self.stretch_prior)
        ).tolist()
        # The logarithm of a Gaussian is a parabola, which these three changes leave a parabola.
        precision = min(max(1 - 2 * stretch, 0.4), 2.5)
        shift = min(max(shift / precision, -1.5), 1.5)
        height += precision * shift**2 / 2 - stretch - math.log(precision) / 2
        mass, least, most = self.limits(bins, self.mass + shift * self.sigma)
        first = 3 + len(self.tails)
        growth = np.exp(np.clip(changes[3:first], -0.7, 0.7))
        return replace(
            self,
            mass=mass,
            sigma=min(max(self.sigma / math.sqrt(precision), least), most),
            events=self.events * math.exp(min(max(height, -3), 3)),
            tails=tuple(np.clip(self.tails * growth, *self.tail_priors[1]).tolist()),
            ripples=tuple(coefficients[first:].tolist()),
            fitted=(),
        )


def sigma_range(bins: Bins, mass: float) -> tuple[float, float]:
    stretch = mass + bins.quadrature.limits[2]
    most = min(WIDEST * bins.span, WIDEST_OF_MASS) * stretch
    place = float(bins.quadrature.position(np.array(mass)))
    return min(NARROWEST * bins.width_at(place) * stretch, most), most
