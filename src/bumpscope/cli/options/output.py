"""The options that print, save, plot and report the result that a command returns.

    @click.command("search")
    @result_output(default_plot="search")
    @spectrum_input(several=True)
    @click.option("--width", type=float)
    def command(spectra: "list[Spectrum]", width: float | None) -> "Result":
        from bumpscope.scan.search import search

        return search(spectra[0], width=width)

Put `result_output` first, so that the output paths are checked before anything is read. An option
of type `SOURCE` or `click.Path(exists=True)` is an input: its checksum is recorded, and no output
may replace it. A command that learns of inputs later, as from a settings file, passes them to
`declare_inputs`. One that writes other files passes each path to `check_output` first. `remark`
says something on stderr and in the report.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bumpscope.cli.options.parameters import Command, Decorator, SourceName, with_parameters
from bumpscope.errors import InputError

if TYPE_CHECKING:
    from bumpscope.result import Result

_OUTPUT = click.Path(dir_okay=False, path_type=Path)
_PLOT_SUFFIXES = (".pdf", ".png", ".svg")
_OPTIONS = {
    "as_json": click.option("--json", "as_json", is_flag=True, help="Print the result as JSON."),
    "save": click.option("--save", type=_OUTPUT, help="Save the result as JSON."),
    "plot": click.option("--plot", type=_OUTPUT, help="Save the main plot as PDF, PNG or SVG."),
    "all_plots": click.option(
        "--all-plots", is_flag=True, help="Save the other plots too, named after the main one."
    ),
    "style": click.option("--style", type=click.Choice(["atlas", "cms"]), help="The plots' style."),
    "report": click.option("--report", type=_OUTPUT, help="Write a self-contained HTML report."),
}
_NO_PLOT = click.option("--no-plot", is_flag=True, help="Save no plot unless --plot names one.")


def result_output(default_plot: str | None = None) -> Decorator:
    """With `default_plot`, the main plot goes to `<input stem>-<default_plot>.png` unasked."""

    def decorate(function: Command) -> Command:
        @functools.wraps(function)
        def run_and_write(no_plot: bool = False, **arguments: Any) -> None:
            outputs = {name: arguments.pop(name) for name in _OPTIONS}
            word = None if no_plot else default_plot
            write_result(lambda: _recorded(function(**arguments), **outputs), word, **outputs)

        return output_options(_NO_PLOT(run_and_write) if default_plot else run_and_write)

    return decorate


def output_options(function: Command) -> Command:
    """The options alone, for a command that passes their values to `write_result` itself."""
    return with_parameters(function, _OPTIONS.values())


def write_result(
    work: Callable[[], Result], default_plot: str | None = None, **outputs: Any
) -> None:
    """Check the outputs, do the work, and write what it returns."""
    declare_inputs(*_named_inputs())
    if outputs["plot"] is None and default_plot:
        outputs["plot"] = _default_plot(default_plot)
    _check_outputs(**outputs)
    with redirect_stdout(sys.stderr):
        result = work()
    _write(result, **outputs)


def declare_inputs(*names: str | os.PathLike[str]) -> None:
    """Record files that the running command reads, and refuse if an output would replace one."""
    from bumpscope.io.sources import find_sources

    for name in names:
        with suppress(InputError):  # Whoever reads it has the better message.
            for path in (source.path for source in find_sources(name)):
                folder = path.parent if path.name == "submission.yaml" else path
                _kept("inputs").extend(sorted(folder.iterdir()) if folder.is_dir() else [path])
    for output in _kept("outputs"):
        _refuse_if_input(output)


def check_output(path: str | os.PathLike[str]) -> None:
    """Refuse a file that cannot be written, is an input, or is already another output."""
    target = Path(path).resolve()
    _refuse_if_input(Path(path))
    if any(target == other.resolve() for other in _kept("outputs")):
        raise InputError(f"two outputs are both named {path}")
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {path}: it is not a regular file")
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {target.parent}")
    if not all(os.access(each, os.W_OK) for each in (target, target.parent) if each.exists()):
        raise InputError(f"cannot write {path}: it is read-only")
    _kept("outputs").append(Path(path))


def remark(note: str) -> None:
    """Tell the user of a decision that the result itself does not carry."""
    _kept("remarks").append(note)
    _say(f"Note: {note}")


def _kept(name: str) -> list[Any]:
    return click.get_current_context().meta.setdefault(f"bumpscope.{name}", [])


def _say(line: str) -> None:
    from bumpscope.summary import printable

    click.echo(printable(line), err=True)


def _named_inputs() -> list[Any]:
    context = click.get_current_context()
    parameters = sorted(context.command.params, key=lambda each: isinstance(each, click.Option))
    names = []
    for parameter in parameters:
        if isinstance(parameter.type, SourceName) or getattr(parameter.type, "exists", False):
            given = context.params.get(parameter.name or "")
            names += list(given) if isinstance(given, tuple | list) else [given]
    return [name for name in names if name is not None]


def _refuse_if_input(output: Path) -> None:
    if output.exists() and any(output.samefile(path) for path in _kept("inputs")):
        raise InputError(f"{output} is an input of this command; name another file to write")


def _default_plot(word: str) -> Path | None:
    stems = [path.name.removesuffix(".gz") for path in _kept("inputs")[:1]]
    path = Path("-".join([*(Path(stem).stem for stem in stems), word]) + ".png")
    if os.access(".", os.W_OK):
        return path
    _say("Note: saved no plot, as this folder is read-only; --plot names a file elsewhere.")
    return None


def _check_outputs(
    save: Path | None, plot: Path | None, report: Path | None, all_plots: bool, **_: Any
) -> None:
    if plot is not None and plot.suffix.lower() not in _PLOT_SUFFIXES:
        raise InputError(
            f"--plot takes a name that ends in {', '.join(_PLOT_SUFFIXES)}; got {plot}"
        )
    if all_plots and plot is None:
        raise InputError("--all-plots needs --plot, after which the other plots are named")
    for path in filter(None, (save, plot, report)):
        check_output(path)


def _recorded(result: Result, save: Path | None, report: Path | None, **_: Any) -> Result:
    """Checksums take time, so they are made only where they are kept."""
    if not (save or report):
        return result
    from bumpscope.io.provenance import record

    given = click.get_current_context().params
    settings = {name: given[name] for name in given if name not in (*_OPTIONS, "no_plot")}
    command = ["bumpscope", *sys.argv[1:]]
    return result.with_provenance(record(command, settings, _kept("inputs"), _kept("remarks")))


def _write(
    result: Result,
    as_json: bool,
    save: Path | None,
    plot: Path | None,
    all_plots: bool,
    style: str | None,
    report: Path | None,
) -> None:
    """The numbers go out first, so that a fault in a plot cannot lose a long run."""
    if save:
        result.save(save)
        _say(f"Saved {save}")
    if as_json:
        import json

        click.echo(json.dumps(result.to_dict()))
    else:
        click.echo(repr(result))
    if plot:
        result.save_plot(plot, style=style)
        _say(f"Saved {plot}")
        for kind in list(result.plots())[1:] if all_plots else ():
            check_output(path := plot.with_stem(f"{plot.stem}-{_slug(kind)}"))
            result.save_plot(path, kind, style=style)
            _say(f"Saved {path}")
    if report:
        result.save_report(report, style=style)
        _say(f"Saved {report}")


def _slug(kind: str) -> str:
    """A plot may be named after a user's column, which must not lead to another folder."""
    return "".join(each if each.isalnum() or each == "_" else "-" for each in kind)
