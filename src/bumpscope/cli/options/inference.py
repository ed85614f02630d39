"""The options that say how yields and limits are found."""

from __future__ import annotations

from typing import Any

import click

import bumpscope as bs
from bumpscope.cli.options.background import backgrounds_option
from bumpscope.cli.options.parameters import Arguments, choice_option, converting

method_option = choice_option(
    "--method",
    "auto",
    "asymptotic",
    "exact",
    help="Formulae or exact sums; auto takes the sums at low counts.",
)
level_option = click.option("--level", type=float, default=0.95, help="The confidence level.")


@converting(backgrounds_option)
def envelope_option(backgrounds: dict[str, Any], **arguments: Any) -> Arguments:
    """Pass the command `background`, which is an `Envelope` if --background is repeated."""
    models = list(backgrounds.values())
    return arguments | {"background": models[0] if len(models) == 1 else bs.Envelope(models)}
