"""`bumpscope extract`."""

from __future__ import annotations

import math
from typing import Any

import click

import bumpscope as bs
from bumpscope.cli.options.inference import inference_options, yield_options
from bumpscope.cli.options.output import result_command
from bumpscope.cli.options.signals import only_signal


@result_command("extract", plots=True)
@inference_options
@yield_options
@click.option(
    "--level",
    type=float,
    default=math.erf(0.5**0.5),
    show_default="0.683",
    help="That of the interval.",
)
def command(spectra: list[bs.Spectrum], signals: list[Any], **settings: Any) -> bs.Result:
    """Measure the yield of a signal.

    Several files are channels that share the signal. Several backgrounds are profiled as an
    envelope.
    """
    return bs.extract(spectra, only_signal(signals), **settings)
