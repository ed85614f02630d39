"""`bumpscope search`."""

from __future__ import annotations

from typing import Any

import bumpscope as bs
from bumpscope.cli.options.background import background_option
from bumpscope.cli.options.known import known_options
from bumpscope.cli.options.output import result_command
from bumpscope.cli.options.signals import family_options
from bumpscope.cli.options.spectrum import spectrum_input
from bumpscope.cli.options.studies import scan_option
from bumpscope.cli.options.toys import toy_options


@result_command("search", plots=True)
@spectrum_input(several=True)
@family_options
@scan_option
@known_options
@background_option
@toy_options()
def command(spectra: list[bs.Spectrum], scan: Any, **settings: Any) -> bs.Result:
    """Search a spectrum for a resonance.

    Several files are channels that share one signal.
    """
    return bs.search(spectra, mass_range=scan or None, **settings)
