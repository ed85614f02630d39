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
from bumpscope.signals.lines import WIDEST, CrystalBall, Gaussian, Interference, LineShape, Voigt
from bumpscope.signals.signal import Shapes


@dataclass(frozen=True)
class Lines:
    """Gaussians, or with tails Crystal Balls, with a natural width Voigts, and with a phase
    Interferences.

    `width` is sigma / mass, and `sigma` is in the unit of the mass. Each may be a list of several
    to scan, and without either a scan takes a ladder of widths. A tail is (alpha, n). Any number
    may be a function of the mass, text with a formula of m, or a dict or inner list by channel.
    """

    width: Any = None
    sigma: Any = None
    low_tail: Sequence[Any] | None = None
    high_tail: Sequence[Any] | None = None
    natural_width: Any = None
    phase: Any = None

    @property
    def has_width(self) -> bool:
        return self.width is not None or self.sigma is not None

    def families(self, channels: int, in_order: InOrder, shift: float = 0.0) -> list[Family]:
        """One for each width. Their masses have `shift` added, and those in formulas do not."""
        kind, settings = self._kind()

        def by_channel(name: str, given: Any) -> list[ByMass]:
            given = in_order(given, name)
            each = list(given) if isinstance(given, list | tuple) else [given] * channels
            if len(each) != channels:
                raise InputError(
                    f"expected one {name}, or one for each of the {channels} channels; "
                    f"got {len(each)}"
                )
            return [as_by_mass(value, name) for value in each]

        shared = {name: by_channel(name, given) for name, given in settings.items()}
        widths = [(n, by_channel(n, each)) for n in ("width", "sigma") for each in self._listed(n)]
        if not widths:
            raise InputError("expected at least one width, as sigma / mass; got none")
        plain = {tuple(each) for name, each in widths if name == "width" and _is_constant(each)}
        for width in (width for each in plain for width in each):
            if not 0 < value_at(width, 1) <= WIDEST:
                raise InputError(f"width is sigma / mass, above 0 and at most 0.5; got {width}")
        others = [pair for pair in widths if pair[0] == "sigma" or not _is_constant(pair[1])]
        families: list[Family] = []
        for name, each in [*(("width", list(each)) for each in sorted(plain)), *others]:
            numbers = shared | {name: each}
            shapes = partial(_shapes, kind, numbers, shift)
            slides = name == "width" and all(map(_is_constant, numbers.values()))
            families.append(
                Sliding(shapes(1.0)) if slides else Calculated(shapes, channels, in_order)
            )
        return families

    def _listed(self, name: str) -> list[Any]:
        if (given := getattr(self, name)) is None:
            return []
        given = given.tolist() if isinstance(given, np.ndarray) else given
        is_several = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
        return list(given) if is_several else [given]

    def _kind(self) -> tuple[Callable[..., LineShape], Mapping[str, Any]]:
        """The line shape, and its settings other than the width."""
        if self.low_tail is None and self.high_tail is None:
            if self.natural_width is None and self.phase is not None:
                raise InputError("an interference needs a natural width as well as its phase")
            if self.natural_width is None:
                return Gaussian, {}
            if self.phase is None:
                return Voigt, {"natural_width": self.natural_width}
            return Interference, {"natural_width": self.natural_width, "phase": self.phase}
        if self.natural_width is not None or self.phase is not None:
            raise InputError(
                "give a natural width for a Voigt or tails for a Crystal Ball, not both"
            )
        settings: dict[str, Any] = {}
        for names, tail in (
            (("alpha", "n"), self.low_tail),
            (("alpha_high", "n_high"), self.high_tail),
        ):
            if tail is not None:
                if not isinstance(tail, list | tuple) or len(tail) != 2:
                    raise InputError(f"a tail is a pair, alpha and n; got {tail!r:.60}")
                settings |= zip(names, tail, strict=True)
        return partial(CrystalBall, alpha=None), settings


def _is_constant(numbers: Sequence[ByMass]) -> bool:
    return all(isinstance(each, float) for each in numbers)


def _shapes(
    kind: Callable[..., LineShape], numbers: Mapping[str, list[ByMass]], shift: float, mass: float
) -> Shapes:
    shapes = []
    for own in zip(*numbers.values(), strict=True):
        values = {n: value_at(each, mass - shift) for n, each in zip(numbers, own, strict=True)}
        if "sigma" in values:
            values["width"] = values.pop("sigma") / mass
        shapes.append(kind(mass, **values))
    return tuple(shapes)
