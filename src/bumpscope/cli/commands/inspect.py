"""`bumpscope inspect`."""

from __future__ import annotations

from typing import Any

import click

import bumpscope as bs
from bumpscope.cli.options.output import result_command
from bumpscope.cli.options.parameters import SOURCE, blind_option, decimal_option


@result_command("inspect")
@click.argument("file", type=SOURCE)
@decimal_option
@blind_option
def command(file: str, **settings: Any) -> bs.Result:
    """List the spectra and events in FILE, and how to pick from them."""
    return bs.inspect(file, **settings)
