"""Peaks that are part of a model, and how they join its background while a signal is tested."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from bumpscope.arrays import FloatArray
from bumpscope.background.fit import Component
from bumpscope.likelihood.basis import Basis

#: A peak of this local significance is taken as real, and kept out of the background.
SIGNIFICANT_Z = 4.5
#: A signal whose shape is correlated this much with a peak's is that peak. Two equal Gaussians are,
#: up to 1.2 sigmas apart, and so are two at one mass whose widths differ by less than 3.8 times.
SAME = 0.7
#: Two widths agree if their logarithms differ by less than this.
SAME_WIDTH = 0.25


@dataclass(frozen=True, eq=False)
class Peak:
    """A peak whose core has sigma = `width` × `mass`, and its local significance.

    Two with the same numbers are still two peaks, as they may lie in different channels.
    """

    mass: float
    width: float
    z: float

    def __post_init__(self) -> None:
        for name in ("mass", "width", "z"):
            object.__setattr__(self, name, float(getattr(self, name)))

    def shifted(self, shift: float) -> Peak:
        """The same peak, on an axis that has `shift` added."""
        sigma, mass = self.width * abs(self.mass), self.mass + shift
        return Peak(mass, sigma / max(abs(mass), 1e-9 * sigma), self.z)

    def window(self, sigmas: float) -> tuple[float, float]:
        return self.mass * (1 - sigmas * self.width), self.mass * (1 + sigmas * self.width)

    @property
    def reach(self) -> float:
        """The sigmas beyond which the peak is lost in the noise."""
        return math.sqrt(2 * math.log(5 * max(self.z, 4)))


@dataclass(frozen=True, eq=False)
class FittedPeak(Peak):
    """It puts `expected` events into the bins, and its Gaussian core has the shape `core`.

    Those events change by `slopes` (bins, coefficients) times coefficients with unit Gaussian
    priors, which are now at `coefficients`. Beside the best model without it, which `rival`
    describes and which has the events `instead`, its significance is at most the first of `claims`,
    or the second if its width was expected. A known resonance has its `number` in the user's list.
    """

    kind: str
    expected: FloatArray
    core: FloatArray
    instead: FloatArray
    slopes: FloatArray
    coefficients: FloatArray
    claims: tuple[float, float] = math.inf, math.inf
    rival: str = ""
    number: int | None = None
    declared_mass: float = math.nan

    def holds(self, other: FittedPeak) -> bool:
        """Whether the `other` peak is not resolved from this one, and so is part of its shape.

        It is then lower than this one even at its own mass. One that was found lies near it and is
        not much narrower. A known one was declared, or lies, in the very core of this one.
        """
        ours, theirs = (each.width * abs(each.mass) for each in (self, other))
        top, apart = other.expected.argmax(), abs(self.mass - other.mass)
        if other.number is None:
            is_near = (
                other.z >= SIGNIFICANT_Z and apart < 4 * max(ours, theirs) and 3 * theirs > ours
            )
        else:
            top, apart = self.expected.argmax(), min(apart, abs(self.mass - other.declared_mass))
            is_near = self.number is None and apart < ours < 5 * theirs
        has_dip = min(self.core.min(), other.core.min()) < 0
        return bool(is_near and not has_dip and self.expected[top] > other.expected[top])

    def with_part(self, part: FittedPeak) -> FittedPeak:
        known = next((each for each in (self, part) if each.number is not None), None)
        return replace(
            self,
            kind=known.kind if known else "peak with tails",
            expected=self.expected + part.expected,
            instead=self.instead + part.expected,
            slopes=np.hstack([self.slopes, part.slopes]),
            coefficients=np.append(self.coefficients, part.coefficients),
            claims=max(self.claims, part.claims),
            number=known.number if known else None,
        )

    def component(self) -> Component:
        return Component(self.kind, self.mass, self.width * abs(self.mass), self.expected)

    def padded(self, before: int, after: int) -> FittedPeak:
        """With empty bins for the other channels."""
        return self._mapped(lambda each: np.pad(each, [(before, after), (0, 0)][: each.ndim]))

    def scaled(self, factors: FloatArray) -> FittedPeak:
        """With its events multiplied in each bin."""
        return replace(self._mapped(lambda each: (each.T * factors).T), core=self.core)

    def within(self, bins: slice) -> FittedPeak:
        return self._mapped(lambda each: each[bins])

    def _mapped(self, change: Callable[[FloatArray], Any]) -> FittedPeak:
        names = "expected", "core", "instead", "slopes"
        return replace(self, **{name: change(getattr(self, name)) for name in names})


def resolved(peaks: Iterable[FittedPeak]) -> tuple[FittedPeak, ...]:
    """With each that is only a wide second component or a piece of a tail joined to its peak."""
    kept: list[FittedPeak] = []
    for peak in sorted(peaks, key=lambda each: -each.expected.max()):
        if (index := next((k for k, each in enumerate(kept) if each.holds(peak)), None)) is None:
            kept.append(peak)
        else:
            kept[index] = kept[index].with_part(peak)
    return tuple(kept)


def with_peaks(basis: Basis, coefficients: FloatArray, peaks: Sequence[FittedPeak]) -> Basis:
    """The sum of a background and peaks, to first order about `coefficients` and their own."""
    background = basis.expected(coefficients)
    total = np.maximum(background + sum(peak.expected for peak in peaks), background / 20)
    slopes = [basis.slope(background)[:, None] * basis.functions, *(peak.slopes for peak in peaks)]
    functions = np.hstack(slopes) / total[:, None]
    fitted = np.concatenate([coefficients, *(peak.coefficients for peak in peaks)])
    precision = np.append(basis.precision, np.ones(len(fitted) - basis.rank))
    return Basis(np.log(total) - functions @ fitted, functions, precision)


def correlations(
    signals: csr_array, peaks: Sequence[FittedPeak], channels: Sequence[slice], weights: FloatArray
) -> FloatArray:
    """(signals, peaks), each in its peak's own channels. `weights` are inverse variances."""
    positive = signals.maximum(0)  # A signed signal stands for the peak under its own.
    found = np.zeros((signals.shape[0], len(peaks)))
    for index, peak in enumerate(peaks):
        own = np.zeros(len(weights))
        for bins in channels:
            own[bins] = weights[bins] * peak.core[bins].any()
        shapes = signals if peak.core.min() < 0 else positive
        sizes = (shapes**2 @ own) * (peak.core**2 @ own)
        found[:, index] = shapes @ (peak.core * own) / np.sqrt(sizes + 1e-300)
    return found
