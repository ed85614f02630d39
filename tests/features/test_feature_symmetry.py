import numpy as np
import pytest
from scipy import stats

import bumpscope as bs


def p_value(a, b, seed, swaps=199):
    return bs.features.symmetry(a, b, seed, swaps=swaps, network=False).p_value


def test_the_p_value_is_uniform_for_dependent_skewed_values():
    rng = np.random.default_rng(0)
    toys = (rng.exponential(size=(2, 200)) * rng.lognormal(size=200) for _ in range(150))
    p_values = [p_value(*toy, seed, swaps=99) for seed, toy in enumerate(toys)]
    assert stats.kstest(p_values, "uniform").pvalue > 0.01


def test_the_p_value_is_the_sign_tests_where_there_is_one_pair_of_values():
    a = np.repeat([1, 0, 1], [30, 18, 500])
    b = np.repeat([0, 1, 1], [30, 18, 500])
    assert p_value(a, b, 0, swaps=20_000) == pytest.approx(
        stats.binomtest(30, 48).pvalue, abs=0.008
    )
    assert p_value(a, a, 0) == 1


def test_a_scale_bias_of_five_per_cent_is_found():
    rng = np.random.default_rng(0)
    toys = (rng.normal(size=(2, 20_000)) * rng.exponential(size=20_000) for _ in range(10))
    assert np.mean([p_value(1.05 * a, b, 0, swaps=499) < 0.01 for a, b in toys]) >= 0.8


def test_a_dead_region_is_found_and_located():
    a, b = np.random.default_rng(0).normal(size=(2, 20_000))
    alive = np.hypot(a - 1, b + 0.5) > 0.2
    check = bs.features.symmetry(a[alive], b[alive], swaps=999, network=False)
    assert check.p_value < 0.01
    i, j = np.unravel_index(check.pulls.argmin(), check.pulls.shape)
    assert (check.edges[i], check.edges[j]) == pytest.approx((1, -0.5), abs=0.3)


def test_the_network_tells_only_what_is_there(check_result):
    a, b = np.random.default_rng(0).normal(size=(2, 20_000))
    alike = check_result(bs.features.symmetry(a, b, swaps=999))
    assert alike.accuracy == 0.5
    assert abs(alike.forced_accuracy.value - 0.5) < 3 * alike.forced_accuracy.error
    apart = check_result(bs.features.symmetry(a, 1.5 * b, swaps=999))
    assert apart.accuracy > 0.99
    assert "p ≤ 0.001" in repr(apart)


@pytest.mark.parametrize(
    ("a", "b", "cause"),
    [
        (np.ones(20), np.ones(21), "one length"),
        (np.ones((20, 2)), np.ones(20), "one number for each event"),
        (np.ones(20), np.full(20, np.nan), "at least 10 events"),
    ],
)
def test_bad_input_names_its_cause(a, b, cause):
    with pytest.raises(bs.InputError, match=cause):
        bs.features.symmetry(a, b)
