"""Which parameters of a peak are free, and the coordinates in which a fit moves them."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.names import listing
from bumpscope.signals import Signal
from bumpscope.signals.lines import WIDEST, LineShape
from bumpscope.signals.signal import parameters_of

#: The widths in the unit of the mass, and the shares of the mass that they stand for.
ABSOLUTE = {"sigma": "width", "gamma": "natural_width"}


@dataclass(frozen=True)
class Parameter:
    """Its coordinate is 0 at `start`, and changes a peak's shape a good deal in a step of 1.

    Such a step adds `unit` to the value, or to the `power` 1 or -1 of value / start, or for 0 to
    its logarithm. In those, a natural width of 0 and a tail of infinite power are points that a fit
    can reach and leave. The start has been measured elsewhere to within `error`.
    """

    name: str
    limits: tuple[float, float] = (-math.inf, math.inf)
    start: float = 0.0
    unit: float = 1.0
    power: int | None = None
    error: float = math.inf

    @classmethod
    def of(cls, name: str, shape: Signal, edges: FloatArray, error: float) -> Parameter:
        """Widths grow with the mass, unless the axis reaches down to where that has no meaning."""
        start, (mass, width) = starting_values(shape, edges)[name], shape.locate(edges)
        sigma, scales = width * abs(mass), edges[0] >= 0 and mass > 0 and width <= WIDEST
        narrowest, whole = width / 1000, 1 if scales else float(np.ptp(edges)) / abs(mass)
        # From further than ten sigmas off, a weak peak would find some other fluctuation.
        near = max(mass - 10 * sigma, mass / 10 if scales else -math.inf), mass + 10 * sigma
        forms: dict[str, tuple[float, float, float, int | None]] = {
            "mass": (*near, width, 1) if scales else (*near, sigma, None),
            "width": (narrowest, WIDEST * whole, 1, 0),
            "natural_width": (narrowest, whole, 2 * width / (start or 1), 1),
            "phase": (-2 * math.pi, 2 * math.pi, 1, None),
            "alpha": (0.05, 10, 1, 0),
            "n": (0.1, 1000, start, -1),
        }
        low, high, unit, power = forms[name.removesuffix("_high")]
        return cls(name, (min(low, start), max(high, start)), start, unit, power, error)

    def value(self, coordinate: FloatArray, start: float) -> FloatArray:
        """In a shape that had this `start`."""
        step = self.unit * coordinate
        if self.power is None:
            return start + step
        return start * ((1 + self.power * step) ** self.power if self.power else np.exp(step))

    @cached_property
    def bounds(self) -> FloatArray:
        """Of the coordinate."""
        if self.power is None:
            return np.subtract(self.limits, self.start) / self.unit
        ratios = np.divide(self.limits, self.start)
        return (self.power * (ratios**self.power - 1) if self.power else np.log(ratios)) / self.unit

    @property
    def precision(self) -> float:
        """The inverse variance of the coordinate's constraint."""
        return (self.unit * (1 if self.power is None else self.start) / self.error) ** 2


def starting_values(shape: Signal, edges: FloatArray) -> dict[str, float]:
    """Every parameter that the shape has. A template has the mass and the width of its core."""
    if isinstance(shape, LineShape):
        return parameters_of(shape)
    return dict(zip(("mass", "width"), shape.locate(edges), strict=True))


def free_names(
    free: Any, peaks: Sequence[dict[str, float]], option: str = "free"
) -> list[dict[str, float]]:
    """For each of `peaks` the names, each with the error of its constraint or with infinity.

    `free` is a name, a collection of them or a dict of their errors, or a list with one of those
    for each peak.
    """
    if free is None:
        free = [("mass", "natural_width" if "natural_width" in own else "width") for own in peaks]
    listed = [free] * len(peaks) if (is_for_all := _are_names(free)) else free
    if not (isinstance(listed, list | tuple) and [*map(_are_names, listed)] == [True] * len(peaks)):
        raise InputError(
            f'{option} takes names, such as ("mass", "width"), or for the {len(peaks)} peaks one '
            f"list of {option} names each; got {free!r:.80}"
        )
    found = []
    for given, own in zip(listed, peaks, strict=True):
        known = {name: None for each in (peaks if is_for_all else [own]) for name in each}
        errors = {}
        for name in [given] if isinstance(given, str) else given:
            error = given[name] if isinstance(given, Mapping) else math.inf
            if (key := ABSOLUTE.get(name, name)) not in {*known, "events"}:
                raise InputError(
                    f"{option} names {name!r}, but the parameters are {listing(known)}"
                )
            if not (isinstance(error, Real) and float(error) > 0):
                raise InputError(f"the constraint on {name} is an error above 0; got {error!r:.60}")
            errors[key] = float(error) / (abs(own["mass"]) if name in ABSOLUTE else 1)
        found.append({name: errors[name] for name in own if name in errors})
    return found


def _are_names(given: Any) -> bool:
    return isinstance(given, Collection) and all(isinstance(each, str) for each in given)
