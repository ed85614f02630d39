from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pipeline_discrete import features
from scipy import stats
from sklearn.linear_model import QuantileRegressor

import bumpscope as bs
from bumpscope.features.fourvectors.objects import Objects
from bumpscope.features.inputs.table import with_nan
from bumpscope.features.models.network import Network
from bumpscope.pipeline.cuts import classification
from bumpscope.pipeline.cuts.choice import NO_CUT, CutChoice
from bumpscope.pipeline.cuts.selecting import select
from bumpscope.pipeline.decorrelation.features import Decorrelation, decorrelate, follows_the_mass
from bumpscope.pipeline.decorrelation.matching import matched_weights
from bumpscope.pipeline.decorrelation.scaling import PowerScaling, candidate_scalings
from bumpscope.pipeline.decorrelation.thresholds import Thresholds
from bumpscope.pipeline.decorrelation.trend import median_trend
from bumpscope.pipeline.events.normalisation import Simulation
from bumpscope.pipeline.events.reading import Recipe
from bumpscope.pipeline.events.samples import EventSet, injected, samples_of
from bumpscope.pipeline.events.spectra import axis_of
from bumpscope.pipeline.sculpting import judge_sculpting
from bumpscope.pipeline.settings.tables import CutSettings

SPAN = (1000.0, 4000.0)
EDGES = np.linspace(*SPAN, 61)
AS_IT_IS = Decorrelation(("x",), None, {"x": PowerScaling()}, {}, {})


def events(mass, values):
    values = np.float32([values])
    return EventSet(mass, np.ones(len(mass)), 0 * mass, values, 0 * mass, values[:0])


def falling(count, rng):
    mass = SPAN[0] * (1 + rng.pareto(3, count))
    return events(mass, rng.normal(size=count))[mass <= SPAN[1]]


def peaked(count, rng, mass=2000):
    return events(rng.normal(mass, 0.04 * mass, count), rng.normal(2, 1, count))


def selected(sets, score=lambda each: each.values[0], efficiency=0.1, decorrelate=True):
    """With a formula in the place of the networks."""

    class Known(classification.Networks):
        def log_odds(self, events):
            return score(events) + super().log_odds(events)

    return select(
        samples := samples_of(sets, ["x"], SPAN, decorrelated=decorrelate),
        Simulation(),
        Recipe({}, Objects(()), "m", None, ("x",)),
        Known(AS_IT_IS, (), 0),
        CutSettings(efficiency),
        axis_of(samples, EDGES),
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
    exact = QuantileRegressor(quantile=0.5, alpha=0).fit(powers, values, weights).predict(powers)
    ours = median_trend(mass, values, weights, SPAN)(mass)
    assert np.abs(ours - exact).mean() < 0.03


@given(st.floats(0.02, 0.6), st.floats(-5, 5), st.floats(1e-6, 1e6), st.booleans())
def test_a_threshold_keeps_its_share_at_low_and_high_mass(above, slope, unit, negative):
    rng = np.random.default_rng(0)
    mass = falling(8000, rng).mass
    values = unit * (slope * np.log(mass) + rng.standard_t(3, len(mass)))
    weights = np.where(negative & (rng.random(len(mass)) < 0.1), -1.0, 1.0)
    sample = replace(events(mass, values), weights=weights)
    passing = Thresholds.fitted(values, sample, SPAN, [above], 7)(values, mass) > 1 - above
    for part in (mass < 1300, mass > 1800):
        error = np.sqrt(above / part.sum())
        assert np.average(passing[part], weights=weights[part]) == pytest.approx(
            above, abs=3 * error
        )


def test_a_threshold_follows_a_wave_that_a_cubic_cannot():
    sample = falling(100_000, np.random.default_rng(0))
    wave = 0.3 * np.sin(8 * np.log(sample.mass))
    values = sample.values[0] + wave
    for degree, follows in ((3, False), (7, True)):
        fitted = Thresholds.fitted(values, sample, SPAN, [0.1], degree)
        found = np.interp(fitted.curves[-1](sample.mass), fitted.levels, fitted.knots)
        assert (np.std(found - wave) < 0.03) == follows


def test_the_share_that_passes_has_no_kink_where_a_cut_crosses_the_values_of_a_count():
    rng = np.random.default_rng(0)
    sample = falling(500_000, rng)
    values = rng.poisson((sample.mass / 1500) ** 2) + 1e-9 * rng.random(len(sample))
    scores = Thresholds.fitted(values, sample, SPAN, [0.1], 7)(values, sample.mass)
    totals, passing = (np.histogram(e, EDGES)[0] for e in (sample.mass, sample.mass[scores > 0.9]))
    assert stats.chi2.sf(np.sum((passing - 0.1 * totals) ** 2 / (0.09 * totals)), 60) > 0.001


def test_a_rescaled_feature_has_one_distribution_at_every_mass():
    rng = np.random.default_rng(0)
    mass = (sample := falling(20_000, rng)).mass
    for values in (mass * rng.uniform(0.2, 0.5, len(mass)), mass**2 * rng.normal(size=len(mass))):
        scalings = candidate_scalings(values, sample, SPAN)
        scaled = scalings[0](values, mass)
        for each in scalings:
            assert each.inverse(each(values, mass), mass) == pytest.approx(values)
        assert stats.ks_2samp(values[mass < 1200], values[mass > 2000]).pvalue < 1e-20
        assert stats.ks_2samp(scaled[mass < 1200], scaled[mass > 2000]).pvalue > 0.01
        assert not follows_the_mass(values, mass)
    (for_counts,) = candidate_scalings(rng.poisson(mass / 500), sample, SPAN)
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
    samples = samples_of(sets, ["x"], SPAN, decorrelated=False)
    networks = classification.train_networks(samples, AS_IT_IS, Network(), 5, seed=0)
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


def test_a_component_is_held_still_in_a_logarithm_or_under_any_power():
    rng = np.random.default_rng(0)
    data = with_z(30_000, 0.1, rng)
    z = np.abs(data.values[0] - 91.2) < 3
    for values in (2 * np.log(data.values[0] / data.mass), data.values[0] / data.mass**1.5):
        sets = {"data": events(data.mass, values), "signal": peaked(500, rng)}
        scaled = decorrelate(samples_of(sets, ["x"], SPAN), ["x"]).scalings["x"](values, data.mass)
        ranks = stats.rankdata(scaled) / len(scaled)
        low, high = (np.median(ranks[z & rows]) for rows in (data.mass < 1200, data.mass > 2000))
        assert low == pytest.approx(high, abs=0.08)


@pytest.mark.parametrize("hidden", [0, 200, 5000])
def test_what_steps_with_the_mass_is_hidden_and_a_real_signal_is_no_step(hidden):
    rng = np.random.default_rng(0)

    def sample(mass, is_signal):
        table = features(mass, is_signal, rng, 700, 1100)
        values = with_nan(np.array([table[name] for name in names]), [-999])
        return replace(events(mass, mass), values=np.float32(values))

    names = ["pt_bin", "hard", "tagger", "working_point", "jets", "b_tags", "sometimes"]
    signal = sample(rng.normal(2000, 80, 2000 + hidden), True)
    data = EventSet.joined([sample(1100 * rng.random(60_000) ** -0.25, False), signal[2000:]])
    samples = samples_of({"data": data, "signal": signal[:2000]}, names, (1250, 3600))
    found = decorrelate(samples, names)
    assert list(found.left_out) == ["pt_bin", "hard"]
    assert found.gaps == {"tagger": (), "working_point": (-1,)}
    inputs = found.inputs(samples.data)
    assert np.isfinite(inputs["tagger"]).all()
    assert inputs["working_point"].min() == 0
    assert np.isnan(inputs["sometimes"]).any()
    assert decorrelate(samples, ["hard"], unscaled=["hard"]).false_peaks["hard"].z > 4


@pytest.mark.parametrize("peaks", [[(2000, 20)], [(2000, 160)], [(1500, 60), (2700, 110)]])
def test_real_signals_of_any_width_and_number_make_no_flag_rough(peaks):
    rng = np.random.default_rng(0)
    mass = falling(40_000, rng).mass
    hidden = [events(rng.normal(*peak, 400), np.ones(400)) for peak in peaks]
    data = EventSet.joined([events(mass, rng.random(len(mass)) < 0.05), *hidden])
    samples = samples_of({"data": data, "signal": peaked(500, rng)}, ["x"], SPAN)
    assert list(decorrelate(samples, ["x"]).scalings) == ["x"]


def test_a_step_beside_a_blinded_window_is_still_a_step():
    rng = np.random.default_rng(0)
    mass = falling(20_000, rng).mass
    sets = {"data": events(mass, rng.random(len(mass)) < np.where(mass > 2300, 0.5, 0.1))}
    samples = samples_of(sets | {"signal": peaked(500, rng)}, ["x"], SPAN, blinded=(1800, 2200))
    assert list(decorrelate(samples, ["x"]).left_out) == ["x"]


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
    samples = samples_of(injected(sets, 50, 3000, 0), ["x"], SPAN)
    assert {m: samples.signal.weights[rows].sum() for m, rows in samples.points.items()} == {
        1500: pytest.approx(1),
        3000: pytest.approx(1),
    }
    moved = samples.data[np.arange(len(samples.background), len(samples.data))]
    assert moved.origin.tolist() == [3000] * 50
    assert not np.isin(moved.mass, samples.signal.mass).any()
    with pytest.raises(bs.InputError, match="inject_mass must be one of 1500, 3000, 4400"):
        injected(sets, 50, None, 0)
