"""A blinded range changes nothing that can be seen, whatever it holds."""

import json
import zipfile

import numpy as np
import pytest
from click.testing import CliRunner

import bumpscope as bs
from bumpscope.cli.main import main

INSIDE, OUTSIDE = bs.Gaussian(800, 0.05), bs.Gaussian(1300, 0.05)


def test_expected_limits_work_while_blind(data):
    blind = bs.limits(data.blind(680, 920), [INSIDE, OUTSIDE])
    opened = bs.limits(data, [INSIDE, OUTSIDE])
    assert blind.expected == pytest.approx(opened.expected, rel=0.08)
    assert np.isnan(blind.observed[0])
    assert blind.observed[1] > 0
    assert "blinded" in repr(blind)


def test_expected_limits_are_exact_while_blind_on_a_fixed_background(data, truth):
    blind = bs.limits(data.blind(680, 920), INSIDE, background=truth)
    assert blind.expected == pytest.approx(bs.limits(data, INSIDE, background=truth).expected)


def test_a_blinded_signal_is_not_measured(data):
    with pytest.raises(bs.InputError, match="blinded"):
        bs.extract(data.blind(680, 920), INSIDE)


SAVED = "--save out.json --plot out.svg --all-plots"


@pytest.mark.parametrize(
    "line",
    [
        f"fit in.csv {SAVED}",
        f"search in.csv --width 0.05 --toys 50 {SAVED}",
        f"bump-hunt in.csv --toys 50 {SAVED}",
        f"extract in.csv --mass 1300 --width 0.05 {SAVED}",
        f"limits in.csv --masses 600 1400 5 --width 0.05 {SAVED}",
        "export pyhf in.csv --mass 800 --width 0.05 -o out.json",
        "export combine in.csv --mass 800 --width 0.05 -o out.txt",
        "export hepdata in.csv -o out.zip",
    ],
    ids=lambda line: " ".join(line.split()[:2]),
)
def test_no_output_depends_on_the_blinded_bins(line, data, tmp_path, monkeypatch):
    outputs = []
    for extra in (0, 7777):
        (folder := tmp_path / str(extra)).mkdir()
        monkeypatch.chdir(folder)
        table = data.edges[:-1], data.edges[1:], data.values() + extra * data.overlapping(680, 920)
        np.savetxt("in.csv", np.transpose(table), "%d", ",", header="low,high,events", comments="")
        run = CliRunner().invoke(main, f"{line} --blind 680 920", catch_exceptions=False)
        assert run.exit_code == 0, run.output
        outputs.append([run.output, *map(content, sorted(folder.glob("out*")))])
    assert len(outputs[0]) > 1
    assert outputs[0] == outputs[1]


def content(path):
    """Without the times and the input's checksum."""
    if path.suffix == ".json":
        return json.loads(path.read_text()) | {"provenance": None}
    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            return [archive.read(name) for name in sorted(archive.namelist())]
    if path.suffix == ".root":
        import uproot

        with uproot.open(path) as file:
            return [each.values().tolist() for each in file.values(filter_classname="TH1D")]
    return path.read_text()
