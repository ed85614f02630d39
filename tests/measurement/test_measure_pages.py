import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import bumpscope as bs
from bumpscope.cli.main import main


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_command(line):
    outcome = CliRunner().invoke(main, shlex.split(line.replace("\\\n", " "))[1:])
    assert outcome.exit_code == 0, outcome.output


def run_page(page):
    names, text = (
        {},
        (Path(__file__).parents[2] / "docs" / f"{page}.md").read_text(encoding="utf-8"),
    )
    for language, code in re.findall(r"```(python|sh)\n(.*?)```", text, re.DOTALL):
        exec(code, names) if language == "python" else run_command(code)
    return names


def test_the_manual_runs_and_its_command_gives_the_same_numbers():
    peak = run_page("measure")["peak"]
    assert peak.mass == pytest.approx(125, abs=3 * peak.mass_error)
    run_command("bumpscope measure peak.csv --mass 124 --width 0.02 --save m.json --no-plot")
    assert bs.load("m.json").peaks[0].mass_error == pytest.approx(peak.mass_error)
    for options in ("--width 0.02", "--mass 124", "--mass 124 --width 0.01 --width 0.02"):
        outcome = CliRunner().invoke(main, ["measure", "peak.csv", *options.split()])
        assert "give a --mass for each peak" in outcome.output


def test_the_pentaquarks_agree_with_an_independent_fit(shared_data):
    """That is SciPy's, of Voigt lines on a sextic. Its masses and widths are in MeV."""
    shutil.copy(shared_data / "formats" / "HEPData-ins1728691-v1-Table_2.csv", "pentaquarks.csv")
    names = run_page("tutorial-pentaquarks")
    values = np.array([[4311.5, 11], [4439.7, 15], [4457.8, 9]])
    errors = np.array([[0.8, 3], [1.3, 5], [0.6, 2]])
    # On another background, they may move by one of their errors.
    for measured, slack in ((names["measured"], 1), (names["checked"], 0.3)):
        ours = 1000 * np.array([[p.mass, p.mass * p.natural_width] for p in measured.peaks])
        spreads = 1000 * np.array(
            [[p.mass_error, p.mass * p.natural_width_error] for p in measured.peaks]
        )
        assert np.abs((ours - values) / spreads).max() < slack
        np.testing.assert_allclose(spreads, errors, rtol=0.15 + slack / 2)
