"""A search for any line shape, with widths and shares that depend on the mass."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from harness import write_csv
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special
from shapes import SHAPES, bins, sample

import bumpscope as bs
from bumpscope.background.fixed import Fixed
from bumpscope.cli.main import main
from bumpscope.hypotheses.signal_input import as_hypotheses
from bumpscope.likelihood.ratio import joint_fits
from bumpscope.scan.scanning import Scan
from bumpscope.signals.recipe import Lines

EDGES = bins(200, 1000, 100)
TRUTH = bs.Spectrum(EDGES, 3e5 * -np.diff(np.exp(-(EDGES - 200) / 200)))


class Triangle(bs.Signal):
    def __init__(self, mass):
        self.mass = mass

    def in_bins(self, edges, scale=1.0, resolution=1.0):
        d = np.clip((edges / scale - self.mass) / (40 * resolution), -1, 1)
        return np.diff(d - d * np.abs(d) / 2)

    def locate(self, edges):
        return self.mass, 40 / 6**0.5 / self.mass


def ball(mass):
    return bs.CrystalBall(mass, 0.02 + 3 / mass, alpha=1, n=3)


def dip(mass):
    return bs.Interference(mass, 0.02, 0.03)


def filled(shape, masses, **options):
    fine = bins(0, 1500, 300)
    return [bs.Template((shape(m).in_bins(fine), fine), m, signed=True) for m in masses]


def with_signal(shape, events, truth=TRUTH):
    return truth.with_values(truth.values() + events * shape.in_bins(truth.edges))


def search(data, *arguments, **options):
    return bs.search(data, *arguments, **{"toys": 20, "rng": 0} | options)


@pytest.mark.parametrize(
    ("shape", "signal"),
    [
        (ball, ball),
        (Triangle, Triangle),
        (lambda m: bs.Voigt(m, 0.02, 0.04), bs.Voigt(100, 0.02, 0.04)),
        (lambda m: bs.Gaussian(m, 15 / m), Lines(sigma=15)),
        (ball, filled(ball, (300, 500, 900))),
    ],
)
def test_a_search_returns_the_mass_and_yield_of_its_own_shape(shape, signal):
    found = search(with_signal(shape(611.0), 1200), signal=signal)
    assert found.mass == pytest.approx(611, abs=0.2 * found.mass_error)
    assert found.events == pytest.approx(1200, abs=0.3 * found.error)
    extracted = bs.extract(with_signal(shape(611.0), 1200), shape(611.0))
    assert found.local_z == pytest.approx(extracted.local_z, rel=0.02)
    assert all(each.local_z < 2 for each in found.others)


@pytest.mark.parametrize("signal", [dip, filled(dip, (300, 500, 900))])
@pytest.mark.parametrize("events", [500, 5000])
def test_a_peak_and_a_dip_on_a_known_background(signal, events):
    data = with_signal(dip(611.0), events)
    found = search(data, signal=signal, background=TRUTH.values())
    ideal = 2 * special.kl_div(data.values(), TRUTH.values()).sum()
    assert found.local_z == pytest.approx(ideal**0.5, rel=0.005)
    assert (found.mass, found.events) == pytest.approx((611, events), rel=0.01)
    assert not found.others


@pytest.mark.parametrize(("phase", "channels"), [(np.pi / 2, 1), (-1, 2), (np.pi, 1)])
def test_a_clear_peak_and_dip_is_not_taken_for_a_step(phase, channels):
    def shape(mass):
        return bs.Interference(mass, 0.02, 0.03, phase)

    data = [sample(with_signal(shape(611.0), 4000), seed) for seed in range(channels)]
    found = search(data, signal=shape)
    assert found.mass == pytest.approx(611, abs=3 * found.mass_error)
    assert found.events == pytest.approx(4000 * channels, abs=3 * found.error)
    assert 4 < found.statistic < found.local_z - 3
    assert [each.kind for each in found.background.components] == ["peak and dip"]
    assert all(each.local_z < 3.5 for each in found.others)
    assert found.goodness.p_value > 0.001


def test_a_step_is_not_taken_for_a_peak_and_dip():
    for seed, size in enumerate((0.05, 0.1, 0.4)):
        truth = TRUTH.with_values(
            TRUTH.values() * (1 - size * special.ndtr((TRUTH.centres - 500) / 10))
        )
        assert search(sample(truth, seed), signal=dip, toys=300).global_z < 3


def test_a_width_is_one_family_of_signals():
    data = sample(with_signal(bs.Gaussian(500, 0.03), 600), 0)
    plain = search(data, 0.03, toys=300)
    for other in ({"signal": lambda m: bs.Gaussian(m, 0.03)}, {"width": "0.03 + 0 * m"}):
        found = search(data, toys=300, **other)
        assert found.local_zs == pytest.approx(plain.local_zs, abs=1e-4)
        assert found.global_p == pytest.approx(plain.global_p, rel=0.02)


@pytest.mark.parametrize("phase", [0, np.pi / 2, -2])
def test_an_interference_is_a_smeared_breit_wigner_amplitude(phase):
    shape, edges = bs.Interference(500, 0.02, 0.03, phase), bins(400, 600, 20)
    core, fine = shape.locate(edges)[1] * 500, np.linspace(0, 1000, 20_001)
    amplitude = (1j / (fine - 500 + 7.5j) * np.exp(1j * phase)).real
    density = np.convolve(amplitude, np.exp(-0.5 * (np.arange(-1200, 1201) / 200) ** 2), "same")
    density *= np.exp(-0.5 * ((fine - 500) / (5 * core)) ** 2)
    below = integrate.cumulative_trapezoid(density, fine, initial=0)
    expected = np.diff(np.interp(edges, fine, below)) / integrate.trapezoid(abs(density), fine)
    assert shape.in_bins(edges) == pytest.approx(expected, abs=2e-5)
    assert shape.in_bins(edges, np.ones((2, 1)), np.ones((2, 1)))[1] == pytest.approx(
        shape.in_bins(edges)
    )


@settings(max_examples=15, deadline=None)
@given(st.integers(50, 5000), st.floats(0.004, 0.1), st.sampled_from([None, (1.0, 3.0)]))
def test_the_scanned_templates_are_the_shapes(count, width, tail):
    data = bs.Spectrum(np.geomspace(100, 400, count + 1), np.ones(count))
    grid = as_hypotheses(data, signal=Lines(width, low_tail=tail))
    for index in 0, len(grid.masses) // 2, len(grid.masses) - 1:
        (scanned,), exact = grid.templates[[index]].toarray(), grid.signal(index)[0]
        exact = exact.in_bins(data.edges)
        assert scanned.sum() == pytest.approx(exact.sum(), abs=3e-4)
        assert scanned @ exact / np.linalg.norm(scanned) / np.linalg.norm(exact) > 0.998


@pytest.mark.parametrize("events", [300, 3e5])
@pytest.mark.parametrize("signal", [ball, dip])
def test_the_fast_toys_agree_with_exact_fits(signal, events):
    data = sample(SHAPES["dijet"].spectrum(events), 3)
    scan = Scan(bs.GaussianProcess().prepare(data), as_hypotheses(data, signal=signal))
    toys = scan.tuned.source().draw(np.random.default_rng(0), 20)
    exact = [
        joint_fits(scan.tuned.likelihood(setting), toy, scan.grid.templates)[0].max()
        for setting, toy in zip(scan.tuned.continua[0].choose(toys).tolist(), toys, strict=True)
    ]
    difference = scan.statistic(toys) - exact
    assert abs(difference.mean()) < 0.04
    assert np.quantile(np.abs(difference), 0.9) < 0.12


def test_toys_far_from_the_data_need_no_exact_fit():
    data = sample(SHAPES["dijet"].spectrum(1e4), 0)
    statistic = Scan(bs.GaussianProcess().prepare(data), as_hypotheses(data)).statistic
    toys = statistic.tuned.source().draw(np.random.default_rng(0), 3000)
    exact = statistic(toys)
    for level in (2.0, 3.0):
        assert np.sum((replace(statistic, level=level)(toys) > level) != (exact > level)) <= 3


def test_the_error_of_the_mass_is_its_scatter():
    truth, grid = with_signal(ball(611.0), 1200), as_hypotheses(TRUTH, None, ball, None, (570, 650))
    tunings = (Fixed(TRUTH.values()).prepare(sample(truth, seed)) for seed in range(100))
    found = [Scan(each, grid).excesses(weak=1).found[0].peak for each in tunings]
    pulls = [(each.mass - 611) / each.mass_error for each in found]
    assert abs(np.mean(pulls)) < 0.25
    assert 0.85 < np.std(pulls) < 1.15


def test_a_stiff_functions_misfit_is_not_held_as_peaks():
    data = sample(SHAPES["dijet, erf turn-on"].spectrum(1e6), 0)
    found = search(data, 0.05, background=bs.Dijet(3))
    assert found.goodness.failed
    assert found.goodness.chi2 > 0.3 * found.background.chi2


def test_channels_take_their_own_widths_and_shares_at_each_mass():
    widths, mass = {"narrow": 0.015, "wide": 0.05}, 600.0
    data = {
        name: with_signal(bs.Gaussian(mass, widths[name]), events)
        for name, events in (("narrow", 900), ("wide", 2100))
    }
    found = search(data, widths, shares=lambda m: {"wide": 1 - m / 2000, "narrow": m / 2000})
    alone = [search(data[name], widths[name]).local_z for name in data]
    assert found.shares == pytest.approx((0.3, 0.7), abs=1e-3)
    assert found.events == pytest.approx(3000, rel=0.02)
    assert min(alone) > 5
    assert found.local_z == pytest.approx(np.hypot(*alone), rel=0.01)
    assert found.local_zs.max() == pytest.approx(found.local_z, rel=0.03)
    assert all(each.local_z < 2 for each in found.others)
    assert found.names == ("narrow", "wide")
    assert "equal part" not in repr(found)
    assert "equal part" in repr(search([TRUTH, TRUTH], 0.05))


def test_several_ranges_share_one_global_p():
    data, known = sample(with_signal(bs.Gaussian(350, 0.02), 450), 1), TRUTH.values()
    one, both = (
        search(data, 0.02, background=known, mass_range=each, toys=20_000)
        for each in ((300, 400), [(600, 800), (300, 400)])
    )
    assert one.mass == both.mass
    assert not np.any((both.masses > 400) & (both.masses < 600))
    assert both.ranges == ((300, 400), (600, 800))
    assert both.global_p / one.global_p == pytest.approx(2, rel=0.3)


def test_known_peaks_and_vetoes_are_never_excesses():
    data = with_signal(ball(400.0), 30_000)
    data = sample(with_signal(bs.Gaussian(800, 0.01), 3000, data), 2)
    found = search(data, 0.02, known=[bs.CrystalBall(403, 0.025, 1.3, 4)], veto=[(760, 840)])
    assert found.local_z < 3.5
    assert not np.any((found.masses > 760) & (found.masses < 840))
    assert found.without_signal[20:30] == pytest.approx(data.values()[20:30], rel=0.03)


def test_the_fit_without_the_signal_keeps_the_other_peaks():
    data = with_signal(bs.Gaussian(800, 0.02), 1000, with_signal(bs.Gaussian(400, 0.02), 4000))
    found = search(data, 0.02)
    pulls = (data.values() - found.without_signal) / found.without_signal**0.5
    assert pulls[24] > 5
    assert np.abs(pulls[70:80]).max() < 0.5
    assert found.joint_background + found.joint_signal == pytest.approx(data.values(), rel=0.01)
    assert found.joint_signal.sum() == pytest.approx(4000, rel=0.03)


def test_what_a_scan_tries_reaches_other_processes():
    grid = as_hypotheses([TRUTH] * 2, None, lambda m: ball(m), ["m", lambda m: 1000 - m])
    copy = pickle.loads(pickle.dumps(grid))
    assert copy.families[0].at(500.0) == (ball(500.0),) * 2
    assert copy.channels.shares_at([250])[0] == pytest.approx([0.25, 0.75])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"signal": ball, "width": 0.02}, "not both"),
        ({"signal": lambda m: 0.02}, "must be a Gaussian"),
        ({"signal": lambda m: [ball(m)] * 2}, "each of the 1 channels"),
        ({"signal": lambda m: ball(500.0)}, "must move with the mass"),
        ({"signal": lambda m: bs.Gaussian(m, 200 / m)}, "at the mass 2.* at most 0.5"),
        ({"signal": [ball(300.0), ball(400.0)]}, "function of the mass"),
        ({"signal": bs.Gaussian}, "function of the mass"),
        ({"signal": filled(ball, (1100, 1200))}, "no mass"),
        ({"width": "0.01 + x"}, "formula of the mass"),
        ({"width": "__import__('os')"}, "formula of the mass"),
        ({"width": "0.01 - m"}, "above 0"),
        ({"width": ball}, "goes in signal="),
        ({"width": []}, "at least one width"),
        ({"shares": lambda m: [-1]}, "none negative"),
        ({"mass_range": (500, 400)}, "mass_range must be"),
        ({"mass_range": (500, 520), "veto": (400, 600)}, "is vetoed"),
    ],
)
def test_bad_signals_name_their_cause(options, message):
    with pytest.raises(bs.InputError, match=message):
        search(TRUTH, **options)


@pytest.mark.parametrize(
    ("options", "signal"),
    [
        ("--width 0.02+3/m --low-tail 1 3", ball),
        ("--sigma 10,20", lambda m: [bs.Gaussian(m, 10 / m), bs.Gaussian(m, 20 / m)]),
        ("--width 0.02 --natural-width 0.03 --phase pi/2", dip),
        ("--template a --template b --template-mass 300 --template-mass 900", None),
    ],
)
def test_the_command_searches_as_python_does(options, signal, tmp_path):
    columns = {"a": ball(300.0).in_bins(EDGES), "b": ball(900.0).in_bins(EDGES)}
    data = [sample(TRUTH, seed) for seed in (0, 1)]
    for name, each in zip("xy", data, strict=True):
        write_csv(tmp_path / f"{name}.csv", EDGES, count=each.values(), **columns)
    words = f"--column count --share m --share 500 --scan 300 400 --scan 500 900 {options}".split()
    files = [str(tmp_path / f"{name}.csv") for name in "xy"]
    outcome = CliRunner().invoke(
        main, ["search", *files, *words, "--toys", "20", "--json", "--no-plot"]
    )
    assert outcome.exit_code == 0, outcome.stderr
    signal = signal or [bs.Template(columns["a"], 300), bs.Template(columns["b"], 900)]
    found = search(
        data, signal=signal, shares=lambda m: [m, 500], mass_range=[(300, 400), (500, 900)]
    )
    assert json.loads(outcome.stdout)["local_zs"] == pytest.approx(found.local_zs, abs=1e-3)


def test_the_command_reads_signed_templates(tmp_path):
    columns = {f"m{mass}": dip(float(mass)).in_bins(EDGES) for mass in (400, 700)}
    data = sample(with_signal(dip(611.0), 4000), 0)
    write_csv(tmp_path / "data.csv", EDGES, count=data.values(), **columns)
    words = "--column count --template m400 --template m700 --template-mass 400 --template-mass 700"
    line = ["search", str(tmp_path / "data.csv"), *words.split(), "--toys", "20", "--no-plot"]
    assert "negative" in CliRunner().invoke(main, line).stderr
    printed = json.loads(CliRunner().invoke(main, [*line, "--signed", "--json"]).stdout)
    assert printed["mass"] == pytest.approx(611, abs=3 * printed["mass_error"])
    assert printed["signal"] == "Template"


def test_a_peak_far_broader_than_the_signal_claims_less():
    data = with_signal(bs.Gaussian(600, 0.045), 2500)
    right, narrow = (search(data, width) for width in (0.045, 0.015))
    assert narrow.width == pytest.approx(0.045, rel=0.05)
    assert narrow.statistic**2 < right.statistic**2 - 8
