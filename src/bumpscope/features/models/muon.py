"""One step of the optimiser, on NumPy or JAX arrays.

Muon orthogonalises each matrix's update, and needs far fewer steps than Adam on tables. Vectors
follow Adam. Both use Nesterov's momentum.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

_NEWTON_SCHULZ, _ITERATIONS = (3.4445, -4.7750, 2.0315), 3
_ADAM_MOMENTUM, _ADAM_MEMORY = 0.9, 0.999
_TINY = 1e-8


class Moments(NamedTuple):
    """The running means of each array's gradient and of its square.

    `faded` is the weight that their start at 0 still has, in Muon's mean and in Adam's two.
    """

    faded: tuple[Any, Any, Any]
    means: Sequence[Any]
    squares: Sequence[Any]


class Rules(NamedTuple):
    """Times the learning rate, `decay` shrinks every matrix and `lasso` the first towards zeros."""

    momentum: float
    decay: float
    lasso: float


def at_rest(arrays: Sequence[Any]) -> Moments:
    zeros = [np.zeros(array.shape, np.float32) for array in arrays]
    return Moments((np.float32(1),) * 3, zeros, zeros)


def step(
    arrays: Sequence[Any], gradients: Sequence[Any], moments: Moments, rate: Any, rules: Rules
) -> tuple[list[Any], Moments]:
    """An array may be a stack of matrices."""
    of_matrix, of_vector, of_square = moments.faded
    faded = of_matrix * rules.momentum, of_vector * _ADAM_MOMENTUM, of_square * _ADAM_MEMORY
    moved, means, squares = [], [], []
    for array, gradient, mean, square in zip(arrays, gradients, *moments[1:], strict=True):
        kept, start = (rules.momentum, faded[0]) if array.ndim > 1 else (_ADAM_MOMENTUM, faded[1])
        mean = kept * mean + (1 - kept) * gradient
        ahead = kept / (1 - kept * start) * mean + (1 - kept) / (1 - start) * gradient
        if array.ndim > 1:
            rows, columns = array.shape[-2:]
            update = max(1, columns / rows) ** 0.5 * _orthogonalised(ahead) + rules.decay * array
        else:
            square = _ADAM_MEMORY * square + (1 - _ADAM_MEMORY) * gradient**2
            update = ahead / (array.__array_namespace__().sqrt(square / (1 - faded[2])) + _TINY)
        moved.append(array - rate * update)
        means.append(mean)
        squares.append(square)
    # Muon would move the weights of an input that is noise as far as any others.
    moved[0] = moved[0] - moved[0].clip(-rate * rules.lasso, rate * rules.lasso)
    return moved, Moments(faded, means, squares)


def _orthogonalised(matrix: Any) -> Any:
    """With its singular values brought near to 1."""
    if matrix.shape[-2] > matrix.shape[-1]:
        return _orthogonalised(matrix.mT).mT
    linear, cubic, quintic = _NEWTON_SCHULZ
    size = matrix.__array_namespace__().sqrt((matrix**2).sum(axis=(-2, -1), keepdims=True))
    matrix = matrix * (1 / (size + _TINY))
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.mT
        matrix = linear * matrix + (cubic * gram + quintic * (gram @ gram)) @ matrix
    return matrix
