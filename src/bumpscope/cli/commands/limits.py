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
from bumpscope.cli.options.systematics import cross_section_options, systematics_options


@click.command("limits")
@result_output(default_plot="limits")
@spectrum_input(several=True)
@signal_options
@scan_option
@envelope_option
@known_options
@systematics_options
@cross_section_options
@level_option
@method_option
def command(spectra: list[bs.Spectrum], **settings: Any) -> bs.Result:
    """Set CLs upper limits against mass and width.

    Without masses or widths it takes those that a search scans. Several files are channels that
    share the signal. Several backgrounds are profiled as an envelope.
    """
    return bs.limits(spectra, **settings)
