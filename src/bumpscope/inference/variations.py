"""A named systematic uncertainty: a rate, a shape or both, one standard deviation up and down."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.data.channels import Spectra, in_order, naming
from bumpscope.errors import InputError
from bumpscope.hypotheses.signal_input import shapes_in
from bumpscope.inputs import Binned, ByChannel, Shape, Signals
from bumpscope.signals import Signal, Template
from bumpscope.signals.signal import Shapes
from bumpscope.signals.template import Morphing

Rate: TypeAlias = "float | Sequence[float] | Callable[[float], Rate] | Mapping[str, Rate]"
Varied: TypeAlias = "Signals | Sequence[Shape] | ByChannel[Binned]"


@dataclass(frozen=True, eq=False)
class Variation:
    """The shapes and the rate when one source of uncertainty is moved by ±1σ.

    Variations of one `name` are one parameter, with a unit Gaussian constraint. Each acts `on` the
    "signal", on the "background", or on the known peak with this shape or mass.

    For a signal or a peak, `up` and `down` are shapes, whose yields `rate` alone changes. For many
    signals they are functions of the mass, lists of Templates with their nominal masses, or lists
    with a shape for each signal. For the background they are histograms that take the place of its
    template, or of a fixed background. Without `down`, the change of `up` is mirrored.

    `rate` is the factors (up, down), one factor r for (r, 1 / r), or for signals a function of the
    mass that gives those. Any of the three may be a dict by channel, which may leave channels out.

    >>> import bumpscope as bs
    >>> up, down = bs.Gaussian(909, 0.04), bs.Gaussian(891, 0.04)
    >>> jes = bs.Variation("jes", up=up, down=down, rate=(1.03, 0.98))
    >>> systematics = bs.Systematics(luminosity=0.017, variations=[jes])
    >>> data = bs.demo_spectrum().restrict(600, 1400)
    >>> found = bs.extract(data, bs.Gaussian(900, 0.04), systematics=systematics)
    >>> [each.name for each in found.pulls]
    ['luminosity', 'jes']
    """

    name: str
    up: Varied = None
    down: Varied = None
    rate: Rate | None = None
    on: str | float | Signal = "signal"

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name):
            raise InputError(f'a variation starts with its name, as "jes"; got {self.name!r:.60}')
        with naming(f"the variation {self.name}"):
            if self.up is None and (self.rate is None or self.down is not None):
                raise InputError("give a rate, or up, or up and down")
            if not isinstance(self.on, Real | Signal) and self.on not in ("signal", "background"):
                raise InputError(
                    f'on is "signal", "background", a known peak or its mass; got {self.on!r:.60}'
                )
            if not (callable(self.rate) or isinstance(self.rate, Mapping)):
                _factors(self.rate)

    @property
    def sides(self) -> list[tuple[FloatArray, Any]]:
        """Each given shape, after the shares of its change that are made at α = 1 and -1."""
        if self.down is None:
            return [] if self.up is None else [(np.array([1, -1]), self.up)]
        return list(zip(np.eye(2), (self.up, self.down), strict=True))

    def rates(self, spectra: Spectra, masses: FloatArray) -> FloatArray:
        """The factors up and down, (2, masses, channels)."""

        def at(mass: float) -> list[FloatArray]:
            given = self.rate(mass) if callable(self.rate) else self.rate
            return [_factors(r(mass) if callable(r) else r) for r in each_channel(spectra, given)]

        with naming(f"the variation {self.name}"):
            return np.moveaxis(np.array(list(map(at, masses.tolist()))), 2, 0)

    def shapes(
        self, spectra: Spectra, signals: Sequence[Shapes], masses: FloatArray
    ) -> list[tuple[FloatArray, list[Shapes]]]:
        """As `sides`, with a varied form of each of the `signals` at these `masses`."""
        with naming(f"the variation {self.name}"):
            return [(signs, _shapes(each, spectra, signals, masses)) for signs, each in self.sides]


def each_channel(spectra: Spectra, given: Any) -> list[Any]:
    """The entries of a dict, with None for a channel that it lacks; anything else is for all."""
    if not isinstance(given, Mapping):
        return [given] * len(spectra)
    entries = dict.fromkeys(spectra.names) | {str(name): each for name, each in given.items()}
    return list(in_order(spectra, entries, "variation"))


def _factors(rate: Any) -> FloatArray:
    try:
        factors = np.array(1 if rate is None else rate, float)
    except (TypeError, ValueError):
        factors = np.empty(0)
    # Further from 1, the polynomial between the two factors could turn negative.
    if factors.shape not in ((), (2,)) or not np.all((factors > 0.1) & (factors < 10)):
        raise InputError(
            f"a rate is factors between 0.1 and 10, as (1.03, 0.98) for +3%, -2%; got {rate!r:.60}"
        )
    return factors if factors.ndim else np.array([factors, 1 / factors])


def _shapes(
    given: Any, spectra: Spectra, signals: Sequence[Shapes], masses: FloatArray
) -> list[Shapes]:
    is_list = isinstance(given, list | tuple)
    if is_list and given and all(isinstance(each, Mapping) for each in given):
        given = {name: [each.get(name) for each in given] for name in given[0]}
    if isinstance(given, Mapping):
        parts = []
        for at, own in enumerate(each_channel(spectra, given)):
            alone, nominal = Spectra.of([spectra[at]], [""]), [(each[at],) for each in signals]
            parts.append(nominal if own is None else _shapes(own, alone, nominal, masses))
        return [sum(each, ()) for each in zip(*parts, strict=True)]
    if is_list and all(isinstance(each, Template) and each.mass is not None for each in given):
        # Their medians would not do as labels: a shift of the mass would then cancel.
        if len(labelled := {each.mass: each for each in given}) == len(given) > 1:
            between = Morphing(given, spectra[0].edges)
            given = [labelled.get(mass) or between.at(mass)[0] for mass in masses.tolist()]
    elif callable(given) and len(set(masses)) == len(masses):
        given = list(map(given, masses.tolist()))
    if len(signals) == 1 and not (isinstance(given, list | tuple) and len(given) == 1):
        given = [given]
    if not (isinstance(given, list | tuple) and len(given) == len(signals)):
        raise InputError(
            f"for {len(signals)} signals, up and down are each a list with a shape for every "
            "signal. If no two have one mass, they may be functions of the mass, or lists of "
            "Templates that were given their nominal masses"
        )
    return [shapes_in(spectra, each) for each in given]
