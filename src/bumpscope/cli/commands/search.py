"""`bumpscope search`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from bumpscope.cli.options.background import background_option
from bumpscope.cli.options.output import result_output
from bumpscope.cli.options.signals import scanned_width_option, share_option
from bumpscope.cli.options.spectrum import spectrum_input
from bumpscope.cli.options.toys import toy_options

if TYPE_CHECKING:
    from bumpscope.result import Result
    from bumpscope.spectrum import Spectrum


@click.command("search")
@result_output(default_plot="search")
@spectrum_input(several=True)
@scanned_width_option
@click.option(
    "--scan",
    type=(float, float),
    metavar="LOW HIGH",
    help="Test only these masses; the background still uses every bin.",
)
@share_option
@background_option
@toy_options()
def command(
    spectra: list[Spectrum],
    width: tuple[float, ...],
    scan: tuple[float, float] | None,
    share: tuple[float, ...],
    **settings: Any,
) -> Result:
    """Search a spectrum for a resonance.

    Several files are channels that share one signal.
    """
    from bumpscope.scan.search import search

    return search(spectra, width or None, mass_range=scan, shares=share or None, **settings)
