"""The options that describe signals."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import click

from bumpscope.cli.options.parameters import (
    SOURCE,
    Command,
    comma_separated,
    numbers_option,
    with_parameters,
)
from bumpscope.cli.options.spectrum import read_alike
from bumpscope.errors import InputError

if TYPE_CHECKING:
    from bumpscope.signals.recipe import Lines
    from bumpscope.spectrum import Spectrum

_TAIL: dict[str, Any] = {"type": (str, str), "metavar": "ALPHA N"}
_MASS_OPTIONS = (
    numbers_option("--mass", help="The signal's mass; may be repeated."),
    click.option(
        "--masses",
        type=(float, float, click.IntRange(2, 20_000)),
        metavar="LOW HIGH N",
        help="N equally spaced masses.",
    ),
)
_LINE_OPTIONS = (
    click.option(
        "--width",
        multiple=True,
        metavar="WIDTH",
        help="Sigma / mass; may be repeated. Like every number of a line shape, it may be a "
        "formula of the mass, as '0.006+1.2/m', or one for each channel, as 0.01,0.02.  "
        "[default: a ladder from one bin up]",
    ),
    click.option(
        "--sigma", multiple=True, metavar="SIGMA", help="A width in the unit of the mass instead."
    ),
    click.option("--low-tail", **_TAIL, help="A Crystal Ball's tail below the mass."),
    click.option("--high-tail", **_TAIL, help="A Crystal Ball's tail above the mass."),
    click.option(
        "--natural-width", metavar="WIDTH", help="Γ / mass, which makes the signal a Voigt."
    ),
    click.option("--gamma", metavar="GAMMA", help="Γ in the unit of the mass instead."),
    click.option(
        "--phase",
        metavar="RADIANS",
        help="With a natural width, an interference: pi/2 is a peak and then a dip.",
    ),
)
_OTHER_OPTIONS = (
    click.option(
        "--template",
        type=SOURCE,
        multiple=True,
        help="A file or column with the signal's histogram. Several are interpolated in mass.",
    ),
    numbers_option(
        "--template-mass", help="Each template's mass, in order.  [default: its median]"
    ),
    click.option("--signed", is_flag=True, help="The templates may have negative bins."),
    click.option(
        "--share",
        multiple=True,
        metavar="SHARE",
        help="Each channel's part of the signal, in order: a number or a formula of m.  "
        "[default: equal]",
    ),
)


def line_options(function: Command) -> Command:
    """Pass the command `signal`: line shapes by mass, as `search` takes them."""

    @functools.wraps(function)
    def describe_and_run(**arguments: Any) -> Any:
        lines = _lines(arguments)
        return function(signal=lines, **arguments)

    return with_parameters(describe_and_run, _LINE_OPTIONS)


def family_options(function: Command) -> Command:
    """Pass the command `signal` and `shares`, as `search` takes them: lines, or templates.

    It goes below `spectrum_input(several=True)`.
    """

    @functools.wraps(function)
    def describe_and_run(
        spectra: list[Spectrum],
        signal: Lines,
        template: Sequence[str],
        template_mass: Sequence[float],
        signed: bool,
        share: Sequence[str],
        **arguments: Any,
    ) -> Any:
        if (template and signal != type(signal)()) or len(template_mass) not in (0, len(template)):
            raise InputError(
                "a --template takes no width or tail, and a --template-mass for each or for none"
            )
        if signed and not template:
            raise InputError("--signed is for a --template; a line shape takes --phase")
        family = _templates(len(spectra), template, template_mass, signed) or signal
        shares = comma_separated(share) or None
        return function(spectra=spectra, signal=family, shares=shares, **arguments)

    return line_options(with_parameters(describe_and_run, _OTHER_OPTIONS))


def signal_options(function: Command, with_family: bool = False) -> Command:
    """Pass the command `signals` and `shares`. It goes below `spectrum_input(several=True)`.

    Without masses, the signals are the templates themselves, or the lines that a search scans.
    A command's --scan limits those. `with_family` instead passes that on, and also `signal`, as
    `family_options` does.
    """

    @functools.wraps(function)
    def place_and_run(
        spectra: list[Spectrum], signal: Any, mass: Sequence[float], masses: Any, **arguments: Any
    ) -> Any:
        from bumpscope.data.channels import as_spectra
        from bumpscope.hypotheses.signal_input import scanned_signals

        places, arguments = list(mass), arguments | ({"signal": signal} if with_family else {})
        if masses:
            low, high, count = masses
            places += [low + (high - low) * step / (count - 1) for step in range(count)]
        scan = None if with_family else arguments.pop("scan", None) or None
        if scan and places:
            raise InputError("give the masses or a range to --scan, not both")
        if places or scan or not isinstance(signal, list):
            signal = scanned_signals(
                as_spectra(spectra, arguments.get("veto")), signal, places, scan
            )
        return function(spectra=spectra, signals=signal, **arguments)

    return with_parameters(family_options(place_and_run), _MASS_OPTIONS)


def only_signal(signals: Sequence[Any]) -> Any:
    if len(signals) != 1:
        raise InputError("this takes one signal: give one --mass and one --width, or a --template")
    return signals[0]


def _lines(arguments: dict[str, Any]) -> Lines:
    """Takes its options out of `arguments`."""
    from bumpscope.signals.recipe import Lines

    return Lines(**{field.name: _by_channel(arguments.pop(field.name)) for field in fields(Lines)})


def _by_channel(given: str | tuple[str, ...] | None) -> Any:
    if not isinstance(given, str):
        return list(map(_by_channel, given)) if given else None
    return items if len(items := comma_separated([given])) > 1 else given


def _templates(
    channels: int, names: Sequence[str], masses: Sequence[float], signed: bool
) -> list[Any]:
    """For each name, its template in each channel."""
    from bumpscope.signals import Template

    read = functools.partial(read_alike, whole=True, signed=signed)
    return [
        tuple(Template(read(name, channel), mass, signed=signed) for channel in range(channels))
        for name, mass in itertools.zip_longest(names, masses)
    ]
