"""`bumpscope inject`."""

from __future__ import annotations

from typing import Any

import click

import bumpscope as bs
from bumpscope.cli.options.background import background_option
from bumpscope.cli.options.output import result_command
from bumpscope.cli.options.parameters import choice_option, numbers_option
from bumpscope.cli.options.signals import injection_options
from bumpscope.cli.options.studies import as_named, scan_option, truth_options, window_bins_option
from bumpscope.cli.options.toys import toy_options
from bumpscope.errors import InputError


@result_command("inject", plots=True)
@truth_options
@injection_options
@numbers_option(
    "--strength",
    "strengths",
    help="s/√b within ±1 sigma; may be repeated.  [default: ten from 1 to 30]",
)
@background_option
@choice_option("--method", "search", "bump-hunt", help="What looks for the signal.")
@numbers_option(
    "--scan-width", help="Sigma / mass that the search scans; may be repeated.  [default: a ladder]"
)
@click.option(
    "--scan-signal",
    is_flag=True,
    help="The search scans the injected shape at every mass, in place of Gaussians.",
)
@scan_option
@window_bins_option
@click.option("--false-alarm", default=0.1, help="The share of signal-free toys that is flagged.")
@click.option(
    "--whole", is_flag=True, help="Tune each toy from scratch, as with a Gaussian process."
)
@toy_options(
    None, processes=True, help="At each strength.  [default: 1000, or up to 200 if each is tuned]"
)
def command(spectra: list[bs.Spectrum], scan_width: Any, scan: Any, **settings: Any) -> bs.Result:
    """Measure how often injected signals are found.

    FILE holds a smooth truth, or data, which are smoothed first. Several are channels.
    """
    from bumpscope.studies.injection import STRENGTHS, inject

    given = click.get_current_context().params
    if not (given["mass"] or given["masses"] or given["template"]):
        raise InputError("say what to inject: --mass or --masses with --width, or a --template")
    settings["signal"] = settings["signal"] if settings.pop("scan_signal") else None
    settings["strengths"] = settings["strengths"] or STRENGTHS
    settings["method"] = settings["method"].replace("-", "_")
    return inject(as_named(spectra), width=scan_width or None, mass_range=scan or None, **settings)
