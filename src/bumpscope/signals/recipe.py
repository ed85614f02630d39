"""Families of line shapes from numbers and formulas, as in a command or an analysis file."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bumpscope.errors import InputError
from bumpscope.signals.by_mass import ByMass, as_by_mass, value_at
from bumpscope.signals.family import Calculated, Family, InOrder, Sliding
from bumpscope.signals.lines import CrystalBall, Gaussian, Interference, LineShape, Voigt
from bumpscope.signals.signal import Shapes


@dataclass(frozen=True)
class Lines:
    """The options of a line shape, which the commands and an analysis file take by these names.

    They give Gaussians, or with tails Crystal Balls, with a natural width Voigts, and with a phase
    Interferences. `width` is sigma / mass, and `sigma` is in the unit of the mass. Each may be a
    list of several to scan, and without either a scan takes a ladder of widths. A tail is (alpha,
    n). Any number may be a function of the mass, text with a formula of m, or a dict or inner list
    by channel.
    """

    width: Any = None
    sigma: Any = None
    low_tail: Sequence[Any] | None = None
    high_tail: Sequence[Any] | None = None
    natural_width: Any = None
    phase: Any = None
    gamma: Any = None

    @property
    def has_width(self) -> bool:
        return self.width is not None or self.sigma is not None

    def families(self, channels: int, in_order: InOrder, shift: float = 0.0) -> list[Family]:
        """One for each width. Their masses have `shift` added, and those in formulas do not."""

        def by_channel(name: str, given: Any) -> list[ByMass]:
            given = in_order(given, name)
            each = list(given) if isinstance(given, list | tuple) else [given] * channels
            if len(each) != channels:
                raise InputError(
                    f"expected one {name}, or one for each of the {channels} channels; "
                    f"got {len(each)}"
                )
            return [as_by_mass(value, name) for value in each]

        def family(own: dict[str, list[ByMass]]) -> Family:
            shapes = partial(_shapes, kind, numbers := shared | own, shift)
            if {"sigma", "gamma"} & set(numbers) or not all(map(_is_constant, numbers.values())):
                return Calculated(shapes)
            return Sliding(shapes(1.0))

        kind, settings = self._kind()
        shared = {name: by_channel(name, given) for name, given in settings.items()}
        widths, sigmas = ([by_channel(n, w) for w in self._listed(n)] for n in ("width", "sigma"))
        if not (widths or sigmas):
            raise InputError("expected at least one width, as sigma / mass; got none")
        ladder = map(list, sorted({tuple(each) for each in widths if _is_constant(each)}))
        widths = [*ladder, *(each for each in widths if not _is_constant(each))]
        return [family({"width": w}) for w in widths] + [family({"sigma": s}) for s in sigmas]

    def _listed(self, name: str) -> list[Any]:
        if (given := getattr(self, name)) is None:
            return []
        given = given.tolist() if isinstance(given, np.ndarray) else given
        is_several = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
        return list(given) if is_several else [given]

    def _kind(self) -> tuple[Callable[..., LineShape], Mapping[str, Any]]:
        """The line shape, and its settings other than the width."""
        given = {name: value for name, value in vars(self).items() if value is not None}
        settings = {k: v for k, v in given.items() if k in ("natural_width", "gamma", "phase")}
        tails = {
            side: given[k] for k, side in (("low_tail", ""), ("high_tail", "_high")) if k in given
        }
        if list(settings) == ["phase"]:
            raise InputError("an interference needs a natural width as well as its phase")
        if settings and tails:
            raise InputError(
                "give a natural width for a Voigt or tails for a Crystal Ball, not both"
            )
        if not tails:
            kind = Interference if "phase" in settings else Voigt if settings else Gaussian
            return kind, settings
        for side, tail in tails.items():
            if not isinstance(tail, list | tuple) or len(tail) != 2:
                raise InputError(f"a tail is a pair, alpha and n; got {tail!r:.60}")
            settings[f"alpha{side}"], settings[f"n{side}"] = tail
        return partial(CrystalBall, alpha=None), settings


def _is_constant(numbers: Sequence[ByMass]) -> bool:
    return all(isinstance(each, float) for each in numbers)


def _shapes(
    kind: Callable[..., LineShape], numbers: Mapping[str, list[ByMass]], shift: float, mass: float
) -> Shapes:
    values = ([value_at(each, mass - shift) for each in own] for own in numbers.values())
    rows = zip(*values, strict=True)
    return tuple(kind(mass, **dict(zip(numbers, own, strict=True))) for own in rows)
