"""`bumpscope apply`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from bumpscope.cli.options.events import event_input
from bumpscope.cli.options.files import check_output
from bumpscope.cli.options.output import result_output
from bumpscope.errors import InputError

if TYPE_CHECKING:
    from bumpscope.io.events import Events
    from bumpscope.result import Result


@click.command("apply")
@result_output()
@click.argument("saved", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@event_input(labelled=False)
@click.option(
    "--output",
    "-o",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The Parquet or CSV file to write.",
)
@click.option("--name", default="score", help="The new column's name.")
def command(saved: Path, events: Events, output: Path, name: str) -> Result:
    """Add a saved classifier's score, or a constructed feature, to events.

    SAVED comes from `rank --classifier` or `construct --save`.
    """
    import pyarrow
    import pyarrow.csv
    import pyarrow.parquet

    from bumpscope.features.construction.result import Feature
    from bumpscope.features.models.classifier import Classifier
    from bumpscope.io.atomic import atomic_path
    from bumpscope.io.export.result import Export
    from bumpscope.io.saved import load

    write = {".parquet": pyarrow.parquet.write_table, ".csv": pyarrow.csv.write_csv}
    if output.suffix not in write:
        raise InputError(f"--output takes a name that ends in .parquet or .csv; got {output}")
    check_output(output)
    if events.weights is not None:
        raise InputError("a score needs no --weight; columns of weights are copied like any other")
    if name in events.columns:
        raise InputError(f"the events already have a column {name!r}; choose another with --name")
    match load(saved):
        case Classifier() as classifier:
            values = classifier.score(events.columns)
        case Feature() as feature:
            values = feature.transform(events.columns)
        case other:
            raise InputError(
                f"{saved} holds a {type(other).__name__}; expected what `rank --classifier` "
                "or `construct --save` writes"
            )
    with atomic_path(output) as scratch:
        write[output.suffix](pyarrow.table(events.columns | {name: values}), scratch)
    return Export(f"{len(values):,} events, with the column {name!r}", (str(output),))
