"""Heavy and negative weights give true p-values. benchmarks/weights.py is the long version."""

import itertools

import numpy as np
import pytest
from weights import EDGES, SHARES, p_values, weighted_spectrum

import bumpscope as bs
from bumpscope.poisson import bin_significance

MEANS = 20_000 * SHARES


@pytest.mark.parametrize("weight", [30, 300, 3e3, 3e5, -30, -300])
def test_one_heavy_event_is_about_one_sigma(weight):
    heavy = np.arange(40) == 36
    spectrum = bs.Spectrum(EDGES, MEANS + weight * heavy, MEANS + weight**2 * heavy)
    z = bin_significance(spectrum.clipped().values(), MEANS, spectrum.weights)
    assert np.abs(z).max() < 1.3
    for width, method in itertools.product((0.003, 0.005, 0.01), ("asymptotic", "exact")):
        found = bs.extract(spectrum, bs.Gaussian(465, width), background=MEANS, method=method)
        assert found.local_z < 1.3


@pytest.mark.parametrize("weights", [(3e3, 3e3), (3e5, 300), (3e5, 3e3)])
def test_two_heavy_events_are_below_two_sigma(weights):
    heavy = np.zeros(40)
    heavy[35:37] = weights
    spectrum = bs.Spectrum(EDGES, MEANS + heavy, MEANS + heavy**2)
    assert bs.extract(spectrum, bs.Gaussian(460, 0.01), background=MEANS).local_z < 2


@pytest.mark.parametrize("name", ["log-normal, σ = 2", "30% negative"])
def test_false_alarms_are_as_rare_as_stated(name):
    found = p_values(name, 20_000, 40, bs.ExpPolynomial(2), toys=100)
    assert len(found) == 40
    assert np.sum(found < 0.02) <= 2
    assert 6 <= np.sum(found < 0.5) <= 27


def test_a_signal_among_varied_weights_keeps_its_significance():
    background = weighted_spectrum("log-normal, σ = 1", 20_000, np.random.default_rng(0))
    signal = bs.Gaussian(250, 0.03)
    events, squares = 600 * signal.in_bins(EDGES), np.e
    spectrum = bs.Spectrum(EDGES, MEANS + events, background.variances() + squares * events)
    ideal = (
        bs.extract(bs.Spectrum(EDGES, MEANS + events), signal, background=MEANS).local_z
        / squares**0.5
    )
    assert bs.extract(spectrum, signal, background=MEANS).local_z == pytest.approx(ideal, rel=0.12)


def test_a_few_negative_bins_are_analysed_and_kept(tmp_path):
    spectrum = weighted_spectrum("30% negative", 1000, np.random.default_rng(1))
    assert (spectrum.values() < 0).any()
    fit = bs.ExpPolynomial(2).fit(spectrum)
    assert fit.expected.sum() == pytest.approx(spectrum.values().sum(), rel=0.05)
    assert "less than 0" in repr(fit)
    fit.save(tmp_path / "fit.json")
    loaded = bs.load(tmp_path / "fit.json")
    assert loaded.spectrum.sums.tolist() == spectrum.values().tolist()
    assert loaded.plot().has_data()
    assert fit.spectrum.rebin(40).values()[0] == spectrum.values().sum()


def test_a_subtracted_background_is_refused():
    residuals = np.random.default_rng(0).normal(0, 10, 40)
    with pytest.raises(bs.InputError, match=r"negative.*subtracted"):
        bs.search(bs.Spectrum(EDGES, residuals, np.full(40, 100)))
    with pytest.raises(bs.InputError, match=r"bin 1 .* negative"):
        bs.Spectrum([0, 1, 2], [90, -60], [100, 100])
