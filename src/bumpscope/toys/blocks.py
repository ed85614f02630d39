"""A run cut into seeded blocks, and how one block is computed wherever it lands."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from bumpscope.toys.seeds import block_generator

Work = Callable[[np.random.Generator, int], Any]

inside_block: ContextVar[bool] = ContextVar("inside_block", default=False)


@dataclass(frozen=True)
class Stage:
    """`total` toys of each work. Blocks are numbered through the first work, then the second..."""

    works: Sequence[Work]
    total: int
    block: int
    seed: int
    processes: int | None = None

    @property
    def blocks_per_work(self) -> int:
        return -(-self.total // self.block)

    def __len__(self) -> int:
        return len(self.works) * self.blocks_per_work

    def count(self, index: int) -> int:
        return min(self.block, self.total - index % self.blocks_per_work * self.block)

    def task(self, indices: Sequence[int]) -> partial[list[Any]]:
        """Only the works that these blocks need travel to a worker, as the task's `args`."""
        works = (self.works[index // self.blocks_per_work] for index in indices)
        blocks = [(index, self.count(index)) for index in indices]
        return partial(_computed, *works, blocks=blocks, seed=self.seed)


def _computed(*works: Work, blocks: Sequence[tuple[int, int]], seed: int) -> list[Any]:
    token = inside_block.set(True)
    try:
        with one_blas_thread():
            pairs = zip(works, blocks, strict=True)
            return [work(block_generator(seed, index), count) for work, (index, count) in pairs]
    finally:
        inside_block.reset(token)


class _BlasLimit:
    """The limit belongs to the process, so the last of its holders lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._holders:
                self._limit = _libraries(len(sys.modules)).limit(limits=1)
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._limit.restore_original_limits()


@lru_cache(maxsize=1)
def _libraries(modules_loaded: int) -> ThreadpoolController:
    """Finding them takes milliseconds, and only an import can add one."""
    return ThreadpoolController().select(user_api="blas")


one_blas_thread = _BlasLimit()
