import numpy as np
import pytest
from scipy import stats

import bumpscope as bs


def p_value(a, b, seed, swaps=199):
    return bs.features.symmetry(a, b, seed, swaps=swaps, rotation=False, network=False).p_value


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
    assert np.mean([p_value(1.05 * a, b, 0, swaps=499) < 0.01 for a, b in toys]) >= 0.9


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
    # Its test images share their events, so the error is far above the 0.016 of 1,024 coins.
    assert 0.1 < alike.forced_accuracy.error < 0.3
    apart = check_result(bs.features.symmetry(a, 1.5 * b, swaps=999))
    assert apart.accuracy > 0.99
    assert "p ≤ 0.001" in repr(apart)


def transverse(rng, events):
    return rng.lognormal(3, 0.8, events) * np.exp(1j * rng.uniform(-np.pi, np.pi, events))


def checked(vectors, weights=None, swaps=999, seed=0):
    settings = {"weights": weights, "names": ("px", "py"), "swaps": swaps, "network": False}
    return bs.features.symmetry(vectors.real, vectors.imag, seed, **settings)


def corrected_hole(rng):
    """A quadrant records half of its events, and the weights make up for that."""
    vectors = transverse(rng, 3000)
    weak = (vectors.real > 0) & (vectors.imag < 0)
    seen = ~weak | (rng.random(3000) < 0.5)
    return vectors[seen], 1 + weak[seen]


SYMMETRIC = {
    "few events": lambda rng: (transverse(rng, 40), None),
    "rounded": lambda rng: (4 * np.round(transverse(rng, 3000) / 4), None),
    "signed weights": lambda rng: (transverse(rng, 1000), rng.uniform(-1, 3, 1000)),
    "weights that correct a bias": corrected_hole,
}


@pytest.mark.parametrize("events", SYMMETRIC)
def test_both_p_values_are_uniform_where_phi_is(events):
    rng = np.random.default_rng(0)
    checks = [checked(*SYMMETRIC[events](rng), swaps=99, seed=seed) for seed in range(100)]
    for p_values in ([c.p_value for c in checks], [c.rotation.p_value for c in checks]):
        assert stats.kstest(p_values, "uniform").pvalue > 0.01


def test_an_angle_stored_with_two_decimals_is_no_bias():
    vectors = transverse(np.random.default_rng(0), 200_000)
    stored = np.abs(vectors) * np.exp(1j * np.angle(vectors).round(2))
    assert checked(stored).rotation.p_value > 0.01


def test_a_shift_along_the_diagonal_is_found_by_rotation_alone(check_result):
    vectors = transverse(np.random.default_rng(0), 20_000) + 0.5 * (1 + 1j)
    check = check_result(checked(vectors))
    assert check.p_value > 0.01
    assert check.verdict().startswith("The angle φ of (px, py) is not uniform (p ≤ 0.001).")
    assert next(iter(check.plots())) == "phi"
    unnamed = bs.features.symmetry(vectors.real, vectors.imag, swaps=999, network=False)
    assert "If they are a vector's x and y, its angle φ is not uniform" in unnamed.verdict()


@pytest.mark.parametrize(("centre", "place"), [(45, "40° to 50°"), (180, "175° to -175°")])
def test_a_hole_in_phi_is_found_and_located(centre, place):
    rng = np.random.default_rng(0)
    vectors = transverse(rng, 20_000)
    inside = np.abs(np.angle(vectors * np.exp(-1j * np.radians(centre)), deg=True)) < 5
    check = checked(vectors[~inside | (rng.random(20_000) < 0.6)])
    assert check.rotation.p_value < 0.005
    assert check.summary().facts["Least uniform"].endswith(place)


def test_negative_weights_subtract():
    vectors = transverse(np.random.default_rng(0), 4000)
    cancelled = np.where((vectors.real > 20) & (np.arange(4000) % 4 == 0), -1, 1)
    check = checked(vectors, cancelled)
    assert max(check.p_value, check.rotation.p_value) < 0.005
    assert check.rotation.counts.sum() == cancelled.sum()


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
