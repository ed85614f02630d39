"""`bumpscope export`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

import bumpscope as bs
from bumpscope.cli.options.background import background_option
from bumpscope.cli.options.files import check_output
from bumpscope.cli.options.known import known_options
from bumpscope.cli.options.output import result_command
from bumpscope.cli.options.parameters import INPUT, Command, output_option
from bumpscope.cli.options.signals import only_signal, signal_options
from bumpscope.cli.options.spectrum import spectrum_input
from bumpscope.cli.options.systematics import systematics_options


def _model_options(function: Command) -> Command:
    with_signal = signal_options(background_option(known_options(systematics_options(function))))
    return spectrum_input(several=True)(with_signal)


@result_command("pyhf")
@_model_options
@output_option(help="The workspace, such as workspace.json.")
def pyhf(
    spectra: list[bs.Spectrum], signals: list[Any], output: Path, **settings: Any
) -> bs.Result:
    """Write the model of one signal as a pyhf workspace."""

    return bs.export_pyhf(output, spectra, only_signal(signals), **settings)


@result_command("combine")
@_model_options
@output_option(help="The datacard, such as card.txt; its shapes go to card.shapes.root.")
def combine(
    spectra: list[bs.Spectrum], signals: list[Any], output: Path, **settings: Any
) -> bs.Result:
    """Write the model of one signal as a Combine datacard."""
    from bumpscope.io.export.datacard import shapes_path

    check_output(shapes_path(output))
    return bs.export_combine(output, spectra, only_signal(signals), **settings)


@result_command("hepdata")
@spectrum_input(several=True, required=False)
@click.option(
    "--result",
    type=INPUT,
    multiple=True,
    help="A saved fit, search, extraction or limits; may be repeated.",
)
@click.option("--comment", default="A resonance search.", help="The submission's abstract.")
@output_option(
    type=click.Path(path_type=Path), help="A .zip file, or a folder that is new or empty."
)
def hepdata(spectra: list[bs.Spectrum], result: Any, comment: str, output: Path) -> bs.Result:
    """Write spectra and saved results as a HEPData submission."""
    from bumpscope.io.export.submission import check_destination

    if check_destination(output) or not output.exists():
        check_output(output)
    blind = click.get_current_context().params["blind"]
    return bs.export_hepdata(output, *spectra, *map(bs.load, result), comment=comment, blind=blind)


@result_command("onnx")
@click.argument("saved", type=INPUT)
@output_option(help="The model, such as classifier.onnx.")
def onnx(saved: Path, output: Path) -> bs.Result:
    """Write what `rank --classifier` or `run --save` saved as an ONNX model."""

    return bs.export_onnx(output, bs.load(saved))


@result_command("run")
@click.argument("saved", type=INPUT)
@click.option("--mass", type=float, help="That of the simulated signal, if there are several.")
@output_option(
    help="A pyhf workspace, such as workspace.json, or a Combine datacard, such as card.txt."
)
def run(saved: Path, mass: float | None, output: Path) -> bs.Result:
    """Write the model of what `run --save` saved, for pyhf or Combine."""
    from bumpscope.io.export.datacard import shapes_path

    if not isinstance(result := bs.load(saved), bs.AnalysisRun):
        raise click.UsageError(f"{saved} holds a {type(result).__name__}, and not a whole run.")
    check_output(shapes_path(output))
    return result.export(output, mass)


@click.group("export", commands=[pyhf, combine, hepdata, onnx, run])
def command() -> None:
    """Hand a model over to pyhf or Combine, or results to HEPData."""
