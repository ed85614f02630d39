"""The options that declare known resonances and vetoes."""

from __future__ import annotations

import functools
from typing import Any

import click

import bumpscope as bs
from bumpscope.cli.options.parameters import SOURCE, Command, ranges_option, with_parameters
from bumpscope.cli.options.spectrum import channel_names, read_alike
from bumpscope.errors import InputError

_OPTIONS = (
    click.option(
        "--known",
        type=SOURCE,
        multiple=True,
        metavar="PEAK",
        help="A known resonance, roughly: MASS,WIDTH with the width as sigma / mass; a shape such "
        "as crystal-ball:3.097,0.01,1.5,3 or voigt:91.2,0.015,0.027; or a file or column with its "
        "histogram. May be repeated.",
    ),
    ranges_option(
        "--veto", help="Leave this range out of the fit, the scan and the limits. May be repeated."
    ),
)


def known_options(function: Command, with_veto: bool = True) -> Command:
    """Pass the command `known` and `veto`. It goes below `spectrum_input`."""

    @functools.wraps(function)
    def declare_and_run(known: tuple[str, ...], **arguments: Any) -> Any:
        return function(known=[_shape(text) for text in known], **arguments)

    return with_parameters(declare_and_run, _OPTIONS[: 1 + with_veto])


def _shape(text: str) -> Any:
    from bumpscope.background.named import SHAPES, names_a_shape, shape_from_text

    if names_a_shape(text):
        return shape_from_text(text)
    channels = range(max(len(channel_names()), 1))
    try:
        return [bs.Template(read_alike(text, channel, whole=True)) for channel in channels]
    except InputError as error:
        shapes = ", ".join(SHAPES)
        raise InputError(
            f"--known is neither MASS,WIDTH nor a shape ({shapes}), and {error}"
        ) from None
