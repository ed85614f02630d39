"""Processes, Dask, shards and checkpoints give the numbers of one process."""

import json
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import uproot
from click.testing import CliRunner

import bumpscope as bs
from bumpscope.cli.main import main
from bumpscope.toys.engine import run_blocks

EDGES = np.linspace(100, 300, 41)
COUNTS = np.random.default_rng(0).poisson(3000 * np.exp(-np.arange(40) / 12), (5, 40)) * 1.0
LINE = "survey many.root --width 0.04 --toys 300 --json --no-plot"
SCRIPT = """
import time
import bumpscope as bs
from bumpscope.surveys import survey
from bumpscope.toys import workers
from bumpscope.toys.engine import run_grid

survey._BINS_PER_PROCESS, workers.usable_cores = 1, lambda: 2
print("started")
bs.survey("many.root", 0.04, toys=300, rng=0).save("script.json")

# As Ctrl-C does, this leaves a run while most of its tasks are waiting.
run = run_grid([lambda rng, count: time.sleep(0.2)] * 500, 1, block=1, rng=0, processes=2)
next(run)
del run
"""


def survey(**settings):
    return bs.survey("many.root", **{"width": 0.04, "toys": 300, "rng": 0} | settings)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with uproot.recreate("many.root") as file:
        for number, counts in enumerate([*COUNTS, 0 * COUNTS[0]]):
            file[f"h{number}"] = counts, EDGES


def run(line):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def test_a_script_needs_no_guard_for_its_processes_and_can_leave_them():
    with ThreadPoolExecutor(3) as threads:  # First, so that no process of the script compiles.
        in_threads = survey(executor=threads)
    Path("script.py").write_text(SCRIPT)
    done = subprocess.run(
        [sys.executable, "script.py"], capture_output=True, text=True, check=True, timeout=300
    )
    assert (done.stdout, done.stderr) == ("started\n", "")
    assert bs.load("script.json") == in_threads


def test_merged_shards_equal_one_run():
    assert [run(f"{LINE} --shard {job}/2") for job in (0, 1)] == ["", ""]
    merged = run(
        "merge survey-0-of-2.shard survey-1-of-2.shard --json --no-plot --experiment ATLAS"
    )
    assert json.loads(merged) == survey().to_dict()


def test_a_checkpoint_resumes_and_serves_no_other_survey():
    whole = survey(executor=bs.Checkpoint("kept"))
    (closed := ThreadPoolExecutor()).shutdown()
    assert survey(executor=bs.Checkpoint("kept", closed)) == whole
    other = bs.Checkpoint("kept")
    survey(width=lambda mass: 0.04, toys=50, executor=other)
    survey(width=lambda mass: 0.05, toys=50, executor=other)
    assert other.reused == 0


def test_a_checkpoint_notices_that_a_function_was_edited():
    def total(source, **names):
        work = eval(source, {"__name__": "__main__", "np": np} | names)
        return sum(run_blocks(work, 1, block=1, rng=0, executor=bs.Checkpoint("kept")))

    assert [total(f"lambda rng, n: float(np.abs({each}))") for each in (1, 2)] == [1, 2]
    assert [total("lambda rng, n: [width for _ in 'a'][0]", width=w) for w in (3, 4)] == [3, 4]


class Counted:
    """Counts how often this process pickles it."""

    pickled = 0

    def __reduce__(self):
        self.pickled += 1
        return float, (1,)


def test_dask_gives_the_same_survey_and_receives_a_work_once(tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        executor = client.get_executor(pure=False)
        assert survey(executor=executor) == survey()
        work = partial(lambda one, rng, count: one * count, counted := Counted())
        assert sum(run_blocks(work, 60, block=1, rng=0, executor=executor)) == 60
        assert counted.pickled <= 3  # Dask tries the pickle of a task out before it sends one.
