"""`bumpscope report`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

import bumpscope as bs
from bumpscope.cli.options.files import check_output, unused
from bumpscope.cli.options.output import output_options, write_result
from bumpscope.cli.options.parameters import INPUT
from bumpscope.errors import InputError, first_line


@click.command("report")
@click.argument("file", type=INPUT)
@output_options
def command(file: Path, **outputs: Any) -> None:
    """Redraw the saved result in FILE, without recomputing it.

    With no output named, the report goes to FILE's name with .html, in the working folder.
    """

    if not any(outputs[name] for name in ("as_json", "save", "plot", "report")):
        check_output(path := unused(Path(f"{file.stem}.html")))
        outputs["report"] = path
    try:
        write_result(lambda: bs.load(file), outputs)
    except (InputError, OSError):
        raise
    except Exception as error:
        # A file can be altered in ways that only its plots stumble on.
        raise InputError(f"{file} is damaged, and cannot be drawn: {first_line(error)}") from error
