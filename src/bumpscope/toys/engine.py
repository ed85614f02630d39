"""The one loop over toys: seeded blocks, on threads or any executor, in constant memory."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, TypeVar

import numpy as np

from bumpscope.errors import InputError, WorkerError
from bumpscope.progress import progress_bar
from bumpscope.toys.blocks import Stage, inside_block, one_blas_thread
from bumpscope.toys.seeds import Seed, seed_of
from bumpscope.toys.workers import local_workers, submitter, usable_cores

Outcome = TypeVar("Outcome")

# An executor does not tell its size: this many tasks in flight keep a large cluster busy.
_TASKS_IN_FLIGHT = 512
_MAX_BLOCKS_PER_TASK = 32


class BlockStore(Executor, ABC):
    """An executor that keeps finished blocks, and computes only those that it lacks."""

    @abstractmethod
    def outcomes(self, stage: Stage, unit: str) -> Iterator[Any]:
        """The outcome of every block of the stage, in order."""


def run_blocks(
    work: Callable[[np.random.Generator, int], Outcome],
    total: int,
    *,
    block: int,
    rng: Seed,
    executor: Executor | None = None,
) -> Iterator[Outcome]:
    """Yield `work(generator, count)` for each block of `block` toys, in order, up to `total`.

    Each block has its own generator, so the outcomes depend on `rng` and `block` and never on the
    workers. Two calls with one integer `rng` share their random numbers: see `child_seed`.

    `work` must be picklable, safe to call from several threads, and return data that a checkpoint
    can keep: arrays of numbers, numbers, strings, None, and plain tuples, lists and dicts (with
    string keys) of those. A block should take between 5 ms and a few seconds.

    Without an `executor` the blocks run on threads, one for each usable core, with BLAS held to
    one thread. A call made from inside a block runs serially and shows no progress bar.

    A shard (`--shard i/n`) computes its share of a command's first call, and `bumpscope merge`
    computes any later ones. So put the bulk of a study in one call, or in one `run_grid`.
    """
    outcomes = run_grid([work], total, block=block, rng=rng, executor=executor)
    return (outcome for _, outcome in outcomes)


def run_grid(
    works: Sequence[Callable[[np.random.Generator, int], Outcome]],
    total: int,
    *,
    block: int,
    rng: Seed,
    executor: Executor | None = None,
    unit: str = "toys",
    processes: int | None = None,
) -> Iterator[tuple[int, Outcome]]:
    """`run_blocks` for `total` toys of each work, in one go. Yields (index of work, outcome).

    Work that holds the GIL gains nothing from threads. It states how many `processes` it is worth
    starting, and without an `executor` it runs on at most so many.
    """
    sizes = checked_count(unit, total), checked_count("block", block)
    stage = Stage(works, *sizes, seed_of(rng), processes)
    if executor is not None and not hasattr(executor, "submit"):
        raise InputError(
            f"executor must be a concurrent.futures.Executor or None; got {executor!r}"
        )
    outcomes = outcomes_of(stage, executor, unit)
    return ((index // stage.blocks_per_work, outcome) for index, outcome in enumerate(outcomes))


def outcomes_of(stage: Stage, executor: Executor | None, unit: str) -> Iterator[Any]:
    if isinstance(executor, BlockStore) and not inside_block.get():
        return executor.outcomes(stage, unit)
    return compute(stage, range(len(stage)), executor, unit)


def compute(
    stage: Stage, indices: Sequence[int], executor: Executor | None, unit: str
) -> Generator[Any, None, None]:
    """The outcomes of the chosen blocks, in order."""
    if inside_block.get():
        yield from _serially(stage, indices)
        return
    # Once glibc has freed a block this large it keeps smaller ones for reuse, instead of handing
    # each array of each block back to the system. That saves a fifth of a search's time.
    np.empty(31_000_000, np.uint8)
    with ExitStack() as stack:
        executor = executor or stack.enter_context(local_workers(len(indices), stage.processes))
        if executor is None:
            outcomes = _serially(stage, indices)
        else:
            stack.enter_context(one_blas_thread())
            pending: deque[Future[list[Any]]] = deque()
            stack.callback(lambda: [future.cancel() for future in pending])
            outcomes = _submitted(stage, indices, executor, pending)
        is_whole = len(indices) == len(stage)
        total = stage.total * len(stage.works) if is_whole else sum(map(stage.count, indices))
        bar = stack.enter_context(progress_bar(total, unit))
        for index, outcome in zip(indices, outcomes, strict=True):
            bar.update(stage.count(index))
            yield outcome


def checked_count(name: str, count: Any, least: int = 1) -> int:
    """A whole number from `least` up, which may be written as a float such as 1e6."""
    is_number = isinstance(count, int | float | np.integer | np.floating)
    if not is_number or not least <= count < 2**63 or count != int(count):
        raise InputError(f"{name} must be a whole number from {least} up; got {count!r}")
    return int(count)


def _serially(stage: Stage, indices: Sequence[int]) -> Iterator[Any]:
    for index in indices:
        yield from stage.task([index])()


def _submitted(
    stage: Stage, indices: Sequence[int], executor: Executor, pending: deque[Future[list[Any]]]
) -> Iterator[Any]:
    if isinstance(executor, ThreadPoolExecutor):
        in_flight, size = 4 * usable_cores(), 1
    else:  # Several blocks share the cost of sending their work to another process.
        in_flight = _TASKS_IN_FLIGHT
        size = min(len(indices) // in_flight + 1, _MAX_BLOCKS_PER_TASK)
    submit = submitter(executor) if stage.blocks_per_work > 1 else executor.submit
    for start in range(0, len(indices), size):
        pending.append(submit(stage.task(indices[start : start + size])))
        if len(pending) >= in_flight:
            yield from _result(pending.popleft())
    while pending:
        yield from _result(pending.popleft())


def _result(future: Future[list[Any]]) -> list[Any]:
    try:
        return future.result()
    except Exception as error:
        by_dask = type(error).__module__.startswith("distributed.")
        if not (by_dask or isinstance(error, BrokenExecutor | CancelledError)):
            raise
        raise WorkerError(
            f"the workers that ran the work were lost ({type(error).__name__}), most often for "
            "lack of memory or time; see their logs. A checkpoint keeps what is finished"
        ) from error
