"""Systematics and control regions in `measure`."""

import shlex

import numpy as np
import pyhf
import pytest
from click.testing import CliRunner
from iminuit import Minuit
from iminuit.cost import poisson_chi2
from pulls import EDGES, falling
from scipy.special import ndtr

import bumpscope as bs
from bumpscope.cli.main import main
from bumpscope.report.method import describe_method

SMOOTH, SLOPE, PEAK = falling(EDGES, 1e5), bs.ExpPolynomial(1), bs.Gaussian(125, 0.012)
PAIR = [bs.Gaussian(115, 0.01), bs.Gaussian(145, 0.01)]
CENTRES = (EDGES[1:] + EDGES[:-1]) / 2


def drawn(*peaks, events=6000, background=SMOOTH, seed=0):
    expected = background + events * sum(each.in_bins(EDGES) for each in peaks)
    return bs.Spectrum(EDGES, np.random.default_rng(seed).poisson(expected), unit="GeV")


def test_intervals_pulls_and_impacts_agree_with_minuit():
    def line(mass, width):
        return np.diff(ndtr((EDGES / mass - 1) / width))

    def cost(p):
        events, mass, width, lumi, scale, resolution, jes, level, slope = p
        mass, width = mass * 1.002**scale, width * 1.05**resolution
        nominal, x = line(mass, width), np.clip(jes, -1, 1)
        up, down = line(mass * 1.002, width * 1.1) - nominal, line(mass, width * 0.9) - nominal
        # HistFactory's code4p.
        even = jes * x * (15 - 10 * x**2 + 3 * x**4) / 16
        shape = nominal + jes * (up - down) / 2 + even * (up + down)
        signal = events * 1.03**lumi * rate(np.array([[jes]])).item() * shape
        background = np.exp(level - slope * (CENTRES - 130))
        return poisson_chi2(data.values(), signal + background) + p[3:7] @ p[3:7]

    data, rate = drawn(PEAK), pyhf.interpolators.code4([[[[0.98], [1.0], [1.05]]]])
    sides = bs.Gaussian(124.5 * 1.002, 0.011), bs.Gaussian(124.5, 0.009)
    jes = bs.Variation("jes", *sides, rate=(1.05, 0.98))
    given = bs.Systematics(luminosity=0.03, mass_scale=0.002, resolution=0.05, variations=[jes])
    start = bs.Gaussian(124.5, 0.01)
    (peak,) = bs.measure(data, start, background=SLOPE, systematics=given).peaks
    (plain,) = bs.measure(data, start, background=SLOPE).peaks

    peer = Minuit(cost, [6000, 125, 0.012, 0, 0, 0, 0, 6.5, 0.033])
    peer.errors = [100, 0.1, 1e-3, 1, 1, 1, 1, 0.01, 1e-3]
    peer.tol = 1e-3
    best = np.array(peer.migrad().minos(0, 1, 2).values)
    for column, name in enumerate(peak.intervals):
        (value, error), theirs = peak.estimate(name), peer.merrors[column]
        assert value == pytest.approx(best[column], abs=0.02 * error)
        sides = np.subtract(peak.intervals[name], value)
        assert sides == pytest.approx([theirs.lower, theirs.upper], rel=0.02)
        assert peak.statistical_errors[name] == plain.estimate(name)[1] < error / 2
    for number, pull in enumerate(peak.pulls["mass"]):
        assert pull.pull == pytest.approx(best[3 + number], abs=0.02)
        peer.fixed, peer.values = np.arange(9) == 3 + number, best
        peer.values[3 + number] = pull.pull + pull.error
        moved = peer.migrad().values - best
        for column, name in enumerate(peak.intervals):
            ours, error = peak.pulls[name][number].impact_up, peak.estimate(name)[1]
            assert ours == pytest.approx(moved[column], abs=0.02 * error)


def test_a_mass_scale_far_wider_than_the_peaks_moves_them_together():
    data, given = drawn(*PAIR, events=1e6), bs.Systematics(mass_scale=0.05, resolution=0.001)
    measured = bs.measure(data, PAIR, background=SLOPE, systematics=given)
    for peak in measured.peaks:
        (scale, _), alone = peak.pulls["mass"], peak.statistical_errors
        assert (scale.pull, scale.error) == pytest.approx((0, 1), abs=0.01)
        assert peak.intervals["mass"] == pytest.approx(peak.mass * 1.05 ** np.array([-1, 1]), 1e-3)
        assert peak.width_error == pytest.approx(np.hypot(alone["width"], 1e-5), rel=0.02)
        assert peak.sigma_error == pytest.approx(0.049 * peak.sigma, rel=0.02)
        assert peak.error == pytest.approx(alone["events"], rel=0.01)
    assert measured.correlations[1, 4] > 0.9999


def test_a_line_of_known_mass_calibrates_the_scale():
    data = drawn(*(each.changed(1.004) for each in PAIR), events=1e5)
    options = {
        "free": [("width",), ("mass", "width")],
        "systematics": bs.Systematics(mass_scale=0.01),
    }
    other = bs.measure(data, PAIR, background=SLOPE, **options).peaks[1]
    assert other.mass == pytest.approx(145, abs=3 * other.mass_error)
    assert other.mass_error < 0.01
    assert other.pulls["mass"][0].pull == pytest.approx(0.4, abs=0.02)


def test_the_resolution_enters_a_natural_width():
    def measured(width, **options):
        return bs.measure(data, bs.Voigt(125, width, 0.02), background=SLOPE, **options).peaks[0]

    data = bs.Spectrum(EDGES, SMOOTH + 2e4 * bs.Voigt(125, 0.008, 0.02).in_bins(EDGES))
    ours = measured(0.008, systematics=bs.Systematics(resolution=0.05))
    (pull,) = ours.pulls["gamma"]
    assert pull.impact_up == pytest.approx(measured(0.008 * 1.05**pull.error).gamma - 2.5, 0.02)
    total = np.hypot(ours.statistical_errors["gamma"], pull.impact_up)
    assert ours.gamma_error == pytest.approx(total, rel=0.03)


TILT = bs.Variation("tilt", SMOOTH * (CENTRES / 130) ** 0.1, rate=1.01, on="background")
WIGGLE = SMOOTH * (1 + 0.03 * np.exp(-(((CENTRES - 124) / 3) ** 2)))


@pytest.mark.parametrize(
    ("options", "systematics"),
    [
        ({"background": SLOPE}, {"efficiency": 0.1, "spurious_signal": 200}),
        ({"background": SMOOTH}, {"variations": [TILT, bs.Variation("tilt", rate=1.1)]}),
        (
            {"background": bs.GaussianProcess(template=SMOOTH)},
            {"variations": [bs.Variation("bump", WIGGLE, on="background")]},
        ),
        (
            {"known": [bs.Gaussian(132, 0.012)]},
            {"variations": [bs.Variation("tail", bs.CrystalBall(132, 0.012, 1, 3), on=132)]},
        ),
    ],
    ids=["signal", "fixed", "template", "known"],
)
def test_a_held_shape_has_the_systematics_of_extract(options, systematics):
    data = drawn(PEAK, *options.get("known", ()))
    options = {**options, "systematics": bs.Systematics(**systematics)}
    measured, theirs = bs.measure(data, PEAK, free=(), **options), bs.extract(data, PEAK, **options)
    (ours,), slack = measured.peaks, 0.03 * theirs.error
    assert ours.intervals["events"] == pytest.approx((theirs.low, theirs.high), abs=slack)
    assert ours.error > ours.statistical_errors["events"]
    for own, other in zip(ours.pulls["events"], theirs.pulls, strict=True):
        assert (own.name, own.size) == (other.name, other.size)
        assert (own.pull, own.error) == pytest.approx((other.pull, other.error), abs=0.03)
        assert own.impact_up == pytest.approx(other.impact_up, abs=slack)
    assert measured.background == pytest.approx(theirs.joint_background, rel=2e-3)


def test_each_channel_and_each_model_of_an_envelope_has_its_systematics():
    data, given = (
        [drawn(PEAK, seed=seed) for seed in (0, 1)],
        bs.Systematics(mass_scale=[0.01, 0.02]),
    )
    models = bs.Envelope([SLOPE, bs.ExpPolynomial(2)])
    (peak,) = bs.measure(data, PEAK, background=models, systematics=given).peaks
    assert peak.mass_error == pytest.approx(125 * 0.01 * 0.02 / np.hypot(0.01, 0.02), rel=0.02)


def test_the_command_takes_systematics_and_common_and_constrained_parameters(tmp_path):
    data, saved = drawn(*PAIR), tmp_path / "m.json"
    table = np.column_stack([EDGES[:-1], EDGES[1:], data.values()])
    np.savetxt(tmp_path / "d.csv", table, delimiter=",", header="low,high,count", comments="")
    options = (
        "--mass 115 --mass 145 --width 0.01 --common width --constrain mass 0.05 "
        "--mass-scale-error 0.001 --variation 'res resolution=1.03 rate=1.02' --no-plot --save"
    )
    outcome = CliRunner().invoke(
        main, ["measure", str(tmp_path / "d.csv"), *shlex.split(options), str(saved)]
    )
    assert "Peak 2: impacts" in outcome.output
    sides = ([each.changed(resolution=factor) for each in PAIR] for factor in (1.03, 1 / 1.03))
    given = bs.Systematics(mass_scale=0.001, variations=[bs.Variation("res", *sides, rate=1.02)])
    ours = bs.measure(data, PAIR, common="width", constraints={"mass": 0.05}, systematics=given)
    loaded = bs.load(saved)
    assert [peak.pulls for peak in loaded.peaks] == [peak.pulls for peak in ours.peaks]
    assert loaded.peaks[0].width == loaded.peaks[1].width
    assert loaded.peaks[0].mass_error < 0.05
    assert "The errors include the systematics" in describe_method(loaded)


@pytest.mark.parametrize(("size", "leakage"), [(20, 3), (2, 0.5)])
def test_a_peak_on_a_kink_is_unbiased_with_a_control_region(size, leakage):
    shared = SMOOTH * np.exp(-np.maximum(CENTRES - 125, 0) / 6) + 100
    truth, pulls, chi2s, curves = shared * (CENTRES / 130) ** 0.5, [], [], []
    for seed in range(12):
        control = drawn(PEAK, events=4000 * leakage, background=size * shared, seed=[1, seed])
        data = drawn(PEAK, events=4000, background=truth, seed=seed)
        background = bs.GaussianProcess(control=control, leakage=leakage)
        measured = bs.measure(data, bs.Gaussian(124.5, 0.015), background=background)
        (peak,) = measured.peaks
        truths = {"events": 4000, "mass": 125, "width": 0.012}
        pulls.append([(peak.estimate(k)[0] - x) / peak.estimate(k)[1] for k, x in truths.items()])
        chi2s.append(measured.goodness.chi2 / measured.goodness.ndf)
        curves.append(measured.background)
    assert np.mean(pulls, axis=0) == pytest.approx(0, abs=3 / 12**0.5)
    assert np.std(pulls) == pytest.approx(1, abs=0.3)
    assert np.mean(chi2s) == pytest.approx(1, abs=0.1)
    # The curves that are drawn are in the data's own events, and free of the signal that leaks.
    core = np.abs(CENTRES - 125) < 3
    assert np.mean(curves, axis=0)[core].sum() == pytest.approx(truth[core].sum(), rel=0.03)
    assert (measured.background + peak.expected).sum() == pytest.approx(data.values().sum(), 2e-3)
