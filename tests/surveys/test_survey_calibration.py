"""A short version of benchmarks/surveys.py, and the manual's page."""

import re
import shlex
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from click.testing import CliRunner
from scipy.stats import kstest
from surveys import GROUPS, signal_free, with_signal

import bumpscope as bs
from bumpscope.cli.main import main


def test_unlike_spectra_give_uniform_p_values_and_a_signal_among_them_is_first():
    spectra, widths = signal_free(GROUPS["plain"], 40, first=0)
    spectra["signal"], widths["signal"] = with_signal(0)
    with ThreadPoolExecutor(1) as serial:
        found = bs.survey(spectra, widths, toys=1000, rng=0, executor=serial)
    assert (found.names[0], len(found.sound)) == ("signal", 41)
    assert found.global_z > 3 > found.over_all(found.names[1]).z
    others = [found.searches[name] for name in found.names[1:]]
    assert kstest([each.global_p for each in others], "uniform").pvalue > 0.01
    assert np.median([each.significance.toys for each in others]) == 50


def test_the_code_of_the_page_runs_in_order(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, names = (Path(__file__).parents[2] / "docs" / "survey.md").read_text("utf-8"), {}
    for language, code in re.findall(r"```(python|sh)\n(?!# Fragment)(.*?)```", page, re.DOTALL):
        if language == "python":
            exec(code, names)
            continue
        for line in code.splitlines():
            outcome = CliRunner().invoke(main, shlex.split(line)[1:], catch_exceptions=False)
            assert outcome.exit_code == 0, outcome.output
    assert "request_memory" in page  # A job needs more than HTCondor's default of 128 MB.
    assert bs.load("survey.json").names[0] == "sr/7"
