"""What a kernel is, and how kernels combine."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields

import numpy as np
from scipy.linalg import lapack

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError

_SCALES = ("length", "reach", "gap", "width")
_MAX_RANK = 200
#: The variance, as a share of a kernel's greatest, that its factor may leave out.
TOLERANCE = 1e-13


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
    """Tuning picks one of these by its evidence.

    >>> import bumpscope as bs
    >>> kernel = bs.kernels.one_of(bs.kernels.RBF(0.5, 5.0), bs.kernels.RBF(2.0, 5.0))
    >>> fit = bs.GaussianProcess(kernel=kernel).fit(bs.demo_spectrum(0).restrict(600, 1400))
    """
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

    @property
    def smoothness(self) -> float:
        """The length below which it has no structure, or 0 if that is not known."""
        return 0.0

    def factor(self, positions: FloatArray) -> FloatArray:
        """F, (positions, rank), with F Fᵀ the covariance.

        It is a pivoted Cholesky decomposition on enough points, and Nyström's extension of that.
        """
        nodes, low, reach = positions, positions.min(), np.ptp(positions)
        count = min(16 + 4 * reach / max(self.smoothness, 1e-9 * reach), 2 * _MAX_RANK)
        if count < len(positions):
            nodes = low + reach * (1 - np.cos(np.linspace(0, np.pi, int(count)))) / 2
        matrix = self(nodes[:, None], nodes)
        root, order, rank, _ = lapack.dpstrf(matrix, tol=TOLERANCE * matrix.max())
        if not (rank := min(rank, _MAX_RANK)):
            return np.zeros((len(positions), 0))
        across = self(positions[:, None], nodes[order[:rank] - 1])
        return across @ np.triu(lapack.dtrtri(root[:rank, :rank])[0])

    def parameters(self) -> dict[str, float]:
        settings = {field.name: getattr(self, field.name) for field in fields(self)}
        return {
            f"{type(self).__name__}.{name}": float(value)
            for name, value in settings.items()
            if isinstance(value, int | float)
        }

    def __post_init__(self) -> None:
        for name, value in Covariance.parameters(self).items():
            if not np.isfinite(value) or (value <= 0 and name.endswith(_SCALES)):
                raise InputError(f"{name} must be a positive number; got {value:g}")


@dataclass(frozen=True)
class Absent(Covariance):
    """No term at all: `Absent() | kernel` is optional. It wins by `head_start` in log evidence."""

    head_start: float = 0.0

    def __call__(self, a: FloatArray, b: FloatArray) -> FloatArray:
        return np.zeros(np.broadcast(a, b).shape)

    def parameters(self) -> dict[str, float]:
        return {}


@dataclass(frozen=True)
class Constant(Covariance):
    """A free normalisation, whose logarithm has a prior sigma of `amplitude`."""

    amplitude: float = 1.0

    def __call__(self, a: FloatArray, b: FloatArray) -> FloatArray:
        return np.full(np.broadcast(a, b).shape, float(self.amplitude**2))


@dataclass(frozen=True)
class Custom(Covariance):
    """Any covariance `function` k(a, b) that broadcasts."""

    function: Callable[[FloatArray, FloatArray], FloatArray]

    def __call__(self, a: FloatArray, b: FloatArray) -> FloatArray:
        return self.function(a, b)


@dataclass(frozen=True)
class Sum(Covariance):
    parts: tuple[Covariance, ...]

    @property
    def smoothness(self) -> float:
        return min(part.smoothness for part in self.parts)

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
        for name, value in part.parameters().items():
            while name in merged:
                name += "'"
            merged[name] = value
    return merged
