"""The bins that a function is fitted to, and a function fitted there."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.background.fit import Fit
from bumpscope.background.goodness import describe_fit
from bumpscope.background.masks import Mask, masked_bins
from bumpscope.background.model import usable_inverse_weights
from bumpscope.background.quadrature import Quadrature
from bumpscope.background.support import dead_bins
from bumpscope.likelihood.poisson import Likelihood
from bumpscope.spectrum import Spectrum
from bumpscope.summary import span

#: The logarithm of what a bin that is cut off expects.
LOG_NOTHING = -200.0


@dataclass(frozen=True, eq=False)
class Domain:
    """`inverse_weights` is 0 in the bins that a fit leaves out. Only `live` bins hold events."""

    edges: FloatArray
    values: FloatArray
    inverse_weights: FloatArray
    live: BoolArray

    @staticmethod
    def of(spectrum: Spectrum, mask: Mask) -> Domain:
        live = ~dead_bins(spectrum)
        inverse_weights = usable_inverse_weights(spectrum) * (live & ~masked_bins(spectrum, mask))
        return Domain(spectrum.edges, spectrum.values(), inverse_weights, live)

    def part(self, first: int, end: int) -> Domain:
        parts = self.values, self.inverse_weights, self.live
        return Domain(self.edges[first : end + 1], *(part[first:end] for part in parts))  # type: ignore[arg-type]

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
    """A function at the maximum of its `likelihood`, whose basis follows it near there."""

    likelihood: Likelihood
    parameters: dict[str, float] = field(default_factory=dict)
    flags: tuple[str, ...] = ()

    def describe(self, spectrum: Spectrum, domain: Domain, name: str, flags: Sequence[str]) -> Fit:
        flags = [*cut_off_flags(spectrum, domain), *self.flags, *flags]
        return describe_fit(spectrum, self.likelihood, name, self.parameters, flags)


def cut_off_flags(spectrum: Spectrum, domain: Domain) -> list[str]:
    runs = np.flatnonzero(np.diff(~domain.live, prepend=False, append=False)).reshape(-1, 2)
    return [
        f"the bins from {span(spectrum.edges[run], spectrum.unit)} are cut off, and are not used"
        for run in runs
    ]
