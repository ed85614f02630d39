"""A peak at the very end of a scan, in a channel without signal, and input that leaves no scan."""

import numpy as np
import pytest
from click.testing import CliRunner

import bumpscope as bs
from bumpscope.cli.main import main
from bumpscope.io.export.columns import export_columns

EDGES = np.linspace(60, 160, 101)
CONTINUUM = -1e5 * np.diff(np.exp(-(EDGES - 60) / 40))


def line(mass, width=0.015):
    return bs.Gaussian(mass, width).in_bins(EDGES)


def with_peak(mass):
    return bs.Spectrum(EDGES, np.round(CONTINUUM + 1000 * line(mass)))


def search(*arguments, **settings):
    return bs.search(*arguments, toys=20, rng=0, **settings)


@pytest.mark.parametrize("shares", [[1, 0], [0, 1], [lambda m: float(m < 100), 1]])
def test_a_peak_in_a_channel_without_signal_is_background(shares):
    data = with_peak(125.5)
    alone, found = search(data, 0.015), search([data, data], 0.015, shares=shares)
    assert found.mass == pytest.approx(125.5, abs=0.02)
    assert (found.events, found.local_z) == pytest.approx((alone.events, alone.local_z), rel=2e-3)
    assert not found.others


def test_such_a_peak_alone_is_no_excess():
    found = search([with_peak(125.5), bs.Spectrum(EDGES, CONTINUUM.round())], 0.015, shares=[0, 1])
    assert found.local_z < 1


@pytest.mark.parametrize(
    ("mass", "settings"),
    [
        (125.5, {"width": 0.015, "mass_range": (100, 125.6)}),
        (125.5, {"width": 0.015, "mass_range": [(70, 90), (125.4, 200)]}),
        (125.0, {"signal": [bs.Template(line(91, 0.02)), bs.Template(line(125))]}),
        (125.0, {"signal": [bs.Template(line(125)), bs.Template(line(150, 0.02))]}),
    ],
)
def test_a_peak_at_the_end_of_a_scan_gets_its_mass_and_significance(mass, settings):
    found, free = search(with_peak(mass), **settings), search(with_peak(mass), 0.015)
    assert found.mass == pytest.approx(mass, abs=0.03)
    assert (found.local_z, found.local_zs.max()) == pytest.approx([free.local_z] * 2, rel=0.01)


def test_limits_reach_the_ends_of_their_range():
    masses = bs.limits(with_peak(125), 0.03, mass_range=(80, 100)).masses
    assert (masses[0], masses[-1]) == (80, 100)
    assert np.diff(np.log(masses)) == pytest.approx(np.log(1.25) / 15)


def test_results_call_channels_by_their_names():
    channels = {"barrel": with_peak(125), "endcap": with_peak(125)}
    for result in search(channels, 0.015), bs.extract(channels, bs.Gaussian(125, 0.015)):
        assert {"barrel background", "endcap background"} <= set(result.summary().facts)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"signal": lambda: bs.Gaussian(125, 0.015)}, "function of the mass alone"),
        ({"width": lambda m, k: k / m}, "function of the mass alone"),
        ({"shares": lambda: [1]}, "function of the mass alone"),
        ({"veto": (0, 1e9)}, "every bin is vetoed"),
    ],
)
def test_a_search_without_signals_to_scan_says_why(settings, message):
    with pytest.raises(bs.InputError, match=message):
        search(with_peak(125), **settings)


@pytest.mark.parametrize("veto", [{"a": [(82, 100)]}, "82 100", 82.5, iter([(82, 100)])])
def test_a_bump_hunt_takes_no_range_for_its_veto(veto):
    with pytest.raises(bs.InputError, match="True or False"):
        bs.bump_hunt(with_peak(125), CONTINUUM, veto=veto)


def test_commands_tell_a_range_to_scan_from_one_to_veto(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    export_columns("a.csv", with_peak(125))

    def run(line):
        return CliRunner().invoke(main, line.split()).output

    assert "--veto-range LOW HIGH" in run("bump-hunt a.csv --veto 82 100")
    assert "not both" in run("limits a.csv --width 0.03 --scan 80 100 --mass 90")
    run("limits a.csv --width 0.03 --scan 80 100 --save limits.json")
    assert bs.load("limits.json").masses[[0, -1]].tolist() == [80, 100]
