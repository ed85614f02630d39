"""The interface of every signal."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, is_dataclass
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.errors import InputError

#: A number, or an array (..., 1).
Factor = FloatArray | float


class Signal(ABC):
    """A shape in mass. Its yield is its total number of events, inside the bins or not.

    A signed shape takes events out of some bins. Its yield is those gained plus those lost.
    """

    @abstractmethod
    def in_bins(self, edges: FloatArray, scale: Factor = 1, resolution: Factor = 1) -> FloatArray:
        """The share of the signal in each bin, (..., bins).

        `scale` multiplies every mass and `resolution` the detector's smearing.
        """

    @abstractmethod
    def locate(self, edges: FloatArray) -> tuple[float, float]:
        """The mass, and the width (sigma / |mass|) of a Gaussian like the signal's core."""

    def in_groups(self, edges: FloatArray, borders: IntArray, *factors: Factor) -> FloatArray:
        """As `in_bins` with these `factors`, between each of `edges[borders]` and the next."""
        shares = self.in_bins(edges, *factors)[..., : borders[-1]]
        return np.add.reduceat(shares, borders[:-1], axis=-1)

    def changed(self, scale: float = 1.0, resolution: float = 1.0) -> Signal:
        """The signal that `in_bins` describes with these arguments."""
        return self if scale == resolution == 1 else _Changed(self, scale, resolution)


#: A signal's shape in each channel.
Shapes = tuple[Signal, ...]


@dataclass(frozen=True, repr=False)
class _Changed(Signal):
    signal: Signal
    scale: float
    resolution: float

    def in_bins(self, edges: FloatArray, scale: Factor = 1, resolution: Factor = 1) -> FloatArray:
        return self.signal.in_bins(edges, self.scale * scale, self.resolution * resolution)

    def locate(self, edges: FloatArray) -> tuple[float, float]:
        mass, width = self.signal.locate(edges)
        return mass * self.scale, width * self.resolution

    def __repr__(self) -> str:
        factors = {"mass": self.scale, "resolution": self.resolution}
        changes = (f"its {name} × {factor:.5g}" for name, factor in factors.items() if factor != 1)
        return f"{self.signal!r} with {' and '.join(changes)}"


def off_zero(mass: float, sigma: float) -> float:
    """A mass of 0 moves by a trifle, so that its sigma is still a multiple of it."""
    return mass or 1e-12 * sigma


def as_shapes(signal: Any, channels: int) -> Shapes:
    """One signal for every channel, or a list with its shape in each."""
    shapes = tuple(signal) if isinstance(signal, list | tuple) else (signal,) * channels
    for each in shapes:
        if not isinstance(each, Signal):
            raise InputError(
                "a signal must be a Gaussian, CrystalBall, Voigt, Interference or Template; "
                f"got {type(each).__name__}. Wrap events per bin in Template"
            )
    if len(shapes) != channels:
        raise InputError(
            f"expected one signal, or one for each of the {channels} channels; got {len(shapes)}"
        )
    return shapes


def describe_kind(shapes: Shapes) -> str:
    """Such as "CrystalBall(alpha=1.5, n=5)": all but the mass and the width."""
    return " + ".join(dict.fromkeys(map(_kind, shapes)))


def _kind(shape: Signal) -> str:
    if isinstance(shape, _Changed):
        return _kind(shape.signal)
    name = repr(shape).partition("(")[0]
    name = name if name.isidentifier() else type(shape).__name__  # A user's class may have no repr.
    settings = parameters_of(shape).items()
    shown = ", ".join(
        f"{key}={value:.4g}" for key, value in settings if key not in ("mass", "width")
    )
    return f"{name}({shown})" if shown else name


def parameters_of(shape: Signal) -> dict[str, float]:
    """Those of a line shape, without any of a tail that it lacks."""
    own: dict[str, Any] = vars(shape) if is_dataclass(shape) and hasattr(shape, "width") else {}
    lacking = [key.replace("alpha", "n") for key, value in own.items() if value is None]
    return {k: value for k, value in own.items() if isinstance(value, float) and k not in lacking}
