"""The one Poisson fit, with bounds and with singular curvatures."""

import numpy as np
import pytest
from scipy import optimize

import bumpscope as bs
from bumpscope.likelihood.basis import Basis
from bumpscope.likelihood.poisson import Likelihood, solve


def test_bounded_and_held_yields_agree_with_scipy():
    edges, x = np.linspace(100, 160, 61), np.linspace(-1, 1, 60)
    shapes = np.array([bs.Gaussian(mass, 0.02).in_bins(edges) for mass in (120, 123, 140)])
    basis = Basis(np.full(60, 5.0), np.column_stack([x**0, x]), np.zeros(2))
    truth = basis.expected(np.array([0, -1.0]))
    values = np.random.default_rng(0).poisson(truth + np.array([400, -100, 200]) @ shapes)
    found = Likelihood.fitted(basis, np.ones(60), truth).maximise(
        values[None],
        shapes[None],
        yields=np.array([[10, 10, 50.0]]),
        bounds=(0, 1000),
        held=np.array([False, False, True]),
    )

    def nll(p):
        means = basis.expected(p[:2]) + 100 * p[2:] @ shapes
        return np.sum(means - values + values * np.log(values / means))

    bounds = [(None, None)] * 2 + [(0, 10), (0, 10), (0.5, 0.5)]
    theirs = optimize.minimize(nll, [0, -1, 1, 1, 0.5], bounds=bounds, tol=1e-12)
    assert found.converged[0]
    assert found.yields[0, 1:].tolist() == [0, 50]
    assert found.yields[0] == pytest.approx(100 * theirs.x[2:], abs=0.05)
    assert found.nll[0] == pytest.approx(theirs.fun, abs=1e-6)


@pytest.mark.parametrize("rounding", [0, 1e-14, 2e-14])
def test_a_singular_curvature_gives_huge_errors_and_spares_the_other_parameters(rounding):
    curvature = 1e12 * np.array([[1, 1 + rounding, 0], [1 + rounding, 1, 0], [0, 0, 4]])
    variances = 1e12 * np.diag(solve(curvature, np.eye(3)))
    assert variances[:2].min() > 1e12
    assert variances[2] == pytest.approx(0.25)
