"""`bumpscope survey`."""

from __future__ import annotations

from functools import partial
from typing import Any

import click

import bumpscope as bs
from bumpscope.cli.options.background import with_samples
from bumpscope.cli.options.output import result_command
from bumpscope.cli.options.parameters import (
    SOURCE,
    names_option,
    ranges_option,
    select_option,
    sources_option,
    texts_option,
    weight_option,
    with_parameters,
)
from bumpscope.cli.options.signals import line_options
from bumpscope.cli.options.spectrum import READING_OPTIONS
from bumpscope.cli.options.studies import scan_option
from bumpscope.cli.options.toys import toy_options
from bumpscope.errors import InputError

_READING = ("mass_range", "rebin", "values", "gaps", "poisson", "decimal")
_EVENTS = ("categories", "select", "weight", "bin_width", "whole_range")


@result_command("survey", plots=True)
@click.argument("files", type=SOURCE, nargs=-1, required=True, metavar="FILE...")
@partial(with_parameters, parameters=[READING_OPTIONS[name] for name in _READING])
@names_option(
    "--objects",
    help="The files list events: fill the mass of every two, three and four of these objects.",
)
@texts_option(
    "--category",
    "categories",
    metavar="[NAME=]CUT",
    help="Fill them where this cut or COLUMN=VALUE holds, or for each value of this column.",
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
@texts_option(
    "--known",
    metavar="PEAK",
    help="A known resonance, as MASS,WIDTH or a shape such as voigt:91.2,0.015,0.027.",
)
@ranges_option("--veto", help="A range to leave out.")
@click.option("--background", default="gp", metavar="MODEL", help="A model, as for search.")
@sources_option("--control", help="A file with a control region under each spectrum's name.")
@click.option("--leakage", metavar="NUMBER", help="Into the control regions, as for search.")
@sources_option(
    "--background-template",
    help="A file with a template under each spectrum's name, or one for all. Several are summed.",
)
@toy_options(processes=True)
def command(files: Any, objects: Any, known: Any, background: str, **settings: Any) -> bs.Result:
    """Search many spectra, with one p-value over all of them.

    FILE stands for every spectrum in it, and "many.root:sr/*" for those that match. Quote it, so
    that the shell leaves it alone.
    """
    from bumpscope.background.named import model_from_text, names_a_shape, shape_from_text
    from bumpscope.io.results.saved import saved_model
    from bumpscope.surveys.inputs import read_samples
    from bumpscope.surveys.survey import gathered, survey

    for text in (text for text in known if not names_a_shape(text)):
        raise InputError(f"in a survey, --known takes MASS,WIDTH or a line shape; got {text!r}")
    model: Any = saved_model(background) or model_from_text(background)
    reading = {name.removeprefix("mass_"): settings.pop(name) for name in _READING}
    events = {name: settings.pop(name) for name in _EVENTS}
    spectra = gathered(files, objects or None, settings["signal"], events, **reading)
    like = {key: reading[key] for key in ("decimal", "range", "rebin")}
    templates = read_samples(settings.pop("background_template"), "template", spectra, **like)
    controls = read_samples(settings.pop("control"), "control region", spectra, **like)
    leakage, scan = settings.pop("leakage") or 0.0, settings.pop("scan") or None
    if leakage or any([*templates.values(), *controls.values()]):
        model = {n: with_samples(model, templates[n], controls[n], leakage) for n in templates}
    shapes = list(map(shape_from_text, known))
    return survey(spectra, background=model, known=shapes, mass_range=scan, **settings)
