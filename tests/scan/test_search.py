import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from iminuit import Minuit
from scipy import stats
from shapes import SHAPES, bins, sample

import bumpscope as bs
from bumpscope.cli.main import main
from bumpscope.hypotheses.signal_input import as_hypotheses
from bumpscope.likelihood.ratio import joint_fits
from bumpscope.scan.scanning import Scan
from bumpscope.scan.search_statistic import SearchStatistic
from bumpscope.toys.mixture import DenseTilts, Mixture

REFERENCE = SHAPES["reference"].spectrum(268_000)


def gaussian(truth, mass, width, events):
    return events * np.diff(stats.norm.cdf(truth.edges, mass, width * mass))


@pytest.fixture(scope="module")
def found():
    signal = gaussian(REFERENCE, 800, 0.05, 400)
    return bs.search(sample(REFERENCE, 1, signal), width=0.05, toys=500, rng=0)


def test_it_recovers_a_signal(found):
    assert found.interval[0] < 800 < found.interval[1]
    assert found.mass == pytest.approx(800, abs=20)
    assert abs(found.events - 400) < 2.5 * found.error
    alone = bs.extract(found.background.spectrum, bs.Gaussian(found.mass, found.width))
    assert (found.events, found.error) == pytest.approx((alone.events, alone.error), rel=1e-3)
    assert found.local_z - 1.5 < found.global_z < found.local_z
    assert 0 < found.global_p_error < 0.2 * found.global_p


def test_a_yield_is_as_significant_as_its_excess():
    added, signal = gaussian(REFERENCE, 800, 0.05, 400), bs.Gaussian(800, 0.05)
    found = [bs.extract(sample(REFERENCE, seed, added), signal) for seed in range(12)]
    ratios = [each.events / each.error / each.local_z for each in found]
    assert 0.9 < np.mean(ratios) < 1  # A yield's background is freer, by at most a tenth.


def test_the_local_significance_is_minuits_likelihood_ratio():
    truth = REFERENCE.with_values(REFERENCE.values() / 30)
    data = sample(truth, 2, gaussian(REFERENCE, 900, 0.05, 35))
    result = bs.search(data, width=0.05, toys=10, rng=0)
    likelihood = bs.GaussianProcess().prepare(data).likelihood()
    shape, basis = gaussian(data, result.mass, 0.05, 1), likelihood.basis

    def cost(point):
        mean = np.exp(basis.offset + basis.functions @ point[1:]) + point[0] * shape
        return point[1:] @ point[1:] - 2 * stats.poisson.logpmf(data.values(), mean).sum()

    minuit = Minuit(cost, np.append(0, likelihood.coefficients))
    minuit.errors = np.append(1, np.sqrt(np.diag(likelihood.covariance)))
    minuit.limits[0], minuit.fixed[0], minuit.tol = (0, None), True, 1e-3
    without = minuit.migrad().fval
    minuit.values[0], minuit.fixed[0] = 5, False
    assert np.sqrt(without - minuit.migrad().fval) == pytest.approx(result.local_z, abs=0.005)


@pytest.mark.parametrize(
    ("name", "events", "width"),
    [
        ("reference", 268_000, 0.05),
        ("dijet, empty tail", 1e5, 0.05),
        ("dijet", 400, None),
        ("threshold", 1e11, 0.04),
    ],
)
def test_the_fast_toys_agree_with_exact_fits_of_every_hypothesis(name, events, width):
    data = sample(SHAPES[name].spectrum(events), 3)
    templates = as_hypotheses(data, width).templates
    tuned = bs.GaussianProcess().prepare(data)
    toys = tuned.source().draw(np.random.default_rng(0), 60 if width else 20)
    exact = [
        joint_fits(tuned.likelihood(setting), toy, templates)[0].max()
        for setting, toy in zip(tuned.continua[0].choose(toys).tolist(), toys, strict=True)
    ]
    difference = SearchStatistic(tuned, templates, np.zeros(templates.shape[0]))(toys) - exact
    assert abs(difference.mean()) < 0.03
    assert np.quantile(np.abs(difference), 0.9) < 0.1


@pytest.mark.parametrize(("name", "events"), [("reference", 268_000), ("dijet, empty tail", 3000)])
@pytest.mark.parametrize("level", [None, 5.0])
def test_the_fast_toys_stand_for_searches_from_scratch(name, events, level):
    """Also in the far tail. Toys skip the rivals of a peak, so their statistic errs upwards."""
    data, rng = sample(SHAPES[name].spectrum(events), 4), np.random.default_rng(0)
    scan = Scan(bs.GaussianProcess().prepare(data), as_hypotheses(data, 0.05))
    source = scan.tuned.source()
    if level:
        shifts = scan.statistic.directions(level).shifts
        toys = Mixture.of(DenseTilts.along(source, shifts)).draw(rng, 40)
    else:
        toys = source.draw(rng, 25)
    tunings = (bs.GaussianProcess().prepare(data.with_values(toy)) for toy in toys)
    firsts = [replace(scan, tuned=each).excesses(weak=1).found[0] for each in tunings]
    fast = scan.statistic(toys)
    assert np.median(np.abs(fast - [each.peak.z for each in firsts])) < (0.25 if level else 0.12)
    margins = fast - [each.statistic for each in firsts]
    assert np.quantile(margins, 0.15) > -0.25
    # In the far tail the margins have a mean of 1.0 and a spread of 1.0.
    assert -0.02 < margins.mean() < (1 + 3 / np.sqrt(len(toys)) if level else 0.4)


def test_the_global_p_is_uniform_without_a_signal():
    """The short form of benchmarks/calibration.py."""
    from calibration import CASES, global_p

    p = [global_p(CASES[seed % len(CASES)], seed, toys=100) for seed in range(100)]
    assert stats.kstest(p, "uniform").pvalue > 0.01
    assert 3 <= np.sum(np.less(p, 0.1)) <= 18


@pytest.mark.parametrize("uncertain", [False, True])
def test_weighted_data_and_an_uncertain_background_keep_the_false_alarm_rate(uncertain):
    rng, edges = np.random.default_rng(5), bins(100, 160, 30)

    def p_value():
        entries, sampled = rng.poisson(1000, (2, 30))
        data = bs.Spectrum(edges, 10 * entries, 100 * entries)
        known = bs.Spectrum(edges, 10 * sampled, 100 * sampled) if uncertain else np.full(30, 1e4)
        return bs.search(data, 0.02, background=known, toys=50, rng=rng).global_p

    assert stats.kstest([p_value() for _ in range(80)], "uniform").pvalue > 0.01


def test_one_mass_over_a_known_background_has_no_trial_factor():
    data = bs.Spectrum(bins(100, 120, 20), np.where(np.arange(20) == 9, 440, 400))
    result = bs.search(data, 0.0005, background=np.full(20, 400), mass_range=(109.4, 109.6), rng=0)
    assert result.local_z == pytest.approx(1.97, abs=0.005)
    assert result.global_p == pytest.approx(
        stats.poisson.sf(439, 400), abs=3 * result.global_p_error
    )


def test_a_huge_peak_keeps_its_yield_and_leaves_no_echoes():
    signal = gaussian(REFERENCE, 700, 0.04, 20_000) + gaussian(REFERENCE, 1200, 0.03, 300)
    result = bs.search(sample(REFERENCE, 6, signal), toys=20, rng=0)
    second, *rest = result.others
    assert result.events == pytest.approx(20_000, abs=3 * result.error + 200)
    assert result.width == pytest.approx(0.04, rel=0.03)
    assert second.mass == pytest.approx(1200, abs=15)
    assert all(each.local_z < 3.5 for each in rest)
    assert result.local_zs[(result.masses < 560) | (abs(result.masses - 950) < 60)].max() < 3.5
    assert 0 < result.global_p < 0.15
    assert np.isfinite([result.local_z, result.global_z]).all()


def test_a_signal_at_the_very_edge_is_said_to_be_hard(found):
    assert found.insensitive()[0][0] < 220
    assert not any(low < 800 < high for low, high in found.insensitive())
    assert "sensitivity is low" in repr(found)


@pytest.mark.parametrize("events", [(200, 170), (260, 110)])
def test_a_signal_is_listed_once_however_its_channels_show_it(events):
    """Tuning may find it in one channel alone, or at another mass and width in each."""
    truth = REFERENCE.restrict(500, 1100)
    for seed in range(0, 80, 2):
        signals = (gaussian(truth, 800, 0.02, each) for each in events)
        channels = [sample(truth, seed + k, each) for k, each in enumerate(signals)]
        found = bs.search(channels, width=0.02, toys=20, rng=0)
        assert sum(abs(each.mass - 800) < 20 for each in (found, *found.others)) == 1


def test_channels_add_up():
    one, other = REFERENCE, SHAPES["dijet, erf turn-on"].spectrum(1e5)
    data = [
        each.with_values(each.values() + gaussian(each, 1400, 0.03, 50)) for each in (one, other)
    ]
    alone = [bs.search(each, 0.03, toys=10, rng=0) for each in data]
    both = bs.search(data, 0.03, toys=200, rng=0)
    assert both.events == pytest.approx(100, rel=0.1)
    assert both.local_z == pytest.approx(np.hypot(*(each.local_z for each in alone)), rel=0.03)
    assert len(both.backgrounds) == 2


def test_a_blinded_range_is_not_tested():
    data = sample(REFERENCE, 7, gaussian(REFERENCE, 800, 0.03, 1000)).blind(700, 900)
    result = bs.search(data, 0.03, toys=100, rng=0)
    assert result.local_z < 3.5
    assert not np.any((result.masses > 715) & (result.masses < 885))


def test_a_seed_gives_the_same_result_on_any_number_of_workers():
    data = sample(REFERENCE, 8)
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(3) as three:
        results = [bs.search(data, 0.05, toys=4500, rng=9, executor=each) for each in (one, three)]
    assert results[0] == results[1]


def test_it_saves_loads_and_plots(found, tmp_path):
    found.save(tmp_path / "found.json")
    loaded = bs.load(tmp_path / "found.json")
    assert loaded == found
    for kind in loaded.plots():
        loaded.save_plot(tmp_path / f"{kind}.png", kind)
    assert len(list(tmp_path.glob("*.png"))) == 3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"width": 5}, "sigma / mass"),
        ({"width": np.nan}, "sigma / mass"),
        ({"toys": 0}, "toys"),
        ({"background": np.ones(62)}, "100 bins"),
        ({"background": np.append(np.ones(99), 0)}, "background is 0 in bin 99"),
        ({"mass_range": (5000, 6000)}, "no mass from 5000"),
        ({"shares": [1, 2]}, "shares must be 1"),
    ],
)
def test_bad_input_names_its_cause(settings, message):
    with pytest.raises(bs.InputError, match=message):
        bs.search(REFERENCE, **settings)


def test_the_demo_finds_its_signal_and_saves_a_plot(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = json.loads(CliRunner().invoke(main, ["demo", "--json", "--toys", "500"]).stdout)
    assert printed["interval"][0] < 900 < printed["interval"][1]
    assert printed["global_z"] > 3
    assert (tmp_path / "demo.png").exists()


def test_the_command_refuses_bad_input_in_one_line(tmp_path):
    (tmp_path / "few.csv").write_text("low,high,count\n1,2,30\n2,3,20\n3,4,9\n")
    outcome = CliRunner().invoke(main, ["search", str(tmp_path / "few.csv"), "--no-plot"])
    assert outcome.exit_code == 1
    assert outcome.stderr == "Error: too few bins: this background needs 8; got 3\n"


@pytest.mark.long
def test_a_background_sampled_with_few_events_keeps_the_false_alarm_rate():
    rng, edges = np.random.default_rng(0), bins(100, 160, 60)

    def p_value():
        data, sampled = (bs.Spectrum(edges, each, each) for each in rng.poisson(10, (2, 60)))
        return bs.search(data, 0.01, background=sampled, toys=20, rng=rng).global_p

    assert 0.44 < np.mean([p_value() for _ in range(200)]) < 0.6


def test_toys_after_a_peak_hold_no_trace_of_it():
    truth = SHAPES["dijet"].spectrum(4000)
    for seed in range(4):
        found = bs.search(
            sample(truth, seed, gaussian(truth, 1600, 0.04, 200)), 0.04, toys=300, rng=0
        )
        assert found.local_z > 5
        assert found.significance.edges[-1] < 5.5


@pytest.mark.parametrize("events", [300, 1e7])
def test_a_spike_in_one_bin_gives_its_place_and_yield(events):
    truth = SHAPES["exponential"].spectrum(1e4)
    found = bs.search(sample(truth, 0, events * (np.arange(40) == 20)), toys=20, rng=0)
    assert found.interval[0] <= 130 < 131.5 <= found.interval[1]
    assert found.events == pytest.approx(events, abs=3 * found.error)


def test_a_peak_at_negative_values_is_found():
    edges = np.linspace(-1, 1, 41)
    mean = 3000 * np.exp(-2.2 * (edges[1:] + 1)) + 1500 * np.diff(stats.norm.cdf(edges, -0.4, 0.04))
    found = bs.search(bs.Spectrum(edges, np.random.default_rng(0).poisson(mean)), toys=20, rng=0)
    assert found.mass == pytest.approx(-0.4, abs=0.01)
    assert found.width * abs(found.mass) == pytest.approx(0.04, rel=0.15)
    assert found.events == pytest.approx(1500, abs=3 * found.error)


def test_weak_excesses_that_are_not_listed_are_counted():
    data = bs.Spectrum(bins(100, 200, 1000), np.random.default_rng(0).poisson(500, 1000))
    found = bs.search(data, 0.0005, toys=10, rng=0)
    assert found.unlisted > 3
    assert f"{found.unlisted} more excesses" in repr(found)


def test_a_fit_that_runs_away_in_a_veto_spoils_no_toy():
    edges = np.linspace(100, 1000, 61)
    counts = np.random.default_rng(0).poisson(3 * np.exp(-np.arange(60) / 6))
    data = bs.Spectrum(edges, counts).veto(400, 1000)
    found = bs.search(data, 0.08, background=bs.ExpPolynomial(degree=4), toys=300, rng=0)
    # A toy without a finite statistic is in no bin of the histogram.
    assert found.significance.counts.sum() == 300
