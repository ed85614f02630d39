"""The options that say how yields and limits are found."""

from __future__ import annotations

from typing import Any

import bumpscope as bs
from bumpscope.cli.options.background import backgrounds_option
from bumpscope.cli.options.known import known_options
from bumpscope.cli.options.parameters import Arguments, choice_option, converting, numbers_option
from bumpscope.cli.options.signals import signal_options
from bumpscope.cli.options.spectrum import spectrum_input
from bumpscope.cli.options.systematics import systematics_options


@converting(
    spectrum_input(several=True),
    signal_options,
    backgrounds_option,
    known_options,
    systematics_options,
)
def inference_options(backgrounds: dict[str, Any], **arguments: Any) -> Arguments:
    """Pass the command what those do. `background` is an `Envelope` if --background is repeated."""
    models = list(backgrounds.values())
    return arguments | {"background": models[0] if len(models) == 1 else bs.Envelope(models)}


@converting(
    numbers_option(
        "--luminosity", help="In 1/fb, for results in fb; may be repeated for each channel."
    ),
    numbers_option("--efficiency", help="One efficiency, or one for each signal."),
    choice_option(
        "--method",
        "auto",
        "asymptotic",
        "exact",
        help="Formulae or exact sums; auto takes the sums at low counts.",
    ),
)
def yield_options(luminosity: Any, efficiency: Any, **arguments: Any) -> Arguments:
    """Pass the command `luminosity`, `efficiency` and `method`."""
    return arguments | {"luminosity": luminosity or None, "efficiency": efficiency or None}
