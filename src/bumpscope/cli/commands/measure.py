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
@envelope_option
@known_options
def command(
    spectra: list[Spectrum], signals: list[Any], free: tuple[str, ...], **settings: Any
) -> Result:
    """Measure the masses, widths and yields of peaks.

    Give a rough --mass for each peak and one line shape, or a --template for each.
    """
    from bumpscope.measurement.measure import measure

    given = click.get_current_context().params
    if len(signals) != len(given["mass"] or given["template"]):
        raise InputError("give a --mass for each peak and one --width, or a --template for each")
    names = [name.replace("-", "_") for name in comma_separated(free)] if free else None
    return measure(spectra, signals, free=names, **settings)
