import numpy as np
import pytest
from iminuit import Minuit
from scipy.special import comb, xlog1py
from shapes import SHAPES, sample

import bumpscope as bs

NODES, WEIGHTS = np.polynomial.legendre.leggauss(4)
GENTLE = sample(SHAPES["exponential"].spectrum(1e6), 0)
DIJET = sample(SHAPES["dijet"].spectrum(1e7), 0)
TWO_SLOPES = sample(SHAPES["two exponentials"].spectrum(1e7), 0)


def along(m):
    return (m - GENTLE.edges[0]) / np.ptp(GENTLE.edges)


def dijet(m, log_norm, end, power):
    return np.exp(log_norm) * (1 - m / 13000) ** end * (m / 13000) ** power


def two_slopes(m, a, b, c, d):
    return a * np.exp(-m / b) + c * np.exp(-m / d)


def bernstein(m, *b):
    return sum(b[k] * comb(3, k) * along(m) ** k * (1 - along(m)) ** (3 - k) for k in range(4))


@pytest.mark.parametrize(
    ("model", "density", "data"),
    [
        (bs.Dijet(3), dijet, DIJET),
        (bs.ExpPolynomial(2), lambda m, *p: np.exp(np.polyval(p[::-1], along(m))), GENTLE),
        (bs.Bernstein(3), bernstein, GENTLE),
        (bs.Function(dijet, {"log_norm": 0, "end": 9, "power": -5}), dijet, DIJET),
        (bs.Function(two_slopes, {"a": 1, "b": 40, "c": 0.01, "d": 150}), two_slopes, TWO_SLOPES),
        (bs.Function("exp(-m/t)", {"t": 30}), lambda m, a, t: a * np.exp(-m / t), GENTLE),
    ],
)
def test_errors_and_correlations_agree_with_hesse(model, density, data):
    fit, points = model.fit(data), data.centres + NODES[:, None] * data.widths / 2
    best, errors = (np.array(list(d.values())) for d in (fit.parameters, fit.parameter_errors))

    # Minuit's differences lose digits along strong correlations, so it gets independent axes.
    axes = np.linalg.cholesky(fit.parameter_covariance)

    def cost(moves):
        expected = WEIGHTS @ density(points, *best + axes @ moves) * data.widths / 2
        # n ln(n / μ) rounds at 1e-9 for this many events, which Minuit's differences would see.
        excess = data.values() - expected
        return 2 * np.sum(xlog1py(data.values(), excess / expected) - excess)

    peer = Minuit(cost, 0 * best)
    peer.errors = 1
    peer.migrad().hesse()
    assert np.abs(peer.values).max() < 0.03
    theirs = axes @ np.array(peer.covariance) @ axes.T
    np.testing.assert_allclose(errors, np.sqrt(np.diag(theirs)), rtol=0.03)
    np.testing.assert_allclose(peer.covariance.correlation(), np.eye(len(best)), atol=0.05)


def test_errors_are_printed_and_saved(tmp_path):
    fit = bs.Function("a*exp(-m/t)").fit(GENTLE)
    assert " ± " in fit.summary().facts["t"]
    fit.save(tmp_path / "fit.json")
    assert bs.load(tmp_path / "fit.json").parameter_errors == fit.parameter_errors


def test_a_bound_leaves_no_error_and_a_twin_an_infinite_one():
    start, bounds = {"a": 1, "b": 1, "t": 30, "k": 0.6}, {"k": (0.5, 1)}
    errors = bs.Function("a*b*exp(-m/t)*m^(4*k)", start, bounds).fit(GENTLE).parameter_errors
    assert (errors["a"], errors["b"], errors["k"]) == (np.inf, np.inf, 0)
    assert 0 < errors["t"] < 1


def test_weights_widen_the_errors():
    plain = bs.ExpPolynomial(1).fit(GENTLE).parameter_errors
    weighted = bs.Spectrum(GENTLE.edges, GENTLE.values(), 4 * GENTLE.values())
    doubled = {name: 2 * error for name, error in plain.items()}
    assert bs.ExpPolynomial(1).fit(weighted).parameter_errors == pytest.approx(doubled, rel=1e-6)


@pytest.mark.parametrize(
    "model",
    [bs.ExpPolynomial(2), bs.Bernstein(4), bs.Series(2), bs.LogGP(), bs.Function("exp(-m/t)")],
    ids=lambda model: type(model).__name__,
)
def test_a_vetoed_bin_counts_for_nothing(model):
    spoilt = GENTLE.with_values(GENTLE.values() * (1 + GENTLE.overlapping(120, 125)))
    vetoed, blinded = model.fit(spoilt.veto(120, 125)), model.fit(GENTLE.blind(120, 125))
    np.testing.assert_allclose(vetoed.expected, blinded.expected, rtol=1e-6)
    assert vetoed.chi2 == pytest.approx(blinded.chi2, rel=1e-3)
