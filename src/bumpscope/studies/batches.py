"""Running the unlike parts of a study as one stage of toys, and keeping their failures."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.toys.engine import checked_count, run_grid

#: Named arrays. Batches are joined along the first axis.
Records = dict[str, FloatArray]
Key = TypeVar("Key", bound=Hashable)

#: What a fit to an unlucky pseudo-experiment may raise. `InputError` is among them.
FIT_ERRORS = (ArithmeticError, RuntimeError, ValueError)
# Every pseudo-experiment's figures are held in memory.
MAX_TOYS, MAX_TOYS_IN_ALL = 100_000, 30_000_000
_FEWEST_TOYS = 10


@dataclass(frozen=True)
class Part:
    """`work(generator, count)` is run on `toys` in all, at most `batch` at a time."""

    work: Callable[[np.random.Generator, int], Records]
    toys: int
    batch: int


def run_parts(
    parts: Mapping[Key, Part], seed: int, executor: Executor | None
) -> dict[Key, Records]:
    """Each batch is one work of one grid, so that shards and checkpoints cover the whole study."""
    if (total := sum(part.toys for part in parts.values())) > MAX_TOYS_IN_ALL:
        raise InputError(
            f"a study takes up to {MAX_TOYS_IN_ALL:,} toys in all, and this one needs {total:,}; "
            "use fewer toys, signals or strengths"
        )
    keys, works = [], []
    for key, part in parts.items():
        for done in range(0, part.toys, part.batch):
            keys.append(key)
            works.append(partial(_batch, part.work, min(part.batch, part.toys - done)))
    if not works:
        return {}
    batches = defaultdict(list)
    for index, records in run_grid(works, 1, block=1, rng=seed, executor=executor, unit="batches"):
        batches[keys[index]].append(records)
    return {
        key: {name: np.concatenate([batch[name] for batch in each]) for name in each[0]}
        for key, each in batches.items()
    }


def checked_toys(name: str, toys: Any) -> int:
    if not _FEWEST_TOYS <= checked_count(name, toys) <= MAX_TOYS:
        raise InputError(f"a study takes {_FEWEST_TOYS} to {MAX_TOYS:,} {name}; got {toys:,}")
    return int(toys)


def _batch(
    work: Callable[[np.random.Generator, int], Records],
    count: int,
    generator: np.random.Generator,
    _: int,
) -> Records:
    return work(generator, count)
