import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure

import bumpscope as bs
from bumpscope.cli.main import main

VALIDATE = "validate truth.csv --width 0.03 --mass 2000 --strength 5 --toys 50 --no-plot"
INJECT = "inject truth.csv --background dijet:parameters=3 --toys 50 --no-plot"


@pytest.fixture
def run(dijet, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    peak = bs.Gaussian(2000, 0.03).in_bins(dijet.edges)
    for name, values in ("truth.csv", dijet.values()), ("peak.csv", 1e3 * peak):
        table = np.c_[dijet.edges[:-1], dijet.edges[1:], values]
        np.savetxt(name, table, delimiter=",", header="low [GeV],high [GeV],events", comments="")
    return lambda line: CliRunner().invoke(main, line.split(), catch_exceptions=False)


def draws_everything(result):
    for kind in result.plots():
        assert result.plot(Figure().add_subplot(), kind).has_data(), kind


def test_validate_compares_models_and_round_trips(run):
    models = "--background dijet:parameters=3 --background dijet:parameters=2"
    printed = json.loads(
        run(f"{VALIDATE} {models} --criterion bias 0.7 --json --save v.json").stdout
    )
    assert printed["verdicts"] == {"dijet:parameters=3": True, "dijet:parameters=2": False}
    loaded = bs.load("v.json")
    assert loaded.to_dict() == printed
    assert loaded.runs[0].check("spurious").most == 0.7
    draws_everything(loaded)


def test_shards_merge_into_the_unsharded_result(run):
    line = f"{VALIDATE} --background dijet:parameters=3"
    for share in (1, 2):
        assert run(f"{line} --shard {share}/2").exit_code == 0
    shards = " ".join(str(path) for path in Path().glob("*.shard"))
    assert run(f"merge {shards}").stdout == run(line).stdout != ""


def test_inject_takes_lines_or_a_template_and_round_trips(run):
    run(f"{INJECT} --mass 2000 --mass 3000 --width 0.03 --scan-width 0.03 --save lines.json")
    run(f"{INJECT} --template peak.csv --scan-width 0.03 --save template.json")
    lines, template = bs.load("lines.json"), bs.load("template.json")
    assert lines.rates.shape == (2, 10)
    assert template.half_strengths[0] == pytest.approx(lines.half_strengths[0], abs=0.6)
    draws_everything(lines)


def test_project_writes_a_truth_that_reads_back(run, dijet):
    assert run("project truth.csv --scale 10 --extend-to 5000 --output more.csv").exit_code == 0
    more, wanted = bs.read_spectrum("more.csv"), bs.project(dijet, 10, extend_to=5000)
    np.testing.assert_allclose(more.values(), wanted.values())
    assert (more.unit, more.edges[-1]) == ("GeV", 4960)


def test_project_keeps_weights(run):
    Path("w.csv").write_text(
        "low,high,events,variance\n" + "".join(f"{m},{m + 1},{900.5 - m},3000\n" for m in range(9))
    )
    run("project w.csv --scale 2 --no-smooth --output more.csv")
    np.testing.assert_allclose(bs.read_spectrum("more.csv").variances(), 6000)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"{VALIDATE} --criterion biass 1", "must be one of"),
        ("validate truth.csv --mass 2000", "--width"),
        (INJECT, "say what to inject"),
        ("project truth.csv --scale 2 --output truth.csv", "is an input"),
    ],
)
def test_bad_input_gets_one_line(run, line, cause):
    outcome = run(line)
    assert outcome.exit_code == 1
    assert cause in outcome.stderr.splitlines()[-1]
