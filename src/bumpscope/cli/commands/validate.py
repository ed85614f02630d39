"""`bumpscope validate`."""

from __future__ import annotations

from dataclasses import fields
from typing import Any

import click

import bumpscope as bs
from bumpscope.cli.options.background import backgrounds_option
from bumpscope.cli.options.output import result_command
from bumpscope.cli.options.parameters import numbers_option
from bumpscope.cli.options.signals import family_options
from bumpscope.cli.options.studies import as_named, scan_option, truth_options, window_bins_option
from bumpscope.cli.options.toys import toy_options
from bumpscope.errors import InputError, check_choice


@result_command("validate", plots=True)
@truth_options
@backgrounds_option
@click.option(
    "--cross/--no-cross", default=True, help="Test each model on the others' truths as well."
)
@family_options
@scan_option
@numbers_option(
    "--mass", help="Test the signal's yield here; may be repeated.  [default: across the range]"
)
@numbers_option(
    "--strength",
    "strengths",
    default=(3, 10),
    help="s/√b to inject; may be repeated. 0 alone injects nothing.",
)
@window_bins_option
@click.option(
    "--criterion",
    type=(str, float),
    multiple=True,
    metavar="NAME VALUE",
    help="Change a threshold, as in 'bias 0.3' or 'chi2_ndf 1.3'; may be repeated.",
)
@click.option(
    "--searches",
    type=int,
    help="Toys to search from scratch, and to test each yield over a Gaussian process.  "
    "[default: a tenth of --toys]",
)
@toy_options(
    None, processes=True, help="For each test.  [default: 500, or 2000 with a Gaussian process]"
)
def command(
    spectra: list[bs.Spectrum], backgrounds: Any, mass: Any, criterion: Any, **settings: Any
) -> bs.Result:
    """Test background models on pseudo-experiments.

    FILE holds a smooth truth, or data, which are smoothed first. Several are channels.
    """
    from bumpscope.signals.recipe import Lines

    if mass and isinstance(signal := settings["signal"], Lines) and not signal.has_width:
        raise InputError("--mass needs the signal's --width")
    for name, _ in criterion:
        check_choice("a criterion", name, [field.name for field in fields(bs.Criteria)])
    return bs.validate(
        as_named(spectra),
        background=backgrounds if len(backgrounds) > 1 else list(backgrounds.values()),
        signals=mass or None,
        criteria=bs.Criteria(**dict(criterion)),
        mass_range=settings.pop("scan") or None,
        **settings,
    )
