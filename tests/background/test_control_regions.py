"""A control region that is fitted together with the data."""

import control_regions
import numpy as np
import pytest
from backgrounds import FEATURED, PLAIN
from click.testing import CliRunner
from harness import write_csv
from iminuit import Minuit
from scipy import special, stats

import bumpscope as bs
from bumpscope.cli.main import main
from bumpscope.data.channels import as_spectra
from bumpscope.scan.hunt.channels import prepare_scanners
from bumpscope.studies import reach
from bumpscope.studies.experiment import Experiment

EDGES = np.linspace(100, 200, 51)
CENTRES = EDGES[1:] - 1
# Both regions have a kink, and a bump that no smooth background could follow.
SHARED = 3000 * np.exp(-(CENTRES - 100) / 50 - np.maximum(CENTRES - 160, 0) / 20)
SHARED *= 1 + 0.3 * np.exp(-(((CENTRES - 130) / 3) ** 2) / 2)
SIGNAL = bs.Gaussian(150, 0.02)
SHAPE = SIGNAL.in_bins(EDGES)
# The ratio is one free number, which makes the likelihood easy to write out.
CONSTANT = bs.kernels.Trend(1.0, degree=0)


def pair(seed, size=5, events=0, leakage=0, scale=1):
    means = scale * SHARED + events * SHAPE, size * scale * SHARED + leakage * events * SHAPE
    return [bs.Spectrum(EDGES, each) for each in np.random.default_rng(seed).poisson(means)]


def joint_fit(data, control, leakage, weight=1):
    """Minuit's fit of both regions, with a free mean for each bin: the yield, its error and Z."""

    def nll(p):
        events, ratio, means = p[0], p[1], p[2:]
        own, other = ratio * means + events * SHAPE, (means + leakage * events * SHAPE) / weight
        return special.kl_div(data, own).sum() + special.kl_div(control / weight, other).sum()

    fit = Minuit(nll, np.r_[100, data.sum() / control.sum(), control])
    fit.errordef, fit.limits[1:] = 0.5, (1e-6, None)
    events, error, best = fit.migrad().hesse().values[0], fit.errors[0], fit.fval
    fit.values[0], fit.fixed[0] = 0, True
    return events, error, np.sqrt(2 * (fit.migrad().fval - best))


@pytest.mark.parametrize(
    ("size", "events", "leakage", "weight"),
    [(20, 400, 0, 1), (20, 400, 3, 1), (1, 600, 0.3, 1), (1, 6000, 0, 1), (0.5, 600, 0, 0.1)],
)
def test_yields_are_those_of_the_likelihood_of_both_regions(size, events, leakage, weight):
    data, control = pair(1, size / weight, events, leakage / weight)
    control = bs.Spectrum(EDGES, weight * control.values(), weight**2 * control.values())
    background = bs.GaussianProcess(CONSTANT, control=control, leakage=leakage)
    found = bs.extract(data, SIGNAL, background=background)
    events, error, z = joint_fit(data.values(), control.values(), leakage, weight)
    assert found.events == pytest.approx(events, abs=0.15 * error)
    assert found.error == pytest.approx(error, rel=0.04)
    # The approximation to the binomial distribution errs on the safe side.
    assert (0.85 if z > 20 else 0.96) * z < found.local_z < 1.01 * z
    assert found.joint_background.sum() == pytest.approx(SHARED.sum(), rel=0.015)


def test_what_both_regions_share_drops_out():
    data, control = pair(0)
    found = bs.search(data, 0.02, background=bs.GaussianProcess(control=control), toys=200, rng=0)
    assert found.global_p > 0.01
    assert found.goodness.p_value > 0.01
    assert found.background.components == ()
    assert bs.search(data, 0.02, toys=20, rng=0).local_z > 10


@pytest.mark.parametrize("size", [0.5, 20])
def test_false_alarms_on_shared_features(size):
    p = [control_regions.false_alarm(f, seed, size)[0] for f in FEATURED for seed in range(2)]
    assert np.count_nonzero(np.less(p, 0.1)) <= stats.binom.isf(0.005, len(p), 0.1)
    assert min(p) > 1e-3 / len(p)


def test_a_kink_of_one_region_makes_no_discovery():
    p = [control_regions.false_alarm(f, seed, kinks=True) for f in PLAIN for seed in range(2)]
    assert np.min(p) > stats.norm.sf(4)


def test_leakage_that_is_left_out_lowers_the_yield_by_its_share():
    data, control = pair(2, 5, 3000, leakage=2)
    plain, leaking = (
        bs.extract(data, SIGNAL, background=bs.GaussianProcess(control=control, leakage=each))
        for each in (0, "2 + 0 * m")
    )
    assert plain.events / leaking.events == pytest.approx(1 - 2 / 5, rel=0.02)
    assert abs(leaking.events - 3000) < 3 * leaking.error


def test_a_sparse_control_region_with_empty_bins_gives_true_pulls():
    pulls = []
    for seed in range(16):
        data, control = pair(seed, size=1, events=40, scale=0.003)
        found = bs.extract(data, SIGNAL, background=bs.GaussianProcess(control=control))
        pulls.append((found.events - 40) / found.error)
    assert stats.kstest(pulls, "norm").pvalue > 0.01


def test_blinded_data_are_predicted_by_the_open_control_region():
    data, control = pair(3, 20)
    background = bs.GaussianProcess(control=control)
    blinded = bs.limits(data.blind(122, 138), [bs.Gaussian(130, 0.02)], background=background)
    opened = bs.limits(data, [bs.Gaussian(130, 0.02)], background=background)
    assert np.isnan(blinded.observed[0])
    assert blinded.expected == pytest.approx(opened.expected, rel=0.05)
    assert blinded.backgrounds[0].expected == pytest.approx(SHARED, rel=0.1)


@pytest.mark.parametrize("leave_out", [bs.Spectrum.blind, bs.Spectrum.veto])
def test_bins_that_the_control_region_leaves_out_are_still_searched(leave_out):
    data, control = pair(4, 20, 600)
    spoilt = bs.Spectrum(EDGES, control.values() + np.round(1e5 * SHAPE * (abs(CENTRES - 150) < 4)))
    background = bs.GaussianProcess(control=leave_out(spoilt, 146, 154))
    found = bs.extract(data, SIGNAL, background=background)
    assert abs(found.events - 600) < 3 * found.error
    assert found.local_z > 4


def test_each_channel_takes_its_own_control_region():
    (ee, ee_fail), (mumu, mumu_fail) = pair(5, events=400), pair(6, events=400)
    data, controls = {"ee": ee, "mumu": mumu}, {"mumu": mumu_fail, "ee": ee_fail}
    listed = [bs.GaussianProcess(control=each) for each in (ee_fail, mumu_fail)]
    one, other = (
        bs.extract(data, SIGNAL, background=each)
        for each in (bs.GaussianProcess(control=controls), listed)
    )
    assert one.events == other.events == pytest.approx(800, abs=3 * one.error)
    with pytest.raises(bs.InputError, match="its own control region"):
        bs.extract(data, SIGNAL, background=listed[0])


def test_a_bump_hunt_counts_the_data_against_the_prediction():
    data, control = pair(7, events=800)
    found = bs.bump_hunt(data, bs.GaussianProcess(control=control), bins=(2, 6), toys=100, rng=0)
    inside = data.overlapping(*found.interval)
    assert found.interval[0] < 150 < found.interval[1]
    assert found.observed == data.values()[inside].sum()
    # The hunt's background is fitted without a signal, so it takes in a part of that.
    assert 0 < found.expected - SHARED[inside].sum() < 400 * SHAPE[inside].sum()


def test_a_bump_hunt_says_what_leakage_hides_and_its_reach_injects_it():
    data, control = pair(7, size=4, events=800, leakage=2)
    leaking = bs.GaussianProcess(CONSTANT, control=control.values(), leakage=2)
    found = bs.bump_hunt(data, leaking, bins=(2, 6), toys=10, rng=0)
    assert "only 50% of a signal" in found.notes[-1]
    channels = prepare_scanners(bs.Spectrum(EDGES, SHARED), leaking, are_expected=True)
    without = reach._experiment(channels, leaking, None)
    toys = [each.toy(np.random.default_rng(0)) for each in (without, without.adding(5000 * SHAPE))]
    fewer, more = (toy.fits[0].template @ (SHAPE > 1e-4) for toy in toys)
    assert more - fewer == pytest.approx(10_000, abs=4 * np.sqrt(2 * more))


def test_a_frozen_model_keeps_its_control_region(tmp_path):
    data, control = pair(8, events=600, leakage=1)
    model = bs.GaussianProcess(control=control, leakage=1).tune(data.blind(140, 160))
    model.save(tmp_path / "model.json")
    one, other = (
        bs.extract(data, SIGNAL, background=each)
        for each in (model, bs.load(tmp_path / "model.json"))
    )
    assert one.events == pytest.approx(other.events) == pytest.approx(600, abs=3 * one.error)


def test_the_toys_of_a_study_draw_both_regions_and_leak_the_signal():
    background = bs.GaussianProcess(control=2 * SHARED, leakage=0.75)
    experiment = Experiment.of(as_spectra(bs.Spectrum(EDGES, SHARED)), background, None)
    fit = experiment.adding(4000 * SHAPE).toy(np.random.default_rng(0)).fits[0]
    means = SHARED + 4000 * SHAPE, 2 * SHARED + 3000 * SHAPE
    for drawn, mean in zip((fit.spectrum.values(), fit.template), means, strict=True):
        assert 0.005 < stats.chi2.cdf(np.sum((drawn - mean) ** 2 / mean), len(mean)) < 0.995


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"leakage": 1}, "give control as well"),
        ({"control": SHARED, "template": SHARED}, "not both"),
        ({"control": "fail.csv"}, "use read_spectrum"),
        ({"control": SHARED[:9]}, "control region must have the data's bins"),
        ({"control": 0.13 * pair(0)[1].values()}, "scaled, weighted or rounded"),
        ({"control": 0 * SHARED}, "control region has no events"),
        ({"control": SHARED, "leakage": -1}, "from 0 up"),
        ({"control": SHARED, "leakage": 1}, "as rich in signal"),
    ],
)
def test_bad_control_regions_are_refused(options, message):
    with pytest.raises(bs.InputError, match=message):
        bs.GaussianProcess(**options).fit(pair(0)[0])


def test_the_command_takes_a_column_as_its_control_region(tmp_path):
    (data, control), path = pair(9, events=600, leakage=2), str(tmp_path / "both.csv")
    write_csv(path, EDGES, passed=data.values(), failed=control.values())
    words = [
        "--column",
        "passed",
        "--control",
        "failed",
        "--leakage",
        "2",
        "--mass",
        "150",
        "--width",
        "0.02",
    ]
    saved = str(tmp_path / "found.json")
    outcome = CliRunner().invoke(main, ["extract", path, *words, "--save", saved])
    assert outcome.exit_code == 0, outcome.output
    ours = bs.extract(data, SIGNAL, background=bs.GaussianProcess(control=control, leakage=2))
    assert bs.load(saved).events == pytest.approx(ours.events)
