"""Which parameters of a peak are free, and the coordinates in which a fit moves them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.names import listing
from bumpscope.signals import Signal
from bumpscope.signals.lines import LineShape

#: The least and the greatest value that a fit gives each.
LIMITS = {
    "width": (0, 0.5),
    "natural_width": (0, 1),
    "phase": (-2 * math.pi, 2 * math.pi),
    **dict.fromkeys(("alpha", "alpha_high"), (0.05, 10)),
    **dict.fromkeys(("n", "n_high"), (1.01, 1000)),
}
# A width may shrink to this share of the peak's at the start, and a mass may move by this many of
# its sigmas. From further off, a weak peak would find some other fluctuation.
_NARROWEST, _FARTHEST = 1e-3, 10


@dataclass(frozen=True)
class Parameter:
    """Its coordinate is 0 at `start`, and changes the peak's shape a good deal in a step of 1.

    It is linear in the value to the `power` 1 or -1, or for 0 in the logarithm. In those, a natural
    width of 0 and a tail of infinite power are points that a fit can reach and leave.
    """

    name: str
    start: float
    limits: tuple[float, float]
    power: int = 1
    unit: float = 1.0

    @classmethod
    def of(cls, name: str, start: float, width: float) -> Parameter:
        """For a peak of this `width`, sigma / mass."""
        low, high = LIMITS.get(name, (-math.inf, math.inf))
        power, unit = 1, 1.0
        if name == "mass":
            unit = width * start
            low, high = max(start - _FARTHEST * unit, start / 10), start + _FARTHEST * unit
        elif name == "natural_width":
            low, unit = _NARROWEST * width, 2 * width
        elif name == "width":
            low, power = _NARROWEST * width, 0
        elif name.startswith(("alpha", "n")):
            power = 0 if name.startswith("alpha") else -1
        return cls(name, start, (min(low, start), max(high, start)), power, unit)

    def value(self, coordinate: FloatArray) -> FloatArray:
        if not self.power:
            return self.start * np.exp(coordinate)
        return (self.start**self.power + self.power * self.unit * coordinate) ** self.power

    @property
    def bounds(self) -> FloatArray:
        """Of the coordinate."""
        limits = np.array(self.limits, float)
        if not self.power:
            return np.log(limits / self.start)
        return (limits**self.power - self.start**self.power) * self.power / self.unit


def starting_values(shape: Signal, edges: FloatArray) -> dict[str, float]:
    """Every parameter that the shape has. A template has the mass and the width of its core."""
    values = dict(zip(("mass", "width"), shape.locate(edges), strict=True))
    if isinstance(shape, LineShape):
        values |= {k: value for k, value in vars(shape).items() if isinstance(value, float)}
        for power, alpha in (("n", "alpha"), ("n_high", "alpha_high")):
            if alpha not in values:
                values.pop(power, None)
    return values


def free_names(free: Any, peaks: Sequence[dict[str, float]]) -> list[list[str]]:
    """For each of `peaks`, from one collection of names for all or a list with one for each."""
    if free is None:
        return [["mass", "natural_width" if "natural_width" in own else "width"] for own in peaks]
    if _are_names(free):
        _check_names(free, {name: None for own in peaks for name in own})
        free = [[name for name in _listed(free) if name in own] for own in peaks]
    if not (isinstance(free, list | tuple) and all(map(_are_names, free))):
        raise InputError(f'free takes names, such as ("mass", "width"); got {free!r:.80}')
    if len(free) != len(peaks):
        raise InputError(f"{len(peaks)} peaks need one list of free names each; got {len(free)}")
    for names, own in zip(free, peaks, strict=True):
        _check_names(names, own)
    return [[k for k in own if k in _listed(names)] for names, own in zip(free, peaks, strict=True)]


def _are_names(given: Any) -> bool:
    is_listed = isinstance(given, list | tuple | set | frozenset)
    return isinstance(given, str) or (is_listed and all(isinstance(each, str) for each in given))


def _listed(names: Any) -> list[str]:
    """A yield is always free, and may be named."""
    return [name for name in ([names] if isinstance(names, str) else names) if name != "events"]


def _check_names(names: Any, known: dict[str, Any]) -> None:
    if unknown := [name for name in _listed(names) if name not in known]:
        raise InputError(f"free names {unknown[0]!r}, but the parameters are {listing(known)}")
