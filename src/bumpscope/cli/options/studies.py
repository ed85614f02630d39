"""The options that the studies share with each other, and with searches and limits."""

from functools import partial
from typing import Any

import click

from bumpscope.cli.options.known import known_options
from bumpscope.cli.options.parameters import bins_option, ranges_option, with_parameters
from bumpscope.cli.options.spectrum import channel_names, spectrum_input

_SMOOTH = click.option(
    "--smooth/--no-smooth",
    default=None,
    help="Whether to smooth the input into a truth.  [default: if it looks like data]",
)
#: These pass a study `spectra`, `known`, `veto` and `smooth`, from which it takes its truth.
truth_options = partial(
    with_parameters, parameters=[spectrum_input(several=True), known_options, _SMOOTH]
)
window_bins_option = bins_option(
    help="The size of BumpHunter's windows.  [default: 2 to a tenth of the range, or to 10]"
)
scan_option = ranges_option(
    "--scan", help="Test only these masses; the background still uses every bin. May be repeated."
)


def as_named(spectra: list[Any]) -> Any:
    """A lone spectrum, or a dict of channels."""
    return spectra[0] if len(spectra) == 1 else dict(zip(channel_names(), spectra, strict=True))
