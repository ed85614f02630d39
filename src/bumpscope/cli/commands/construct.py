"""`bumpscope construct`."""

from __future__ import annotations

from typing import Any

import click

import bumpscope as bs
from bumpscope.cli.options.events import event_input
from bumpscope.cli.options.features import labelled_table, objects_option, seed_option
from bumpscope.cli.options.output import result_command
from bumpscope.cli.options.parameters import choice_option, names_option


@result_command("construct", plots=True)
@event_input()
@objects_option
@click.option("--missing", metavar="NAME", help="The missing momentum: met is met_px, met_py.")
@choice_option(
    "--form",
    "search",
    "quadratic",
    help="Any short formula, or weights for E², px², py² and pz² of the objects' sum.",
)
@click.option("--masses", metavar="COLUMN", help="Each signal event's mass, for an AUC by mass.")
@click.option("--max-terms", type=int, default=6, help="The longest formula to search for.")
@names_option("--given", help="Search for what adds most to these.")
@choice_option("--objective", "auc", "cross_entropy", help="What the quadratic form is fitted for.")
@click.option(
    "--compare/--no-compare",
    default=True,
    help="Set the quadratic form against the mass, in networks and trees.",
)
@seed_option
def command(events: bs.Events, **settings: Any) -> bs.Result:
    """Construct a feature from four-vectors."""
    return bs.features.construct(**labelled_table(events), **settings)
