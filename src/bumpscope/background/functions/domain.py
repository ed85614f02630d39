"""The bins that a function is fitted to, and a function fitted there."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.background.continuum import Continuum, check_fittable, usable_inverse_weights
from bumpscope.background.fit import Fit
from bumpscope.background.goodness import describe_fit
from bumpscope.background.left_out import LeftOut
from bumpscope.background.model import Model
from bumpscope.background.quadrature import Quadrature
from bumpscope.data.support import dead_bins, describe_dead
from bumpscope.likelihood.poisson import Likelihood
from bumpscope.spectrum import Spectrum

#: The -2 ln L of a fitted background, together with whatever stands beside it.
Deviance = Callable[[Likelihood], float]


@dataclass(frozen=True, eq=False)
class Domain:
    """`inverse_weights` is 0 in the bins that a fit leaves out. Only `live` bins hold events.

    They are those of the spectrum in `left_out`, or a part of them.
    """

    left_out: LeftOut
    edges: FloatArray
    values: FloatArray
    inverse_weights: FloatArray
    live: BoolArray

    @staticmethod
    def of(left_out: LeftOut, least_bins: int, events: FloatArray | None = None) -> Domain:
        """With the spectrum's events, unless others are given."""
        spectrum = left_out.spectrum
        live, values = ~dead_bins(spectrum), spectrum.values() if events is None else events
        inverse_weights = usable_inverse_weights(spectrum) * (live & ~left_out.bins)
        check_fittable(spectrum, inverse_weights, least_bins)
        return Domain(left_out, spectrum.edges, values, inverse_weights, live)

    def part(self, first: int, end: int) -> Domain:
        bins, edges = slice(first, end), self.edges[first : end + 1]
        parts = self.values[bins], self.inverse_weights[bins], self.live[bins]
        return Domain(self.left_out, edges, *parts)

    @property
    def spectrum(self) -> Spectrum:
        return self.left_out.spectrum

    @property
    def flags(self) -> list[str]:
        return [*self.left_out.flags, *describe_dead(self.spectrum, ~self.live)]

    @property
    def tested(self) -> FloatArray:
        """The inverse weights of the goodness of fit, which counts the bins under a peak too."""
        return usable_inverse_weights(self.spectrum) * (self.live & ~self.left_out.masked)

    def model(self, continuum: Continuum) -> Model:
        """With the peaks that were left out, and with the bins that serve in a scan."""
        used, masked = self.spectrum.usable & self.live, self.left_out.masked
        return Model((replace(continuum, used=used, masked=masked),), self.left_out.peaks)

    @cached_property
    def used(self) -> BoolArray:
        return self.inverse_weights > 0

    @cached_property
    def entries(self) -> FloatArray:
        return self.values * self.inverse_weights

    @cached_property
    def limits(self) -> tuple[float, float]:
        """The outer edges of the live bins."""
        first, last = np.flatnonzero(self.live)[[0, -1]]
        return float(self.edges[first]), float(self.edges[last + 1])

    @cached_property
    def shift(self) -> float:
        """Added to the masses before a logarithm or a power is taken, if any is not above 0."""
        low, high = self.limits
        return 0.0 if low > 0 else (high - low) / 20 - low

    @cached_property
    def quadrature(self) -> Quadrature:
        return Quadrature(self.edges, *self.limits, self.shift)

    @cached_property
    def masses(self) -> FloatArray:
        """The quadrature's points, (bins, points)."""
        return np.exp(self.quadrature.positions) * (self.limits[0] + self.shift) - self.shift

    def scaled(self, masses: FloatArray) -> FloatArray:
        """From 0 at the low limit to 1 at the high one."""
        low, high = self.limits
        return np.clip((masses - low) / (high - low), 0, 1)


@dataclass(frozen=True, eq=False)
class Curve:
    """A function at the maximum of its `likelihood`, whose basis follows it near there.

    `covariance` is that of the `parameters`.
    """

    likelihood: Likelihood
    parameters: dict[str, float] = field(default_factory=dict)
    flags: tuple[str, ...] = ()
    covariance: FloatArray | None = None

    def describe(self, domain: Domain, name: str, flags: Sequence[str] = ()) -> Fit:
        flags = [*domain.flags, *self.flags, *flags]
        fit = describe_fit(
            domain.spectrum, self.likelihood, name, self.parameters, flags, domain.tested
        )
        return replace(fit, parameter_covariance=self.covariance)
