"""The local significance that limits hold against mass."""

import numpy as np
import pytest
from scipy.stats import norm

import bumpscope as bs


@pytest.fixture(scope="module")
def spectrum():
    return bs.demo_spectrum()


def test_it_is_that_of_search_and_extract(spectrum):
    found = bs.search(spectrum, 0.05, toys=100, rng=0)
    signals = [bs.Gaussian(mass, 0.05) for mass in found.masses]
    limits = bs.limits(spectrum, signals)
    assert limits.local_z.clip(0) == pytest.approx(found.local_zs.clip(0), abs=0.05)
    assert limits.local_p == pytest.approx(norm.sf(limits.local_z))
    for row in (limits.local_z.argmin(), limits.local_z.argmax()):
        alone = bs.extract(spectrum, signals[row])
        assert limits.local_z[row] == pytest.approx(alone.local_z, abs=1e-3)
    assert f"{limits.local_z.max():.1f}σ local" in str(limits)


def test_it_is_not_given_where_blinded(spectrum):
    limits = bs.limits(spectrum.blind(700, 900), [bs.Gaussian(m, 0.05) for m in (500, 800)])
    assert np.isnan(limits.local_z).tolist() == np.isnan(limits.local_p).tolist() == [False, True]


@pytest.mark.parametrize(
    ("given", "applied"),
    [({}, False), ({"luminosity": 36}, False), ({"luminosity": 36, "efficiency": 0.99}, True)],
)
def test_limits_say_whether_an_efficiency_was_applied(spectrum, given, applied):
    assert bs.limits(spectrum, bs.Gaussian(500, 0.05), **given).has_efficiency is applied
