"""The options that say how yields and limits are found."""

from __future__ import annotations

import functools
from typing import Any

import click

from bumpscope.cli.options.background import backgrounds_option
from bumpscope.cli.options.parameters import Command

method_option = click.option(
    "--method",
    type=click.Choice(["auto", "asymptotic", "exact"]),
    default="auto",
    help="Formulae or exact sums; auto takes the sums at low counts.",
)
level_option = click.option("--level", type=float, default=0.95, help="The confidence level.")


def envelope_option(function: Command) -> Command:
    """Pass the command `background`, which is an `Envelope` if --background is repeated."""

    @functools.wraps(function)
    def gather_and_run(backgrounds: dict[str, Any], **arguments: Any) -> Any:
        from bumpscope.inference.backgrounds import Envelope

        models = list(backgrounds.values())
        return function(background=models[0] if len(models) == 1 else Envelope(models), **arguments)

    return backgrounds_option(gather_and_run)
