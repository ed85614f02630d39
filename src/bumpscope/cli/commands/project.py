"""`bumpscope project`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

import bumpscope as bs
from bumpscope.cli.options.output import result_command
from bumpscope.cli.options.parameters import output_option, sources_option
from bumpscope.cli.options.spectrum import read_alike
from bumpscope.cli.options.studies import truth_options
from bumpscope.errors import InputError


@result_command("project")
@truth_options
@click.option("--scale", type=float, required=True, help="New luminosity over the input's.")
@click.option("--extend-to", type=float, metavar="MASS", help="Add bins up to this mass.")
@click.option(
    "--tail-from",
    type=float,
    metavar="MASS",
    help="Fit the tail from here up.  [default: the upper half of the range]",
)
@click.option("--sqrt-s", default=13000.0, help="The tail's function is of x = mass / this.")
@sources_option(
    "--background-template", help="Smooth the data on this simulation. Several are summed."
)
@output_option(
    multiple=True, help="The CSV file to write, for validate and inject; one for each channel."
)
def command(
    spectra: list[bs.Spectrum], output: list[Path], background_template: list[str], **settings: Any
) -> bs.Result:
    """Project a spectrum, or several channels, to another luminosity."""
    from bumpscope.io.export.columns import export_columns

    if len(output) != len(spectra):
        raise InputError(
            f"give an --output for each of the {len(spectra)} channels; got {len(output)}"
        )
    templates = (
        [read_alike(t, channel) for t in background_template] for channel in range(len(spectra))
    )
    models = [bs.GaussianProcess(template=each or None) for each in templates]
    projected: Any = bs.project(spectra, background=models, **settings)
    written = list(map(export_columns, output, projected))
    notes = [note for each in written for note in each.notes]
    return replace(written[0], files=tuple(map(str, output)), notes=tuple(dict.fromkeys(notes)))
