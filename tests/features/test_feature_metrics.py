import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from sklearn.metrics import roc_auc_score

import bumpscope as bs
from bumpscope.features.inputs.sample import Truth
from bumpscope.features.metrics.distributions import overtraining
from bumpscope.features.metrics.reach import Yields, best_cut, reach_at


def shifted(rng, events, shift=1.0, negative=0.0):
    is_signal = np.arange(events) % 2 == 0
    weights = np.where(rng.random(events) < negative, -1.0, 1.0)
    return rng.normal(shift * is_signal), Truth(is_signal, weights)


def test_negative_weights_count_with_their_sign():
    scores, weights = [0.1, 0.4, 0.6, 0.7, 0.5, 0.9], [1, 1, -0.5, 1, 1, 1]
    assert bs.features.auc(scores, [0, 0, 0, 0, 1, 1], weights).value == pytest.approx(0.9)


def test_a_perfect_separation_of_few_events_still_has_an_error():
    measured = bs.features.auc(np.arange(20) / 7, np.arange(20) >= 10)
    assert (measured.value, measured.error) == (1, pytest.approx(0.05))


@given(st.lists(st.tuples(st.integers(0, 5), st.floats(0.01, 100)), min_size=2, max_size=40))
def test_auc_with_ties_and_weights_is_scikit_learns(events):
    scores, weights = np.array(events).T
    labels = np.arange(len(events)) % 2
    expected = roc_auc_score(labels, scores, sample_weight=weights)
    assert bs.features.auc(scores, labels, weights).value == pytest.approx(expected)


@pytest.mark.parametrize("negative", [0, 0.2])
def test_errors_match_the_scatter_between_samples(negative):
    rng = np.random.default_rng(0)
    samples = [shifted(rng, 4000, negative=negative) for _ in range(300)]
    areas = [bs.features.auc(scores, truth.is_signal, truth.weights) for scores, truth in samples]
    reaches = [reach_at(1.0, *sample, Yields(80, 1000, 0.05)) for sample in samples]
    true_z = bs.features.asimov_z(40, 1000 * stats.norm.sf(1), 0.05)
    for pulls in (
        [(each.value - stats.norm.cdf(0.5**0.5)) / each.error for each in areas],
        [(each.z - true_z) / each.error for each in reaches],
    ):
        assert np.mean(pulls) == pytest.approx(0, abs=0.2)
        assert np.std(pulls) == pytest.approx(1, abs=0.12)


def test_asimov_significance_of_a_known_background():
    assert bs.features.asimov_z([20, 40, 100], 400) == pytest.approx([0.99, 1.97, 4.81], abs=0.005)
    assert bs.features.asimov_z(40, 400, 1e-5) == pytest.approx(bs.features.asimov_z(40, 400))


@given(st.floats(1, 100), st.floats(1, 1000), st.floats(0.02, 1))
def test_asimov_significance_is_the_profile_likelihood_ratio(signal, background, uncertainty):
    control = uncertainty**-2

    def deviance(mean):
        pairs = (signal + background, mean), (control, mean * control / background)
        return 2 * sum(n * np.log(n / expected) - n + expected for n, expected in pairs)

    least = optimize.minimize_scalar(deviance, bounds=(background, background + signal)).fun
    z = bs.features.asimov_z(signal, background, uncertainty)
    assert z == pytest.approx(least**0.5, rel=1e-3)


def test_the_best_cut_reaches_the_true_optimum():
    yields = Yields(80, 1000)
    cuts = np.linspace(-2, 4, 601)
    truth = bs.features.asimov_z(80 * stats.norm.sf(cuts - 1), 1000 * stats.norm.sf(cuts))
    cut, _ = best_cut(*shifted(np.random.default_rng(0), 100_000), yields)
    assert np.interp(cut, cuts, truth) == pytest.approx(truth.max(), rel=0.005)


@pytest.mark.parametrize("floor", [10, 100])
def test_a_cut_keeps_the_floor_of_simulated_events(floor):
    scores, truth = shifted(np.random.default_rng(0), 2000, shift=6)
    cut, _ = best_cut(scores, truth, Yields(80, 1e6, min_events=floor))
    assert floor <= np.sum(scores[~truth.is_signal] >= cut) < 2 * floor


def test_too_few_events_mean_no_cut_and_an_empty_tail_no_infinity():
    scores, truth = shifted(np.random.default_rng(0), 20, shift=20)
    yields = Yields(80, 1000)
    assert best_cut(scores, truth, yields)[0] == -np.inf
    assert reach_at(10, scores, truth, yields).background == pytest.approx(100)


def test_the_overtraining_check_is_kolmogorov_and_smirnovs():
    rng = np.random.default_rng(0)
    train, test = shifted(rng, 8000, shift=1.15), shifted(rng, 4000)
    check = overtraining(train, test)
    expected = stats.ks_2samp(train[0][1::2], test[0][1::2], method="asymp").pvalue
    assert check.background_p == pytest.approx(expected, abs=0.02)
    assert check.signal_p < 0.005
    assert check.notes()
