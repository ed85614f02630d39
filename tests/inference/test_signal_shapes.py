import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

import bumpscope as bs
from bumpscope.hypotheses.templates import Templates
from bumpscope.signals.family import Sliding

EDGES = np.linspace(200, 1700, 101)


def integrated(density):
    return np.array([integrate.quad(density, *pair)[0] for pair in zip(EDGES, EDGES[1:])])  # noqa: B905, RUF007


def test_gaussian_and_crystal_ball_match_scipy():
    expected = np.diff(stats.norm.cdf(EDGES, 800, 40))
    assert bs.Gaussian(800, 0.05).in_bins(EDGES) == pytest.approx(expected, abs=1e-14)
    low = bs.CrystalBall(800, 0.05, alpha=1.2, n=3).in_bins(EDGES)
    assert low == pytest.approx(np.diff(stats.crystalball.cdf(EDGES, 1.2, 3, 800, 40)), abs=1e-12)
    high = bs.CrystalBall(800, 0.05, alpha=None, alpha_high=1.2, n_high=3).in_bins(EDGES)
    mirrored = stats.crystalball.cdf(1600 - EDGES, 1.2, 3, 800, 40)
    assert high == pytest.approx(-np.diff(mirrored), abs=1e-12)


@given(st.floats(150, 1800), st.floats(1e-4, 0.5))
def test_a_scan_tries_the_gaussian_that_is_measured(mass, width):
    family = Sliding((bs.Gaussian(1, width),))
    (scanned,) = Templates.of([family], [np.array([mass])], [EDGES], np.ones((1, 1)))[:].toarray()
    assert scanned == pytest.approx(bs.Gaussian(mass, width).in_bins(EDGES), abs=3e-7)


def test_a_two_sided_crystal_ball_joins_two_halves():
    def density(m):
        t = (m - 800) / 40
        alpha, n = (1, 4) if t < 0 else (2, 2.5)
        return stats.crystalball.pdf(-abs(t), alpha, n) / stats.crystalball.pdf(0, alpha, n)

    total = sum(integrate.quad(density, *side)[0] for side in ((-np.inf, 800), (800, np.inf)))
    shares = bs.CrystalBall(800, 0.05, 1, 4, 2, 2.5).in_bins(EDGES[30:56:5])
    expected = [integrate.quad(density, low, low + 75)[0] / total for low in EDGES[30:51:5]]
    assert shares == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(("width", "natural"), [(0.05, 0.001), (0.02, 0.05), (0.001, 0.2)])
def test_voigt_matches_scipy(width, natural):
    expected = integrated(lambda m: special.voigt_profile(m - 800, 800 * width, 400 * natural))
    assert bs.Voigt(800, width, natural).in_bins(EDGES) == pytest.approx(expected, abs=2e-5)


@given(st.floats(500, 1100), st.floats(0.95, 1.05), st.floats(0.8, 1.25))
def test_a_template_moves_as_the_line_it_was_filled_from(mass, scale, resolution):
    line = bs.Gaussian(mass, 0.06)
    moved = bs.Gaussian(mass * scale, 0.06 * resolution).in_bins(EDGES)
    assert line.in_bins(EDGES, scale, resolution) == pytest.approx(moved, abs=1e-12)
    template = bs.Template(7 * line.in_bins(EDGES))
    assert template.in_bins(EDGES, scale, resolution) == pytest.approx(moved, abs=2e-3)
    assert template.locate(EDGES) == pytest.approx((mass, 0.06), rel=0.01)


@given(st.floats(500, 1200))
def test_interpolated_templates_slide(mass):
    ends = [bs.Template(bs.Gaussian(m, 0.05).in_bins(EDGES), m) for m in (1200, 500, 700)]
    shares = bs.Template.interpolated(ends, mass, EDGES).in_bins(EDGES)
    assert shares == pytest.approx(bs.Gaussian(mass, 0.05).in_bins(EDGES), abs=3e-3)


def test_a_histogram_keeps_the_events_outside_the_range():
    fine, line = np.linspace(0, 3000, 601), bs.Gaussian(1700, 0.05)
    shares = bs.Template(bs.Spectrum(fine, line.in_bins(fine))).in_bins(EDGES)
    assert shares.sum() == pytest.approx(0.5)
    assert shares == pytest.approx(line.in_bins(EDGES), abs=1e-12)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: bs.Gaussian(800, 40), "sigma / mass"),
        (lambda: bs.Gaussian(np.nan, 0.05), "mass"),
        (lambda: bs.CrystalBall(800, 0.05, n=0), "above 0"),
        (lambda: bs.Voigt(800, 0.05, 2.5), "natural_width"),
        (lambda: bs.Template([0, 0]), "no events"),
        (lambda: bs.Template([1, -1]), "bin 1"),
        (lambda: bs.Template([1, 2]).in_bins(EDGES), "100 bins and the template 2"),
        (
            lambda: bs.Template.interpolated([bs.Template([1], m) for m in (1, 2)], 3, [0, 4]),
            "1 to 2",
        ),
    ],
)
def test_bad_signals_are_refused(make, cause):
    with pytest.raises(bs.InputError, match=cause):
        make()
