from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import QuantileRegressor

import bumpscope as bs
from bumpscope.features.fourvectors.objects import Objects
from bumpscope.features.models.network import Network
from bumpscope.pipeline.cuts import classification
from bumpscope.pipeline.cuts.choice import NO_CUT, CutChoice
from bumpscope.pipeline.cuts.selecting import Axis, select
from bumpscope.pipeline.decorrelation.features import Decorrelation, decorrelate, follows_the_mass
from bumpscope.pipeline.decorrelation.matching import matched_weights
from bumpscope.pipeline.decorrelation.scaling import PowerScaling, candidate_scalings
from bumpscope.pipeline.decorrelation.thresholds import Thresholds
from bumpscope.pipeline.decorrelation.trend import quantile_trend
from bumpscope.pipeline.events.normalisation import Simulation
from bumpscope.pipeline.events.reading import Recipe
from bumpscope.pipeline.events.samples import EventSet, samples_of
from bumpscope.pipeline.sculpting import judge_sculpting
from bumpscope.pipeline.settings.tables import CutSettings

SPAN = (1000.0, 4000.0)
BINS = Axis(np.linspace(*SPAN, 61))
AS_IT_IS = Decorrelation(("x",), None, {"x": PowerScaling()}, {}, {})


def events(mass, values):
    return EventSet(mass, np.ones(len(mass)), np.zeros(len(mass)), np.float32([values]))


def falling(count, rng):
    mass = SPAN[0] * (1 + rng.pareto(3, count))
    return events(mass, rng.normal(size=count)).within(SPAN)


def peaked(count, rng, mass=2000):
    return events(rng.normal(mass, 0.04 * mass, count), rng.normal(2, 1, count))


def selected(sets, score=lambda each: each.values[0], efficiency=0.1, decorrelate=True):
    """With a formula in the place of the networks."""

    class Known(classification.Networks):
        def log_odds(self, events):
            return score(events) + super().log_odds(events)

    return select(
        samples_of(sets, ["x"], SPAN),
        Simulation(),
        Recipe({}, Objects(()), "m", None, ("x",)),
        Known(AS_IT_IS, (), 0),
        CutSettings(efficiency, decorrelate=decorrelate),
        BINS,
    )


def judged(selection):
    control, found = (
        bs.search(each, 0.04, toys=300, rng=0) for each in (selection.control, selection.spectrum)
    )
    return found, judge_sculpting(selection, control, found)


def test_the_trend_agrees_with_linear_programming():
    rng = np.random.default_rng(0)
    mass = np.exp(rng.uniform(*np.log(SPAN), 1500))
    values = 3 * np.log(mass) + (mass / 2000) * rng.normal(size=1500)
    weights = rng.uniform(0.5, 2, 1500)
    powers = np.vander(np.log(mass / 2000), 4)[:, :3]
    exact = QuantileRegressor(quantile=0.8, alpha=0).fit(powers, values, weights).predict(powers)
    ours = quantile_trend(mass, values, weights, SPAN, above=0.2)(mass)
    assert np.abs(ours - exact).mean() < 0.03


@given(st.floats(0.02, 0.6), st.floats(-30, 30), st.floats(1e-6, 1e6), st.booleans())
def test_the_trend_keeps_its_share_at_low_and_high_mass(above, slope, unit, negative):
    rng = np.random.default_rng(0)
    mass = falling(8000, rng).mass
    values = unit * (slope * np.log(mass) + rng.standard_t(3, len(mass)))
    weights = np.where(negative & (rng.random(len(mass)) < 0.1), -1.0, 1.0)
    passing = values > quantile_trend(mass, values, weights, SPAN, above)(mass)
    for part in (mass < 1300, mass > 1800):
        error = np.sqrt(above / part.sum())
        assert np.average(passing[part], weights=weights[part]) == pytest.approx(
            above, abs=3 * error
        )


def test_thinning_is_independent_of_a_toy_made_with_seed_zero():
    values = np.random.default_rng(0).random(200_000)
    mass = np.geomspace(*SPAN, len(values))
    median = quantile_trend(mass, values, np.ones(len(values)), SPAN)(mass)
    assert np.abs(median - 0.5).max() < 0.03


def test_the_degree_rises_only_where_a_cubic_fails():
    rng = np.random.default_rng(0)
    mass = falling(20_000, rng).mass
    noise, weights = rng.normal(size=len(mass)), np.ones(len(mass))
    assert len(quantile_trend(mass, noise + mass / 1000, weights, SPAN, 0.1, 7).coefficients) == 4
    wave = 0.3 * np.sin(8 * np.log(mass))
    found = quantile_trend(mass, noise + wave, weights, SPAN, 0.1, 7)(mass)
    assert np.std(found - wave) < 0.06


def test_a_rescaled_feature_has_one_distribution_at_every_mass():
    rng = np.random.default_rng(0)
    mass = falling(20_000, rng).mass
    weights = np.ones(len(mass))
    for values in (mass * rng.uniform(0.2, 0.5, len(mass)), mass**2 * rng.normal(size=len(mass))):
        scalings = candidate_scalings(values, mass, weights, SPAN)
        scaled = scalings[0](values, mass)
        for each in scalings:
            assert each.inverse(each(values, mass), mass) == pytest.approx(values)
        assert stats.ks_2samp(values[mass < 1200], values[mass > 2000]).pvalue < 1e-20
        assert stats.ks_2samp(scaled[mass < 1200], scaled[mass > 2000]).pvalue > 0.01
        assert not follows_the_mass(values, mass)
    (for_counts,) = candidate_scalings(rng.poisson(mass / 500), mass, weights, SPAN)
    assert for_counts.power == 0
    assert follows_the_mass(np.sin(mass / 300), mass)
    assert not follows_the_mass(np.zeros(len(mass)), mass)


def test_matched_weights_leave_the_mass_nothing_to_tell():
    rng = np.random.default_rng(0)
    signal, background = peaked(3000, rng), falling(50_000, rng)
    weights = np.r_[signal.weights, matched_weights(signal, background)]
    labels = np.arange(len(weights)) < len(signal)
    mass = np.r_[signal.mass, background.mass]
    for score in (mass, np.abs(mass - 2000)):
        assert bs.features.auc(score, labels, weights).value == pytest.approx(0.5, abs=0.01)


def test_a_signal_beyond_the_background_still_has_events_to_learn_against():
    rng = np.random.default_rng(0)
    weights = matched_weights(peaked(1000, rng, 3800), falling(3000, rng))
    assert weights.sum() ** 2 / np.sum(weights**2) > 500


@pytest.mark.parametrize("twice", [False, True])
def test_no_event_is_scored_by_a_network_that_saw_it(monkeypatch, twice):
    class Memory:
        def __init__(self, sample, *_):
            self.seen = sample.columns["x"]

        def log_odds_of(self, columns, rows):
            return np.isin(columns["x"][rows], self.seen)

    monkeypatch.setattr(classification, "fit_scorer", Memory)
    rng = np.random.default_rng(0)
    data = falling(1000, rng)
    sets = {"data": data, "signal": peaked(300, rng)}
    if twice:
        sets["background"] = EventSet.joined([data[rng.permutation(len(data))], data])
    samples = samples_of(sets, ["x"], SPAN)
    networks = classification.train_networks(samples, AS_IT_IS, False, Network(), 5, seed=0)
    assert all(networks.log_odds(getattr(samples, role)).max() < 0.5 for role in sets)
    assert stats.kstest(data.draws(0), "uniform").pvalue > 0.01


def test_sums_of_weights_far_below_zero_are_refused():
    rng = np.random.default_rng(0)
    data = falling(20_000, rng)
    data = replace(data, weights=np.where(np.abs(data.mass - 2025) < 25, -1.0, 1.0))
    with pytest.raises(bs.InputError, match="is negative"):
        selected({"data": data, "signal": peaked(500, rng)}, efficiency=0.5)


def test_rounded_masses_make_no_peaks():
    rng = np.random.default_rng(0)
    data = falling(40_000, rng)
    data = replace(data, mass=20 * np.round(data.mass / 20))
    selection = selected({"data": data, "signal": peaked(500, rng)}, efficiency=0.5)
    assert bs.search(selection.spectrum, 0.02, toys=100, rng=0).local_z < 3.5


def test_equal_scores_put_no_step_into_the_spectrum():
    rng = np.random.default_rng(0)
    sets = {"data": falling(40_000, rng), "signal": peaked(500, rng)}
    shares = selected(sets, lambda each: each.values[0] + each.mass / 4000 > 1, 0.2).data_shares()
    assert np.abs((shares.values - 0.2) / shares.errors).max() < 3.5


def test_the_gain_is_that_of_two_gaussians_and_a_useless_score_makes_no_cut():
    rng = np.random.default_rng(0)
    sets = {"data": falling(80_000, rng), "signal": peaked(5000, rng)}
    samples = samples_of(sets, ["x"], SPAN)
    scores = {role: getattr(samples, role).values[0] for role in ("data", "signal", "background")}
    cut = CutChoice.of(samples, scores)
    assert cut.gains((0.1,))[0] == pytest.approx(stats.norm.sf(1.2816 - 2) / 0.1**0.5, rel=0.09)
    assert 0.005 <= cut.best(1)[0][0] <= 0.05

    cuts, gains = cut.best(4)
    signal = np.diff(stats.norm.sf(stats.norm.isf(cuts) - 2), prepend=0)
    under = np.sum(np.abs(samples.data.mass - 2000) < 80)
    merits = signal / (1.5 + np.sqrt(under * np.diff(cuts, prepend=0)))
    assert cut.gains(cuts)[0] == pytest.approx(
        np.hypot.reduce(merits) * (1.5 + under**0.5), rel=0.06
    )
    assert cut.gains(cuts)[0] > max(1.05 * gains[0], max(gains) / 1.03)

    noise = {role: rng.random(len(each)) for role, each in scores.items()}
    assert CutChoice.of(samples, noise | {"background": noise["data"]}).best(4)[0] == NO_CUT


def test_the_score_is_uniform_in_the_background_at_low_and_at_high_mass():
    rng = np.random.default_rng(0)
    fitted, fresh = falling(40_000, rng), falling(20_000, rng)

    def log_odds(each):
        return np.exp(each.values[0] + 2 * np.log(each.mass / 1000))

    thresholds = Thresholds.fitted(log_odds(fitted), fitted, SPAN, [0.3, 0.1, 0.02], 3)
    scores = thresholds(log_odds(fresh), fresh.mass)
    for part in (fresh.mass < 1200, fresh.mass > 2000):
        for share in (0.5, 0.2, 0.1, 0.02):
            error = np.sqrt(share / part.sum())
            assert np.mean(scores[part] > 1 - share) == pytest.approx(share, abs=3.5 * error)


def with_z(count, share, rng, narrow=0.0):
    """A jet's mass, which is a real Z's in that share of the events, and else grows with m."""
    mass = falling(count, rng).mass
    kind = rng.random(len(mass))
    light = 0.045 * mass * rng.lognormal(0, np.where(kind > 1 - narrow, 0.03, 0.5))
    return events(mass, np.where(kind < share, rng.normal(91.2, 3, len(mass)), light))


def z_signal(count, rng):
    return events(rng.normal(2000, 60, count), rng.normal(91.2, 3, count))


@pytest.mark.parametrize("share", [0.03, 0.3])
@pytest.mark.parametrize("power", [0, -1])
def test_a_component_of_fixed_mass_is_held_still(share, power):
    rng = np.random.default_rng(0)
    sets = {"data": with_z(30_000, share, rng), "signal": z_signal(2000, rng)}
    sets = {role: events(e.mass, e.values[0] * e.mass**power) for role, e in sets.items()}
    assert decorrelate(samples_of(sets, ["x"], SPAN), ["x"]).scalings["x"].power == power


def test_mixed_events_foretell_the_false_peak_that_a_cut_makes():
    rng = np.random.default_rng(0)
    sets = {"data": with_z(60_000, 0.05, rng), "signal": z_signal(2000, rng)}
    sets = {role: events(e.mass, e.values[0] / e.mass) for role, e in sets.items()}
    foretold = decorrelate(samples_of(sets, ["x"], SPAN), ["x"], unscaled=["x"]).false_peaks["x"]
    selection = selected(sets, lambda each: -np.abs(each.values[0] - 91.2 / 2000), 0.05)
    found, _ = judged(selection)
    assert foretold.mass == pytest.approx(found.mass, rel=0.04)
    assert 0.5 * found.local_z < foretold.z < 1.5 * found.local_z

    networks = replace(
        selection.selector.networks, decorrelation=replace(AS_IT_IS, false_peaks={"x": foretold})
    )
    _, check = judged(replace(selection, selector=replace(selection.selector, networks=networks)))
    assert not check.passed
    assert "could make a false peak" in check.summary().verdict


@pytest.mark.parametrize(("narrow", "hidden", "kept"), [(0.1, 0, False), (0, 3000, True)])
def test_a_feature_goes_if_no_scaling_is_safe_but_not_for_a_real_signal(narrow, hidden, kept):
    rng = np.random.default_rng(0)
    data = EventSet.joined([with_z(30_000, 0.1, rng, narrow), z_signal(hidden, rng)])
    found = decorrelate(
        samples_of({"data": data, "signal": z_signal(2000, rng)}, ["x"], SPAN), ["x"]
    )
    assert ("x" in found.scalings, "x" in found.left_out) == (kept, not kept)


def test_a_strong_signal_is_neither_flattened_nor_called_sculpting():
    rng = np.random.default_rng(0)
    background, signal = falling(20_000, rng), peaked(3000, rng)
    sets = {"data": EventSet.joined([background, signal]), "signal": peaked(2000, rng)}
    found, check = judged(selected(sets))
    assert found.events == pytest.approx(3000 * stats.norm.sf(1.2816 - 2), rel=0.06)
    assert check.passed


@pytest.mark.parametrize("role", ["data", "background"])
def test_the_check_sees_a_score_that_knows_the_mass(role):
    rng = np.random.default_rng(0)
    sets = {role: falling(200_000, rng), "signal": peaked(2000, rng)}

    def knowing(each):
        return each.values[0] + 0.3 * np.exp(-((each.mass - 2000) ** 2) / (2 * 80**2))

    found, check = judged(selected(sets, knowing))
    assert found.local_z > 5
    assert not check.smooth
    assert "false peak" in check.summary().verdict


def test_a_threshold_that_ignores_the_mass_bends_the_spectrum():
    rng = np.random.default_rng(0)
    sets = {"data": falling(20_000, rng), "signal": peaked(2000, rng)}

    def rising(each):
        return each.values[0] + 4 * np.log(each.mass)

    assert not judged(selected(sets, rising, decorrelate=False))[1].flat
    assert judged(selected(sets, rising))[1].passed


def test_each_simulated_mass_counts_alike_and_one_is_injected():
    rng = np.random.default_rng(0)
    points = [
        replace(peaked(400, rng, mass), origin=np.full(400, mass), weights=np.full(400, 1 / mass))
        for mass in (1500.0, 3000.0, 4400.0)
    ]
    sets = {"background": falling(1000, rng), "signal": EventSet.joined(points)}
    samples = samples_of(sets, ["x"], SPAN, inject=50, inject_mass=3000)
    assert {m: samples.signal.weights[rows].sum() for m, rows in samples.points.items()} == {
        1500: pytest.approx(1),
        3000: pytest.approx(1),
    }
    injected = samples.data[np.arange(len(samples.background), len(samples.data))]
    assert injected.origin.tolist() == [3000] * 50
    assert not np.isin(injected.mass, samples.signal.mass).any()
    with pytest.raises(bs.InputError, match="inject_mass must be one of 1500, 3000, 4400"):
        samples_of(sets, ["x"], SPAN, inject=50)
