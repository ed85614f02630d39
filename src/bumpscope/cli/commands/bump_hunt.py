"""`bumpscope bump-hunt`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import bumpscope as bs
from bumpscope.cli.options.background import background_option
from bumpscope.cli.options.known import known_option
from bumpscope.cli.options.output import result_command
from bumpscope.cli.options.parameters import Arguments, converting, ranges_option
from bumpscope.cli.options.spectrum import spectrum_input
from bumpscope.cli.options.studies import as_named
from bumpscope.cli.options.toys import toy_options
from bumpscope.cli.options.windows import window_options
from bumpscope.errors import InputError


@converting()
def _refuse_a_range_after_veto(**arguments: Any) -> Arguments:
    """In other commands --veto takes a range, whose numbers would pass for files here."""
    strays = [name for name in arguments["files"] if re.fullmatch(r"[\d.eE+-]*\d\.?", name)]
    if arguments["veto"] and strays and not Path(strays[0]).exists():
        raise InputError(
            "a bump hunt's --veto takes no numbers, and drops windows whose neighbours "
            "deviate; to leave a range out, give --veto-range LOW HIGH"
        )
    return arguments


@result_command("bump-hunt", plots=True)
@_refuse_a_range_after_veto
@spectrum_input(several=True)
@background_option
@known_option
@ranges_option(
    "--veto-range", help="Leave this range out of the fit and the windows. May be repeated."
)
@window_options
@toy_options()
def command(spectra: list[bs.Spectrum], veto_range: Any, **options: Any) -> bs.Result:
    """Find the most significant window, whatever the signal's shape (BumpHunter).

    Several files, or several --column, are channels.
    """
    from bumpscope.data.channels import as_spectra

    return bs.bump_hunt(as_spectra(as_named(spectra), veto_range), **options)
