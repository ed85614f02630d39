"""`bumpscope rank`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

import bumpscope as bs
from bumpscope.cli.options.events import event_input
from bumpscope.cli.options.features import labelled_table, seed_option
from bumpscope.cli.options.output import remark, result_command
from bumpscope.cli.options.parameters import OUTPUT, choice_option, names_option

_NETWORK = ("width", "depth", "steps", "scaling")


@result_command("rank", plots=True)
@event_input()
@click.option(
    "--method",
    "methods",
    type=click.Choice(["masked", "bottleneck", "bdt"]),
    multiple=True,
    default=["masked"],
    help="Repeat it to set several side by side.",
)
@click.option("--signal", type=float, help="Expected signal events, for the significance.")
@click.option("--background", type=float, help="Expected background events, likewise.")
@click.option("--uncertainty", type=float, default=0.0, help="The background's, as a fraction.")
@click.option("--min-events", type=float, default=25, help="Simulated events that must pass a cut.")
@names_option("--keep", help="Features that come first, even if they give the label away.")
@click.option("--max-features", type=int, help="End the curve at this many features.")
@click.option("--width", type=int, help="Units in a layer.  [default: by the number of events]")
@click.option("--depth", type=int, default=4, help="Hidden layers.")
@click.option("--steps", type=int, help="Batches in a training.  [default: likewise]")
@choice_option(
    "--scaling", "standard", "max", help="max divides each feature by its largest value."
)
@click.option(
    "--classifier",
    type=OUTPUT,
    help="Train a network on the smallest set, and save it here for `bumpscope apply`.",
)
@seed_option
def command(events: bs.Events, methods: Any, classifier: Path | None, **settings: Any) -> bs.Result:
    """Rank the features that tell signal from background."""
    shared = labelled_table(events) | {name: settings.pop(name) for name in ("keep", "rng")}
    shared["network"] = bs.features.Network(**{name: settings.pop(name) for name in _NETWORK})
    rankings = [
        bs.features.rank(columns=events.columns, method=method, **shared, **settings)
        for method in dict.fromkeys(methods)
    ]
    if classifier:
        trained = bs.features.train(columns=[*rankings[0].best, *shared["keep"]], **shared)
        trained.save(classifier)
        remark(f"Saved a classifier with a test AUC of {trained.auc:.4f} as {classifier}.")
    return rankings[0] if len(rankings) == 1 else bs.features.compare(*rankings)
