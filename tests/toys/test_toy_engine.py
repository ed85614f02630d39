"""Blocks give the same numbers wherever they run, and also after an interruption."""

import multiprocessing
import sqlite3
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from functools import cached_property

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from bumpscope import InputError
from bumpscope.toys.checkpoint import Checkpoint
from bumpscope.toys.engine import run_blocks, run_grid
from bumpscope.toys.seeds import child_seed, seed_of
from bumpscope.toys.source import ToySource

DRAW = ToySource([5.0, 50.0]).draw


def drawn(rng=0, executor=None, work=DRAW):
    return np.vstack(list(run_blocks(work, 2050, block=2, rng=rng, executor=executor)))


def test_any_workers_give_the_same_toys():
    toys = drawn()
    assert toys.shape == (2050, 2)
    for workers in (1, 5):
        with ThreadPoolExecutor(workers) as threads:
            assert np.array_equal(drawn(executor=threads), toys)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as processes:
        assert np.array_equal(drawn(executor=processes), toys)
    assert not np.array_equal(drawn(rng=1), toys)


def test_a_grid_gives_each_work_its_own_toys():
    blocks = list(run_grid([DRAW, DRAW], 25, block=10, rng=0))
    assert [(i, len(toys)) for i, toys in blocks] == [(i, n) for i in (0, 1) for n in (10, 10, 5)]
    assert not np.array_equal(blocks[0][1], blocks[3][1])


@threadpool_limits.wrap(2, user_api="blas")
def test_a_nested_run_stays_on_its_thread_with_one_blas_thread():
    def outer(generator, count):
        inner = run_blocks(lambda *_: threading.get_ident(), 4, block=1, rng=generator)
        blas = {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}
        return set(inner) == {threading.get_ident()} and blas <= {1}

    before = threadpool_info()
    assert all(run_blocks(outer, 3, block=1, rng=0))
    assert threadpool_info() == before


def test_blocks_are_computed_only_a_little_ahead():
    calls = []
    blocks = run_blocks(lambda *_: calls.append(1), 10**12, block=1, rng=0)
    next(blocks)
    blocks.close()
    assert len(calls) < 5000


def test_seeds():
    assert seed_of(np.int64(7)) == 7
    assert seed_of(np.random.default_rng(1)) == seed_of(np.random.default_rng(1))
    assert seed_of(None) != seed_of(None)
    assert len({child_seed(seed, part) for seed in range(30) for part in range(30)}) == 900


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"total": 0}, "toys"),
        ({"total": 2.5}, "toys"),
        ({"rng": -1}, "rng"),
        ({"rng": "a"}, "rng"),
        ({"executor": 4}, "executor"),
    ],
)
def test_bad_arguments_are_named(change, cause):
    with pytest.raises(InputError, match=cause):
        run_blocks(DRAW, **{"total": 5, "block": 1, "rng": 0} | change)


def mixed(generator, count):
    return {"a": generator.random((count, 2)), 3: (np.float32(1.5), [None, "x", np.inf, True])}


def test_an_interrupted_run_resumes(tmp_path):
    path = tmp_path / "kept"
    blocks = run_blocks(mixed, 20, block=2, rng=0, executor=Checkpoint(path))
    next(blocks), next(blocks), next(blocks)
    blocks.close()
    resumed = Checkpoint(path)
    outcomes = list(run_blocks(mixed, 20, block=2, rng=0, executor=resumed))
    assert resumed.reused == 3
    assert repr(outcomes) == repr(list(run_blocks(mixed, 20, block=2, rng=0)))


class Caching:
    def __init__(self, mean):
        self.mean = mean

    @cached_property
    def source(self):
        return ToySource([self.mean])

    def __call__(self, generator, count):
        return self.source.draw(generator, count)


def test_a_checkpoint_serves_only_the_same_work(tmp_path):
    checkpoint, work = Checkpoint(tmp_path / "kept"), Caching(5.0)

    def reused(work, rng):
        checkpoint.reused = 0
        list(run_blocks(work, 4, block=1, rng=rng, executor=checkpoint))
        return checkpoint.reused

    assert [reused(work, 0), reused(work, 0), reused(work, 1), reused(Caching(5.1), 0)] == [
        0,
        4,
        0,
        0,
    ]


def test_other_files_are_never_written_to(tmp_path):
    (text := tmp_path / "notes.txt").write_text("precious " * 50)
    with closing(sqlite3.connect(database := tmp_path / "other.db")) as connection:
        connection.execute("CREATE TABLE t (x)")
    for path in (text, database):
        before = path.read_bytes()
        with pytest.raises(InputError, match="cannot use"):
            Checkpoint(path)
        assert path.read_bytes() == before
