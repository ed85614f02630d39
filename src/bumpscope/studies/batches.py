"""Running the unlike parts of a study as one stage of toys, and how many toys each has."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Executor
from itertools import chain, islice
from typing import Any, TypeVar

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.toys.engine import checked_count, run_grid

#: Named arrays. Batches are joined along the first axis.
Records = dict[str, FloatArray]
#: The batches of one test, each a work of `run_grid`.
Part = list[Callable[[np.random.Generator, int], Records]]
Key = TypeVar("Key", bound=Hashable)

#: The usual toys of one test, if they are refitted together and if each is tuned from scratch.
TOYS, WHOLE_TOYS = 1000, 200
#: Enough for a first look. As whole fits they take about a second, and make one batch.
PILOT_TOYS = 20
#: A threshold rests on this many signal-free toys for each toy that is held against it.
NULL_RATIO = 5
# Every toy's figures are held in memory.
FEWEST_TOYS, MAX_TOYS, MAX_TOYS_IN_ALL = 10, 100_000, 30_000_000


def run_parts(
    parts: Mapping[Key, Part], seed: int, executor: Executor | None, whole: bool = False
) -> dict[Key, Records]:
    """Each batch is one work of one grid, so that shards and checkpoints cover the whole study.

    `whole` fits hold the GIL, so they run on processes. One test's worth pays for starting one.
    """
    works = list(chain.from_iterable(parts.values()))
    worth = len(works) * PILOT_TOYS // WHOLE_TOYS if whole else None
    grid = run_grid(works, 1, block=1, rng=seed, executor=executor, unit="batches", processes=worth)
    done = iter([records for _, records in grid])
    return {key: _joined(list(islice(done, len(part)))) for key, part in parts.items()}


def checked_toys(name: str, toys: Any) -> int:
    if not FEWEST_TOYS <= checked_count(name, toys) <= MAX_TOYS:
        raise InputError(f"a study takes {FEWEST_TOYS} to {MAX_TOYS:,} {name}; got {toys:,}")
    return int(toys)


def check_total(toys: int) -> None:
    if toys > MAX_TOYS_IN_ALL:
        raise InputError(
            f"a study takes up to {MAX_TOYS_IN_ALL:,} toys in all, and this one needs {toys:,}; "
            "use fewer toys, signals or strengths, or more false alarms"
        )


def _joined(batches: list[Records]) -> Records:
    return {name: np.concatenate([each[name] for each in batches]) for name in batches[0]}
