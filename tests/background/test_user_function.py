import numpy as np
import pytest
from shapes import SHAPES, erf_turn_on, sample

import bumpscope as bs

DIJET = sample(SHAPES["dijet"].spectrum(1e6), 0)
TWO_SLOPES = SHAPES["two exponentials"].spectrum(1e6)


def three_parameters(m, norm, end, power):
    return norm * (1 - m / 13000) ** end * (m / 13000) ** power


@pytest.mark.parametrize("function", [three_parameters, "norm*(1-x/13000)^end*(x/13000)**power"])
def test_without_starts_it_is_the_built_in_fit(function):
    own, built_in = bs.Function(function).fit(DIJET), bs.Dijet(3).fit(DIJET)
    assert np.max(np.abs(own.expected - built_in.expected) / built_in.errors) < 0.01
    np.testing.assert_allclose(own.errors, built_in.errors, rtol=1e-3)
    log_norm, *rest = built_in.parameters.values()
    np.testing.assert_allclose(list(own.parameters.values()), [np.exp(log_norm), *rest], rtol=1e-3)
    assert not own.flags


def turning_on(m, end, power, middle, spread):
    return three_parameters(m, 1, end, -power) * erf_turn_on(m, middle, spread)


@pytest.mark.parametrize(
    ("function", "shape", "truth"),
    [
        (turning_on, "dijet, erf turn-on", {"end": 12, "power": 4.5, "middle": 620, "spread": 110}),
        ("m^-n/(1+exp((at-m)/w))", "power law, logistic turn-on", {"n": 4, "at": 380, "w": 25}),
        ("(m-low)^k*exp(-m/t)", "gamma hump", {"low": 40, "k": 2.5, "t": 45}),
    ],
)
def test_true_parameters_are_found_without_starts(function, shape, truth):
    found = bs.Function(function).fit(SHAPES[shape].spectrum(1e9)).parameters
    assert {name: found[name] for name in truth} == pytest.approx(truth, rel=1e-3)


def test_a_polynomial_in_large_masses_needs_no_start():
    own, built_in = bs.Function("exp(a*m + b*m^2 + c*m^3)"), bs.ExpPolynomial(3)
    assert own.fit(DIJET).chi2 == pytest.approx(built_in.fit(DIJET).chi2, rel=1e-3)


def test_a_start_that_leads_nowhere_is_left():
    start = {"a": 1, "b": 1e-3, "c": 1, "d": 1e-3}
    fit = bs.Function("a*exp(-m/b) + c*exp(-m/d)", start).fit(TWO_SLOPES)
    assert sorted([fit.parameters["b"], fit.parameters["d"]]) == pytest.approx([40, 150], rel=1e-3)


def test_the_numbers_of_symbolic_regression_are_fitted():
    fit = bs.Function("exp(-0.02*x0) + 2e-2*exp(-x0/140.)").fit(TWO_SLOPES)
    assert list(fit.parameters.values())[1:] == pytest.approx([1 / 40, 0.01, 150], rel=1e-3)


def test_a_function_without_parameters_is_only_scaled():
    fit = bs.Function(lambda m: m**-5 * (1 - m / 13000) ** 10).fit(DIJET)
    assert fit.expected.sum() == pytest.approx(DIJET.values().sum())
    assert fit.effective_dof == pytest.approx(1)


def test_a_bound_is_flagged_and_holds_in_toys():
    tuned = bs.Function(three_parameters, bounds={"end": (0, 8)}).prepare(DIJET)
    assert tuned.fits[0].flags == ("end ended on its bound, 8",)
    assert tuned.likelihood().basis.rank == 2


def test_toys_agree_with_full_fits():
    model = bs.Function("exp(-m/a) + b*exp(-m/c)", {"a": 50, "b": 0.02, "c": 200})
    toys = [sample(TWO_SLOPES, seed) for seed in range(10)]
    full = np.array([model.fit(toy).expected for toy in toys])
    quick = model.prepare(TWO_SLOPES).refit(np.array([toy.values() for toy in toys]))
    assert np.max(np.abs(quick - full) / np.sqrt(full)) < 0.02


def test_a_peak_that_the_function_describes_stays_in_the_background():
    truth = SHAPES["exponential"].spectrum(1e5)
    data = sample(truth, 0, 1000 * np.exp(-((truth.centres - 125) ** 2) / 8))
    start = {"t": 30, "h": 0.01}
    assert not bs.Function("exp(-m/t) + h*exp(-(m-125)^2/8)", start).prepare(data).peaks
    assert len(bs.Function("exp(-m/t)", {"t": 30}).prepare(data).peaks) == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["open(m)"], "not among the functions"),
        (["m.real * a"], "m.real"),
        (["[a for a in m]"], "not allowed"),
        (["a * exp(-m"], "expression"),
        (["exp(-0.02 * mjj)"], "call the mass m"),
        (["a * m", {"b": 1}], r"parameters \(a\)"),
        (["a * m", {"a": "one"}], "must be a number"),
        (["a * m", {"a": 3}, {"a": (0, 1)}], "a needs"),
        (["-exp(-m / a)"], "nowhere negative"),
        ([lambda m, *p: m], "name its arguments"),
        ([lambda m, a: m[:3]], "one value for each mass"),
        ([5], "text or a callable"),
    ],
)
def test_bad_input_names_its_cause(arguments, cause):
    with pytest.raises(bs.InputError, match=cause):
        bs.Function(*arguments).fit(DIJET)
