"""`bumpscope measure`."""

from __future__ import annotations

from typing import Any

import click

import bumpscope as bs
from bumpscope.cli.options.inference import inference_options
from bumpscope.cli.options.output import result_command
from bumpscope.cli.options.parameters import names_option
from bumpscope.errors import InputError


@result_command("measure", plots=True)
@inference_options
@names_option(
    "--free", help="The parameters to fit, as mass,natural-width.  [default: the mass and a width]"
)
@names_option("--common", help="Those to fit as one for all peaks.")
@click.option(
    "--constrain",
    type=(str, float),
    multiple=True,
    metavar="NAME ERROR",
    help="A parameter whose start was measured elsewhere, with its error; may be repeated.",
)
def command(spectra: list[bs.Spectrum], signals: list[Any], **settings: Any) -> bs.Result:
    """Measure the masses, widths and yields of peaks.

    Give a rough --mass for each peak and one line shape, or a --template for each.
    With --background none, the peaks are fitted alone.
    """
    given = click.get_current_context().params
    if len(signals) != len(given["mass"] or given["template"]):
        raise InputError("give a --mass for each peak and one --width, or a --template for each")
    free, common = ([n.replace("-", "_") for n in settings.pop(k)] for k in ("free", "common"))
    errors = {name.replace("-", "_"): error for name, error in settings.pop("constrain")}
    return bs.measure(
        spectra, signals, free=free or None, common=common, constraints=errors, **settings
    )
