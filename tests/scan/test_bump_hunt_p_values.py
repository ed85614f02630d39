"""Global p-values are true: without a signal, in the far tail, and in the reach."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import bumpscope as bs
from bumpscope.scan.hunt import tilts
from bumpscope.scan.hunt.channels import prepare_scanners
from bumpscope.scan.hunt.hunter import Hunter

EDGES = np.arange(100.0, 131)
FALLING = 3000 * np.exp(-np.arange(30) / 4)
TRUTH = bs.Spectrum(EDGES, FALLING)
PLANE = (FALLING.reshape(6, 5) / 10, EDGES[:7], EDGES[:6])
COARSE = bs.Spectrum(EDGES[::2], FALLING[::2])


def weighted(generator):
    values = 10.0 * generator.poisson(1000, 30)
    return bs.Spectrum(EDGES, values, 10 * values), np.full(30, 1e4)


def sampled(generator):
    data, sample = generator.poisson(1e4, (2, 30))
    return bs.Spectrum(EDGES, data), bs.Spectrum(EDGES, sample, sample)


@pytest.mark.parametrize("make", [weighted, sampled])
def test_five_percent_of_trials_fall_below_five_percent(make):
    generator = np.random.default_rng(0)
    p = [bs.bump_hunt(*make(generator), bins=(1, 10), toys=199, rng=n).global_p for n in range(400)]
    assert 0.025 < np.mean(np.array(p) <= 0.05) < 0.08
    assert np.mean(p) == pytest.approx(0.5, abs=0.05)


def test_a_refitted_background_gives_uniform_p_values():
    toys = np.random.default_rng(1).poisson(FALLING, (40, 30))
    model = bs.ExpPolynomial(2)
    p = [
        bs.bump_hunt(bs.Spectrum(EDGES, toy), model, toys=99, rng=n).global_p
        for n, toy in enumerate(toys)
    ]
    assert stats.kstest(p, "uniform").pvalue > 0.01


def test_the_default_background_finds_a_peak_in_the_far_tail():
    counts = np.random.default_rng(2).poisson(FALLING + 120 * np.isin(np.arange(30), [12, 13]))
    found = bs.bump_hunt(bs.Spectrum(EDGES, counts), toys=200, rng=0)
    assert found.interval == (112, 114)
    assert found.significance.method == "importance sampling"
    assert found.global_z > 5
    assert found.background.model == "Gaussian process"


@pytest.mark.parametrize(("mode", "change"), [("excess", 90), ("excess", 135), ("deficit", -85)])
def test_separate_windows_have_an_exact_global_p(mode, change):
    counts = np.round(FALLING) + change * (np.arange(30) == 12)
    found = bs.bump_hunt(bs.Spectrum(EDGES, counts), FALLING, bins=1, mode=mode, toys=100, rng=0)
    every = np.arange(5000)[:, None]
    tails = (
        stats.poisson.sf(every - 1, FALLING) if change > 0 else stats.poisson.cdf(every, FALLING)
    )
    chances = np.where(tails <= found.local_p * (1 + 1e-6), tails, 0).max(axis=0)
    exact = -np.expm1(np.log1p(-chances).sum())
    assert found.global_z > 5
    assert found.global_p_error < 0.1 * found.global_p
    assert found.global_p == pytest.approx(exact, abs=3.5 * found.global_p_error)


@pytest.mark.parametrize(
    ("histograms", "background", "options", "level"),
    [
        (TRUTH, None, {"mode": "both"}, 10),
        (TRUTH, None, {"veto": True}, 9),
        (TRUTH, None, {"normalise": True, "sideband_bins": 4}, 11),
        (TRUTH, bs.Spectrum(EDGES, FALLING, 2 * FALLING), {}, 9),
        (TRUTH, bs.GaussianProcess(), {}, 7),
        ([TRUTH, TRUTH], bs.GaussianProcess(), {}, 9.5),
        (PLANE, None, {}, 10),
        ([TRUTH, COARSE], None, {}, 13),
        ([TRUTH, COARSE, TRUTH], None, {}, 15),
    ],
)
def test_importance_sampling_matches_brute_force(histograms, background, options, level):
    channels = prepare_scanners(histograms, background, are_expected=True, bins=(1, 4), **options)
    hunter = Hunter(list(channels.values()))
    toys = 400_000 if background is None else 40_000
    exceeding = np.sum(hunter.sample(np.random.default_rng(0), toys)[0] >= level)
    estimate = hunter.tail(level, 0, None)
    assert 40 < exceeding < toys / 50
    assert estimate.relative_error < 0.1
    error = np.hypot(estimate.relative_error, exceeding**-0.5)
    assert estimate.log_p == pytest.approx(np.log(exceeding / toys), abs=3.5 * error)


@pytest.mark.parametrize("mode", ["excess", "deficit"])
def test_reach_of_one_bin_is_the_known_answer(mode, tmp_path):
    signal, background = 100.0 * (np.arange(30) == 12), bs.Spectrum(EDGES, np.full(30, 1e6))
    reach = bs.bump_hunt_reach(background, signal, bins=1, mode=mode, signal_toys=500, rng=0)
    known = 1000 * stats.norm.isf(stats.norm.sf(5) / 30)
    assert reach.events == pytest.approx(known, abs=3.5 * reach.events_error)
    assert reach.events_error < 0.02 * known
    assert reach.strength == pytest.approx(reach.events / 100)
    assert np.interp(reach.strength, reach.strengths, reach.median_z) == pytest.approx(5, abs=0.2)
    reach.save(tmp_path / "reach.json")
    assert bs.load(tmp_path / "reach.json") == reach
    assert reach.plot(Figure().add_subplot()).lines


@pytest.mark.parametrize(
    ("signal", "options", "cause"),
    [
        (np.zeros(30), {}, "no events"),
        (np.ones(29), {}, "30 bins"),
        (np.ones(30), {"z": 50}, "at most"),
        (np.eye(30)[-1], {"mode": "deficit"}, "no strength"),
    ],
)
def test_reach_names_the_cause(signal, options, cause):
    with pytest.raises(bs.InputError, match=cause):
        bs.bump_hunt_reach(TRUTH, signal, bins=1, rng=0, **options)


def test_a_refitted_background_needs_more_signal():
    options = {"z": 2, "bins": (2, 4), "toys": 2000, "signal_toys": 200, "rng": 0}
    fixed, refitted = (
        bs.bump_hunt_reach(TRUTH, bs.Gaussian(112, 0.01), background, **options)
        for background in (None, bs.ExpPolynomial(4))
    )
    assert fixed.events < refitted.events < 2 * fixed.events


def test_thinned_windows_give_the_same_far_tail(monkeypatch):
    channels = prepare_scanners(bs.Spectrum(np.arange(101), np.full(100, 50.0)), np.full(100, 50.0))
    hunter = Hunter(list(channels.values()))
    whole = hunter.tail(20, 0, None)
    monkeypatch.setattr(tilts, "_MAX_TILTS", 800)
    assert hunter.tail(20, 1, None).log_p == pytest.approx(whole.log_p, abs=0.35)


def test_tilts_of_the_window_alone_give_the_same_far_tail(monkeypatch):
    """As among very many bins, where only the widest windows' tilts allow for the refit."""
    truth = bs.Spectrum(np.arange(100, 300), np.full(199, 50.0))
    channels = prepare_scanners(truth, bs.ExpPolynomial(1), are_expected=True, bins=(1, 4))
    hunter = Hunter(list(channels.values()))
    whole = hunter.tail(20, 0, None)
    monkeypatch.setattr(tilts, "_MAX_ELEMENTS", 199 * 50)
    alone = hunter.tail(20, 1, None)
    assert alone.relative_error < 0.1
    assert alone.log_p == pytest.approx(whole.log_p, abs=0.35)


def test_an_uncertain_background_has_an_exact_far_tail():
    """Tilts of nearly empty bins fall short of the level, and must not draw all the toys."""
    means = 3e4 * np.exp(-np.arange(30) / 2.5)
    truth, every = bs.Spectrum(EDGES, means), np.arange(60_000)[:, None]
    channels = prepare_scanners(truth, bs.Spectrum(EDGES, means, means), are_expected=True, bins=1)
    tails = stats.nbinom.sf(every - 1, means, 0.5)
    exact = np.where(tails <= np.exp(-60), tails, 0).max(axis=0).sum()
    estimate = Hunter(list(channels.values())).tail(60, 0, None)
    assert estimate.relative_error < 0.1
    assert estimate.log_p == pytest.approx(np.log(exact), abs=0.3)
