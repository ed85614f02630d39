"""The options that choose a background."""

from __future__ import annotations

import functools
from typing import Any

import click

from bumpscope.cli.options.parameters import SOURCE, Command, Decorator, with_parameters
from bumpscope.cli.options.spectrum import channel_names, read_alike
from bumpscope.errors import InputError

_HELP = (
    "gp, loggp, dijet, exp-polynomial, bernstein, series or sliding-window, with any settings as "
    "in dijet:auto,sqrt_s=13600; 'function:a*exp(-m/b)'; or a file or column of expected events "
    "to hold fixed."
)
_MASK = click.option(
    "--mask",
    type=(float, float),
    multiple=True,
    metavar="LOW HIGH",
    help="Leave this window out of the background-only fit.",
)


def background_option(function: Command) -> Command:
    """Pass the command `background`: a model, or fixed events (a list, for several channels)."""

    @functools.wraps(function)
    def choose_and_run(background: str, mask: Any, **arguments: Any) -> Any:
        return function(background=_chosen(background, mask), **arguments)

    return with_parameters(choose_and_run, [_option("background", default="gp", help=_HELP), _MASK])


def backgrounds_option(function: Command) -> Command:
    """The repeatable form: pass `backgrounds`, a dict from each text as typed to its background."""

    @functools.wraps(function)
    def choose_and_run(backgrounds: tuple[str, ...], mask: Any, **arguments: Any) -> Any:
        chosen = {text: _chosen(text, mask) for text in backgrounds}
        return function(backgrounds=chosen, **arguments)

    text = f"{_HELP} Repeat it to compare models."
    option = _option("backgrounds", default=["gp"], multiple=True, help=text)
    return with_parameters(choose_and_run, [option, _MASK])


def _option(name: str, **settings: Any) -> Decorator:
    return click.option("--background", name, type=SOURCE, metavar="MODEL", **settings)


def _chosen(text: str, mask: Any) -> Any:
    from bumpscope.background.named import MODELS, model_from_text, names_a_model

    if names_a_model(text):
        return model_from_text(text, mask or None)
    try:
        channels = range(len(channel_names()) if click.get_current_context().params["files"] else 1)
        fixed = [read_alike(text, channel) for channel in channels]
    except InputError as error:
        models = ", ".join(MODELS)
        raise InputError(f"--background names no model ({models}), and {error}") from None
    if mask:
        raise InputError("--mask applies to a fitted background, and this one is held fixed")
    return fixed if len(fixed) > 1 else fixed[0]
