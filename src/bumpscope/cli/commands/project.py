"""`bumpscope project`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bumpscope.cli.options.output import check_output, declare_inputs, remark
from bumpscope.cli.options.spectrum import spectrum_input
from bumpscope.cli.options.studies import smooth_option

if TYPE_CHECKING:
    from bumpscope.spectrum import Spectrum


@click.command("project")
@spectrum_input()
@click.option("--scale", type=float, required=True, help="New luminosity over the input's.")
@click.option("--extend-to", type=float, metavar="MASS", help="Add bins up to this mass.")
@click.option(
    "--tail-from",
    type=float,
    metavar="MASS",
    help="Fit the tail from here up.  [default: the upper half of the range]",
)
@click.option("--sqrt-s", default=13000.0, help="The tail's function is of x = mass / this.")
@smooth_option
@click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    help="The CSV file to write, for validate and inject.",
)
def command(spectrum: Spectrum, output: Path, **settings: Any) -> None:
    """Project a spectrum to another luminosity."""
    import csv

    import numpy as np

    from bumpscope.io.atomic import atomic_path
    from bumpscope.studies.projection import project
    from bumpscope.summary import printable

    declare_inputs(*click.get_current_context().params["files"])
    check_output(output)
    truth = project(spectrum, **settings)
    unit = f" [{truth.unit}]" if truth.unit else ""
    columns = {f"low{unit}": truth.edges[:-1], f"high{unit}": truth.edges[1:]}
    columns["events"] = truth.values()
    if truth.has_variances:
        columns["variance"] = truth.variances()
    with atomic_path(output) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([columns, *np.transpose(list(columns.values())).tolist()])
    for note in truth.notes:
        remark(note)
    click.echo(printable(f"Saved {truth} as {output}"))
