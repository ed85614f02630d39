"""The options that describe signals."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from bumpscope.cli.options.parameters import SOURCE, Command, with_parameters
from bumpscope.cli.options.spectrum import read_alike
from bumpscope.errors import InputError

if TYPE_CHECKING:
    from bumpscope.signals import Signal
    from bumpscope.spectrum import Spectrum

share_option = click.option(
    "--share", type=float, multiple=True, help="Each channel's part of the signal, in order."
)
scanned_width_option = click.option(
    "--width",
    type=float,
    multiple=True,
    help="Sigma / mass to scan; may be repeated.  [default: a ladder from one bin up]",
)

_SHAPE = ("width", "low_tail", "high_tail", "natural_width")
_TAIL: dict[str, Any] = {"type": (float, float), "metavar": "ALPHA N"}
_OPTIONS = (
    click.option("--mass", type=float, multiple=True, help="The signal's mass; may be repeated."),
    click.option(
        "--masses",
        type=(float, float, click.IntRange(2, 20_000)),
        metavar="LOW HIGH N",
        help="N equally spaced masses.",
    ),
    click.option(
        "--width", type=float, multiple=True, help="Sigma / mass of the Gaussian; may be repeated."
    ),
    click.option("--low-tail", **_TAIL, help="A Crystal Ball's tail below the mass."),
    click.option("--high-tail", **_TAIL, help="A Crystal Ball's tail above the mass."),
    click.option("--natural-width", type=float, help="Γ / mass, which makes the signal a Voigt."),
    click.option(
        "--template",
        type=SOURCE,
        multiple=True,
        help="A file or column with the signal's histogram; --mass interpolates between several.",
    ),
    click.option(
        "--template-mass",
        type=float,
        multiple=True,
        help="Each template's mass, in order.  [default: its median]",
    ),
    share_option,
)


def signal_options(function: Command) -> Command:
    """Pass the command `signals` and `shares`. It goes below `spectrum_input(several=True)`."""

    @functools.wraps(function)
    def describe_and_run(spectra: list[Spectrum], share: Any, **arguments: Any) -> Any:
        masses = list(arguments.pop("mass"))
        if spaced := arguments.pop("masses"):
            low, high, count = spaced
            masses += [low + (high - low) * step / (count - 1) for step in range(count)]
        names, labels = arguments.pop("template"), arguments.pop("template_mass")
        shape = {name: arguments.pop(name) for name in _SHAPE}
        if (names and any(shape.values())) or len(labels) not in (0, len(names)):
            raise InputError(
                "a --template takes no width or tail, and a --template-mass for each or for none"
            )
        signals = (
            _templates(spectra, masses, names, labels)
            if names
            else _lines(spectra, masses, **shape)
        )
        return function(spectra=spectra, signals=signals, shares=share or None, **arguments)

    return with_parameters(describe_and_run, _OPTIONS)


def only_signal(signals: Sequence[Any]) -> Any:
    if len(signals) != 1:
        raise InputError("this takes one signal: give one --mass and one --width, or a --template")
    return signals[0]


def _lines(
    spectra: list[Spectrum],
    masses: list[float],
    width: tuple[float, ...],
    low_tail: tuple[float, float] | None,
    high_tail: tuple[float, float] | None,
    natural_width: float | None,
) -> list[Signal]:
    """Without masses or widths, those that a search would scan."""
    from bumpscope.background.joint import as_channels
    from bumpscope.inference.analysis import scan_points
    from bumpscope.likelihood.hypotheses import ladder
    from bumpscope.signals import CrystalBall, Gaussian, Voigt

    line: Any = Gaussian
    if natural_width is not None:
        if low_tail or high_tail:
            raise InputError(
                "give --natural-width for a Voigt or tails for a Crystal Ball, not both"
            )
        line = functools.partial(Voigt, natural_width=natural_width)
    elif low_tail or high_tail:
        (alpha, n), (alpha_high, n_high) = (tail or (None, 5) for tail in (low_tail, high_tail))
        line = functools.partial(
            CrystalBall, alpha=alpha, n=n, alpha_high=alpha_high, n_high=n_high
        )
    widths = ladder(as_channels(spectra, None), width or None)
    points = [(m, w) for w in widths for m in masses] if masses else scan_points(spectra, widths)
    return [line(*point) for point in points]


def _templates(
    spectra: list[Spectrum], masses: list[float], names: Sequence[str], labels: Sequence[float]
) -> list[Any]:
    from bumpscope.signals import Template

    channels = []
    for channel in range(len(spectra)):
        given = [
            Template(read_alike(name, channel, whole=True), label)
            for name, label in itertools.zip_longest(names, labels)
        ]
        channels.append([Template.interpolated(given, mass) for mass in masses] or given)
    return list(zip(*channels, strict=True))
