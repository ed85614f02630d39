"""Options that the commands on features share."""

import click

seed_option = click.option(
    "--seed", "rng", type=click.IntRange(0), default=0, help="Seed of the split and the training."
)
objects_option = click.option(
    "--objects",
    metavar="A,B",
    multiple=True,
    help="Prefixes: l1 is l1_e, l1_px, l1_py, l1_pz, or l1_pt, l1_eta, l1_phi.",
)


def placeholders() -> tuple[float, ...]:
    """The usual ones and the command's own, which a saved classifier or formula must remember."""
    from bumpscope.features.inputs.table import PLACEHOLDERS

    return (*PLACEHOLDERS, *click.get_current_context().params["placeholders"])
