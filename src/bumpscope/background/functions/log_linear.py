"""Fitting a density whose logarithm is linear in its parameters, integrated over each bin."""

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.functions.domain import Domain
from bumpscope.likelihood.basis import LOG_NOTHING, Basis
from bumpscope.likelihood.poisson import Likelihood

_MAX_PASSES = 8
# The χ² between the integrals and their expansion that may be left.
_SLIP = 1e-4
# A few events cannot fix many parameters. This prior is too wide to matter anywhere else.
_PRECISION = 1e-9


def fit_log_linear(domain: Domain, columns: FloatArray) -> tuple[Likelihood, FloatArray]:
    """The maximum for ln(density) = `columns` (bins, points, rank) · p.

    With it come p and then its slope by each of the likelihood's coefficients, (rank, 1 + rank).
    """
    used, widths = domain.used, np.diff(domain.edges)
    # Least squares on the logarithm gives a start, and axes on which the curvature is near 1.
    roots = np.sqrt(domain.entries[used] + 0.5)
    rough = np.log(roots**2 / (domain.inverse_weights * widths)[used])
    axes, triangle = np.linalg.qr(columns[used].mean(axis=1) * roots[:, None])
    whitening = np.linalg.inv(triangle)
    whitened = (columns.reshape(-1, len(triangle)) @ whitening).reshape(columns.shape)
    start = (rough * roots) @ axes
    moved, centre = np.zeros(len(start)), whitened @ start
    for _ in range(_MAX_PASSES):
        offset, shares = domain.quadrature.tangent(centre + whitened @ moved)
        offset = np.where(domain.live, offset + np.vecdot(shares, centre), LOG_NOTHING)
        functions = ((shares * domain.live[:, None])[:, None] @ whitened)[:, 0]
        basis = Basis(offset, functions, np.full(len(start), _PRECISION))
        likelihood = Likelihood.fitted(basis, domain.inverse_weights, domain.values)
        moved = likelihood.coefficients
        exact = integrals(domain, centre + whitened @ moved)
        if (exact - likelihood.background) ** 2 @ (domain.inverse_weights / exact) < _SLIP:
            break
    return likelihood, np.column_stack([whitening @ (start + moved), whitening])


def integrals(domain: Domain, log_density: FloatArray) -> FloatArray:
    """Events in each bin, from the density at the quadrature's points."""
    terms = np.clip(log_density + domain.quadrature.log_weights, LOG_NOTHING, -LOG_NOTHING)
    return np.exp(terms, out=terms) @ np.ones(terms.shape[1])
