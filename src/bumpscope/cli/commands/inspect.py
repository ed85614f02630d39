"""`bumpscope inspect`."""

from __future__ import annotations

from typing import Any

import click

import bumpscope as bs
from bumpscope.cli.options.output import result_output
from bumpscope.cli.options.parameters import SOURCE, blind_option, decimal_option


@click.command("inspect")
@result_output()
@click.argument("file", type=SOURCE)
@decimal_option
@blind_option
def command(file: str, **settings: Any) -> bs.Result:
    """List the spectra and events in FILE, and how to pick from them."""
    return bs.inspect(file, **settings)
