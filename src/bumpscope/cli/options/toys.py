"""Options of every command that runs toys."""

from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack
from functools import wraps
from typing import Any

import click

from bumpscope.errors import needs_extra

Command = Callable[..., Any]


def toy_options(toys: int | None = 10_000) -> Callable[[Command], Command]:
    """Hand the command `toys`, with this default, `rng` and `executor`. None leaves `toys` out."""

    def decorate(function: Command) -> Command:
        @click.option("--seed", type=click.IntRange(0), default=0, help="Seed of the toys.")
        @click.option("--workers", type=click.IntRange(1), help="Threads.  [default: all cores]")
        @click.option("--scheduler", metavar="ADDRESS", help="Run toys on this Dask scheduler.")
        @wraps(function)
        def run(*, seed: int, workers: int | None, scheduler: str | None, **others: Any) -> Any:
            with ExitStack() as stack:
                executor: Executor | None = None
                if scheduler:
                    with needs_extra("cluster"):
                        from distributed import Client
                    executor = stack.enter_context(Client(scheduler)).get_executor(pure=False)
                elif workers:
                    executor = stack.enter_context(ThreadPoolExecutor(workers))
                return function(rng=seed, executor=executor, **others)

        if toys is None:
            return run
        count = click.IntRange(1)
        return click.option("--toys", type=count, default=toys, help="Pseudo-experiments.")(run)

    return decorate
