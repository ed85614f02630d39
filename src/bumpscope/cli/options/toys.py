"""The options of every command that runs toys.

    @result_command("search")
    @spectrum_input()
    @toy_options(toys=10_000)
    def command(spectrum, toys, rng, executor) -> "Result": ...

Shards and checkpoints are executors, so a command needs no code for them.
"""

from __future__ import annotations

import functools
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import bumpscope as bs
from bumpscope.cli.options.files import check_output, checksums
from bumpscope.cli.options.output import OUTPUT_NAMES
from bumpscope.cli.options.parameters import OUTPUT, Command, Decorator, with_parameters
from bumpscope.errors import InputError, blaming, needs_extra

if TYPE_CHECKING:
    from concurrent.futures import Executor

#: The key in click's `meta` under which `merge` leaves its shards.
MERGING = "bumpscope.shards"
# These say where a run takes place and how it is shown, and do not change its numbers.
_NOT_SETTINGS = {"workers", "scheduler", "shard", *OUTPUT_NAMES}


def _count(text: str) -> int:
    if (number := click.FLOAT(text)) < 1 or not number.is_integer():
        raise click.BadParameter(f"{text!r} is not a whole number from 1 up, such as 5000 or 1e6")
    return int(number)


def _share(text: str) -> str:
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal() and int(index) <= int(count) > 0):
        raise click.BadParameter(f"{text!r} is not a job's number over their count, as in 3/10")
    return text


_OPTIONS = (
    click.option("--seed", type=click.IntRange(0), default=0, help="Seed of the toys."),
    click.option("--workers", type=click.IntRange(1, 4096), help="Cores to use.  [default: all]"),
    click.option("--scheduler", metavar="ADDRESS", help="Run the toys on this Dask scheduler."),
    click.option(
        "--checkpoint",
        type=OUTPUT,
        help="Keep finished blocks of toys here, and resume from them. Also names a shard's file.",
    ),
    click.option(
        "--shard",
        type=_share,
        metavar="I/N",
        help="Compute share i of n, counted from 0 or from 1, into a file for `bumpscope merge`.",
    ),
)


def toy_options(toys: int | None = 10_000, processes: bool = False, help: str = "") -> Decorator:
    """Pass the command `toys`, with this default and `help`, `rng` and `executor`.

    The --workers are threads, or with `processes` they are processes.
    """

    text = help or "Pseudo-experiments."

    def decorate(function: Command) -> Command:
        @functools.wraps(function)
        def run(seed: int, checkpoint: Path | None, shard: str | None, **arguments: Any) -> Any:
            executor = _executor(arguments.pop("workers"), processes, arguments.pop("scheduler"))
            call = functools.partial(function, rng=seed, **arguments)
            if shard:
                return _run_shard(call, shard, checkpoint, executor)
            return call(executor=_with_files(executor, checkpoint))

        count = click.option("--toys", type=_count, metavar="COUNT", default=toys, help=text)
        return with_parameters(run, [count, *_OPTIONS])

    return decorate


def is_setting(parameter: click.Parameter) -> bool:
    """Whether it can change a run's numbers. The files that a command writes cannot."""
    return parameter.name not in _NOT_SETTINGS and parameter.type is not OUTPUT


def _executor(workers: int | None, processes: bool, scheduler: str | None) -> Executor | None:
    """It is shut down when the command ends."""
    entered = click.get_current_context().with_resource
    if not scheduler:
        from bumpscope.toys.workers import pool

        return entered(pool(workers, processes)) if workers else None
    if workers:
        raise InputError("give --workers or --scheduler: a Dask cluster has its own workers")
    with needs_extra("cluster"):
        from distributed import Client
    with blaming(f"cannot reach a Dask scheduler at {scheduler}", OSError, ValueError):
        client = entered(Client(scheduler, set_as_default=False))
    if not client.nthreads():
        click.echo(f"Waiting for a worker to join {scheduler}", err=True)
    return client.get_executor(pure=False)


def _with_files(executor: Executor | None, checkpoint: Path | None) -> Executor | None:
    if checkpoint:
        from bumpscope.toys.checkpoint import Checkpoint

        executor = Checkpoint(checkpoint, executor)
    if shards := click.get_current_context().meta.get(MERGING):
        from bumpscope.toys.shards import Merged

        executor = Merged(shards, _describe, executor)
    return executor


def _run_shard(call: Command, share: str, path: Path | None, executor: Executor | None) -> None:
    from bumpscope.toys.shards import Shard, ShardFinished

    context = click.get_current_context()
    index, count = map(int, share.split("/"))
    if path is None:
        check_output(path := Path(f"{context.command.name}-{index}-of-{count}.shard"))
    try:
        call(executor=Shard(path, index, count, _describe, executor))
    except ShardFinished:
        click.echo(f"Saved {path}. When all {count} are done, run bumpscope merge.", err=True)
        context.exit()
    raise InputError("--shard has nothing to share out: these settings run no toys")


def _describe() -> dict[str, str]:

    context = click.get_current_context()
    names = [parameter.name for parameter in context.command.params if is_setting(parameter)]
    return {
        "command": str(context.command.name),
        "version": bs.__version__,
        **{f"the setting {n}": json.dumps(context.params.get(str(n)), default=str) for n in names},
        **{f"the content of {path}": checksum for path, checksum in checksums().items()},
    }
