import json

import numpy as np
import pytest
from click.testing import CliRunner

import bumpscope as bs
from bumpscope.cli.main import main


@pytest.fixture
def run(data, truth, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    peaks = [1e6 * bs.Gaussian(mass, 0.05).in_bins(data.edges) for mass in (700, 900)]
    table = np.transpose([data.edges[:-1], data.edges[1:], data.values(), truth.values(), *peaks])
    np.savetxt("in.csv", table, delimiter=",", header="low,high,data,model,s700,s900", comments="")
    return lambda line: CliRunner().invoke(main, line, catch_exceptions=False)


FIXED = "in.csv --column data --background model --no-plot"


@pytest.mark.parametrize(
    ("options", "signal"),
    [
        ("--width 0.05 --low-tail 1 3", bs.CrystalBall(800, 0.05, 1, 3)),
        ("--width 0.05 --high-tail 1 3", bs.CrystalBall(800, 0.05, None, 5, 1, 3)),
        ("--width 0.02 --natural-width 0.05", bs.Voigt(800, 0.02, 0.05)),
        ("--template s700 --template s900", bs.Gaussian(800, 0.05)),
    ],
)
def test_extract_builds_each_signal(run, data, truth, options, signal):
    printed = json.loads(run(f"extract {FIXED} --json --mass 800 {options}").stdout)
    found = bs.extract(data, signal, background=truth.values())
    assert (printed["events"], printed["error"]) == pytest.approx(
        (found.events, found.error), abs=0.2
    )


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ("rate=1.2,0.9", {"rate": (1.2, 0.9)}),
        ("scale=1.02,0.99", {"up": bs.Gaussian(816, 0.05), "down": bs.Gaussian(792, 0.05)}),
        ("up=s900 rate=1.1", {"up": bs.Gaussian(900, 0.05), "rate": 1.1}),
        ("on=background rate=1.01", {"on": "background", "rate": 1.01}),
    ],
)
def test_extract_builds_each_variation(run, data, truth, tmp_path, options, settings):
    signal = "--mass 800 --width 0.05 --luminosity 36 --level 0.95 --save e.json"
    run(f"extract {FIXED} {signal} --variation 'jes {options}'")
    systematics = bs.Systematics(variations=[bs.Variation("jes", **settings)])
    options = {"systematics": systematics, "luminosity": 36, "level": 0.95}
    found = bs.extract(data, bs.Gaussian(800, 0.05), background=truth.values(), **options)
    saved = bs.load(tmp_path / "e.json")
    assert saved.cross_section_interval == pytest.approx(found.cross_section_interval, rel=1e-3)
    assert saved.pulls[0].pull == pytest.approx(found.pulls[0].pull, abs=1e-3)


@pytest.mark.parametrize("text", ["jes up", "jes size=1.1", "jes rate=a", "jes channel=x rate=2"])
def test_a_variation_that_cannot_be_read_is_refused(run, text):
    done = run(f"extract {FIXED} --mass 800 --width 0.05 --variation '{text}'")
    assert done.exit_code
    assert "--variation" in done.stderr


def test_limits_take_a_theory_for_each_natural_width(run, tmp_path):
    rows = "300,0.01,300", "1600,0.01,3", "300,0.1,900", "1600,0.1,9"
    (tmp_path / "theory.csv").write_text("\n".join(["mass,width,sigma", *rows]))
    signals = "--mass 300 --mass 950 --width 0.03 --natural-widths 0.01,0.1"
    run(f"limits {FIXED} {signals} --luminosity 36 --theory theory.csv --save l.json")
    found = bs.load(tmp_path / "l.json")
    assert found.given_widths.tolist() == [0.01, 0.01, 0.1, 0.1]
    assert found.predicted == pytest.approx([300, 30, 900, 90])


def test_a_template_keeps_the_part_that_the_range_cuts_off(run):
    lines = (
        f"extract {FIXED} --json --range 200 905 {s}"
        for s in ("--template s900", "--mass 900 --width 0.05")
    )
    template, line = (json.loads(run(each).stdout)["error"] for each in lines)
    assert template == pytest.approx(line, rel=1e-3)


def test_limits_are_saved_drawn_and_loaded(run, tmp_path):
    (tmp_path / "theory.csv").write_text("mass,sigma\n300,300\n1600,0.5\n")
    done = run(
        f"limits {FIXED} --masses 400 1400 6 --width 0.03 --width 0.06 --luminosity 36 "
        "--efficiency 0.5 --luminosity-error 0.02 --theory theory.csv --save l.json --report l.html"
    )
    found = bs.load(tmp_path / "l.json")
    assert found.observed_cross_section == pytest.approx(found.observed / 18)
    assert found.expected.shape == (12, 5)
    assert list(found.plots()) == ["limits", "width 1", "width 2", "map", "strength", "local p"]
    assert repr(found) in done.stdout
    assert "excluded at width 3.00%" in done.stdout


def test_an_extraction_with_an_envelope_is_saved_and_drawn(run, tmp_path):
    done = run(
        "extract in.csv --column data --range 500 1700 --mass 800 --width 0.05 --background gp "
        "--background dijet --resolution-error 0.1 --save e.json --plot e.svg --all-plots"
    )
    found = bs.load(tmp_path / "e.json")
    assert repr(found) in done.stdout
    assert len(found.models) == 2
    assert {path.name for path in tmp_path.glob("*.svg")} == {
        "e.svg",
        "e-profile.svg",
        "e-impacts.svg",
    }


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"extract {FIXED} --width 0.05", "one --mass"),
        (f"limits {FIXED} --template s700 --width 0.05", "no width"),
        (f"limits {FIXED} --width 0.05 --luminosity-error 2", "2% is 0.02"),
        ("export pyhf in.csv --column data --mass 800 --width 0.05 -o in.csv", "is an input"),
        ("export combine in.csv --column data --mass 800 --width 0.05 -o a.root", "plain name"),
    ],
)
def test_mistakes_get_one_line(run, line, cause):
    done = run(line)
    assert done.exit_code == 1
    assert cause in done.stderr
    assert done.stderr.count("\n") == 1
