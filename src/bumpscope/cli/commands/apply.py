"""`bumpscope apply`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bumpscope.cli.options.events import COLUMN_OPTIONS
from bumpscope.cli.options.output import result_command
from bumpscope.cli.options.parameters import INPUT, SOURCE, names_option, output_option
from bumpscope.errors import InputError

if TYPE_CHECKING:
    from bumpscope.io.events.new_columns import Addition
    from bumpscope.pipeline.cuts.trained import TrainedCut
    from bumpscope.result import Result


@result_command("apply")
@click.argument("saved", type=INPUT)
@click.argument("files", type=SOURCE, nargs=-1, required=True, metavar="FILE...")
@output_option(help="The Parquet, CSV or ROOT file to write.")
@click.option("--name", default="score", help="The new column's name.")
@click.option(
    "--friend",
    is_flag=True,
    help="Write the new column alone, with a row for every event, as a ROOT friend tree needs.",
)
@click.option("--tree", default="events", help="The name of the tree in a ROOT output.")
@names_option("--columns", help="Features that the files lack, as 'ht=sum(Jet_pt),met=met/1000'.")
@COLUMN_OPTIONS["drop"]
@COLUMN_OPTIONS["select"]
@COLUMN_OPTIONS["placeholders"]
@COLUMN_OPTIONS["decimal"]
@click.option("--extrapolate", is_flag=True, help="Take events far outside those of the training.")
def command(
    saved: Path, files: tuple[str, ...], output: Path, name: str, extrapolate: bool, **settings: Any
) -> Result:
    """Add a saved classifier's score, or a constructed feature, to events.

    SAVED comes from `rank --classifier`, `construct --save` or `run --save`. The last passes the
    events through the run's selection, and adds their category and mass too. Every column of the
    events is kept.
    """
    from bumpscope.io.events.new_columns import add_columns

    addition = _addition(saved, name, extrapolate, settings)
    return add_columns(files, output, addition, **settings)


def _addition(saved: Path, name: str, extrapolate: bool, settings: dict[str, Any]) -> Addition:
    from bumpscope.features.construction.result import ConstructedFeature
    from bumpscope.features.models.classifier import Classifier
    from bumpscope.io.events.new_columns import Addition
    from bumpscope.io.results.saved import load
    from bumpscope.pipeline.result import AnalysisRun
    from bumpscope.pipeline.selection import Selection

    match load(saved):
        case Classifier() as classifier:
            return Addition(
                lambda _: classifier.features,
                lambda events: {name: classifier.score(events, extrapolate=extrapolate)},
            )
        case ConstructedFeature() as feature:
            return Addition(
                feature.function.needs,
                lambda events: {name: feature.transform(events, extrapolate=extrapolate)},
            )
        case AnalysisRun(selection=selection) | (Selection() as selection):
            return _selecting(selection.kept_selector(), name, extrapolate, settings)
        case other:
            raise InputError(
                f"{saved} holds a {type(other).__name__}; expected what `rank --classifier`, "
                "`construct --save` or `run --save` writes"
            )


def _selecting(
    selector: TrainedCut, name: str, extrapolate: bool, settings: dict[str, Any]
) -> Addition:
    """It takes `columns` out of the settings, as they must act before the run's definitions."""
    from bumpscope.io.events.new_columns import Addition

    if settings["placeholders"]:
        raise InputError("a run's selection takes NaN and -999 as missing, and no --placeholder")
    parts = [item.partition("=") for item in settings.pop("columns")]
    if not all(map(all, parts)):
        raise InputError("with a run's selection, --columns takes NAME=EXPRESSION")
    changes = {column.strip(): text.strip() for column, _, text in parts}
    names = {"score": name, "category": f"{name}_category", "mass": f"{name}_mass"}
    return Addition(
        lambda _: (),
        lambda read: {names[key]: new for key, new in selector.apply(read, extrapolate).items()},
        lambda table: selector.read(table, changes),
    )
