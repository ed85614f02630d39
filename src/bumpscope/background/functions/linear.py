"""Fitting expected events that are linear in their parameters, and must stay above 0."""

import numpy as np

from bumpscope.arrays import FloatArray, principal_axes
from bumpscope.background.functions.domain import Curve, Domain
from bumpscope.background.functions.tangent import tangent_basis, whitened
from bumpscope.likelihood.basis import LOG_NOTHING, Basis
from bumpscope.likelihood.poisson import Likelihood

# Entries lent to each bin that has none, in turn: a barrier that keeps it off 0 on the way.
_BARRIERS = (0.3, 1e-2, 1e-4, 1e-6)
# A toy may carry a bin to 0 if it is fewer than this many of its errors away.
_SAFE_ERRORS = 4


def fit_linear(domain: Domain, columns: FloatArray, positive: FloatArray) -> Curve:
    """The maximum for events = `columns` (bins, rank) · p. `positive` is one such curve above 0.

    Near 0 the basis is the tangent in the logarithm, in which no fit can go negative.
    """
    live = domain.live
    entries, inverse_weights = domain.entries[live], domain.inverse_weights[live]
    positive = positive[live] * entries.sum() / (positive[live] @ inverse_weights)
    scale = inverse_weights / np.sqrt(entries + 1)
    functions = whitened(columns[live], scale)
    # Start from least squares, lifted until it is positive.
    expected = functions @ ((domain.values[live] * scale**2) @ functions)
    if (lowest := (expected / positive).min()) <= 0:
        expected += positive * (1e-9 - 2 * lowest)
        expected *= entries.sum() / (expected @ inverse_weights)
    earlier, share = expected, np.minimum(positive * inverse_weights.max(), 1)
    for barrier in _BARRIERS if (entries == 0).any() else (0,):
        lent = np.where(entries == 0, barrier * share, entries)
        # A bin that is left out leans on the barrier too, and otherwise stays where it is.
        weights = np.where(inverse_weights > 0, inverse_weights, lent / expected)
        about = Basis.linear(expected, functions)
        earlier, expected = expected, Likelihood.fitted(about, weights, lent / weights).background
    # Only a bin that rests on the barrier sinks with it.
    touching = (entries == 0) & (expected < earlier / 3)

    scale = np.sqrt(inverse_weights / expected)
    functions = whitened(functions @ _keeping_still(functions[touching]), scale)
    basis = _basis(domain, expected, functions, touching.any())
    masses = domain.masses[live][touching].mean(axis=1)
    flags = [f"the function ended on its bound, 0, near {mass:.5g}" for mass in masses[:1]]
    return Curve(
        Likelihood.fitted(basis, domain.inverse_weights, domain.values), flags=tuple(flags)
    )


def _basis(domain: Domain, expected: FloatArray, functions: FloatArray, touches: bool) -> Basis:
    """Centred on `expected`. That and the whitened `functions` cover the live bins."""
    slopes = functions / expected[:, None]
    if touches or np.linalg.norm(slopes, axis=1).max() > 1 / _SAFE_ERRORS:
        return tangent_basis(domain, expected, slopes)
    offset = np.full(len(domain.live), np.exp(LOG_NOTHING))
    everywhere = np.zeros((len(offset), functions.shape[1]))
    offset[domain.live], everywhere[domain.live] = expected, functions
    return Basis.linear(offset, everywhere)


def _keeping_still(rows: FloatArray) -> FloatArray:
    """The combinations of the parameters that leave these bins where they are."""
    if not len(rows):
        return np.eye(rows.shape[1])
    unit = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    strengths, axes = principal_axes(unit)
    return axes[min(np.count_nonzero(strengths > 1e-6), len(axes) - 1) :].T
