"""`bumpscope limits`."""

from __future__ import annotations

from typing import Any

import click

import bumpscope as bs
from bumpscope.cli.options.inference import inference_options, yield_options
from bumpscope.cli.options.output import result_command
from bumpscope.cli.options.parameters import SOURCE
from bumpscope.cli.options.studies import scan_option
from bumpscope.errors import InputError


@result_command("limits", plots=True)
@inference_options
@click.option(
    "--natural-widths",
    metavar="A,B",
    type=lambda text: list(map(float, text.split(","))),
    help="Several Γ / mass, each with its own curve of limits.",
)
@scan_option
@yield_options
@click.option(
    "--theory",
    type=SOURCE,
    help="A table of masses, any widths, and cross-sections in fb or else yields.",
)
@click.option("--level", type=float, default=0.95, help="The confidence level.")
@click.option("--impacts", is_flag=True, help="List what each source does to the limits; slower.")
def command(
    spectra: list[bs.Spectrum], signals: Any, natural_widths: Any, theory: Any, **settings: Any
) -> bs.Result:
    """Set CLs upper limits against mass and width.

    Without masses or widths it takes those that a search scans. Several files are channels that
    share the signal. Several backgrounds are profiled as an envelope.
    """
    if natural_widths:
        if not all(type(shape) is bs.Gaussian for each in signals for shape in each):
            raise click.UsageError("--natural-widths smears a Breit-Wigner by --width or --sigma.")
        signals = [
            [bs.Voigt(shape.mass, sigma=shape.sigma, natural_width=natural) for shape in each]
            for natural in natural_widths
            for each in signals
        ]
    return bs.limits(spectra, signals, theory=_theory(theory) if theory else None, **settings)


def _theory(name: str) -> Any:
    """As `limits` takes it."""
    columns = list(bs.read_events(name, label=False).columns.values())
    if len(columns) not in (2, 3):
        raise InputError(
            f"--theory needs columns of masses, any widths, and values; got {len(columns)}"
        )
    masses, widths, values = columns[0], columns[1], columns[-1]
    by_width = {float(each): (masses[widths == each], values[widths == each]) for each in widths}
    return by_width if len(columns) == 3 else columns
