"""Options that the commands on features share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from bumpscope.io.events.reading import Events

seed_option = click.option(
    "--seed", "rng", type=click.IntRange(0), default=0, help="Seed of the split and the training."
)
objects_option = click.option(
    "--objects",
    metavar="A,B",
    multiple=True,
    help="Names: l1 is l1_e, l1_px, l1_py, l1_pz, or l1_pt, l1_eta, l1_phi; 1 is E1, px1, ...",
)


def labelled_table(events: Events) -> dict[str, Any]:
    """The reader has settled the weights, so the function is not to look for them again."""
    weights = 1 if events.weights is None else events.weights
    return {"table": events.columns, "labels": events.labels, "weights": weights}


def placeholders() -> tuple[float, ...]:
    """The usual ones and the command's own, which a saved classifier or formula must remember."""
    from bumpscope.features.inputs.table import PLACEHOLDERS

    return (*PLACEHOLDERS, *click.get_current_context().params["placeholders"])
