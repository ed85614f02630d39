"""`bumpscope export`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bumpscope.cli.options.background import background_option
from bumpscope.cli.options.files import check_output
from bumpscope.cli.options.known import known_options
from bumpscope.cli.options.output import result_output
from bumpscope.cli.options.parameters import Command
from bumpscope.cli.options.signals import only_signal, signal_options
from bumpscope.cli.options.spectrum import spectrum_input
from bumpscope.cli.options.systematics import systematics_options

if TYPE_CHECKING:
    from bumpscope.result import Result
    from bumpscope.spectrum import Spectrum


def _output(text: str) -> Any:
    return click.option("--output", "-o", type=click.Path(path_type=Path), required=True, help=text)


def _model_options(function: Command) -> Command:
    with_signal = signal_options(background_option(known_options(systematics_options(function))))
    return result_output()(spectrum_input(several=True)(with_signal))


@click.group("export")
def command() -> None:
    """Hand a model over to pyhf or Combine, or results to HEPData."""


@command.command("pyhf")
@_model_options
@_output("The workspace, such as workspace.json.")
def pyhf(spectra: list[Spectrum], signals: list[Any], output: Path, **settings: Any) -> Result:
    """Write the model of one signal as a pyhf workspace."""
    from bumpscope.io.export.workspace import export_pyhf

    check_output(output)
    return export_pyhf(output, spectra, only_signal(signals), **settings)


@command.command("combine")
@_model_options
@_output("The datacard, such as card.txt; its shapes go to card.shapes.root.")
def combine(spectra: list[Spectrum], signals: list[Any], output: Path, **settings: Any) -> Result:
    """Write the model of one signal as a Combine datacard."""
    from bumpscope.io.export.datacard import export_combine, shapes_path

    check_output(output)
    check_output(shapes_path(output))
    return export_combine(output, spectra, only_signal(signals), **settings)


@command.command("hepdata")
@result_output()
@spectrum_input(several=True, required=False)
@click.option(
    "--result",
    type=click.Path(exists=True, dir_okay=False),
    multiple=True,
    help="A saved fit, search, extraction or limits; may be repeated.",
)
@click.option("--comment", default="A resonance search.", help="The submission's abstract.")
@_output("A .zip file, or a folder that is new or empty.")
def hepdata(spectra: list[Spectrum], result: Any, comment: str, output: Path) -> Result:
    """Write spectra and saved results as a HEPData submission."""
    from bumpscope.io.export.submission import check_destination, export_hepdata
    from bumpscope.io.results.saved import load

    if check_destination(output) or not output.exists():
        check_output(output)
    blind = click.get_current_context().params["blind"]
    return export_hepdata(output, *spectra, *map(load, result), comment=comment, blind=blind)


@command.command("onnx")
@result_output()
@click.argument("saved", type=click.Path(exists=True, dir_okay=False))
@_output("The model, such as classifier.onnx.")
def onnx(saved: str, output: Path) -> Result:
    """Write what `rank --classifier` or `run --save` saved as an ONNX model."""
    from bumpscope.io.export.onnx_file import export_onnx
    from bumpscope.io.results.saved import load

    check_output(output)
    return export_onnx(output, load(saved))


@command.command("run")
@result_output()
@click.argument("saved", type=click.Path(exists=True, dir_okay=False))
@click.option("--mass", type=float, help="That of the simulated signal, if there are several.")
@_output("A pyhf workspace, such as workspace.json, or a Combine datacard, such as card.txt.")
def run(saved: str, mass: float | None, output: Path) -> Result:
    """Write the model of what `run --save` saved, for pyhf or Combine."""
    from bumpscope import AnalysisRun, load
    from bumpscope.io.export.datacard import shapes_path

    if not isinstance(result := load(saved), AnalysisRun):
        raise click.UsageError(f"{saved} holds a {type(result).__name__}, and not a whole run.")
    check_output(output)
    check_output(shapes_path(output))
    return result.export(output, mass)
