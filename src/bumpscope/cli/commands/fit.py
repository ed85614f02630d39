"""`bumpscope fit`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from bumpscope.cli.options.background import background_option
from bumpscope.cli.options.output import result_output
from bumpscope.cli.options.spectrum import spectrum_input

if TYPE_CHECKING:
    from bumpscope.result import Result
    from bumpscope.spectrum import Spectrum


@click.command("fit")
@result_output()
@spectrum_input()
@background_option
def command(spectrum: Spectrum, background: Any) -> Result:
    """Fit the background alone."""
    from bumpscope.background.fixed import as_background

    return as_background(background).fit(spectrum)
