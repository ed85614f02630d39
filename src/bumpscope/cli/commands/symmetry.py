"""`bumpscope symmetry`."""

from __future__ import annotations

from typing import Any

import click

import bumpscope as bs
from bumpscope.cli.options.events import event_input
from bumpscope.cli.options.features import objects_option, seed_option
from bumpscope.cli.options.output import result_command
from bumpscope.errors import InputError

_AXIS = click.Choice(["px", "py", "pz"])


@result_command("symmetry", plots=True)
@event_input(labelled=False)
@objects_option
@click.option(
    "--axes", type=(_AXIS, _AXIS), default=("px", "py"), help="Components of the objects' sum."
)
@click.option("--swaps", type=int, default=9999, help="Random trials for each p-value.")
@click.option(
    "--rotation/--no-rotation",
    default=None,
    help="Test that φ is uniform too.  [default: for a pair named like px and py]",
)
@click.option("--network/--no-network", default=True, help="Train the convolutional network too.")
@seed_option
def command(
    events: bs.Events, objects: tuple[str, ...], axes: tuple[str, str], **settings: Any
) -> bs.Result:
    """Check two quantities for a bias between them.

    They are two components of the summed --objects, or two --columns, as
    'x=l1_px+l2_px,y=l1_py+l2_py'.
    """
    pair = events.columns
    if objects:
        total = sum(bs.features.four_vectors(events.columns, objects).values())
        pair = {axis: getattr(total, axis) for axis in axes}
    if len(pair) != 2:
        raise InputError(
            f"expected two quantities; got {len(pair)}: name two --columns, or --objects"
        )
    (first, a), (second, b) = pair.items()
    return bs.features.symmetry(a, b, weights=events.weights, names=(first, second), **settings)
