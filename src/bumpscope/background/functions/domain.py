"""The bins that a function is fitted to, and a function fitted there."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.background.continuum import Continuum, usable_inverse_weights
from bumpscope.background.fit import Fit
from bumpscope.background.goodness import describe_fit
from bumpscope.background.left_out import LeftOut
from bumpscope.background.model import Background, Model
from bumpscope.background.quadrature import Quadrature
from bumpscope.data.support import dead_bins, describe_dead
from bumpscope.likelihood.poisson import Likelihood

#: The -2 ln L of a fitted background, together with whatever stands beside it.
Deviance = Callable[[Likelihood], float]


@dataclass(frozen=True, eq=False)
class Domain:
    """`inverse_weights` is 0 in the bins that a fit leaves out. Only `live` bins hold events."""

    edges: FloatArray
    values: FloatArray
    inverse_weights: FloatArray
    live: BoolArray

    @staticmethod
    def of(left_out: LeftOut, events: FloatArray | None = None) -> Domain:
        """With the spectrum's events, unless others are given."""
        spectrum = left_out.spectrum
        live = ~dead_bins(spectrum)
        inverse_weights = usable_inverse_weights(spectrum) * (live & ~left_out.bins)
        return Domain(
            spectrum.edges, spectrum.values() if events is None else events, inverse_weights, live
        )

    def part(self, first: int, end: int) -> Domain:
        bins = slice(first, end)
        edges = self.edges[first : end + 1]
        return Domain(edges, self.values[bins], self.inverse_weights[bins], self.live[bins])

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

    def describe(self, left_out: LeftOut, domain: Domain, name: str, flags: Sequence[str]) -> Fit:
        flags = [*unused_flags(left_out, domain), *self.flags, *flags]
        spectrum, tested = left_out.spectrum, tested_inverse_weights(left_out, domain)
        fit = describe_fit(spectrum, self.likelihood, name, self.parameters, flags, tested)
        return replace(fit, parameter_covariance=self.covariance)

    def model(self, fit: Fit, form: Background, left_out: LeftOut, domain: Domain) -> Model:
        bins = bins_for_scans(left_out, domain)
        return Model((Continuum.of(fit, form, self.likelihood.basis, **bins),), left_out.peaks)


def unused_flags(left_out: LeftOut, domain: Domain) -> list[str]:
    return [*left_out.flags, *describe_dead(left_out.spectrum, ~domain.live)]


def tested_inverse_weights(left_out: LeftOut, domain: Domain) -> FloatArray:
    """The goodness of fit counts the bins under a peak, which a background does not describe."""
    return usable_inverse_weights(left_out.spectrum) * (domain.live & ~left_out.masked)


def bins_for_scans(left_out: LeftOut, domain: Domain) -> dict[str, Any]:
    """The fields of a `Continuum` that say which bins serve what."""
    return {"used": left_out.spectrum.usable & domain.live, "masked": left_out.masked}
