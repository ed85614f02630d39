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
from bumpscope.background.model import Tuned
from bumpscope.errors import InputError
from bumpscope.spectrum import Spectrum
from bumpscope.toys.engine import checked_count, run_grid

#: Named arrays. Batches are joined along the first axis.
Records = dict[str, FloatArray]
Key = TypeVar("Key", bound=Hashable)

#: What a fit to an unlucky pseudo-experiment may raise. `InputError` is among them.
FIT_ERRORS = (ArithmeticError, RuntimeError, ValueError)
#: Whole analyses in one batch, which then takes about a second.
WHOLE_BATCH = 10
# Every pseudo-experiment's figures are held in memory.
MAX_TOYS, MAX_TOYS_IN_ALL = 100_000, 30_000_000
_FEWEST_TOYS = 10
# Toys × bins in one seeded batch. Another value would change every seeded result.
_BATCH_ELEMENTS = 2_000_000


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
    return {key: joined(each) for key, each in batches.items()}


def joined(batches: list[Records]) -> Records:
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def ready_for(tuned: Tuned, values: FloatArray) -> Tuned:
    """A lone toy was tuned from scratch; a batch needs the settings that its toys would pick."""
    return tuned.adapted(values) if len(values) > 1 else tuned


def batch_size(truth: Spectrum, most: int = 1000) -> int:
    """Large, since each batch tunes the model anew."""
    return int(np.clip(_BATCH_ELEMENTS // len(truth), 20, most))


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
