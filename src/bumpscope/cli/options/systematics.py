"""The options for systematic uncertainties and cross-sections."""

from __future__ import annotations

import functools
from typing import Any

import click

from bumpscope.cli.options.parameters import SOURCE, Command, with_parameters
from bumpscope.errors import InputError

_SOURCES = {
    "luminosity": (
        "--luminosity-error",
        "Relative, as 0.02. Repeat any of these for each channel.",
    ),
    "efficiency": ("--efficiency-error", "The relative uncertainty of the efficiency."),
    "mass_scale": ("--mass-scale-error", "The relative uncertainty of the mass scale."),
    "resolution": ("--resolution-error", "The relative uncertainty of the resolution."),
    "spurious_signal": ("--spurious-signal", "The spurious signal, in events."),
}
_CROSS_SECTION = (
    click.option(
        "--luminosity",
        type=float,
        multiple=True,
        help="In 1/fb, for limits in fb; may be repeated for each channel.",
    ),
    click.option(
        "--efficiency", type=float, multiple=True, help="One efficiency, or one for each signal."
    ),
    click.option(
        "--theory",
        type=SOURCE,
        help="A table of two columns: masses, and cross-sections in fb or else yields.",
    ),
)


def systematics_options(function: Command) -> Command:
    """Pass the command `systematics`."""

    @functools.wraps(function)
    def collect_and_run(**arguments: Any) -> Any:
        from bumpscope.inference.systematics import Systematics

        sizes = {source: arguments.pop(f"{source}_size") or 0 for source in _SOURCES}
        return function(systematics=Systematics(**sizes), **arguments)

    options = [
        click.option(flag, f"{source}_size", type=float, multiple=True, help=text)
        for source, (flag, text) in _SOURCES.items()
    ]
    return with_parameters(collect_and_run, options)


def cross_section_options(function: Command) -> Command:
    """Pass the command `luminosity`, `efficiency` and `theory`, as `limits` takes them."""

    @functools.wraps(function)
    def read_and_run(luminosity: Any, efficiency: Any, theory: str | None, **arguments: Any) -> Any:
        curve = None if theory is None else _read_theory(theory)
        given = {"luminosity": luminosity or None, "efficiency": efficiency or None}
        return function(theory=curve, **given, **arguments)

    return with_parameters(read_and_run, _CROSS_SECTION)


def _read_theory(name: str) -> list[Any]:
    from bumpscope.io.events.reading import read_events

    columns = list(read_events(name, label=False).columns.values())
    if len(columns) != 2:
        raise InputError(f"--theory needs a column of masses and one of values; got {len(columns)}")
    return columns
