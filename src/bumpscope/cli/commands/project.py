"""`bumpscope project`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

import bumpscope as bs
from bumpscope.cli.options.files import check_output
from bumpscope.cli.options.known import known_options
from bumpscope.cli.options.output import result_output
from bumpscope.cli.options.parameters import OUTPUT, sources_option
from bumpscope.cli.options.spectrum import read_alike, spectrum_input
from bumpscope.cli.options.studies import smooth_option
from bumpscope.errors import InputError


@click.command("project")
@result_output()
@spectrum_input(several=True)
@known_options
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
@sources_option(
    "--background-template", help="Smooth the data on this simulation. Several are summed."
)
@click.option(
    "--output",
    type=OUTPUT,
    required=True,
    multiple=True,
    help="The CSV file to write, for validate and inject; one for each channel.",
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
    for path in output:
        check_output(path)
    templates = (
        [read_alike(t, channel) for t in background_template] for channel in range(len(spectra))
    )
    models = [bs.GaussianProcess(template=each or None) for each in templates]
    projected: Any = bs.project(spectra, background=models, **settings)
    written = list(map(export_columns, output, projected))
    notes = [note for each in written for note in each.notes]
    return replace(written[0], files=tuple(map(str, output)), notes=tuple(dict.fromkeys(notes)))
