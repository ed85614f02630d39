"""`bumpscope information`."""

from __future__ import annotations

import bumpscope as bs
from bumpscope.cli.options.events import event_input
from bumpscope.cli.options.features import labelled_table
from bumpscope.cli.options.output import result_command
from bumpscope.cli.options.parameters import names_option


@result_command("information", plots=True)
@event_input()
@names_option(
    "--order", help="Take these features, in this order.  [default: all, by what each adds]"
)
def command(events: bs.Events, order: tuple[str, ...]) -> bs.Result:
    """Measure what features tell of each other and of the label."""
    return bs.features.information(
        **labelled_table(events), columns=events.columns, order=order or None
    )
