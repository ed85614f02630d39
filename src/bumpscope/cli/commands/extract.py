"""`bumpscope extract`."""

from __future__ import annotations

import math
from typing import Any

import click

import bumpscope as bs
from bumpscope.cli.options.inference import envelope_option, method_option
from bumpscope.cli.options.known import known_options
from bumpscope.cli.options.output import result_output
from bumpscope.cli.options.signals import only_signal, signal_options
from bumpscope.cli.options.spectrum import spectrum_input
from bumpscope.cli.options.systematics import cross_section_options, systematics_options


@click.command("extract")
@result_output(default_plot="extract")
@spectrum_input(several=True)
@signal_options
@envelope_option
@known_options
@systematics_options
@cross_section_options
@click.option(
    "--level",
    type=float,
    default=math.erf(0.5**0.5),
    show_default="0.683",
    help="That of the interval.",
)
@method_option
def command(spectra: list[bs.Spectrum], signals: list[Any], **settings: Any) -> bs.Result:
    """Measure the yield of a signal.

    Several files are channels that share the signal. Several backgrounds are profiled as an
    envelope.
    """
    return bs.extract(spectra, only_signal(signals), **settings)
