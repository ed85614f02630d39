"""A run shared among the jobs of an array, and put together again."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bumpscope.errors import InputError
from bumpscope.toys.blocks import Stage
from bumpscope.toys.engine import BlockStore, compute, outcomes_of
from bumpscope.toys.records import open_records

#: Everything that defines a run, by name, as text. It is asked for once the inputs have been read.
Describe = Callable[[], dict[str, str]]


class ShardFinished(BaseException):
    """Ends a shard's command, which has no result to give. No handler of errors may catch it."""


@dataclass
class Shard(BlockStore):
    """Computes every `count`th block of a command's first stage, from block `index` on."""

    path: Path
    index: int
    count: int
    describe: Describe
    executor: Executor | None

    def outcomes(self, stage: Stage, unit: str) -> Iterator[Any]:
        run, share = _run(self.describe, stage), (self.index % self.count, self.count)
        with open_records(self.path, create=True) as records:
            if (earlier := records.fact("run")) is not None:
                _check_same(earlier, run, f"{self.path}, which exists,", "this run")
                if records.fact("share") != share:
                    raise InputError(f"{self.path} holds another shard; name another file")
            records.keep("run", 0, run)
            records.keep("share", 0, share)
            done = records.numbers("")
            numbers = [n for n in range(share[0], len(stage), self.count) if n not in done]
            fresh = compute(stage, numbers, self.executor, unit)
            for number, outcome in zip(numbers, fresh, strict=True):
                records.keep("", number, outcome)
            records.keep("finished", 0, True)
        raise ShardFinished


class ShardSet:
    """Every shard of one `run`, each finished and given once."""

    def __init__(self, paths: Sequence[Path]) -> None:
        found: dict[int, Path] = {}
        for path in paths:
            with open_records(path, create=False) as records:
                run, share, finished = map(records.fact, ("run", "share", "finished"))
            if not (isinstance(run, dict) and isinstance(share, tuple)):
                raise InputError(f"{path} is not a shard: --shard writes those")
            index, count = share
            if not found:
                self.run, self.count = run, count
            _check_same(self.run | {"shards": self.count}, run | {"shards": count}, paths[0], path)
            if index in found:
                raise InputError(f"{found[index]} and {path} repeat shard {index or count}/{count}")
            if not finished:
                raise InputError(f"{path} is unfinished; run its command again to resume it")
            found[index] = path
        if len(found) < self.count:
            first = next(n for n in range(1, self.count + 1) if n % self.count not in found)
            raise InputError(
                f"got {len(found)} of {self.count} shards; the first that is missing is "
                f"{first}/{self.count}{f' (or 0/{first})' if first == self.count else ''}"
            )
        self.paths = [found[index] for index in range(self.count)]


class Merged(BlockStore):
    """Reads a command's first stage from its shards, and runs any later ones on `executor`."""

    def __init__(self, shards: ShardSet, describe: Describe, executor: Executor | None) -> None:
        self.shards, self.describe, self.executor = shards, describe, executor
        self._is_first = True

    def outcomes(self, stage: Stage, unit: str) -> Iterator[Any]:
        if self._is_first:
            self._is_first = False
            _check_same(self.shards.run, _run(self.describe, stage), "the shards", "this merge")
            return self._read(len(stage))
        return outcomes_of(stage, self.executor, unit)

    def _read(self, blocks: int) -> Iterator[Any]:
        """A few rounds of blocks at a time, since there may be more shards than open files."""
        paths, rounds = self.shards.paths, 16
        for start in range(0, blocks, rounds * len(paths)):
            numbers = range(start, min(start + rounds * len(paths), blocks))
            outcomes: dict[int, Any] = {}
            for index, path in enumerate(paths):
                with open_records(path, create=False) as records:
                    outcomes |= {n: records.outcome("", n) for n in numbers[index :: len(paths)]}
            yield from map(outcomes.get, numbers)


def _run(describe: Describe, stage: Stage) -> dict[str, str]:
    return describe() | {"blocks": f"{len(stage)} of {stage.block} toys from seed {stage.seed}"}


def _check_same(one: dict[str, Any], other: dict[str, Any], first: object, second: object) -> None:
    for name in one | other:
        if one.get(name) != other.get(name):
            raise InputError(
                f"{first} and {second} differ in {name}: "
                f"{one.get(name)!s:.80} against {other.get(name)!s:.80}"
            )
