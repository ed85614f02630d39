"""The options that print, save, plot and report the result that a command returns.

    @result_command("search", plots=True)
    @spectrum_input(several=True)
    @click.option("--width", type=float)
    def command(spectra: "list[Spectrum]", width: float | None) -> "Result":
        from bumpscope.scan.search import search

        return search(spectra[0], width=width)

The output paths are checked before anything is read. `remark` says something on stderr and in the
report.
"""

from __future__ import annotations

import functools
import os
import re
import shlex
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

import bumpscope as bs
from bumpscope.cli.options.files import (
    checksums,
    declare_named_files,
    kept,
    unused,
)
from bumpscope.cli.options.parameters import OUTPUT, Arguments, Command, Decorator, with_parameters
from bumpscope.errors import InputError, check_choice
from bumpscope.style import CHOICES, PlotStyle

_OPTIONS = {
    "as_json": click.option("--json", "as_json", is_flag=True, help="Print the result as JSON."),
    "save": click.option("--save", type=OUTPUT, help="Save the result as JSON."),
    "plot": click.option("--plot", type=OUTPUT, help="Save the main plot as PDF, PNG or SVG."),
    "all_plots": click.option(
        "--all-plots", is_flag=True, help="Save the other plots too, named after the main one."
    ),
    "report": click.option("--report", type=OUTPUT, help="Write a self-contained HTML report."),
}
_POSITIVE = click.FloatRange(0, min_open=True)


def _style_option(flag: str, help: str, field: str | None = None, **settings: Any) -> Decorator:
    field = field or flag[2:].replace("-", "_")
    if field in CHOICES:
        settings["type"] = click.Choice(CHOICES[field], case_sensitive=False)
    return click.option(flag, f"style_{field}", default=None, help=help, **settings)


_LUMINOSITY = _style_option("--luminosity", "For the plots' label, in 1/fb.", type=_POSITIVE)
_STYLE_OPTIONS = (
    _style_option("--style", "The plots' look.  [default: the experiment's]", "look"),
    _style_option("--experiment", "For the plots' label, as ATLAS.", metavar="NAME"),
    _style_option("--status", "For the plots' label, as Preliminary."),
    _LUMINOSITY,
    _style_option("--energy", "For the plots' label: sqrt(s) in TeV.", type=_POSITIVE),
    _style_option("--mass-title", "The title of every mass axis."),
    _style_option("--x-title", "The title of the main plot's horizontal axis."),
    _style_option("--y-title", "The title of the main plot's vertical axis."),
    _style_option("--title", "The main plot's title."),
    _style_option("--mathtext", "Take $...$ in titles as formulas.", is_flag=True),
    _style_option("--cross-section-unit", "The unit in which limits are drawn."),
    _style_option("--fiducial", "The limits include the acceptance: σ × A × B.", is_flag=True),
    _style_option("--panel", "What is drawn under a spectrum."),
    _style_option("--y-scale", "The vertical axis of spectra and limits."),
    _style_option("--plot-rebin", "Draw this many bins as one.", "rebin", type=click.IntRange(1)),
)
#: The parameters that say how a result is shown, and cannot change its numbers.
OUTPUT_NAMES = frozenset({*_OPTIONS, "no_plot", *(f"style_{e.name}" for e in fields(PlotStyle))})
_NO_PLOT = click.option("--no-plot", is_flag=True, help="Save no plot unless --plot names one.")


def result_command(name: str, plots: bool = False) -> Callable[[Command], click.Command]:
    """If it `plots`, its main plot goes to `<input stem>-<name>.png` unasked."""

    def decorate(function: Command) -> click.Command:
        @functools.wraps(function)
        def run(**given: Any) -> None:
            settings = {key: value for key, value in given.items() if key not in OUTPUT_NAMES}
            word = name if plots and not given["no_plot"] else None
            write_result(lambda: _recorded(function(**settings)), given, word)

        return click.command(name)(output_options(_NO_PLOT(run) if plots else run))

    return decorate


def output_options(function: Command) -> Command:
    """The options alone, for a command that passes their values to `write_result` itself."""
    # A command that computes with a luminosity hands it to the plots through its result.
    has_own = any("--luminosity" in each.opts for each in getattr(function, "__click_params__", ()))
    styles = [each for each in _STYLE_OPTIONS if not (has_own and each is _LUMINOSITY)]
    return with_parameters(function, [*_OPTIONS.values(), *styles])


def write_result(work: Callable[[], bs.Result], given: Arguments, word: str | None = None) -> None:
    """Check the outputs that are `given`, do the work, and write what it returns."""
    declare_named_files()
    if plot := given["plot"] or (_default_plot(word) if word else None):
        check_choice("the ending of --plot", plot.suffix.lower(), (".pdf", ".png", ".svg"))
    elif given["all_plots"]:
        raise InputError("--all-plots needs --plot, after which the other plots are named")
    style = PlotStyle(**{each.name: given.get(f"style_{each.name}") for each in fields(PlotStyle)})
    check_style(style)
    with redirect_stdout(sys.stderr):
        result = work()
    _write(result, given, plot, style)


def check_style(style: PlotStyle) -> None:
    """Matplotlib is imported only if there are formulas to check."""
    if style.mathtext:
        from bumpscope.plot.figure import check_titles

        check_titles(style)


def remark(note: str) -> None:
    """Tell the user of a decision that the result itself does not carry."""
    kept("remarks").append(note)
    _say(f"Note: {note}")


def _say(line: str) -> None:
    from bumpscope.summary import printable

    click.echo(printable(line), err=True)


def _default_plot(word: str) -> Path | None:
    stems = [path.name.removesuffix(".gz") for path in kept("inputs")[:1]]
    path = Path("-".join([*(Path(stem).stem for stem in stems), word]) + ".png")
    if os.access(".", os.W_OK):
        return unused(path)
    _say("Note: saved no plot, as this folder is read-only; --plot names a file elsewhere.")
    return None


def _recorded(result: bs.Result) -> bs.Result:
    """Checksums take time, so they are made only where they are kept."""
    given = click.get_current_context().params
    if not (given["save"] or given["report"]):
        return result
    from bumpscope.io.results.provenance import record

    settings = {
        name.replace("_", " "): _written(value)
        for name, value in given.items()
        if name not in OUTPUT_NAMES and value is not None and value is not False and value != ()
    }
    line, notes = shlex.join(["bumpscope", *sys.argv[1:]]), tuple(kept("remarks"))
    made = record(command=line, settings=settings, inputs=checksums(), notes=notes)
    return result.with_provenance(made)


def _written(value: object) -> str:
    return ", ".join(map(_written, value)) if isinstance(value, tuple | list) else str(value)


def _write(result: bs.Result, given: Arguments, plot: Path | None, style: PlotStyle) -> None:
    """The numbers go out first, and a file that cannot be written loses no other output."""
    failures = []

    def write(path: Path, writer: Callable[..., None], **options: Any) -> None:
        try:
            writer(path, **options)
        except OSError as error:
            failures.append(error)
            _say(f"Could not save {path}")
        else:
            _say(f"Saved {path}")

    if given["save"]:
        write(given["save"], result.save)
    if given["as_json"]:
        import json

        click.echo(json.dumps(result.to_dict()))
        for note in dict.fromkeys(result.summary().notes):  # A script would drop them unread.
            _say(f"Note: {note}")
    else:
        click.echo(repr(result))
    if plot:
        write(plot, result.save_plot, style=style)
        for kind in list(result.plots())[1:] if given["all_plots"] else ():
            # A plot may be named after a user's column, which must not lead to another folder.
            path = unused(plot.with_stem("-".join([plot.stem, *re.split(r"\W", kind)])))
            write(path, result.save_plot, kind=kind, style=style.for_further_plots())
    if given["report"]:
        write(given["report"], result.save_report, style=style)
    if failures:
        raise failures[0]
