"""The options for systematic uncertainties."""

from __future__ import annotations

import functools
import shlex
from typing import Any

import click

import bumpscope as bs
from bumpscope.cli.options.files import declare_inputs
from bumpscope.cli.options.parameters import (
    Arguments,
    converting,
    numbers_option,
    texts_option,
)
from bumpscope.cli.options.spectrum import channel_names, read_alike
from bumpscope.errors import InputError

_SOURCES = {
    "luminosity": (
        "--luminosity-error",
        "Relative, as 0.02. Repeat any of these for each channel.",
    ),
    "efficiency": ("--efficiency-error", "The relative uncertainty of the efficiency."),
    "mass_scale": ("--mass-scale-error", "The relative uncertainty of the mass scale."),
    "resolution": ("--resolution-error", "The relative uncertainty of the resolution."),
    "spurious_signal": ("--spurious-signal", "The spurious signal, in events."),
}
_KEYS = "rate", "scale", "resolution", "up", "down", "on", "channel"
_VARIATION = texts_option(
    "--variation",
    metavar="'NAME KEY=VALUE...'",
    help="A named systematic; may be repeated. rate=1.03,0.98 gives the factors up and down. "
    "scale= and resolution= give such factors on the signal's mass and width. up= and down= each "
    "name a file or column, and are repeated for each --template. on= is signal, background or a "
    "known peak's mass, and channel= is one channel's name.",
)


@converting(
    *(
        numbers_option(flag, f"{source}_size", help=text)
        for source, (flag, text) in _SOURCES.items()
    ),
    _VARIATION,
)
def systematics_options(variation: tuple[str, ...], **arguments: Any) -> Arguments:
    """Pass the command `systematics`. It goes below `signal_options`."""
    sizes = {source: arguments.pop(f"{source}_size") or 0 for source in _SOURCES}
    variations = [variation_from_text(text, arguments["signals"]) for text in variation]
    return arguments | {"systematics": bs.Systematics(**sizes, variations=variations)}


def variation_from_text(text: str, signals: list[Any]) -> Any:
    """`signals` have a shape for each channel."""
    from bumpscope.inference.variations import Variation
    from bumpscope.signals import Template

    given: dict[str, list[Any]] = {key: [] for key in _KEYS}
    try:
        name, *settings = shlex.split(text)
        for key, value in (each.split("=", 1) for each in settings):
            given[key].append(value)
        rate, scale, resolution = (_pair(*given[key]) for key in _KEYS[:3])
        (on,), channels = given["on"] or ["signal"], channel_names()
        on = on if on in ("signal", "background") else float(on)
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"--variation takes a name and then settings, as in 'jes rate=1.03,0.98 up=up.csv', "
            f"with the keys {', '.join(_KEYS)}; got {text!r}"
        ) from None
    is_scaled = bool(given["scale"] or given["resolution"])
    if is_scaled and (given["up"] or on != "signal"):
        raise InputError("in --variation, scale and resolution are for the signal, in place of up")
    if set(given["channel"]) - set(channels):
        raise InputError(f"the channels are {channels}; --variation has {given['channel']}")
    declare_inputs(*given["up"], *given["down"])
    masses = click.get_current_context().params["template_mass"] if on == "signal" else ()

    def shapes(side: int, at: int) -> Any:
        if is_scaled:
            return [each[at].changed(scale[side], resolution[side]) for each in signals]
        read = [read_alike(each, at, on != "background") for each in given[("up", "down")[side]]]
        if on == "background" or not read:
            return read or None
        if masses and len(masses) != len(read):
            raise InputError(f"--variation {name} needs an up and any down for each --template")
        templates = list(map(Template, read, masses or [None] * len(read)))
        return templates if on == "signal" else templates[0]

    def by_channel(entry: Any) -> Any:
        own = [n in (given["channel"] or channels) for n in channels]
        return {f"channel {at + 1}": entry(at) for at, is_own in enumerate(own) if is_own}

    up, down = (
        by_channel(functools.partial(shapes, side)) if is_scaled or given[key] else None
        for side, key in enumerate(("up", "down"))
    )
    return Variation(name, up, down, by_channel(lambda _: rate) if given["rate"] else None, on)


def _pair(text: str = "1") -> tuple[float, float]:
    """Up and down; one factor r stands for r and 1 / r."""
    up, *down = map(float, text.split(",", 1))
    if not all(0 < each < 100 for each in (up, *down)):
        raise ValueError(text)
    return up, down[0] if down else 1 / up
