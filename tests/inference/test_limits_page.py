"""The examples of docs/limits.md, and the options that it describes."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from harness import write_csv

import bumpscope as bs
from bumpscope.cli.main import main


@pytest.fixture
def spectrum(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    demo = bs.demo_spectrum()
    write_csv(Path("data.csv"), demo.edges, events=demo.values())
    return demo


def run(line):
    outcome = CliRunner().invoke(main, shlex.split(line)[1:], catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output
    return outcome.stdout


@pytest.mark.filterwarnings("ignore:jsonschema.*:DeprecationWarning", "ignore::RuntimeWarning:pyhf")
def test_the_examples_run_in_order(spectrum):
    docs, names = Path(__file__).parents[2] / "docs", {}
    text = "".join(
        (docs / page).read_text("utf-8") for page in ("limits.md", "systematics.md", "export.md")
    )
    blocks = re.findall(r"```(python|sh)\n(?!# Fragment)(.*?)```", text, re.S)
    for language, code in blocks:
        if language == "python":
            exec(code, names)
        else:
            for line in code.splitlines():
                run(line)
    assert names["cls"] == pytest.approx(0.05, rel=0.05)


def test_the_command_takes_known_peaks_vetoes_and_formulas(spectrum):
    options = "--width 0.02+10/m --known 800,0.05 --veto 1100 1250 --json --no-plot"
    found = json.loads(run(f"bumpscope limits data.csv {options}"))
    same = bs.limits(
        spectrum,
        lambda m: bs.Gaussian(m, 0.02 + 10 / m),
        known=[bs.Gaussian(800, 0.05)],
        veto=(1100, 1250),
    )
    assert np.array(found["observed"], float) == pytest.approx(same.observed, rel=1e-3)
