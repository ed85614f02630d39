"""A user's function, given in Python or as text, as a density with named parameters."""

from __future__ import annotations

import inspect
import keyword
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.expressions.language import Expression

MAX_PARAMETERS = 20
# What text may call the mass; x0 is how symbolic regression names its first input.
_MASS_NAMES = ("m", "mass", "x", "x0")
# A name that is not called, and a number that is not whole.
_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*\b(?!\s*\()")
_DECIMAL = re.compile(r"(?<![\w.])(?:(?:\d+\.\d*|\.\d+)(?:[eE][-+]?\d+)?|\d+[eE][-+]?\d+)")


class DensityFormula:
    """`names` are the parameters, and `defaults` the starting values that came with them."""

    def __init__(self, function: Callable[..., Any] | str) -> None:
        self.function = function
        self.defaults: dict[str, float] = {}
        if isinstance(function, str):
            self.label, self._evaluate = function, self._from_text(function)
        elif callable(function):
            self.label = getattr(function, "__name__", type(function).__name__).strip("<>")
            self._evaluate = self._from_callable(function)
        else:
            raise InputError(f"function must be text or a callable; got {type(function).__name__}")
        if len(self.names) > MAX_PARAMETERS:
            raise InputError(f"a function has at most {MAX_PARAMETERS} parameters")

    def __reduce__(self) -> tuple[type, tuple[Any]]:
        return DensityFormula, (self.function,)

    def __call__(self, masses: FloatArray, parameters: FloatArray) -> FloatArray:
        """The density at `masses`, which is one-dimensional, for one set of parameters."""
        with np.errstate(all="ignore"):
            try:
                density = np.asarray(self._evaluate(masses, *parameters), float)
            except ArithmeticError:
                return np.full(len(masses), np.nan)
        if density.shape not in ((), masses.shape):
            raise InputError(f"the function must give one value for each mass; got {density.shape}")
        return density if density.ndim else np.full(len(masses), density)

    def for_each(self, masses: FloatArray, sets: FloatArray) -> FloatArray:
        """The density, (sets, masses), in one call if the function takes arrays of parameters."""
        with np.errstate(all="ignore"), suppress(TypeError, ValueError, ArithmeticError):
            spread = np.repeat(sets.T, len(masses), axis=1)
            density = np.asarray(self._evaluate(np.tile(masses, len(sets)), *spread), float)
            density = density.reshape(len(sets), len(masses))
            # A function that sums over the masses, to normalise itself, would mix the sets.
            if np.allclose(density[-1], self(masses, sets[-1]), 1e-9, 0, equal_nan=True):
                return density
        return np.array([self(masses, each) for each in sets])

    def _from_callable(self, function: Callable[..., Any]) -> Callable[..., Any]:
        given = list(inspect.signature(function).parameters.values())
        positional = [p for p in given if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        if not positional or any(p.kind == p.VAR_POSITIONAL for p in given):
            raise InputError("the function must name its arguments, the mass first: f(m, a, b)")
        self.names = [p.name for p in positional[1:]]
        self.defaults = {p.name: p.default for p in positional[1:] if p.default is not p.empty}
        return function

    def _from_text(self, text: str) -> Callable[..., Any]:
        words = dict.fromkeys(_NAME.findall(text))
        mass = next((name for name in _MASS_NAMES if name in words), "m")
        self.names = [w for w in words if w not in (mass, "pi") and not keyword.iskeyword(w)]
        if mass not in words and self.names:
            raise InputError(f"the function must call the mass m or x; got {text[:80]!r}")
        kinds = dict.fromkeys([mass, *self.names], "number")
        expression = Expression(text, kinds)
        if not self.names:
            text = _DECIMAL.sub(self._freed, text)
            self.names = list(self.defaults)
            kinds = dict.fromkeys([mass, *self.names], "number")
            expression = Expression(text, kinds)
        return lambda *values: expression(dict(zip(kinds, values, strict=True)))

    def _freed(self, number: re.Match[str]) -> str:
        self.defaults[name := f"c{len(self.defaults) + 1}"] = float(number[0])
        return name
