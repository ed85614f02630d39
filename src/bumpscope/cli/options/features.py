"""Options that the commands on features share."""

from __future__ import annotations

from typing import Any

import click

import bumpscope as bs
from bumpscope.cli.options.parameters import names_option

seed_option = click.option(
    "--seed", "rng", type=click.IntRange(0), default=0, help="Seed of the split and the training."
)
objects_option = names_option(
    "--objects",
    help="Names: l1 is l1_e, l1_px, l1_py, l1_pz, or l1_pt, l1_eta, l1_phi; 1 is E1, px1, ...",
)


def labelled_table(events: bs.Events) -> dict[str, Any]:
    """The reader has settled the weights, so the function is not to look for them again."""
    from bumpscope.features.inputs.table import PLACEHOLDERS

    weights = 1 if events.weights is None else events.weights
    # A saved classifier or formula must remember the command's own placeholders too.
    missing = (*PLACEHOLDERS, *click.get_current_context().params["placeholders"])
    return {"table": events, "labels": events.labels, "weights": weights, "placeholders": missing}
