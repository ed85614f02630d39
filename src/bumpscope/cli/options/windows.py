"""The options that say what a bump hunt looks for."""

from functools import partial

import click

from bumpscope.cli.options.parameters import bins_option, sizes_option, with_parameters


def _step(text: str) -> int | str:
    return int(text) if str(text).isdecimal() else text


#: The keywords of `bump_hunt` that have the same names.
_OPTIONS = (
    bins_option(help="The windows' size in bins.  [default: 2 to half of the range]"),
    sizes_option("--widths", help="Or in the edges' units."),
    sizes_option("--relative-widths", help="Or as a fraction of the window's centre."),
    click.option("--width-step", type=int, default=1, help="Bins between one size and the next."),
    click.option(
        "--step", default="1", type=_step, metavar="N|half|full", help="How a window moves."
    ),
    click.option("--mode", default="excess", metavar="excess|deficit|both", help="What to seek."),
    click.option("--veto", is_flag=True, help="Drop windows whose neighbouring bands deviate."),
    click.option(
        "--normalise", is_flag=True, help="Scale the background to the data outside each window."
    ),
    click.option("--sideband-bins", type=int, default=0, help="Bins at each end not to scan."),
    click.option("--tail", is_flag=True, help="Only windows that reach the end (TailHunter)."),
)


window_options = partial(with_parameters, parameters=_OPTIONS)
