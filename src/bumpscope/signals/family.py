"""A family of signals: one for each mass. A scan tries one family, or several."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.signals.by_mass import Picklable
from bumpscope.signals.lines import LineShape
from bumpscope.signals.signal import Shapes, Signal, as_shapes
from bumpscope.signals.template import Morphing, Template

#: Turns a dict by channel into a list, and leaves anything else. It is told what the items are.
InOrder = Callable[[Any, str], Any]


class Family(ABC):
    """It has a signal at every mass within `span`."""

    span: tuple[float, float] = 0.0, math.inf

    @abstractmethod
    def at(self, mass: float) -> Shapes:
        """The shape in each channel."""


@dataclass(frozen=True, eq=False)
class Sliding(Family):
    """The `shapes` at `mass`, stretched to any other: widths stay in proportion to the mass."""

    shapes: Shapes
    mass: float = 1.0

    def at(self, mass: float) -> Shapes:
        return tuple(each.changed(mass / self.mass) for each in self.shapes)


@dataclass(frozen=True, eq=False)
class Calculated(Family):
    """`function` gives the shape in each channel."""

    function: Callable[[float], Shapes]
    span: tuple[float, float] = Family.span

    def at(self, mass: float) -> Shapes:
        try:
            return self.function(mass)
        except InputError as error:
            raise InputError(f"for the signal at the mass {mass:.5g}: {error}") from error


def as_families(signal: Any, edges: Sequence[FloatArray], in_order: InOrder) -> list[Family]:
    """From a function of the mass or a list of them, one shape, or templates at several masses.

    A dict has one of those for each channel.
    """
    if isinstance(signal, Mapping):
        pairs = zip(in_order(signal, "signal"), edges, strict=True)
        each = [as_families(own, [bins], in_order) for own, bins in pairs]
        if any(len(own) > 1 for own in each):
            raise InputError("in a dict of signals, each channel takes one function of the mass")
        return [_joined([own for (own,) in each])]
    listed = list(signal) if isinstance(signal, list | tuple) else [signal]
    if listed and all(map(_is_function, listed)):
        return [Calculated(partial(_called, Picklable(f), len(edges), in_order)) for f in listed]
    if listed and isinstance(listed[0], Signal | list | tuple | Mapping):
        given = [as_shapes(in_order(each, "signal"), len(edges)) for each in listed]
        masses = [shapes[0].locate(edges[0])[0] for shapes in given]
        if min(masses) <= 0:
            raise InputError(f"a signal to scan must lie at a mass above 0; got {min(masses):g}")
        if len(given) == 1:
            return [Sliding(given[0], masses[0])]
        by_channel: list[Any] = list(zip(*given, strict=True))
        if all(isinstance(shape, Template) for shapes in given for shape in shapes):
            return [_joined(list(map(Morphing, by_channel, edges)))]
    raise InputError(
        "signal must be a function of the mass, as lambda m: CrystalBall(m, 0.02), one shape, or "
        f"a list of Templates at several masses; got {signal!r:.80}"
    )


def _is_function(given: Any) -> bool:
    """A user's class may be made from the mass alone, but none of ours can."""
    return callable(given) and not (
        isinstance(given, type) and issubclass(given, LineShape | Template)
    )


def _called(function: Picklable, channels: int, in_order: InOrder, mass: float) -> Shapes:
    """It gives one shape for all `channels`, or a list or dict with one for each."""
    return as_shapes(in_order(function(mass), "signal"), channels)


def _joined(each: Sequence[Family | Morphing]) -> Family:
    """From the family of each channel."""
    lows, highs = zip(*(own.span for own in each), strict=True)
    return Calculated(partial(_in_each, each), (max(lows), min(highs)))


def _in_each(each: Sequence[Family | Morphing], mass: float) -> Shapes:
    return tuple(own.at(mass)[0] for own in each)
