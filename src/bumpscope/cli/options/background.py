"""The options that choose a background."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from typing import Any

import click

import bumpscope as bs
from bumpscope.cli.options.parameters import SOURCE, Command, Decorator, with_parameters
from bumpscope.cli.options.spectrum import channel_names, read_alike
from bumpscope.errors import InputError

_HELP = (
    "gp, loggp, dijet, exp-polynomial, bernstein, series or sliding-window, with any settings as "
    "in dijet:auto,sqrt_s=13600; 'function:a*exp(-m/b)'; a model that the command tune saved; "
    "or a file or column of expected events to hold fixed."
)
_NAMES = "mask", "background_template", "control", "leakage"
_MASK = click.option(
    "--mask",
    type=(float, float),
    multiple=True,
    metavar="LOW HIGH",
    help="Leave this window out of the background-only fit.",
)


_SAMPLES = (
    click.option(
        "--control",
        type=SOURCE,
        multiple=True,
        help="A control region, which is fitted together with the data. Give one for each channel.",
    ),
    click.option(
        "--leakage",
        multiple=True,
        metavar="NUMBER",
        help="Signal events in the control region for each one in the data, or a formula of m.",
    ),
    click.option(
        "--background-template",
        type=SOURCE,
        multiple=True,
        help="Simulation, which the Gaussian process corrects smoothly. Several are summed. "
        "With channels, give the same number for each, in their order.",
    ),
)


def background_option(function: Command) -> Command:
    """Pass the command `background`: a model, or fixed events (a list, for several channels)."""

    @functools.wraps(function)
    def choose_and_run(background: str, **arguments: Any) -> Any:
        given = [arguments.pop(name) for name in _NAMES]
        return function(background=_chosen(background, *given), **arguments)

    option = _option("background", default="gp", help=_HELP)
    return with_parameters(choose_and_run, [option, *_SAMPLES, _MASK])


def backgrounds_option(function: Command) -> Command:
    """The repeatable form: pass `backgrounds`, a dict from each text as typed to its background."""

    @functools.wraps(function)
    def choose_and_run(backgrounds: tuple[str, ...], **arguments: Any) -> Any:
        given = [arguments.pop(name) for name in _NAMES]
        return function(backgrounds={t: _chosen(t, *given) for t in backgrounds}, **arguments)

    text = f"{_HELP} Repeat it to compare models."
    option = _option("backgrounds", default=["gp"], multiple=True, help=text)
    return with_parameters(choose_and_run, [option, *_SAMPLES, _MASK])


def with_samples(model: Any, templates: list[Any], controls: list[Any], leakage: str | None) -> Any:
    """The Gaussian process on these templates or control regions, either of which are summed."""
    if not isinstance(model, bs.GaussianProcess):
        raise InputError("--control and --background-template go with the background gp")
    samples = {"template": templates or None, "control": controls or None}
    return replace(model, **samples, leakage=leakage or 0.0)


def _option(name: str, **settings: Any) -> Decorator:
    return click.option("--background", name, type=SOURCE, metavar="MODEL", **settings)


def _chosen(
    text: str, mask: Any, templates: Sequence[str], controls: Sequence[str], leakages: Sequence[str]
) -> Any:
    from bumpscope.background.named import MODELS, model_from_text, names_a_model
    from bumpscope.io.results.saved import saved_model

    has_samples = bool(templates or controls or leakages)
    if text == "none" and click.get_current_context().command.name == "measure" and not has_samples:
        return text
    model = model_from_text(text, mask or None) if names_a_model(text) else None
    model = model or (None if mask else saved_model(text))
    if model and not has_samples:
        return model
    channels = range(len(channel_names()) if click.get_current_context().params["files"] else 1)
    each: list[Any]
    if has_samples:
        if len(controls) % len(channels) or len(leakages) not in (0, 1, len(channels)):
            raise InputError(
                f"each of the {len(channels)} channels needs its own --control, in their order, "
                "and they take one --leakage or one each"
            )
        if len(templates) % len(channels) and len(templates) > 1:
            raise InputError(
                f"{len(channels)} channels need one --background-template, or the same number for "
                f"each, in the order of the channels; got {len(templates)}"
            )

        def own(names: Sequence[str], channel: int) -> Any:
            size = len(names) // len(channels)
            names = names[channel * size : (channel + 1) * size] if size else names
            return [read_alike(name, channel) for name in names]

        shares = zip(channels, cycle(leakages or [None]))
        each = [
            with_samples(model, own(templates, n), own(controls, n), leak) for n, leak in shares
        ]
    else:
        try:
            each = [read_alike(text, channel) for channel in channels]
        except InputError as error:
            models = ", ".join(MODELS)
            raise InputError(f"--background names no model ({models}), and {error}") from None
        if mask:
            raise InputError("--mask applies to a fitted background, and this one is held fixed")
    return each if len(each) > 1 else each[0]
