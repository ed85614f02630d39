"""`bumpscope fit`."""

from __future__ import annotations

from typing import Any

import bumpscope as bs
from bumpscope.cli.options.background import background_option
from bumpscope.cli.options.known import known_options
from bumpscope.cli.options.output import result_command
from bumpscope.cli.options.spectrum import spectrum_input


@result_command("fit")
@spectrum_input()
@background_option
@known_options
def command(spectrum: bs.Spectrum, background: Any, known: Any, veto: Any) -> bs.Result:
    """Fit the background alone."""
    from bumpscope.background.fixed import as_background
    from bumpscope.background.preparing import prepare_channels
    from bumpscope.data.channels import as_spectra

    spectra = as_spectra(spectrum, veto)
    if known:
        return prepare_channels(spectra, background, known).fits[0]
    return as_background(background).fit(spectra[0])  # Some models fit quicker than they prepare.
