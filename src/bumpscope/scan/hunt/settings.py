"""What a bump hunt looks for, checked once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from bumpscope.errors import InputError, check_choice
from bumpscope.toys.engine import checked_count

SIGNS = {"excess": (1,), "deficit": (-1,), "both": (1, -1)}
Item = TypeVar("Item")


@dataclass(frozen=True)
class HuntSettings:
    """The arguments of `bump_hunt`. Tuples have an entry for each axis.

    `limits` are the least and greatest width, in the `measure` "bins", "widths" or
    "relative_widths". They are empty for the measure "default".
    """

    measure: str
    limits: tuple[tuple[float, float], ...]
    width_step: tuple[int, ...]
    step: tuple[str, ...]
    mode: str
    veto: bool
    normalise: bool
    sideband_bins: tuple[int, ...]
    tail: bool

    @classmethod
    def checked(
        cls,
        axes: int,
        *,
        bins: Any = None,
        widths: Any = None,
        relative_widths: Any = None,
        width_step: Any = 1,
        step: Any = 1,
        mode: str = "excess",
        veto: bool = False,
        normalise: bool = False,
        sideband_bins: Any = 0,
        tail: bool = False,
    ) -> HuntSettings:
        check_choice("mode", mode, SIGNS)
        if not (veto is None or (isinstance(veto, int | np.bool_ | np.integer) and veto in (0, 1))):
            raise InputError(
                "a bump hunt's veto is True or False, and drops windows whose neighbours deviate; "
                "to leave a range out, pass spectrum.veto(low, high) as the data"
            )
        given = {"bins": bins, "widths": widths, "relative_widths": relative_widths}
        measures = [name for name, limits in given.items() if limits is not None]
        if len(measures) > 1:
            raise InputError(f"give the windows' size once; got {' and '.join(measures)}")
        if tail and axes > 1:
            raise InputError("tail needs a spectrum with one axis")
        return cls(
            measures[0] if measures else "default",
            _limits(measures[0], given[measures[0]], axes) if measures else (),
            _per_axis("width_step", width_step, axes, checked_count),
            _per_axis("step", step, axes, _step),
            mode,
            bool(veto),
            bool(normalise),
            _per_axis("sideband_bins", sideband_bins, axes, partial(checked_count, least=0)),
            bool(tail),
        )

    @property
    def signs(self) -> tuple[int, ...]:
        return SIGNS[self.mode]


def _is_sequence(value: Any) -> bool:
    return isinstance(value, tuple | list) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _per_axis(
    name: str, value: Any, axes: int, check: Callable[[str, Any], Item]
) -> tuple[Item, ...]:
    values = value if _is_sequence(value) else [value] * axes
    if len(values) != axes:
        raise InputError(f"{name} takes one value, or one for each axis ({axes}); got {value!r}")
    return tuple(check(name, each) for each in values)


def _limits(name: str, value: Any, axes: int) -> tuple[tuple[float, float], ...]:
    is_per_axis = _is_sequence(value) and any(map(_is_sequence, value))
    return _per_axis(name, value if is_per_axis else [value] * axes, axes, _range)


def _range(name: str, value: Any) -> tuple[float, float]:
    pair = [value, value] if name == "bins" and not _is_sequence(value) else value
    is_pair = _is_sequence(pair) and len(pair) == 2 and all(isinstance(x, Real) for x in pair)
    if not (is_pair and 0 <= pair[0] <= pair[1]):
        raise InputError(f"{name} must be (least, greatest), in that order; got {value!r}")
    if name == "bins":
        checked_count(name, pair[0]), checked_count(name, pair[1])
    return float(pair[0]), float(pair[1])


def _step(name: str, value: Any) -> str:
    if not isinstance(value, str):
        return str(checked_count(name, value))
    if value not in ("half", "full"):
        raise InputError(f"{name} must be a number of bins, half or full; got {value!r}")
    return value
