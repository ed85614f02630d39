"""`bumpscope tune`."""

from __future__ import annotations

from typing import Any

import bumpscope as bs
from bumpscope.cli.options.background import background_option
from bumpscope.cli.options.known import known_options
from bumpscope.cli.options.output import result_command
from bumpscope.cli.options.spectrum import spectrum_input


@result_command("tune")
@spectrum_input(several=True)
@background_option
@known_options
def command(spectra: list[bs.Spectrum], background: Any, known: Any, veto: Any) -> bs.Result:
    """Choose the background's form on simulation, a control sample or blinded data.

    Keep it with --save model.json. Any command then holds that form with --background model.json.
    """
    from bumpscope.background.preparing import frozen_model
    from bumpscope.data.channels import as_spectra

    return frozen_model(as_spectra(spectra, veto), background, known)
