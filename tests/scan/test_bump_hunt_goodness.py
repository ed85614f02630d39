"""A real bump is no failure of the background, and a wrong background gives no discovery."""

import numpy as np
import pytest
from scipy import stats

import bumpscope as bs
from bumpscope.scan.hunt.channels import prepare_scanners
from bumpscope.scan.hunt.goodness import goodness_outside_bumps

EDGES = np.linspace(100, 700, 61)
TRUTH = 2e4 * np.exp(-EDGES[:-1] / 150)
OPTIONS = {"toys": 1, "rng": 0}


def drawn(expected, seed=0):
    return bs.Spectrum(EDGES, np.random.default_rng(seed).poisson(expected))


def goodness(data, background, **options):
    """Without the toys."""
    defaults = {k: v for k, v in bs.bump_hunt.__kwdefaults__.items() if k not in OPTIONS}
    del defaults["executor"]
    scanner = prepare_scanners(data, background, **defaults | options)[""]
    windows = scanner.observe(scanner.grid.cells.values())
    return goodness_outside_bumps(scanner, windows, 1.0)


def peak(events, mass=300, width=0.04):
    return events * bs.Gaussian(mass, width).in_bins(EDGES)


@pytest.mark.parametrize(
    ("signal", "options"),
    [
        (peak(0), {}),
        (peak(1e3), {}),
        (peak(1e6), {}),
        (peak(3e4, width=0.1), {"bins": (1, 3)}),
        (peak(1e4) + peak(3e3, 550, 0.02), {}),
        (-peak(3e3), {"mode": "both"}),
    ],
)
def test_chi2_keeps_its_size_beside_any_bumps(signal, options):
    found = [goodness(drawn(TRUTH + signal, seed), TRUTH, **options) for seed in range(20)]
    assert not any(each.failed for each in found)
    assert np.mean([each.chi2 / each.ndf for each in found]) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("background", [bs.GaussianProcess(), bs.ExpPolynomial(1)])
def test_a_fitted_background_does_not_fail_beside_two_peaks(background):
    assert goodness(drawn(TRUTH + peak(1e4) + peak(3e3, 550, 0.02)), background).p_value > 0.01


@pytest.mark.parametrize("factor", [0.05, 0.95, 1.05, 20])
@pytest.mark.parametrize("options", [{}, {"bins": (2, 5)}, {"mode": "both"}])
def test_a_wrong_normalisation_is_no_bump(factor, options):
    assert goodness(drawn(TRUTH * factor), TRUTH, **options).failed


def test_normalising_mends_it():
    found = bs.bump_hunt(drawn(2 * TRUTH + peak(1e4)), TRUTH, normalise=True, **OPTIONS)
    assert found.goodness.p_value > 0.01


def test_bins_that_scatter_beyond_their_errors_give_no_discovery():
    noise = np.random.default_rng(1).normal(0, 4, len(TRUTH)) * np.sqrt(TRUTH)
    data = drawn(TRUTH + noise)
    assert goodness(data, TRUTH).failed
    found = bs.bump_hunt(data, **OPTIONS)
    assert "are widened" in repr(found)
    assert found.local_z > 5
    assert found.summary().verdict.startswith("The model failed")


@pytest.mark.parametrize("mean", [1.5, 300])
def test_a_plane_against_a_sample_of_its_own_size(mean):
    rng, edges, signal = np.random.default_rng(0), np.arange(41.0), np.zeros((40, 40))
    signal[10:20, 20:30] = 100 * mean * np.outer(*[stats.norm.pdf(np.arange(10) - 4.5)] * 2)
    sample = rng.poisson(mean, signal.shape)
    background = bs.Spectrum2D(edges, edges, sample + 1e-3, sample + 1e-3)

    def found(factor):
        data = bs.Spectrum2D(edges, edges, rng.poisson(mean * factor + signal))
        return goodness(data, background, bins=(1, 4))

    assert 0.001 < found(1).p_value < 0.999
    assert found(0.3).failed


def test_one_failed_channel_fails_the_combination():
    data = {"good": drawn(TRUTH + peak(600)), "bad": drawn(TRUTH / 2 + peak(5e3))}
    found = bs.bump_hunt(data, [TRUTH, TRUTH], **OPTIONS)
    assert [each.goodness.failed for each in found.channels] == [False, True]
    assert found.summary().verdict.startswith("The model failed")
