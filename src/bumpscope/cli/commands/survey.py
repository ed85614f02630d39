"""`bumpscope survey`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from bumpscope.cli.options.output import result_output
from bumpscope.cli.options.parameters import (
    SOURCE,
    comma_separated,
    decimal_option,
    select_option,
    weight_option,
    with_parameters,
)
from bumpscope.cli.options.signals import scanned_width_option
from bumpscope.cli.options.spectrum import _OPTIONS
from bumpscope.cli.options.toys import toy_options
from bumpscope.errors import InputError

if TYPE_CHECKING:
    from bumpscope.result import Result

_READING = ("mass_range", "rebin", "values", "gaps", "poisson")


@click.command("survey")
@result_output(default_plot="survey")
@click.argument("files", type=SOURCE, nargs=-1, required=True, metavar="FILE...")
@(lambda function: with_parameters(function, [_OPTIONS[name] for name in _READING]))
@decimal_option
@click.option(
    "--objects",
    metavar="A,B",
    multiple=True,
    help="The files list events: fill the mass of every two, three and four of these objects.",
)
@click.option(
    "--category",
    metavar="[NAME=]CUT",
    multiple=True,
    help="Fill them for the events that pass this cut, or for each value of this column.",
)
@select_option
@weight_option
@scanned_width_option
@click.option(
    "--scan",
    type=(float, float),
    metavar="LOW HIGH",
    help="Test only these masses; the background still uses every bin.",
)
@click.option("--background", default="gp", metavar="MODEL", help="A model, as for search.")
@toy_options(processes=True)
def command(
    files: tuple[str, ...],
    objects: tuple[str, ...],
    category: tuple[str, ...],
    select: str | None,
    weight: str | None,
    decimal: str | None,
    width: tuple[float, ...],
    scan: tuple[float, float] | None,
    background: str,
    **settings: Any,
) -> Result:
    """Search many spectra, with one p-value over all of them.

    FILE stands for every spectrum in it, and "many.root:sr/*" for those that match. Quote it, so
    that the shell leaves it alone.
    """
    from bumpscope.background.named import model_from_text
    from bumpscope.surveys.filling import fill_spectra
    from bumpscope.surveys.inputs import read_spectra
    from bumpscope.surveys.survey import survey

    model = model_from_text(background, None)
    reading = {name.removeprefix("mass_"): settings.pop(name) for name in _READING}
    if objects:
        if unused := [name for name in reading if reading[name]]:
            raise InputError(f"--{unused[0]} applies to spectra; cut events with --select")
        events = {"select": select, "weight": weight, "decimal": decimal}
        spectra = fill_spectra(files, comma_separated(objects), category, width or None, **events)
    elif category or select or weight:
        raise InputError("--category, --select and --weight apply to events; give their --objects")
    else:
        spectra = read_spectra(files, decimal, **reading)
    return survey(spectra, width or None, background=model, mass_range=scan, **settings)
