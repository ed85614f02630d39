"""The `bumpscope` command."""

import gc
import importlib
import os
import pkgutil
from typing import Any

import click

from bumpscope.cli import commands
from bumpscope.errors import InputError, MissingExtraError, WorkerError


class _Commands(click.Group):
    def __call__(self, *arguments: Any, **settings: Any) -> Any:
        """As a process of its own, whose time goes mostly into importing and into exiting."""
        os.environ["BUMPSCOPE_COMMAND"] = "1"
        gc.set_threshold(100_000)
        try:
            return super().__call__(*arguments, **settings)
        finally:
            gc.freeze()

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (InputError, MissingExtraError, OSError, WorkerError) as error:
            raise click.ClickException(str(error)) from error
        except MemoryError as error:
            raise click.ClickException(f"there is not enough memory: {error}") from error


@click.group(cls=_Commands, context_settings={"show_default": True})
@click.version_option(package_name="bumpscope")
def main() -> None:
    """From events to a resonance search."""


for _module in pkgutil.iter_modules(commands.__path__, f"{commands.__name__}."):
    main.add_command(importlib.import_module(_module.name).command)
