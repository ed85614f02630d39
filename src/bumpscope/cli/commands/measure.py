"""`bumpscope measure`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from bumpscope.cli.options.inference import envelope_option
from bumpscope.cli.options.known import known_options
from bumpscope.cli.options.output import result_output
from bumpscope.cli.options.parameters import comma_separated
from bumpscope.cli.options.signals import signal_options
from bumpscope.cli.options.spectrum import spectrum_input
from bumpscope.errors import InputError

if TYPE_CHECKING:
    from bumpscope.result import Result
    from bumpscope.spectrum import Spectrum


@click.command("measure")
@result_output(default_plot="measure")
@spectrum_input(several=True)
@signal_options
@click.option(
    "--free",
    multiple=True,
    metavar="NAMES",
    help="The parameters to fit, as mass,natural-width.  [default: the mass and a width]",
)
@click.option("--common", multiple=True, metavar="NAMES", help="Those to fit as one for all peaks.")
@click.option(
    "--constrain",
    type=(str, float),
    multiple=True,
    metavar="NAME ERROR",
    help="A parameter whose start was measured elsewhere, with its error; may be repeated.",
)
@envelope_option
@known_options
def command(
    spectra: list[Spectrum],
    signals: list[Any],
    free: tuple[str, ...],
    common: tuple[str, ...],
    constrain: tuple[tuple[str, float], ...],
    **settings: Any,
) -> Result:
    """Measure the masses, widths and yields of peaks.

    Give a rough --mass for each peak and one line shape, or a --template for each.
    With --background none, the peaks are fitted alone.
    """
    from bumpscope.measurement.measure import measure

    given = click.get_current_context().params
    if len(signals) != len(given["mass"] or given["template"]):
        raise InputError("give a --mass for each peak and one --width, or a --template for each")
    names, as_one = (
        [n.replace("-", "_") for n in comma_separated(each)] for each in (free, common)
    )
    errors = {name.replace("-", "_"): error for name, error in constrain}
    return measure(
        spectra, signals, free=names or None, common=as_one, constraints=errors, **settings
    )
