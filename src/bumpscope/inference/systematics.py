"""Systematic uncertainties, each a parameter with a unit Gaussian constraint."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.inference.variations import Variation

Size = float | Callable[[float], float]


@dataclass(frozen=True)
class Systematics:
    """One standard deviation of each source: in events for `spurious_signal`, else relative.

    A relative uncertainty δ multiplies its quantity by (1 + δ)^α, and the spurious signal adds α
    times its events in the nominal shape. Each size is a number or a function of the mass, for
    one parameter α that all channels share. A list of sizes gives each channel its own parameter.

    `variations` lists any further sources by name. One that is named after a field shares its α.

    `luminosity` and `efficiency` scale the yield, `mass_scale` the mass, and `resolution` the
    smearing.
    """

    luminosity: Size | Sequence[Size] = 0.0
    efficiency: Size | Sequence[Size] = 0.0
    mass_scale: Size | Sequence[Size] = 0.0
    resolution: Size | Sequence[Size] = 0.0
    spurious_signal: Size | Sequence[Size] = 0.0
    variations: Sequence[Variation] = ()

    def __post_init__(self) -> None:
        for field in fields(self)[:-1]:
            for size in _listed(getattr(self, field.name)):
                if not callable(size):
                    _checked(field.name, size)
        object.__setattr__(self, "variations", tuple(_listed(self.variations)))
        if bad := [each for each in self.variations if not isinstance(each, Variation)]:
            raise InputError(f"variations must be a list of Variation; got {bad[0]!r:.60}")

    def sizes(self, masses: FloatArray, channels: int) -> tuple[list[str], FloatArray]:
        """The parameters' names, and what each does to signals at these masses.

        That is the size of each of the five fields, (fields, signals, parameters, channels), where
        parameter 0 is the yield. A size of 0 makes no parameter.
        """
        found, none = {}, np.zeros((len(sources := fields(self)[:-1]), len(masses), channels))
        for number, source in enumerate(field.name for field in sources):
            given = _listed(getattr(self, source))
            if len(given) not in (1, channels):
                raise InputError(
                    f"{source} needs one size, or one for each of the {channels} channels; "
                    f"got {len(given)}"
                )
            for index, size in enumerate(given):
                each = map(size, masses.tolist()) if callable(size) else [size]
                sizes = np.broadcast_to([_checked(source, value) for value in each], masses.shape)
                shared = len(given) == 1
                name = source if shared else f"{source}_{index + 1}"
                if callable(size) or sizes.any():
                    found[name] = none.copy()
                    found[name][number] = np.outer(sizes, (np.arange(channels) == index) | shared)
        found |= {each.name: none for each in self.variations if each.name not in found}
        return list(found), np.stack([none, *found.values()], axis=2)


def as_systematics(given: Any) -> Systematics:
    if not isinstance(given, Systematics | None):
        raise InputError(f"systematics must be a Systematics or None; got {type(given).__name__}")
    return given or Systematics()


def _listed(given: Any) -> list[Any]:
    return list(given) if np.ndim(given) else [given]


def _checked(source: str, size: Any) -> float:
    size = size.item() if isinstance(size, np.ndarray) and size.size == 1 else size
    if source == "spurious_signal":
        most, meaning = sys.float_info.max, "a number of events, from 0 up"
    else:
        most, meaning = 1, "relative, from 0 to 1 (2% is 0.02)"
    if not (isinstance(size, Real) and 0 <= float(size) <= most):
        raise InputError(f"the uncertainty {source} must be {meaning}; got {size!r}")
    return float(size)
