"""Tail probabilities, against SciPy where it is sound and against direct sums where it is not."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from bumpscope import poisson
from bumpscope.scan.hunt.tails import deviation, sigma_below


@given(st.floats(-3, 5), st.floats(-12, 12))
def test_tails_match_scipy(log_mean, sigma):
    mean = 10**log_mean
    count = max(round(mean + sigma * np.sqrt(mean) + sigma), 0)
    above, below = stats.poisson.logsf(count - 1, mean), stats.poisson.logcdf(count, mean)
    assert poisson.log_tail(count, mean) == pytest.approx(above, rel=1e-7, abs=1e-12)
    assert poisson.log_tail(count, mean, False) == pytest.approx(below, rel=1e-7, abs=1e-12)
    if count != mean:
        tail = above if count > mean else below
        assert deviation(float(count), mean, 0.0) == pytest.approx(-tail, rel=1e-7)


@pytest.mark.parametrize("mean", [1e4, 1e9])
@pytest.mark.parametrize("sigma", [-60, -5, 5, 60, 400])
def test_far_tails_match_a_direct_sum(mean, sigma):
    count = float(round(mean + sigma * np.sqrt(mean)))
    terms = count + np.sign(sigma) * np.arange(min(10 * np.sqrt(mean), count))
    exact = special.logsumexp(stats.poisson.logpmf(terms, mean))
    assert poisson.log_tail(count, mean, sigma > 0) == pytest.approx(exact, abs=1e-4)
    assert deviation(count, mean, 0.0) == pytest.approx(-exact, abs=1e-4)


@given(st.floats(-2, 6), st.floats(-6, 0.5), st.floats(-6, 8))
def test_an_uncertain_mean_gives_the_negative_binomial(log_mean, log_dispersion, sigma):
    mean, shape = 1.001 * 10**log_mean, 10**-log_dispersion
    law = stats.nbinom(shape, shape / (shape + mean))
    count = max(round(mean + sigma * law.std()), 0)
    exact = law.sf(count - 1) if count > mean else law.cdf(count)
    assert deviation(float(count), mean, 1 / shape) == pytest.approx(-np.log(exact), rel=1e-6)


def test_fractional_counts_follow_the_gamma_function():
    assert deviation(7.3, 2.1, 0.0) == pytest.approx(-np.log(special.gammainc(7.3, 2.1)))
    assert deviation(1.4, 9.0, 0.0) == pytest.approx(-np.log(special.gammaincc(2.4, 9.0)))


def test_significance_and_log_p_are_inverse_without_underflow():
    z = np.array([-2, 0, 5, 40, 400])
    assert poisson.z_from_log_p(poisson.log_p_from_z(z)) == pytest.approx(z, abs=1e-8)
    assert poisson.p_from_log_p(-1e5) > 0


def test_the_quick_significance_is_just_below_the_true_one():
    t = np.geomspace(0.7, 1e9, 300)
    gap = poisson.z_from_log_p(-t) - [sigma_below(each) for each in t]
    assert gap.min() > 0
    assert gap.max() < 0.02


def test_bin_significance_is_signed_and_weighted():
    z = poisson.bin_significance(
        [10_914, 9100, 0, 0, 109_140], [1e4, 1e4, 0.1, 0, 1e5], [1, 1, 1, 1, 10]
    )
    assert z == pytest.approx([9.00, -stats.norm.isf(3.32e-20), 0, 0, 9.00], abs=0.005)
