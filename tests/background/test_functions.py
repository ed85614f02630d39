import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from iminuit import Minuit
from scipy.special import comb, xlogy
from scipy.stats import chi2, f
from shapes import SHAPES, Shape, bins, dijet, random_shape, sample

import bumpscope as bs

FAMILIES = [bs.Dijet(), bs.Dijet("auto"), bs.ExpPolynomial(), bs.Bernstein(), bs.Series()]
MODELS = [*FAMILIES, bs.SlidingWindow()]
# A polynomial cannot follow a fall of many decades.
STEEP = [model for model in MODELS if model != bs.Bernstein()]


def label(model):
    return f"{type(model).__name__}-{getattr(model, 'order', '')}"


def first_bin_holds(events, edges):
    truth = Shape(dijet, edges, 0.05).spectrum(1)
    return truth.with_values(truth.values() * events / truth.values()[0])


def deviance(data, expected):
    return 2 * np.sum(xlogy(data.values(), data.values() / expected) - data.values() + expected)


def minuit(data, density, start):
    """The expected events and their errors, by Simpson's rule and MIGRAD."""
    points = np.linspace(data.edges[:-1], data.edges[1:], 33)
    rule = np.r_[1, [4, 2] * 15, 4, 1] / 96

    def expected(p):
        return rule @ density(points, p) * data.widths

    fit = Minuit(lambda p: deviance(data, expected(p)), start)
    fit.errors, fit.tol, fit.strategy = 1e-3 * np.abs(start), 1e-4, 2
    with np.errstate(all="ignore"):
        fit.migrad(20_000)
    best = np.array(fit.values)
    steps = np.diag(1e-6 * np.abs(best))
    slopes = np.array([(expected(best + h) - expected(best - h)) / (2 * h.sum()) for h in steps])
    covariance = np.linalg.inv(slopes / expected(best) @ slopes.T)
    return expected(best), np.sqrt(np.einsum("ib,ij,jb->b", slopes, covariance, slopes))


def dijet_formula(m, p):
    x = m / 13000
    return np.exp(p[0]) * (1 - x) ** p[1] * x ** np.polyval(p[:1:-1], np.log(x))


def exponential_formula(m, p):
    return np.exp(np.polyval(p[::-1], (m - 100) / 60))


def bernstein_formula(m, p):
    t, n = (m - 100) / 60, len(p) - 1
    return sum(b * comb(n, k) * t**k * (1 - t) ** (n - k) for k, b in enumerate(p))


@pytest.mark.parametrize(
    ("model", "formula", "shape"),
    [
        (bs.Dijet(3), dijet_formula, "dijet, empty tail"),
        (bs.Dijet(4), dijet_formula, "dijet, growing bins"),
        (bs.Dijet(5), dijet_formula, "dijet, growing bins"),
        (bs.ExpPolynomial(3), exponential_formula, "exponential"),
        (bs.Bernstein(4), bernstein_formula, "exponential"),
    ],
)
def test_fit_errors_and_parameters_agree_with_minuit(model, formula, shape):
    data = sample(SHAPES[shape].spectrum(1e6), 0)
    fit = model.fit(data)
    parameters = np.array(list(fit.parameters.values()))
    expected, errors = minuit(data, formula, parameters * 1.001)
    assert np.max(np.abs(fit.expected - expected) / errors) < 0.02
    np.testing.assert_allclose(fit.errors, errors, rtol=0.01)
    assert fit.effective_dof == pytest.approx(len(parameters))
    fine = Shape(lambda m: formula(m, parameters), data.edges, 0).spectrum(data.values().sum())
    assert np.max(np.abs(fine.values() - fit.expected) / errors) < 0.02


@pytest.mark.parametrize("model", [*MODELS, bs.Dijet(9), bs.LogGP()], ids=label)
def test_converges_on_every_published_spectrum(shared_data, model):
    paths = sorted((shared_data / "spectra").glob("*.csv"))
    assert len(paths) >= 10
    for path in paths:
        fit = model.fit(bs.read_spectrum(path, "count"))
        assert fit.converged, path.name
        assert np.all(fit.expected > 0)
        assert np.all(np.isfinite(fit.errors))
        if model in STEEP and path.name.startswith(("atlas", "cms_dijet")):
            assert fit.p_value > 0.02, path.name


def test_sliding_window_gives_the_background_that_atlas_published(shared_data):
    path = shared_data / "spectra" / "atlas_dijet_37fb.csv"
    published = bs.read_spectrum(path, "fit").values()
    fit = bs.SlidingWindow(0.5, bs.Dijet(3)).fit(bs.read_spectrum(path, "count"))
    assert np.max(np.abs(fit.expected - published) / np.sqrt(published)) < 0.3


def test_each_bin_has_the_fit_of_its_own_window():
    data = sample(SHAPES["dijet"].spectrum(1e6), 1)
    fit = bs.SlidingWindow(21, bs.Dijet(3)).fit(data)
    for index, first in ((0, 0), (10, 0), (50, 40), (99, 79)):
        alone = bs.Dijet(3).fit(data.restrict(*data.edges[[first, first + 21]]))
        assert fit.expected[index] == pytest.approx(alone.expected[index - first], rel=1e-6)
        assert fit.errors[index] == pytest.approx(alone.errors[index - first], rel=0.03)


@pytest.mark.parametrize("model", [bs.Dijet(), bs.Bernstein(5), bs.SlidingWindow()], ids=label)
def test_the_covariance_is_that_of_refitted_toys(model):
    tuned = model.prepare(SHAPES["exponential"].spectrum(1e5))
    spread = np.cov(tuned.refit(tuned.source().draw(np.random.default_rng(0), 4000)).T)
    scale = np.outer(tuned.fits[0].errors, tuned.fits[0].errors)
    assert np.max(np.abs(spread - tuned.fits[0].covariance) / scale) < 0.08


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (bs.Dijet("auto"), "dijet, growing bins"),
        (bs.Dijet("auto", test="F", level=0.2), "dijet, empty tail"),
        (bs.Bernstein(), "exponential"),
        (bs.SlidingWindow(), "dijet"),
    ],
)
def test_toys_are_fitted_as_data_are(model, shape):
    truth = SHAPES[shape].spectrum(1e5)
    tuned = model.prepare(truth)
    toys = np.array(
        [sample(truth, seed).values() for seed in range(40 if len(tuned.forms) > 1 else 4)]
    )
    singly = np.array([model.fit(truth.with_values(toy)).expected for toy in toys])
    assert np.max(np.abs(tuned.refit(toys) - singly) / np.sqrt(singly)) < 0.05
    assert len(tuned.forms) == 1 or len(set(tuned.continua[0].choose(toys))) > 1


@pytest.mark.parametrize("test", ["likelihood-ratio", "F"])
def test_a_needless_term_is_added_as_often_as_the_level_says(test):
    tuned = bs.Dijet("auto", test=test, level=0.1).prepare(SHAPES["dijet"].spectrum(1e6))
    toys = tuned.source().draw(np.random.default_rng(0), 5000)
    assert tuned.fits[0].effective_dof == pytest.approx(3)
    assert 0.09 < np.mean(tuned.continua[0].choose(toys) > 0) < 0.12


@pytest.mark.parametrize("test", ["likelihood-ratio", "F"])
def test_the_order_turns_at_the_textbook_p_value(test):
    data = sample(SHAPES["exponential"].spectrum(1e4), 3)
    simple, rich = (deviance(data, bs.Bernstein(n).fit(data).expected) for n in (2, 3))
    p = f.sf((simple - rich) / (rich / 36), 1, 36) if test == "F" else chi2.sf(simple - rich, 1)
    below, above = (bs.Bernstein(test=test, level=float(p * r)).fit(data) for r in (0.99, 1.01))
    assert len(below.parameters) == 3 < len(above.parameters)


@pytest.mark.parametrize("model", STEEP, ids=label)
class TestHardSpectra:
    def test_a_billion_events_in_a_bin(self, model):
        fit = model.fit(sample(first_bin_holds(1e9, bins(1000, 4000, 100)), 0))
        assert 0.7 < fit.chi2 / fit.ndf < 1.35

    def test_an_empty_tail(self, model):
        truth = first_bin_holds(1e4, bins(1000, 8000, 100))
        tails = [model.fit(sample(truth, seed)).expected[50:].sum() for seed in range(5)]
        assert np.mean(tails) == pytest.approx(truth.values()[50:].sum(), abs=2)

    def test_a_step_in_the_bin_width(self, model):
        truth = first_bin_holds(1e6, np.r_[1000:2000:20, 2000:4001:50])
        pulls = (model.fit(truth).expected - truth.values()) / np.sqrt(truth.values())
        assert np.abs(pulls).max() < 0.7

    def test_blinded_and_cut_off_bins(self, model):
        truth = SHAPES["dijet"].spectrum(1e6)
        data = sample(truth.with_values(truth.values() * (truth.centres > 1200)), 1)
        fit = model.fit(data.blind(2000, 2300))
        hidden = fit.spectrum.blinded
        assert np.max(np.abs(fit.expected - truth.values())[hidden] / fit.errors[hidden]) < 3
        assert fit.expected[:7].sum() < 1e-9
        assert any("cut off" in flag for flag in fit.flags)
        masked = type(model)(**vars(model) | {"mask": (2000, 2300)}).fit(data)
        np.testing.assert_allclose(masked.expected, fit.expected, rtol=1e-3)


@pytest.mark.parametrize("model", MODELS, ids=label)
def test_weights_scale_the_fit(model):
    data = sample(SHAPES["exponential"].spectrum(300), 2)
    weighted = bs.Spectrum(data.edges, 0.01 * data.values(), 1e-4 * data.values())
    plain, light = model.fit(data), model.fit(weighted)
    np.testing.assert_allclose(light.expected, 0.01 * plain.expected, rtol=1e-3)
    np.testing.assert_allclose(light.errors, 0.01 * plain.errors, rtol=1e-2)
    ones = model.fit(data.with_values(np.ones(len(data))))
    np.testing.assert_allclose(ones.expected, 1, atol=0.02)


@given(st.integers(0, 10**6), st.floats(1.5, 10), st.sampled_from(FAMILIES))
def test_any_fit_converges_and_keeps_the_total(seed, log_events, model):
    data = sample(random_shape(seed).spectrum(10**log_events), seed)
    fit = model.fit(data)
    assert fit.converged
    assert abs(fit.expected.sum() - data.values().sum()) < 0.02 * np.sqrt(data.values().sum())


def test_a_series_finds_a_single_exponential():
    fit = bs.Series(1).fit(SHAPES["exponential"].spectrum(1e6))
    assert fit.chi2 < 0.01
    assert fit.parameters == pytest.approx({"power": 1, "fall": 60 / 35}, rel=0.02)


def test_bounds_are_flagged():
    fit = bs.Bernstein().fit(sample(SHAPES["dijet, empty tail"].spectrum(1e5), 0))
    assert [flag.split(" ended")[0] for flag in fit.flags] == ["the function", "the order"]
    assert fit.p_value < 1e-6


def test_masses_in_tev_give_the_same_fit():
    data = sample(SHAPES["dijet"].spectrum(1e6), 0)
    in_tev = bs.Spectrum(data.edges / 1000, data.values(), unit="TeV")
    for model in (bs.Dijet(), bs.Dijet(sqrt_s=13)):
        np.testing.assert_allclose(model.fit(in_tev).expected, bs.Dijet().fit(data).expected, 1e-6)


@pytest.mark.parametrize("model", [bs.ExpPolynomial(), bs.Bernstein(), bs.Series()], ids=label)
def test_masses_may_be_negative(model):
    data = sample(SHAPES["exponential"].spectrum(1e5), 0)
    assert model.fit(bs.Spectrum(data.edges - 130, data.values())).p_value > 0.05


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda _: bs.Dijet(1), "parameters must be"),
        (lambda _: bs.Bernstein(2.5), "degree must be"),
        (lambda _: bs.Series(test="t"), "likelihood-ratio, F"),
        (lambda _: bs.Series(level=5), "level"),
        (lambda _: bs.Dijet(sqrt_s=-1), "sqrt_s"),
        (lambda _: bs.Dijet(mask=(2, 1)), "mask"),
        (lambda _: bs.SlidingWindow(2.5), "window must be"),
        (lambda _: bs.SlidingWindow(function=bs.ExpPolynomial()), "given order"),
        (bs.SlidingWindow(4).fit, "window of 6 bins"),
        (bs.Dijet(sqrt_s=3000).fit, "sqrt_s = 3000"),
        (lambda data: bs.Dijet().fit(data.rebin(25)), "too few bins"),
        (lambda data: bs.Series().fit(data.with_values(0 * data.values())), "no events"),
    ],
)
def test_bad_input_names_its_cause(attempt, cause):
    with pytest.raises(bs.InputError, match=cause):
        attempt(SHAPES["dijet"].spectrum(1e4))
