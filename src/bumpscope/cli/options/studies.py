"""The options that the studies share."""

import click

smooth_option = click.option(
    "--smooth/--no-smooth",
    default=None,
    help="Whether to smooth the input into a truth.  [default: if it looks like data]",
)
window_bins_option = click.option(
    "--bins",
    type=(int, int),
    metavar="LEAST MOST",
    help="The size of BumpHunter's windows.  [default: 2 to a tenth of the range, or to 10]",
)
