"""Covariances of the logarithm of the density.

Kernels take positions t = ln(mass / lowest mass), so lengths are relative changes of mass.
`a + b` and `a * b` compose them, and `a | b` lets tuning pick one of the two.
"""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError


class Kernel(ABC):
    """A prior on the log density: a sum of terms, each with alternatives that tuning picks from."""

    @abstractmethod
    def terms(self) -> tuple[tuple[Covariance, ...], ...]:
        """The alternatives for each term of the sum."""

    def __add__(self, other: Kernel) -> Kernel:
        return Composite(self.terms() + other.terms())

    def __mul__(self, other: Kernel | float) -> Kernel:
        other = other if isinstance(other, Kernel) else Constant(other**0.5)
        pairs = itertools.product(self._alternatives(), other._alternatives())
        return one_of(*(Product(*pair) for pair in pairs))

    __rmul__ = __mul__

    def __or__(self, other: Kernel) -> Kernel:
        return one_of(self, other)

    def _alternatives(self) -> list[Covariance]:
        choices = itertools.product(*self.terms())
        return [parts[0] if len(parts) == 1 else Sum(parts) for parts in choices]


def one_of(*kernels: Kernel) -> Kernel:
    """Tuning picks one of these by its evidence."""
    return Composite((tuple(each for kernel in kernels for each in kernel._alternatives()),))


@dataclass(frozen=True)
class Composite(Kernel):
    parts: tuple[tuple[Covariance, ...], ...]

    def terms(self) -> tuple[tuple[Covariance, ...], ...]:
        return self.parts

    def __repr__(self) -> str:
        return " + ".join(f"({' | '.join(map(repr, term))})" for term in self.parts)


@dataclass(frozen=True)
class Covariance(Kernel):
    """A kernel with nothing left to tune."""

    @abstractmethod
    def __call__(self, a: FloatArray, b: FloatArray) -> FloatArray:
        """The covariance between positions, element by element, with broadcasting."""

    def terms(self) -> tuple[tuple[Covariance, ...], ...]:
        return ((self,),)

    def parameters(self) -> dict[str, float]:
        settings = {field.name: getattr(self, field.name) for field in fields(self)}
        return {
            f"{type(self).__name__}.{name}": float(value)
            for name, value in settings.items()
            if isinstance(value, int | float)
        }

    def __post_init__(self) -> None:
        for name, value in Covariance.parameters(self).items():
            if not (0 < value < np.inf or (value == 0 and name.endswith(("amplitude", "degree")))):
                raise InputError(f"{name} must be a positive number; got {value:g}")


@dataclass(frozen=True)
class Constant(Covariance):
    """A free normalisation."""

    amplitude: float = 1.0

    def __call__(self, a: FloatArray, b: FloatArray) -> FloatArray:
        return np.full(np.broadcast(a, b).shape, float(self.amplitude**2))


@dataclass(frozen=True)
class Trend(Covariance):
    """A polynomial whose terms each change by about `amplitude` over `length`."""

    length: float = 1.0
    amplitude: float = 30.0
    degree: int = 2

    def __call__(self, a: FloatArray, b: FloatArray) -> FloatArray:
        product = (2 * a / self.length - 1) * (2 * b / self.length - 1)
        return self.amplitude**2 * np.polyval(np.ones(self.degree + 1), product)


@dataclass(frozen=True)
class RBF(Covariance):
    """A² exp(-d² / 2ℓ²): smooth changes of about `amplitude` over `length`."""

    length: float
    amplitude: float = 1.0

    def __call__(self, a: FloatArray, b: FloatArray) -> FloatArray:
        return self.amplitude**2 * np.exp(-0.5 * ((a - b) / self.length) ** 2)


@dataclass(frozen=True)
class Matern(Covariance):
    """The Matérn kernel of order 5/2, for a background with only two derivatives."""

    length: float
    amplitude: float = 1.0

    def __call__(self, a: FloatArray, b: FloatArray) -> FloatArray:
        distance = np.sqrt(5) * np.abs(a - b) / self.length
        return self.amplitude**2 * (1 + distance + distance**2 / 3) * np.exp(-distance)


@dataclass(frozen=True)
class TurnOn(Covariance):
    """An RBF whose amplitude falls by e for each `reach` from the low edge."""

    reach: float
    length: float
    amplitude: float = 2.0

    def __call__(self, a: FloatArray, b: FloatArray) -> FloatArray:
        exponent = (a + b) / self.reach + 0.5 * ((a - b) / self.length) ** 2
        return self.amplitude**2 * np.exp(-exponent)


@dataclass(frozen=True)
class Threshold(Covariance):
    """An RBF in ln(t + gap): about a power of the distance from `gap` below the low edge."""

    gap: float
    length: float = 6.0
    amplitude: float = 10.0

    def __call__(self, a: FloatArray, b: FloatArray) -> FloatArray:
        distance = np.log((a + self.gap) / (b + self.gap))
        return self.amplitude**2 * np.exp(-0.5 * (distance / self.length) ** 2)


@dataclass(frozen=True)
class Mirrored(Covariance):
    """An edge kernel for the high edge, which lies at t = `end`."""

    kernel: Covariance
    end: float

    def __call__(self, a: FloatArray, b: FloatArray) -> FloatArray:
        return self.kernel(np.abs(self.end - a), np.abs(self.end - b))

    def parameters(self) -> dict[str, float]:
        return {f"Mirrored.{name}": value for name, value in self.kernel.parameters().items()}


@dataclass(frozen=True)
class Custom(Covariance):
    """Any covariance function `k(a, b)` that broadcasts."""

    function: Callable[[FloatArray, FloatArray], FloatArray]

    def __call__(self, a: FloatArray, b: FloatArray) -> FloatArray:
        return self.function(a, b)


@dataclass(frozen=True)
class Sum(Covariance):
    parts: tuple[Covariance, ...]

    def __call__(self, a: FloatArray, b: FloatArray) -> FloatArray:
        return np.sum([part(a, b) for part in self.parts], axis=0)

    def parameters(self) -> dict[str, float]:
        return all_parameters(self.parts)


@dataclass(frozen=True)
class Product(Covariance):
    left: Covariance
    right: Covariance

    def __call__(self, a: FloatArray, b: FloatArray) -> FloatArray:
        return self.left(a, b) * self.right(a, b)

    def parameters(self) -> dict[str, float]:
        return all_parameters((self.left, self.right))


def all_parameters(parts: tuple[Covariance, ...]) -> dict[str, float]:
    """The parts' parameters by name, with a prime on each name that repeats."""
    merged: dict[str, float] = {}
    for part in parts:
        for name, value in part.parameters().items() if part != Constant(0) else ():
            while name in merged:
                name += "'"
            merged[name] = value
    return merged


def default_kernel(span: float, shortest: float) -> Kernel:
    """A quadratic trend, an RBF no shorter than `shortest`, and what each edge needs."""
    shares = (3, 2, 1.4, 1, 0.7, 0.5, 0.38, 0.29, 0.22, 0.17, 0.13, 0.1, 0.08, 0.06)
    allowed = [share for share in shares if share * span >= shortest] or shares[:1]
    smooth = one_of(*(RBF(share * span, 5 * min(share, 1)) for share in allowed))
    reaches = span * np.array([0.01, 0.02, 0.035, 0.06, 0.09, 0.13, 0.18, 0.25])
    edges: list[Covariance] = [TurnOn(r, ratio * r) for r in reaches.tolist() for ratio in (1, 2)]
    edges += [Threshold(gap * span) for gap in (0.0003, 0.0015, 0.005, 0.015, 0.04, 0.1, 0.25)]
    low = one_of(Constant(0), *edges)
    high = one_of(Constant(0), *(Mirrored(edge, span) for edge in edges))
    return Trend(span) + smooth + low + high
