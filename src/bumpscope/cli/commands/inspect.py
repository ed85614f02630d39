"""`bumpscope inspect`."""

from typing import TYPE_CHECKING, Any

import click

from bumpscope.cli.options.output import result_output
from bumpscope.cli.options.parameters import SOURCE, blind_option, decimal_option

if TYPE_CHECKING:
    from bumpscope.result import Result


@click.command("inspect")
@result_output()
@click.argument("file", type=SOURCE)
@decimal_option
@blind_option
def command(file: str, **settings: Any) -> "Result":
    """List the spectra and events in FILE, and how to pick from them."""
    from bumpscope.io.inspection import inspect

    return inspect(file, **settings)
