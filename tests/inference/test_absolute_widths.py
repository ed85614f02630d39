from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import bumpscope as bs

EDGES = np.linspace(-10, 10, 81)
KINDS = {
    bs.Gaussian: {},
    bs.CrystalBall: {"alpha": 1.2, "n": 0.8, "alpha_high": 2},
    bs.Voigt: {"gamma": 1.5},
    bs.Interference: {"gamma": 1.5, "phase": 1},
}


@pytest.mark.parametrize("kind", KINDS)
@given(st.sampled_from([0, 1e-6, -1e-6]) | st.integers(-50, 50).map(lambda n: n / 10))
def test_a_shape_with_absolute_widths_is_the_same_at_any_mass(kind, mass):
    near, far = (kind(m, sigma=0.7, **KINDS[kind]) for m in (mass, mass + 100))
    assert (near.mass, near.sigma) == pytest.approx((mass, 0.7), abs=1e-9)
    np.testing.assert_allclose(near.in_bins(EDGES), far.in_bins(EDGES + 100), atol=1e-9)


def test_both_spellings_give_one_shape():
    shape = bs.Voigt(100, sigma=2, gamma=5)
    assert shape == bs.Voigt(100, 0.02, 0.05)
    assert replace(shape, mass=50).sigma == 1


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: bs.Gaussian(1), "one of width"),
        (lambda: bs.Gaussian(1, 0.1, sigma=0.1), "one of width"),
        (lambda: bs.Gaussian(-1, 0.1), "unless sigma is given"),
        (lambda: bs.Gaussian(1, sigma=0), "sigma must be above 0"),
        (lambda: bs.Voigt(1, 0.1), "one of natural_width"),
        (lambda: bs.CrystalBall(1, 0.1, n=0), "n must be above 0"),
    ],
)
def test_bad_widths_name_their_cause(make, cause):
    with pytest.raises(bs.InputError, match=cause):
        make()


@pytest.mark.parametrize("background", [None, bs.ExpPolynomial(1)])
@pytest.mark.parametrize("kind", [bs.Gaussian, bs.CrystalBall])
@pytest.mark.parametrize("mass", [-0.5, 0, 0.1])
def test_a_yield_is_extracted_around_zero(kind, mass, background):
    shape = kind(mass, sigma=0.6)
    data = bs.Spectrum(EDGES, 2000 * np.exp(-EDGES[1:] / 30) + 3000 * shape.in_bins(EDGES))
    found = bs.extract(data, shape, background=background)
    assert found.events == pytest.approx(3000, abs=0.3 * found.error)


@pytest.mark.parametrize("n", [0.3, 0.8, 1, 2, 20])
def test_a_tail_of_any_power_is_the_integral_of_its_density(n):
    def density(t):
        tail = np.exp(-(1.8**2) / 2) * (1 + 1.8 / n * max(-1.8 - t, 0)) ** -n
        return np.exp(-(t**2) / 2) if t > -1.8 else tail

    edges = np.array([-1000 if n <= 1 else -np.inf, -100, -10, -1.8, 0, 10])
    areas = [integrate.quad(density, *edges[k : k + 2])[0] for k in range(5)]
    shares = bs.CrystalBall(0, sigma=1, alpha=1.8, n=n).in_bins(edges.clip(-1e15))
    np.testing.assert_allclose(shares, areas / np.sum(areas), atol=1e-8)


def test_no_shape_is_interpolated_from_a_template_that_is_cut_off():
    edges, longer = np.linspace(100, 160, 61), np.linspace(80, 160, 81)
    data = bs.Spectrum(edges, np.full(60, 1000.0))

    def templates(bins):
        shares = {m: np.diff(stats.norm.cdf(bins, m, 3)) for m in (101, 120, 140)}
        return [bs.Template(bs.Spectrum(bins, own), m) for m, own in shares.items()]

    with pytest.raises(bs.InputError, match="cut off at 100"):
        bs.Template.interpolated(templates(edges), 110)
    with pytest.raises(bs.InputError, match="cut off at 100"):
        bs.search(data, signal=templates(edges), toys=10)
    for bins, mass in (edges, 130), (longer, 110):
        shapes = [bs.Template.interpolated(templates(bins), mass), bs.Gaussian(mass, sigma=3)]
        ours, true = bs.limits(data, shapes, background=data.values()).observed
        assert ours == pytest.approx(true, rel=0.01)
