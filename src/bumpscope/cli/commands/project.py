"""`bumpscope project`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bumpscope.cli.options.files import check_output
from bumpscope.cli.options.output import result_output
from bumpscope.cli.options.spectrum import spectrum_input
from bumpscope.cli.options.studies import smooth_option

if TYPE_CHECKING:
    from bumpscope.result import Result
    from bumpscope.spectrum import Spectrum


@click.command("project")
@result_output()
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
def command(spectrum: Spectrum, output: Path, **settings: Any) -> Result:
    """Project a spectrum to another luminosity."""
    from bumpscope.io.export.columns import export_columns
    from bumpscope.studies.projection import project

    check_output(output)
    return export_columns(output, project(spectrum, **settings))
