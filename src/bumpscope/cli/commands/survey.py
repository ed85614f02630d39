"""`bumpscope survey`."""

from __future__ import annotations

from dataclasses import replace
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
from bumpscope.cli.options.signals import line_options
from bumpscope.cli.options.spectrum import READING_OPTIONS
from bumpscope.cli.options.studies import scan_option
from bumpscope.cli.options.toys import toy_options
from bumpscope.errors import InputError

if TYPE_CHECKING:
    from bumpscope.result import Result
    from bumpscope.spectrum import Spectrum
    from bumpscope.surveys.inputs import Collection

_READING = ("mass_range", "rebin", "values", "gaps", "poisson")


@click.command("survey")
@result_output(default_plot="survey")
@click.argument("files", type=SOURCE, nargs=-1, required=True, metavar="FILE...")
@(lambda function: with_parameters(function, [READING_OPTIONS[name] for name in _READING]))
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
@click.option(
    "--bin-width",
    type=float,
    help="Of the bins to fill, over their mass.  [default: half the narrowest --width, or 0.01]",
)
@click.option(
    "--whole-range", is_flag=True, help="Fill them below the peak that cuts on pT make, too."
)
@select_option
@weight_option
@line_options
@scan_option
@click.option(
    "--known",
    multiple=True,
    metavar="PEAK",
    help="A known resonance, as MASS,WIDTH or a shape such as voigt:91.2,0.015,0.027.",
)
@click.option(
    "--veto", type=(float, float), multiple=True, metavar="LOW HIGH", help="A range to leave out."
)
@click.option("--background", default="gp", metavar="MODEL", help="A model, as for search.")
@click.option(
    "--background-template",
    type=SOURCE,
    multiple=True,
    help="A file with a template under each spectrum's name, or one for all. Several are summed.",
)
@toy_options(processes=True)
def command(
    files: tuple[str, ...],
    objects: tuple[str, ...],
    category: tuple[str, ...],
    bin_width: float | None,
    whole_range: bool,
    select: str | None,
    weight: str | None,
    decimal: str | None,
    scan: Any,
    known: tuple[str, ...],
    background: str,
    background_template: tuple[str, ...],
    **settings: Any,
) -> Result:
    """Search many spectra, with one p-value over all of them.

    FILE stands for every spectrum in it, and "many.root:sr/*" for those that match. Quote it, so
    that the shell leaves it alone.
    """
    from bumpscope.background.named import model_from_text, names_a_shape, shape_from_text
    from bumpscope.surveys.filling import fill_spectra, step_for
    from bumpscope.surveys.inputs import read_spectra
    from bumpscope.surveys.survey import survey

    for text in (text for text in known if not names_a_shape(text)):
        raise InputError(f"in a survey, --known takes MASS,WIDTH or a line shape; got {text!r}")
    model: Any = model_from_text(background)
    reading = {name.removeprefix("mass_"): settings.pop(name) for name in _READING}
    settings |= {"known": list(map(shape_from_text, known)), "mass_range": scan or None}
    if objects:
        if unused := [name for name in reading if reading[name]]:
            raise InputError(f"--{unused[0]} applies to spectra; cut events with --select")
        events = {"select": select, "weight": weight, "decimal": decimal}
        step = step_for(settings["signal"]) if bin_width is None else bin_width
        spectra = fill_spectra(
            files, comma_separated(objects), category, step, whole_range, **events
        )
    elif category or bin_width or whole_range or select or weight:
        raise InputError(
            "--category, --bin-width, --whole-range, --select and --weight apply to events; "
            "give their --objects"
        )
    else:
        spectra = read_spectra(files, decimal, **reading)
    if background_template:
        like = {"role": "background", "range": reading["range"], "rebin": reading["rebin"]}
        templates = {name: read_spectra(name, decimal, **like) for name in background_template}
        model = {name: _on_templates(model, templates, name) for name in spectra.spectra}
    return survey(spectra, background=model, **settings)


def _on_templates(model: Any, templates: dict[str, Collection], name: str) -> Any:
    from bumpscope.background.gaussian_process import GaussianProcess

    if not isinstance(model, GaussianProcess):
        raise InputError("--background-template goes with the background gp")
    own: list[Spectrum] = []
    for source, held in templates.items():
        names = [*held.spectra, *held.skipped]
        if (key := names[0] if len(names) == 1 else name) not in held.spectra:
            reason = held.skipped.get(key, "it needs one under each spectrum's name, or one alone")
            raise InputError(f"{source} has no template for {name!r}: {reason}")
        own += held.spectra[key]
    return replace(model, template=own)
