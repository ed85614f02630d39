"""`bumpscope information`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from bumpscope.cli.options.events import event_input
from bumpscope.cli.options.features import labelled_table
from bumpscope.cli.options.output import result_output
from bumpscope.cli.options.parameters import comma_separated

if TYPE_CHECKING:
    from bumpscope.io.events.reading import Events
    from bumpscope.result import Result


@click.command("information")
@result_output(default_plot="information")
@event_input()
@click.option(
    "--order",
    metavar="A,B",
    multiple=True,
    help="Take these features, in this order.  [default: all, by what each adds]",
)
def command(events: Events, order: tuple[str, ...]) -> Result:
    """Measure what features tell of each other and of the label."""
    from bumpscope.features import information

    steps = comma_separated(order) or None
    return information(**labelled_table(events), columns=events.columns, order=steps)
