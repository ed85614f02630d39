"""Spectra that invite a confident wrong answer, through the command line."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure

import bumpscope as bs
from bumpscope.cli.main import main

SIGNAL = "--mass 350 --width 0.03"
WRONG = ["turn_on.csv --background dijet:3", "few.csv --column data --background model"]


@pytest.fixture(autouse=True)
def _in_a_folder_of_spectra(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parent / "faults", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    low, data = np.arange(100, 500, 10), np.random.default_rng(0).multinomial(100, [1 / 40] * 40)
    table = np.transpose([low, low + 10, data, np.full(40, 50)])
    np.savetxt("few.csv", table, "%g", ",", header="low,high,data,model", comments="")


def run(line):
    return CliRunner().invoke(main, line, catch_exceptions=False)


def result(line):
    done = run(f"{line} --json --save result.json")
    assert done.exit_code == 0, done.output
    found = bs.load("result.json")
    assert json.loads(done.stdout).items() >= found.to_dict().items()
    return found


@pytest.mark.parametrize("spectrum", WRONG)
@pytest.mark.parametrize(
    "command",
    [
        "search --toys 10 --width 0.03",
        "bump-hunt --toys 10",
        f"extract {SIGNAL}",
        f"limits {SIGNAL}",
        f"export pyhf {SIGNAL} -o model.txt",
        f"export combine {SIGNAL} -o model.txt",
    ],
)
def test_every_result_says_that_the_model_failed(command, spectrum):
    found = result(f"{command} {spectrum}" + ("" if "export" in command else " --no-plot"))
    assert found.to_dict()["goodness"]["failed"] is True
    assert found.summary().verdict.startswith("The model failed")
    for kind in found.plots():
        assert (
            found.plot(Figure().subplots(), kind).get_title("left").startswith("The model failed")
        )
    if command.startswith("export"):
        assert "failed" in Path("model.txt").read_text().lower()
        assert "limit" not in " ".join(found.summary().facts)


@pytest.mark.parametrize("target", ["pyhf", "combine"])
def test_the_export_of_a_sound_model_says_no_such_thing(target):
    found = result(f"export {target} turn_on.csv {SIGNAL} -o model.txt")
    assert found.goodness.p_value > 0.01
    assert "failed" not in Path("model.txt").read_text().lower() + repr(found)


@pytest.mark.parametrize("spectrum", WRONG)
def test_a_failed_model_is_published_as_such_and_its_limits_not_at_all(spectrum):
    assert result(f"fit {spectrum}").summary().verdict.startswith("The model failed")
    Path("result.json").rename("fit.json")
    assert result("export hepdata --result fit.json -o fit").goodness.failed
    assert "The model failed" in Path("fit/submission.yaml").read_text()
    result(f"limits {spectrum} {SIGNAL}")
    refused = run("export hepdata --result result.json -o limits")
    assert refused.exit_code == 1
    assert "the model failed" in refused.output
    assert not Path("limits").exists()


def test_failed_limits_print_no_exclusion():
    data, signals = bs.read_spectrum("turn_on.csv"), [bs.Gaussian(m, 0.03) for m in (300, 400)]
    theory = {"luminosity": 1, "theory": ([200, 500], [1e9, 1e9])}
    sound, failed = (bs.limits(data, signals, background=b, **theory) for b in (None, bs.Dijet(3)))
    assert sound.excluded() == [(300, 400)]
    assert failed.excluded() == []
    assert "exclude" not in repr(failed)
    assert not failed.summary().tables


@pytest.mark.parametrize("command", ["search", "bump-hunt"])
def test_a_zeroed_window_is_named_and_left_out(command):
    found = result(f"{command} zeroed_window.csv --toys 200")
    assert found.global_p > 0.05
    assert "are not used" in repr(found)
    assert found.background.expected[12:18].sum() < 1e-6


@pytest.mark.parametrize(
    ("name", "mass", "events"),
    [
        ("bdt_peak_at_minus0.4", -0.4, 1500),
        pytest.param("peak_no_background", 305, 1000, marks=pytest.mark.long),
        ("one_bin_1000", 305, 1000),
        ("tail_1000_at_2500", 2500, 1000),
    ],
)
def test_a_plain_peak_is_found_with_its_yield(name, mass, events):
    found = result(f"search {name}.csv --toys 100")
    assert found.summary().verdict.startswith("There is a significant excess")
    assert found.global_z > 5
    assert found.mass == pytest.approx(mass, rel=0.02)
    assert found.events == pytest.approx(events, rel=0.05)


@pytest.mark.parametrize(
    "line",
    [
        "peak_no_background.csv --mass 305 --width 0.015",
        "one_bin_1000.csv --mass 305 --width 0.005",
        "tail_1000_at_2500.csv --mass 2500 --width 0.03",
    ],
)
def test_a_thousand_events_on_nothing_are_measured_and_not_excluded(line):
    found, limits = result(f"extract {line}"), result(f"limits {line}")
    assert found.events == pytest.approx(1000, abs=32)
    assert found.local_z > 10
    assert 1000 < limits.observed[0] < 1100
    assert not limits.goodness.failed
