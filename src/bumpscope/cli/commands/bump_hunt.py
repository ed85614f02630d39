"""`bumpscope bump-hunt`."""

from functools import partial
from typing import TYPE_CHECKING, Any

import click

from bumpscope.cli.options.background import background_option
from bumpscope.cli.options.known import known_options
from bumpscope.cli.options.output import result_output
from bumpscope.cli.options.spectrum import spectrum_input
from bumpscope.cli.options.studies import as_named
from bumpscope.cli.options.toys import toy_options
from bumpscope.cli.options.windows import window_options

if TYPE_CHECKING:
    from bumpscope.result import Result
    from bumpscope.spectrum import Spectrum


@click.command("bump-hunt")
@result_output(default_plot="bump-hunt")
@spectrum_input(several=True)
@background_option
@partial(known_options, with_veto=False)
@click.option(
    "--veto-range",
    type=(float, float),
    multiple=True,
    metavar="LOW HIGH",
    help="Leave this range out of the fit and the windows. May be repeated.",
)
@window_options
@toy_options()
def command(spectra: "list[Spectrum]", veto_range: Any, **options: Any) -> "Result":
    """Find the most significant window, whatever the signal's shape (BumpHunter).

    Several files, or several --column, are channels.
    """
    from bumpscope.background.channels import as_spectra
    from bumpscope.scan.bump_hunt import bump_hunt

    return bump_hunt(as_spectra(as_named(spectra), veto_range), **options)
