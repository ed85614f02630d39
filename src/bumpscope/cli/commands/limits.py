"""`bumpscope limits`."""

from __future__ import annotations

from typing import Any

import click

import bumpscope as bs
from bumpscope.cli.options.inference import envelope_option, level_option, method_option
from bumpscope.cli.options.known import known_options
from bumpscope.cli.options.output import result_output
from bumpscope.cli.options.signals import signal_options
from bumpscope.cli.options.spectrum import spectrum_input
from bumpscope.cli.options.studies import scan_option
from bumpscope.cli.options.systematics import (
    cross_section_options,
    read_theory,
    systematics_options,
    theory_option,
)


@click.command("limits")
@result_output(default_plot="limits")
@spectrum_input(several=True)
@signal_options
@click.option(
    "--natural-widths",
    metavar="A,B",
    type=lambda text: list(map(float, text.split(","))),
    help="Several Γ / mass, each with its own curve of limits.",
)
@scan_option
@envelope_option
@known_options
@systematics_options
@cross_section_options
@theory_option
@level_option
@method_option
@click.option("--impacts", is_flag=True, help="List what each source does to the limits; slower.")
def command(
    spectra: list[bs.Spectrum], signals: Any, natural_widths: Any, theory: Any, **settings: Any
) -> bs.Result:
    """Set CLs upper limits against mass and width.

    Without masses or widths it takes those that a search scans. Several files are channels that
    share the signal. Several backgrounds are profiled as an envelope.
    """
    if natural_widths:
        if not all(type(shape) is bs.Gaussian for each in signals for shape in each):
            raise click.UsageError("--natural-widths smears a Breit-Wigner by --width or --sigma.")
        signals = [
            [bs.Voigt(shape.mass, sigma=shape.sigma, natural_width=natural) for shape in each]
            for natural in natural_widths
            for each in signals
        ]
    return bs.limits(spectra, signals, theory=read_theory(theory) if theory else None, **settings)
