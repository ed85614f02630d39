"""The options that choose a background."""

from __future__ import annotations

import functools
from typing import Any

import click

from bumpscope.cli.options.parameters import SOURCE, Command, with_parameters
from bumpscope.cli.options.spectrum import channel_names, read_alike

_OPTIONS = (
    click.option(
        "--background",
        type=SOURCE,
        default="gp",
        metavar="MODEL",
        help="gp, or a file or column of expected events to hold fixed.",
    ),
    click.option(
        "--mask",
        type=(float, float),
        multiple=True,
        metavar="LOW HIGH",
        help="Leave this window out of the background-only fit.",
    ),
)


def background_option(function: Command) -> Command:
    """Pass the command `background`: a model, or fixed events (a list, for several channels)."""

    @functools.wraps(function)
    def choose_and_run(background: str, mask: Any, **arguments: Any) -> Any:
        from bumpscope.background.gaussian_process import GaussianProcess

        if background == "gp":
            return function(background=GaussianProcess(mask=mask or None), **arguments)
        fixed = [read_alike(background, channel) for channel in range(len(channel_names()))]
        return function(background=fixed if len(fixed) > 1 else fixed[0], **arguments)

    return with_parameters(choose_and_run, _OPTIONS)
