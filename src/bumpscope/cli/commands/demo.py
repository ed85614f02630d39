"""`bumpscope demo`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from bumpscope.cli.options.output import result_output
from bumpscope.cli.options.toys import toy_options

if TYPE_CHECKING:
    from bumpscope.result import Result


@click.command("demo")
@result_output(default_plot="demo")
@toy_options()
def command(**settings: Any) -> Result:
    """Search a generated spectrum, which has a turn-on and a signal at 900 GeV."""
    from bumpscope.demo import demo_spectrum
    from bumpscope.scan.search import search

    return search(demo_spectrum(), **settings)
