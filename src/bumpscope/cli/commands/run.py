"""`bumpscope run`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

import bumpscope as bs
from bumpscope.cli.options.files import declare_inputs, kept
from bumpscope.cli.options.output import check_style, result_command
from bumpscope.cli.options.parameters import FOLDER, INPUT


@result_command("run", plots=True)
@click.argument("analysis", required=False, type=INPUT)
@click.option(
    "--example",
    type=FOLDER,
    help="Write generated events and their analysis.toml here, and run that.",
)
@click.option("--check", is_flag=True, help="Check the settings and the files' columns, and stop.")
@click.option(
    "--steps",
    type=FOLDER,
    help="Keep finished steps here.  [default: NAME-steps, beside the analysis]",
)
@click.option("--seed", type=click.IntRange(0, 2**53), help="In place of the file's seed.")
def command(
    analysis: Any, example: Path | None, check: bool, steps: Path | None, seed: int | None
) -> bs.Result:
    """Run a TOML file's analysis, from events through a classifier to limits.

    A step is done again only if its inputs or settings have changed.
    """
    if (analysis is None) == (example is None):
        raise click.UsageError("Give an analysis file, or --example FOLDER to make one.")
    from bumpscope.names import listing
    from bumpscope.pipeline.runner import Pipeline

    if example:
        analysis = bs.write_example(example)
        click.echo(f"Wrote {analysis} and its events", err=True)
    pipeline = Pipeline.checked(analysis, steps or True, seed, _tell)
    declare_inputs(analysis, *pipeline.inputs.paths())
    check_style(pipeline.settings.plots)
    if check:
        features = listing(pipeline.inputs.features)
        click.echo(f"The analysis is in order. Its features: {features}", err=True)
        click.get_current_context().exit()
    # No output can replace them any more, and their checksums must not be saved.
    blinded = pipeline.inputs.paths(blinded=True)
    kept("inputs")[:] = [path for path in kept("inputs") if path not in blinded]
    return pipeline.run()


def _tell(step: str, state: str) -> None:
    click.echo(f"{step}: {state}", err=True)
