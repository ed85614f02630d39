"""The options that describe signals."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import click

import bumpscope as bs
from bumpscope.cli.options.parameters import (
    Arguments,
    comma_separated,
    converting,
    numbers_option,
    sources_option,
    texts_option,
)
from bumpscope.cli.options.spectrum import read_alike
from bumpscope.errors import InputError

if TYPE_CHECKING:
    from bumpscope.signals.recipe import Lines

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
    texts_option(
        "--width",
        metavar="WIDTH",
        help="Sigma / mass; may be repeated. Like every number of a line shape, it may be a "
        "formula of the mass, as '0.006+1.2/m', or one for each channel, as 0.01,0.02.  "
        "[default: a ladder from one bin up]",
    ),
    texts_option("--sigma", metavar="SIGMA", help="A width in the unit of the mass instead."),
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
    sources_option(
        "--template",
        help="A file or column with the signal's histogram. Several are interpolated in mass.",
    ),
    numbers_option(
        "--template-mass", help="Each template's mass, in order.  [default: its median]"
    ),
    click.option("--signed", is_flag=True, help="The templates may have negative bins."),
    texts_option(
        "--share",
        metavar="SHARE",
        help="Each channel's part of the signal, in order: a number or a formula of m.  "
        "[default: equal]",
    ),
)


@converting(*_LINE_OPTIONS)
def line_options(**arguments: Any) -> Arguments:
    """Pass the command `signal`: line shapes by mass, as `search` takes them."""
    from bumpscope.signals.recipe import Lines

    lines = Lines(**{field.name: _by_channel(arguments.pop(field.name)) for field in fields(Lines)})
    return arguments | {"signal": lines}


@converting(line_options, *_OTHER_OPTIONS)
def family_options(signal: Lines, signed: bool, **arguments: Any) -> Arguments:
    """Pass the command `signal` and `shares`, as `search` takes them: lines, or templates.

    It goes below `spectrum_input(several=True)`.
    """
    names, masses = arguments.pop("template"), arguments.pop("template_mass")
    if (names and signal != type(signal)()) or len(masses) not in (0, len(names)):
        raise InputError(
            "a --template takes no width or tail, and a --template-mass for each or for none"
        )
    if signed and not names:
        raise InputError("--signed is for a --template; a line shape takes --phase")
    read = functools.partial(read_alike, whole=True, signed=signed)
    channels = range(len(arguments["spectra"]))
    templates = [
        tuple(bs.Template(read(name, channel), mass, signed=signed) for channel in channels)
        for name, mass in itertools.zip_longest(names, masses)
    ]
    shares = list(comma_separated(arguments.pop("share"))) or None
    return arguments | {"signal": templates or signal, "shares": shares}


@converting(*_MASS_OPTIONS, family_options)
def signal_options(signal: Any, mass: Sequence[float], masses: Any, **arguments: Any) -> Arguments:
    """Pass the command `signals` and `shares`. It goes below `spectrum_input(several=True)`.

    Without masses, the signals are the templates themselves, or the lines that a search scans.
    A command's --scan limits those.
    """
    signals = _placed(signal, mass, masses, arguments.pop("scan", None) or None, arguments)
    return arguments | {"signals": signals}


@converting(*_MASS_OPTIONS, family_options)
def injection_options(mass: Sequence[float], masses: Any, **arguments: Any) -> Arguments:
    """As `signal_options`, but `signal` and any --scan are passed on, for the search."""
    return arguments | {"signals": _placed(arguments["signal"], mass, masses, None, arguments)}


def _placed(signal: Any, mass: Sequence[float], masses: Any, scan: Any, others: Arguments) -> Any:
    import numpy as np

    from bumpscope.data.channels import as_spectra
    from bumpscope.hypotheses.signal_input import scanned_signals

    places = [*mass, *(np.linspace(*masses).tolist() if masses else ())]
    if scan and places:
        raise InputError("give the masses or a range to --scan, not both")
    if isinstance(signal, list) and not (places or scan):
        return signal
    return scanned_signals(as_spectra(others["spectra"], others.get("veto")), signal, places, scan)


def only_signal(signals: Sequence[Any]) -> Any:
    if len(signals) != 1:
        raise InputError("this takes one signal: give one --mass and one --width, or a --template")
    return signals[0]


def _by_channel(given: str | tuple[str, ...] | None) -> Any:
    if not isinstance(given, str):
        return list(map(_by_channel, given)) if given else None
    return list(items) if len(items := comma_separated([given])) > 1 else given
