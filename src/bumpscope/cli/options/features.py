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
    weights = 1 if events.weights is None else events.weights
    return {"table": events.columns, "labels": events.labels, "weights": weights}


def placeholders() -> tuple[float, ...]:
    """The usual ones and the command's own, which a saved classifier or formula must remember."""
    from bumpscope.features.inputs.table import PLACEHOLDERS

    return (*PLACEHOLDERS, *click.get_current_context().params["placeholders"])
