"""`bumpscope bump-hunt`."""

import re
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bumpscope.cli.options.background import background_option
from bumpscope.cli.options.known import known_options
from bumpscope.cli.options.output import result_output
from bumpscope.cli.options.parameters import Command
from bumpscope.cli.options.spectrum import spectrum_input
from bumpscope.cli.options.studies import as_named
from bumpscope.cli.options.toys import toy_options
from bumpscope.cli.options.windows import window_options
from bumpscope.errors import InputError

if TYPE_CHECKING:
    from bumpscope.result import Result
    from bumpscope.spectrum import Spectrum


def _refuse_a_range_after_veto(function: Command) -> Command:
    """In other commands --veto takes a range, whose numbers would pass for files here."""

    @wraps(function)
    def check_and_run(**arguments: Any) -> Any:
        strays = [name for name in arguments["files"] if re.fullmatch(r"[\d.eE+-]*\d\.?", name)]
        if arguments["veto"] and strays and not Path(strays[0]).exists():
            raise InputError(
                "a bump hunt's --veto takes no numbers, and drops windows whose neighbours "
                "deviate; to leave a range out, give --veto-range LOW HIGH"
            )
        return function(**arguments)

    return check_and_run


@click.command("bump-hunt")
@result_output(default_plot="bump-hunt")
@_refuse_a_range_after_veto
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
    from bumpscope.data.channels import as_spectra
    from bumpscope.scan.bump_hunt import bump_hunt

    return bump_hunt(as_spectra(as_named(spectra), veto_range), **options)
