"""`bumpscope extract`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from bumpscope.cli.options.inference import envelope_option, method_option
from bumpscope.cli.options.known import known_options
from bumpscope.cli.options.output import result_output
from bumpscope.cli.options.signals import only_signal, signal_options
from bumpscope.cli.options.spectrum import spectrum_input
from bumpscope.cli.options.systematics import systematics_options

if TYPE_CHECKING:
    from bumpscope.result import Result
    from bumpscope.spectrum import Spectrum


@click.command("extract")
@result_output(default_plot="extract")
@spectrum_input(several=True)
@signal_options
@envelope_option
@known_options
@systematics_options
@method_option
def command(spectra: list[Spectrum], signals: list[Any], **settings: Any) -> Result:
    """Measure the yield of a signal.

    Several files are channels that share the signal. Several backgrounds are profiled as an
    envelope.
    """
    from bumpscope.inference.extraction import extract

    return extract(spectra, only_signal(signals), **settings)
