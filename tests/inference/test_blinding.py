"""A blinded range changes nothing that can be seen, whatever it holds."""

import contextlib
import re
import tempfile
import zipfile
from pathlib import Path

import hist
import numpy as np
import pytest
import uproot
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import bumpscope as bs
from bumpscope.cli.main import main

INSIDE, OUTSIDE = bs.Gaussian(800, 0.05), bs.Gaussian(1300, 0.05)


def test_expected_limits_work_while_blind(data):
    blind = bs.limits(data.blind(680, 920), [INSIDE, OUTSIDE])
    opened = bs.limits(data, [INSIDE, OUTSIDE])
    assert blind.expected == pytest.approx(opened.expected, rel=0.08)
    assert np.isnan(blind.observed[0])
    assert blind.observed[1] == pytest.approx(opened.observed[1], rel=0.15)
    assert "blinded" in repr(blind)


def test_expected_limits_are_exact_while_blind_on_a_fixed_background(data, truth):
    blind = bs.limits(data.blind(680, 920), INSIDE, background=truth)
    assert blind.expected == pytest.approx(bs.limits(data, INSIDE, background=truth).expected)


def test_a_blinded_signal_is_not_measured(data):
    with pytest.raises(bs.InputError, match="blinded"):
        bs.extract(data.blind(680, 920), INSIDE)


WINDOW = "--blind 680 920"
SAVED = "--save out.json --plot out.svg"
MODEL = "--background exp-polynomial:3"
LINES = {
    "inspect": f"in.csv {SAVED}",
    "fit": f"in.csv {SAVED} --all-plots --report out.html",
    "tune": f"in.csv {SAVED}",
    "search": f"in.csv --width 0.05 --toys 50 {SAVED}",
    "bump-hunt": f"in.csv --background fit --toys 50 {SAVED}",
    "extract": f"in.csv --mass 1300 --width 0.05 {MODEL} {SAVED}",
    "measure": f"in.csv --mass 1300 --width 0.05 {MODEL} {SAVED}",
    "limits": f"in.csv --masses 600 1400 3 --width 0.05 {MODEL} {SAVED}",
    "inject": f"in.csv --mass 1300 --width 0.05 --scan-width 0.05 --strength 5 {MODEL} --toys 20 "
    "--save out.json --no-plot",
    "validate": f"in.csv --mass 1300 --width 0.05 --strength 0 {MODEL} --toys 20 --searches 10 "
    "--save out.json --no-plot",
    "project": "in.csv --scale 2 --output out.csv",
    "export pyhf": "in.csv --mass 800 --width 0.05 -o out.json",
    "export combine": "in.csv --mass 800 --width 0.05 -o out.txt",
    "export hepdata": "in.csv -o out.zip",
}
EDGES = np.arange(500, 1701, 60)
MEANS = 3000 * np.exp(-np.arange(20) / 6)
COUNTS = np.random.default_rng(0).poisson(MEANS)
HIDDEN = slice(3, 7)


def table(hidden):
    cells = COUNTS.astype(object)
    cells[HIDDEN] = hidden
    rows = zip(EDGES, EDGES[1:], cells, MEANS, strict=False)
    return "low,high,events,fit\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)


def outcome(line, text, folder):
    """All that a command says and writes, in an empty folder."""
    with contextlib.chdir(tempfile.mkdtemp(dir=folder)):
        Path("in.csv").write_text(text)
        run = CliRunner().invoke(main, line, catch_exceptions=False)
        written = {p.name: content(p) for p in Path().iterdir() if p.name != "in.csv"}
    return run.exit_code, run.output, written


def content(path):
    """Without the times, or the libraries that happen to have been imported."""
    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            return [archive.read(name) for name in sorted(archive.namelist())]
    if path.suffix == ".root":
        with uproot.open(path) as file:
            return [each.values().tolist() for each in file.values(filter_classname="TH1D")]
    return re.sub(r'\d{4}-\d\d-\d\dT[\d:]+|"versions": \{.*?\}', "", path.read_text())


def test_every_command_that_can_blind_is_tried():
    commands = dict(main.commands) | {
        f"export {name}": each for name, each in main.commands["export"].commands.items()
    }
    blinding = {name for name, each in commands.items() if "blind" in [p.name for p in each.params]}
    assert blinding - {"run"} == set(LINES)


@pytest.mark.parametrize("command", LINES)
def test_no_output_depends_on_the_blinded_bins(command, tmp_path):
    line = f"{command} {LINES[command]} {WINDOW}"
    plain = outcome(line, table(COUNTS[HIDDEN]), tmp_path)
    assert plain[0] == 0, plain[1]
    assert plain[2]
    assert outcome(line, table([77777, "blinded", -0.5, ""]), tmp_path) == plain


CELLS = st.one_of(
    st.integers(-(10**18), 10**18),
    st.floats(),
    st.sampled_from(["", "-", "blinded", "XXX", "8096*", "#N/A", "12 ± 3", "50%", '"8,096"']),
)


@settings(max_examples=60)
@given(st.lists(CELLS, min_size=4, max_size=4), st.sampled_from(["events", "y"]))
def test_whatever_blinded_cells_hold_the_spectrum_is_the_same(tmp_path_factory, hidden, name):
    def read(cells):
        path.write_text(table(cells).replace("events", name))
        return bs.read_spectrum(path, name, blind=[(680, 920)])

    path = tmp_path_factory.getbasetemp() / "cells.csv"
    assert read(hidden) == read(COUNTS[HIDDEN])


@given(
    st.lists(st.tuples(st.floats(0, 0.999), st.sampled_from([1, 1, -3.5, np.nan])), max_size=30),
    st.sampled_from([(280, 330), (400, 10_000), (0, 120)]),
    st.sampled_from([None, (100, 450), (110, None)]),
    st.sampled_from([0, 2]),
)
@settings(max_examples=60)
def test_whatever_events_are_blinded_the_spectrum_is_the_same(
    tmp_path_factory, hidden, window, mass_range, decimals
):
    masses = (100 + np.random.default_rng(0).exponential(60, 3000)).round(decimals)
    seen = [(mass, 1) for mass in masses if not window[0] <= mass < window[1]]
    path = tmp_path_factory.getbasetemp() / "events.csv"

    def read(events):
        np.savetxt(path, events, "%.8g", ",", header="m,weight", comments="")
        return bs.read_spectrum(path, "m", bins=40, range=mass_range, blind=[window])

    inside = [(window[0] + share * np.ptp(window), weight) for share, weight in hidden]
    assert read(seen + inside) == read(seen)


def test_a_blinded_overflow_is_not_counted(tmp_path):
    with uproot.recreate(tmp_path / "h.root") as file:
        file["h"] = hist.Hist.new.Reg(4, 0, 4).Double().fill([-1] * 3 + [0.5, 1.5] + [9] * 77)
    (note,) = bs.read_spectrum(tmp_path / "h.root", blind=[(3, 100)]).notes
    assert "3 events below" in note
    assert "77" not in note


def test_a_row_that_is_cut_short_is_not_quoted(tmp_path):
    text = table([8096] * 4).replace(f"8096,{MEANS[4]}", "8096")
    code, said, _ = outcome(f"fit in.csv {WINDOW}", text, tmp_path)
    assert (code, "line 6" in said, "8096" in said) == (1, True, False)


def test_a_result_that_has_seen_the_window_is_not_exported_as_blind(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spectrum, line = bs.Spectrum(EDGES, COUNTS), f"export hepdata {WINDOW} --result r.json -o t"
    bs.ExpPolynomial(3).fit(spectrum).save("r.json")
    assert "has seen the data from 680 to 920" in CliRunner().invoke(main, line).output
    assert not Path("t").exists()
    bs.ExpPolynomial(3).fit(spectrum.blind(680, 920)).save("r.json")
    assert CliRunner().invoke(main, line).exit_code == 0
    exported = bs.read_spectrum("t/spectrum.yaml", "Data", gaps="blind")
    assert np.flatnonzero(exported.blinded).tolist() == [3, 4, 5, 6]


@pytest.mark.parametrize("option", ["--background in.csv", "--template events"])
def test_the_data_cannot_come_back_as_another_input(option, tmp_path):
    shape = "" if "template" in option else "--mass 1300 --width 0.05"
    line = f"limits in.csv {shape} {option} --range 560 1700 {WINDOW}"
    code, said, _ = outcome(line, table(COUNTS[HIDDEN]), tmp_path)
    assert (code, "holds the data themselves" in said) == (1, True)
