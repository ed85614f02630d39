"""The options that choose a background."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from typing import Any

import click

import bumpscope as bs
from bumpscope.cli.options.parameters import (
    SOURCE,
    Arguments,
    converting,
    ranges_option,
    sources_option,
    texts_option,
)
from bumpscope.cli.options.spectrum import channel_names, read_alike
from bumpscope.errors import InputError

_HELP = (
    "gp, loggp, dijet, exp-polynomial, bernstein, series or sliding-window, with any settings as "
    "in dijet:auto,sqrt_s=13600; 'function:a*exp(-m/b)'; a model that the command tune saved; "
    "or a file or column of expected events to hold fixed."
)
_NAMES = "mask", "background_template", "control", "leakage"
_SAMPLES_AND_MASK = (
    sources_option(
        "--control",
        help="A control region, which is fitted together with the data. Give one for each channel.",
    ),
    texts_option(
        "--leakage",
        metavar="NUMBER",
        help="Signal events in the control region for each one in the data, or a formula of m.",
    ),
    sources_option(
        "--background-template",
        help="Simulation, which the Gaussian process corrects smoothly. Several are summed. "
        "With channels, give the same number for each, in their order.",
    ),
    ranges_option("--mask", help="Leave this window out of the background-only fit."),
)
_option = functools.partial(click.option, "--background", type=SOURCE, metavar="MODEL")
_REPEATED = f"{_HELP} Repeat it to compare models."


@converting(_option(default="gp", help=_HELP), *_SAMPLES_AND_MASK)
def background_option(background: str, **arguments: Any) -> Arguments:
    """Pass the command `background`: a model, or fixed events (a list, for several channels)."""
    given = [arguments.pop(name) for name in _NAMES]
    return arguments | {"background": _chosen(background, *given)}


@converting(
    _option("backgrounds", default=["gp"], multiple=True, help=_REPEATED), *_SAMPLES_AND_MASK
)
def backgrounds_option(backgrounds: tuple[str, ...], **arguments: Any) -> Arguments:
    """The repeatable form: pass `backgrounds`, a dict from each text as typed to its background."""
    given = [arguments.pop(name) for name in _NAMES]
    return arguments | {"backgrounds": {text: _chosen(text, *given) for text in backgrounds}}


def with_samples(model: Any, templates: list[Any], controls: list[Any], leakage: Any) -> Any:
    """The Gaussian process on these templates or control regions, either of which are summed."""
    if not isinstance(model, bs.GaussianProcess):
        raise InputError("--control and --background-template go with the background gp")
    return replace(model, template=templates or None, control=controls or None, leakage=leakage)


def _chosen(
    text: str, mask: Any, templates: Sequence[str], controls: Sequence[str], leakages: Sequence[str]
) -> Any:
    from bumpscope.background.named import MODELS, model_from_text, names_a_model
    from bumpscope.data.channels import naming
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

        shares = zip(channels, cycle(leakages or [0.0]))
        each = [
            with_samples(model, own(templates, n), own(controls, n), leak) for n, leak in shares
        ]
    else:
        with naming(f"--background names no model ({', '.join(MODELS)})"):
            each = [read_alike(text, channel) for channel in channels]
        if mask:
            raise InputError("--mask applies to a fitted background, and this one is held fixed")
    return each if len(each) > 1 else each[0]
