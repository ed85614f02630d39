"""Numbers and shapes that a user gives as functions of the mass."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np

from bumpscope.errors import InputError
from bumpscope.expressions.language import Expression


@dataclass(frozen=True)
class MassFormula:
    """Text such as "0.006 + 1.2 / m", which is parsed and never run."""

    text: str

    def __call__(self, mass: float) -> float:
        masses = np.array([mass], float)
        return float(_parsed(self.text)({"m": masses, "mass": masses})[0])


@lru_cache
def _parsed(text: str) -> Expression:
    try:
        return Expression(text, {"m": "number", "mass": "number"})
    except InputError as error:
        raise InputError(f"expected a number or a formula of the mass m, but {error}") from error


@dataclass(frozen=True)
class Picklable:
    """A user's function, which reaches other processes even if it is a lambda."""

    function: Callable[[float], Any]

    def __post_init__(self) -> None:
        try:
            signature = inspect.signature(self.function)
        except (TypeError, ValueError):  # A compiled function need not have one.
            return
        try:
            signature.bind(1.0)
        except TypeError as error:
            raise InputError(
                f"expected a function of the mass alone, as lambda m: ...; got one of {signature}"
            ) from error

    def __call__(self, mass: float) -> Any:
        return self.function(mass)

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        return _unpickled, (cloudpickle.dumps(self.function),)


def _unpickled(pickled: bytes) -> Picklable:
    import cloudpickle

    return Picklable(cloudpickle.loads(pickled))


#: A number, or the function that gives it at a mass.
ByMass = float | MassFormula | Picklable


def as_by_mass(given: Any, what: str) -> ByMass:
    """From a number, a function, or text with a number or a formula of m."""
    if isinstance(given, str):
        try:
            return float(given)
        except ValueError:
            return MassFormula(given)
    if callable(given):
        return Picklable(given)
    if not isinstance(given, Real):
        raise InputError(f"a {what} is a number, or a function or formula of m; got {given!r:.60}")
    return float(given)


def value_at(number: ByMass, mass: float) -> float:
    if isinstance(number, float):
        return number
    if (value := np.asarray(given := number(mass))).size != 1 or value.dtype.kind not in "biuf":
        raise InputError(
            f"expected a function that gives a number; got {given!r:.60}. One that gives a line "
            "shape goes in signal="
        )
    return float(value.item())
