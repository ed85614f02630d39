"""Shards and Dask clusters give the numbers of one process."""

import json
import os
import warnings
from concurrent.futures import Executor, Future
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner

import bumpscope as bs
from bumpscope.cli.main import main
from bumpscope.toys.records import open_records

BACKGROUND = 1e4 * np.exp(-np.arange(40) / 8)
COUNTS = np.random.default_rng(0).poisson(BACKGROUND) + 190 * (np.arange(40) == 20)
HUNT = "bump-hunt data.csv --background fit --bins 1 10 --range 0 38 --toys 2e5 --no-plot"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = np.column_stack([np.arange(40), np.arange(1, 41), COUNTS, BACKGROUND])
    np.savetxt("data.csv", table, "%.10g", ",", header="low,high,count,fit", comments="")


def run(line):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def refusal(line):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code != 0
    assert result.stderr.count("\n") == 1
    return result.stderr


@pytest.mark.parametrize("jobs", [(0, 1, 2), (3, 2, 1)])
def test_merged_shards_equal_one_run(jobs):
    assert [run(f"{HUNT} --json --shard {job}/3") for job in jobs] == ["", "", ""]
    names = " ".join(f"bump-hunt-{job}-of-3.shard" for job in jobs)
    whole = json.loads(run(f"{HUNT} --json"))
    assert json.loads(run(f"merge {names} --json --save merged.json --no-plot")) == whole
    assert bs.load("merged.json").significance.method == "importance sampling"


def test_merge_refuses_shards_that_do_not_make_one_run():
    for name, share in {
        "a": "1/2",
        "b": "2/2",
        "c": "0/2",
        "d": "2/2 --seed 1",
        "e": "2/3",
    }.items():
        run(f"{HUNT} --checkpoint {name} --shard {share}")
    assert "repeat shard 1/2" in refusal("merge a a b")
    assert "repeat shard 2/2" in refusal("merge a b c")
    assert "differ in the setting seed" in refusal("merge a d")
    assert "differ in shards" in refusal("merge a e")
    assert "missing is 1/2" in refusal("merge b")
    assert "differ in the setting mode" in refusal("merge a b --mode both")
    assert "cannot use data.csv" in refusal("merge a data.csv")
    assert "which exists" in refusal(f"{HUNT} --checkpoint d --shard 2/2")
    with open_records(Path("c"), create=False) as records:
        records.keep("finished", 0, False)
    assert "unfinished" in refusal("merge a c")
    Path("data.csv").write_text(Path("data.csv").read_text().replace(",10000\n", ",10001\n"))
    assert "differ in the content of data.csv" in refusal("merge a b --no-plot")


@pytest.mark.parametrize("rebin", ["2", "0,10,20,22,24,30"])
def test_a_merge_takes_settings_that_were_converted(rebin):
    line = f"{HUNT} --rebin {rebin} --step 2"
    run(f"{line} --checkpoint a --shard 1/1")
    assert run("merge a --no-plot") == run(line)


def test_a_shard_cannot_name_an_output():
    run(f"{HUNT} --checkpoint a --shard 1/1")
    with open_records(Path("a"), create=False) as records:
        records.keep("run", 0, records.fact("run") | {"the setting save": '"planted.json"'})
    assert "differ" in refusal("merge a --no-plot")
    assert not Path("planted.json").exists()


def test_the_command_takes_files_as_channels():
    Path("more.csv").write_text(Path("data.csv").read_text())
    found = json.loads(
        run("bump-hunt data.csv more.csv --background fit --bins 1 3 --json --no-plot")
    )
    assert [channel["name"] for channel in found["channels"]] == ["data", "more"]
    assert found["interval"] == [20, 21]


def test_a_checkpoint_changes_nothing():
    whole = run(HUNT)
    assert run(f"{HUNT} --checkpoint kept --workers 1") == whole
    assert run(f"{HUNT} --checkpoint kept") == whole


class Fatal(Executor):
    """Ends the worker process that first takes the fourth task."""

    def __init__(self, executor, marker):
        self.executor, self.marker, self.tasks = executor, str(marker), 0

    def submit(self, task):
        def die_once(marker, task):
            if not Path(marker).exists():
                Path(marker).touch()
                os._exit(1)
            return task()

        self.tasks += 1
        return self.executor.submit(
            partial(die_once, self.marker, task) if self.tasks == 4 else task
        )


def test_a_dask_cluster_gives_the_same_numbers_though_a_worker_dies(tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        distributed = pytest.importorskip("distributed")
    hunt = partial(bs.bump_hunt, bs.Spectrum(np.arange(41), COUNTS), BACKGROUND, toys=2e5, rng=3)
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        assert hunt(executor=Fatal(client.get_executor(), tmp_path / "died")) == hunt()
        assert (tmp_path / "died").exists()
        assert run(f"{HUNT} --scheduler {cluster.scheduler_address}") == run(HUNT)


@pytest.mark.parametrize("pool", ["dask", "processes"])
def test_workers_that_keep_dying_are_named_in_one_line(pool, monkeypatch):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        distributed = pytest.importorskip("distributed")
    worker = SimpleNamespace(address="a worker")
    error = distributed.KilledWorker("toys", worker, 3) if pool == "dask" else BrokenProcessPool()

    class Dying(Executor):
        def submit(self, task):
            (future := Future()).set_exception(error)
            return future

    monkeypatch.setattr("bumpscope.cli.options.toys._executor", lambda *_: Dying())
    (line,) = refusal(HUNT).splitlines()
    assert f"lost ({type(error).__name__})" in line
