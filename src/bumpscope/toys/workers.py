"""Where blocks run: on this machine's threads or processes, or on the workers of a cluster."""

from __future__ import annotations

import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from operator import itemgetter
from typing import Any


def usable_cores() -> int:
    """The cores that this process may run on, which a batch system can restrict."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def local_workers(blocks: int, processes: int | None) -> AbstractContextManager[Executor | None]:
    """Threads, or at most so many `processes`. None stands for the calling thread alone."""
    count = min(usable_cores(), blocks)
    if processes is not None:  # A daemon, as the worker of another pool is, may have no children.
        count = 1 if multiprocessing.current_process().daemon else min(count, processes)
    return pool(count, processes is not None) if count > 1 else nullcontext()


def pool(count: int, processes: bool) -> Executor:
    return _Processes(count) if processes and count > 1 else ThreadPoolExecutor(count)


class _Processes(Executor):
    """Loky's, which do not import the user's script again.

    Loky cannot be stopped cleanly while tasks wait in it, so they wait for a thread instead.
    """

    def __init__(self, count: int) -> None:
        from joblib.externals.loky import ProcessPoolExecutor

        one_thread = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        self._loky = ProcessPoolExecutor(count, env=one_thread)
        self._threads = ThreadPoolExecutor(count)

    def submit(self, *task: Any, **keywords: Any) -> Future[Any]:
        return self._threads.submit(lambda: self._loky.submit(*task, **keywords).result())

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._threads.shutdown(cancel_futures=cancel_futures)
        self._loky.shutdown(wait)


def submitter(executor: Executor) -> Callable[[partial[Any]], Future[Any]]:
    """`executor.submit`, except that Dask receives a work once, and not with each of its tasks."""
    if not type(executor).__module__.startswith("distributed."):
        return executor.submit
    client = getattr(executor, "_client", executor)
    sent: dict[int, Any] = {}

    def send(work: Any) -> Any:
        """As a task of its own, a work outlives its worker, which scattered data would not."""
        return client.submit(partial(itemgetter(0), [work]), pure=False)

    def submit(task: partial[Any]) -> Future[Any]:
        nonlocal sent
        works = {id(work): work for work in task.args}
        sent = {key: sent.get(key) or send(work) for key, work in works.items()}
        futures = (sent[id(work)] for work in task.args)
        return executor.submit(partial(task.func, **task.keywords), *futures)

    return submit
