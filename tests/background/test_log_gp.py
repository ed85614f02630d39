import warnings
from decimal import Decimal, localcontext

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import ndtr
from shapes import SHAPES, Shape, bins, dijet, random_shape, sample
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel

import bumpscope as bs

REFERENCE = SHAPES["reference"].spectrum(268_000)
PAPER = bs.LogGP([0.1] * 11)


def recipe(spectrum, first_factors=()):
    """The paper's x, y and noise, from its text."""
    counts = spectrum.values()
    logs = np.log(np.where(counts > 0, counts, 1))
    noise = np.ones(len(counts))
    np.divide(np.sqrt(spectrum.variances()), counts * logs, out=noise, where=logs > 0)
    noise[: len(first_factors)] *= first_factors
    return np.log(spectrum.centres), logs, noise


def scikit_learn(spectrum, first_factors=(), start=(50, 0.7)):
    x, y, noise = (each[~spectrum.blinded] for each in recipe(spectrum, first_factors))
    kernel = ConstantKernel(start[0], (1e-5, 1e18)) * RBF(start[1], (0.5, 20))
    with warnings.catch_warnings(action="ignore"):
        return GaussianProcessRegressor(kernel, alpha=noise).fit(x[:, None], y)


def sigmas_apart(expected, peer, spectrum):
    theirs = np.exp(peer.predict(np.log(spectrum.centres)[:, None]))
    return np.max(np.abs(expected - theirs) / np.sqrt(theirs * spectrum.weights))


def signal(mass, events):
    return events * np.diff(ndtr((REFERENCE.edges - mass) / (0.05 * mass)))


@pytest.mark.parametrize("scale", [0.01, 1, 83])
@pytest.mark.parametrize("factors", [(), (0.1,) * 11])
def test_agrees_with_scikit_learn(scale, factors):
    data = sample(REFERENCE.with_values(scale * REFERENCE.values()), 1)
    fit, peer = bs.LogGP(factors).fit(data), scikit_learn(data, factors)
    assert fit.converged
    assert sigmas_apart(fit.expected, peer, data) < 0.02
    np.testing.assert_allclose(list(fit.parameters.values()), np.exp(peer.kernel_.theta), rtol=0.02)
    covariance = peer.predict(np.log(data.centres)[:, None], return_cov=True)[1]
    relative = fit.covariance / np.outer(fit.expected, fit.expected)
    np.testing.assert_allclose(relative, covariance, atol=0.01 * covariance.max())


@pytest.mark.parametrize("name", ["atlas_dijet_37fb", "cms_dijet_scouting_27fb", "cms_open_psi2s"])
def test_agrees_on_published_spectra(shared_data, name):
    data = bs.read_spectrum(shared_data / "spectra" / f"{name}.csv", "count")
    assert sigmas_apart(bs.LogGP().fit(data).expected, scikit_learn(data), data) < 0.05


def test_weighted_and_blinded_bins_agree():
    counts = sample(REFERENCE, 2).values()
    data = bs.Spectrum(REFERENCE.edges, 0.1 * counts, 0.01 * counts).blind(700, 900)
    assert 0 < data.values()[-1] < 1
    assert sigmas_apart(bs.LogGP().fit(data).expected, scikit_learn(data), data) < 0.02


@given(st.integers(0, 10**6), st.floats(2.5, 7))
def test_no_start_of_scikit_learn_finds_more_evidence(seed, log_events):
    data = sample(random_shape(seed).spectrum(10**log_events), seed).rebin(3)
    found = np.log(list(bs.LogGP().fit(data).parameters.values()))
    peer = scikit_learn(data, start=(10 ** (seed % 4), 0.5 + seed % 3))
    assert peer.log_marginal_likelihood(found) > peer.log_marginal_likelihood_value_ - 0.01


def test_toys_are_fitted_as_data_are():
    tuned = PAPER.prepare(REFERENCE)
    toys = np.array([sample(REFERENCE, n, signal(300, 1000 * n)).values() for n in range(20)])
    singly = [PAPER.fit(REFERENCE.with_values(toy)).expected for toy in toys]
    assert np.max(np.abs(tuned.refit(toys) - singly) / np.sqrt(singly)) < 0.01


def test_an_amplitude_beyond_double_precision_is_still_the_optimum():
    """Rounding swamps the noise in this kernel, so the reference works with 50 digits."""
    data = sample(SHAPES["phase space"].spectrum(1e10), 0).rebin(7)
    fit, (x, y, noise) = bs.LogGP().fit(data), recipe(data)

    def exact(c):
        """Minus twice the log evidence, and the fit, by Gaussian elimination."""
        xs, length = list(map(Decimal, x)), Decimal(fit.parameters["length"])
        kernel = np.array([[(-(((a - b) / length) ** 2) / 2).exp() for a in xs] for b in xs])
        kernel *= Decimal(c)
        rows = np.column_stack([kernel + np.diag(list(map(Decimal, noise))), list(map(Decimal, y))])
        cost = 0
        for k in range(len(x)):
            cost += rows[k, k].ln() + rows[k, -1] ** 2 / rows[k, k]
            pivot = rows[k] / rows[k, k]
            rows = rows - np.outer(rows[:, k], pivot)
            rows[k] = pivot
        return cost, np.exp((kernel @ rows[:, -1]).astype(float))

    with localcontext(prec=50):
        (cost, expected), *beside = (exact(fit.parameters["c"] * r) for r in (1, 0.95, 1.05))
    assert fit.parameters["c"] > 1e9
    assert all(cost < other for other, _ in beside)
    assert np.max(np.abs(fit.expected - expected) / np.sqrt(expected)) < 0.1


def test_the_length_is_the_papers():
    assert 0.6 < PAPER.fit(REFERENCE).parameters["length"] < 0.7


def test_the_recipes_faults_are_kept_and_flagged():
    sparse = Shape(dijet, bins(1000, 8000, 100), 0.05).spectrum(1)
    data = sample(sparse.with_values(1e4 * sparse.values() / sparse.values()[0]), 0)
    fit = bs.LogGP().fit(data)
    assert fit.expected[50:].sum() > 40
    assert any("empty bins" in flag for flag in fit.flags)
    stepped = Shape(dijet, np.r_[1000:2000:20, 2000:4001:50], 0.05).spectrum(1e6)
    assert any("bin width" in flag for flag in bs.LogGP().fit(stepped).flags)
    assert not bs.LogGP().fit(SHAPES["dijet, growing bins"].spectrum(1e10)).flags


def test_a_bound_is_flagged():
    fit = bs.LogGP().fit(sample(SHAPES["flat"].spectrum(1e5), 0))
    assert fit.flags == ("the length ended on its bound, 20",)


@pytest.mark.parametrize("scale", [1, 83])
def test_tuned_factors_do_as_well_as_the_papers(scale):
    data = sample(REFERENCE.with_values(scale * REFERENCE.values()), 3)
    tuned, papers, plain = (m.fit(data).chi2 for m in (bs.LogGP("auto"), PAPER, bs.LogGP()))
    assert tuned < min(papers + 3, plain, 140)


def test_signal_kernel_agrees_with_dense_algebra():
    data = sample(REFERENCE, 4, signal(800, 600))
    kernel = PAPER.signal_kernel(REFERENCE, 800, 0.05, (0.6, 0.7))
    split = kernel.split(data.values()[None])
    x, y, noise = recipe(data, [0.1] * 11)
    squares = (x[:, None] - x) ** 2

    def parts(point):
        c, length, height, own_length, _, width = np.exp(point)
        envelope = np.exp(-((x - point[4]) ** 2) / (2 * width**2))
        local = height * np.exp(-squares / (2 * own_length**2)) * np.outer(envelope, envelope)
        smooth = c * np.exp(-squares / (2 * length**2))
        return smooth, local, smooth + local + np.diag(noise)

    def cost(point):
        total = parts(point)[2]
        return (y @ np.linalg.solve(total, y) + np.linalg.slogdet(total)[1]) / 2

    bounds = kernel.bounds.T.copy()
    bounds[4] += x[[0, -1]].mean()
    best = minimize(cost, bounds.mean(axis=1), bounds=bounds, options={"eps": 1e-5})
    assert cost(split.points[0]) < best.fun + 0.01
    smooth, local, total = parts(split.points[0])
    b, s = (part @ np.linalg.solve(total, y) for part in (smooth, local))
    np.testing.assert_allclose(split.background[0], np.exp(b), rtol=1e-3)
    assert split.events[0] == pytest.approx(np.sum(np.exp(s + b) - np.exp(b)), rel=0.01)


def test_extraction_finds_the_signal_and_round_trips(tmp_path):
    found = PAPER.extract(sample(REFERENCE, 5, signal(800, 800)), 800, 0.05)
    assert abs(found.events - 800) < 3 * found.error < 450
    found.save(tmp_path / "found.json")
    assert bs.load(tmp_path / "found.json") == found
    found.save_plot(tmp_path / "found.png")
    assert "events at 800 GeV" in repr(found)


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: bs.LogGP([0.1, -1]), "noise_factors"),
        (lambda: bs.LogGP("automatic"), "noise_factors"),
        (lambda: bs.LogGP(lengths=(2, 1)), "lengths"),
        (lambda: bs.LogGP(np.ones(101)).fit(REFERENCE), "101 noise factors"),
        (lambda: bs.LogGP(lengths=(1e-3, 1)).fit(REFERENCE), "shortest length"),
        (lambda: bs.LogGP().fit(bs.Spectrum(np.arange(-5, 6), np.ones(10))), "bin 0"),
        (lambda: PAPER.extract(REFERENCE, 5000, 0.05), "outside"),
        (lambda: PAPER.extract(REFERENCE.blind(600, 1000), 800, 0.05), "blinded"),
    ],
)
def test_bad_input_names_its_cause(attempt, cause):
    with pytest.raises(bs.InputError, match=cause):
        attempt()
