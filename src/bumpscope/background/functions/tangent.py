"""A function's tangent in the logarithm, as a basis."""

import numpy as np

from bumpscope.arrays import FloatArray, principal_axes
from bumpscope.background.functions.domain import Domain
from bumpscope.likelihood.basis import LOG_NOTHING, Basis

# No error moves a bin by more than this many e-folds, beyond which a tangent means nothing.
_FARTHEST = 3.0


def tangent_basis(domain: Domain, expected: FloatArray, slopes: FloatArray) -> Basis:
    """`slopes` are of ln(`expected`), by parameters with unit errors. Both cover the live bins."""
    turned = slopes @ principal_axes(slopes)[1].T
    precision = np.maximum((np.abs(turned).max(axis=0) / _FARTHEST) ** 2 - 1, 0)
    offset = np.full(len(domain.live), LOG_NOTHING)
    functions = np.zeros((len(offset), len(precision)))
    offset[domain.live], functions[domain.live] = np.log(expected), turned
    return Basis(offset, functions, precision)


def whitened(columns: FloatArray, scale: FloatArray, redundant: float = 1e-13) -> FloatArray:
    """The same span, orthonormal once each bin is multiplied by `scale`.

    Combinations weaker than `redundant` times the strongest are dropped.
    """
    columns = columns / (np.linalg.norm(columns * scale[:, None], axis=0) + 1e-100)
    strengths, axes = principal_axes(columns * scale[:, None])
    kept = strengths > redundant * strengths[0]
    return columns @ (axes[kept].T / strengths[kept])
