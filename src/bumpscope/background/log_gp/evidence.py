"""Maximising the marginal likelihood of a Gaussian process on a few nodes, toy by toy.

The parameters are (ln c, ln ℓ) for c × RBF(ℓ). Four more, (ln A, ln l, m, ln t), add the signal
kernel A × RBF(l) × exp(-[(x - m)² + (x' - m)²] / 2t²).

The data are whitened in a basis of polynomials of rising degree. There the RBF's variances fall
steeply along the diagonal, and Cholesky's decomposition keeps its digits however large c is.
"""

import math
from typing import NamedTuple

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.background.log_gp.rbf import series_factor
from bumpscope.cholesky import ZERO, dot, inverted, solution, substitute
from bumpscope.compiled import kernel, subroutine

_MAX_STEPS = 400
_MAX_HALVINGS = 12
# No parameter moves by more than this in one step.
_LONGEST_STEP = 2.0
# The log evidence still to be gained at which a climb stops, and below which rounding may stop it.
_TOLERANCE, _ROUGH_TOLERANCE = 1e-6, 1e-2


class Nodes(NamedTuple):
    """A smooth curve is `axes` @ (its values at the nodes) @ `functions`, which are (nodes, bins).

    `offsets` are the nodes' ln m from the middle of the range. The RBF's series has `terms` there.
    """

    offsets: FloatArray
    axes: FloatArray
    functions: FloatArray
    terms: int


@kernel
def whitened(functions: FloatArray, precisions: FloatArray, targets: FloatArray) -> FloatArray:
    """L, with L Lᵀ the precision of the functions' coefficients, and then Lᵀ × their best ones."""
    size = len(functions)
    weighted, root = functions * precisions, np.zeros((size + 1, size))
    products, ridge = weighted @ functions.T, 1e-15 * precisions.sum()
    for i in range(size):
        for j in range(i + 1):
            root[i, j] = products[i, j]
        # The bins that are left out may be all that fixes a function.
        root[i, i] += ridge
        root[size, i] = dot(weighted[i], targets)
    solution(root)
    return root


@subroutine
def _slopes(point: FloatArray, nodes: Nodes, whiten: FloatArray) -> FloatArray:
    """The whitened kernel's derivative by each parameter. That by an amplitude is its own part."""
    x, size = nodes.offsets, len(whiten)
    factor, rate = series_factor(x, point[0], point[1], nodes.terms), math.exp(-2 * point[1])
    smooth, slopes = factor @ whiten.T, np.empty((len(point), size, size))
    for power in range(len(factor)):
        for i in range(size):
            factor[power, i] *= x[i] ** 2 * rate - power
    across = smooth.T @ (factor @ whiten.T)
    np.dot(smooth.T, smooth, slopes[0])
    np.add(across, across.T, slopes[1])
    if len(point) > 2:
        rate, width = math.exp(-2 * point[3]), math.exp(point[5])
        for i, j in np.ndindex(size, size):
            first, second = (x[i] - point[4]) / width, (x[j] - point[4]) / width
            apart, far = (x[i] - x[j]) ** 2 * rate, first**2 + second**2
            value = math.exp(point[2] - (apart + far) / 2) if apart + far < 120 else 0.0
            slopes[2, i, j], slopes[3, i, j] = value, value * apart
            slopes[4, i, j], slopes[5, i, j] = value * (first + second) / width, value * far
        for p in range(2, len(point)):
            np.dot(whiten @ slopes[p], whiten.T, slopes[p])
    return slopes


@subroutine
def _cost(slopes: FloatArray, data: FloatArray) -> tuple[float, FloatArray, FloatArray, FloatArray]:
    """Minus the log evidence, its gradient, the residuals K⁻¹ × data, and K⁻¹."""
    count, size = len(slopes), len(data)
    root, cost, gradient = np.empty((size + 1, size)), 0.0, np.zeros(count)
    for i in range(size):
        for j in range(i + 1):
            root[i, j] = (i == j) + slopes[0, i, j] + (slopes[2, i, j] if count > 2 else 0.0)
        root[size, i] = data[i]
    residuals, half = solution(root), inverted(root, ZERO)
    inverse = half @ half.T
    for i in range(size):
        cost += math.log(root[i, i]) + root[size, i] ** 2 / 2
        for p in range(count):
            fitted = residuals[i] * dot(slopes[p, i], residuals)
            gradient[p] += (dot(slopes[p, i], inverse[i]) - fitted) / 2
    return cost, gradient, residuals, inverse


@subroutine
def _climb(
    point: FloatArray, bounds: FloatArray, nodes: Nodes, whiten: FloatArray, data: FloatArray
) -> tuple[float, FloatArray, FloatArray, FloatArray, bool]:
    """Projected BFGS. Gives the cost, the point, the residuals, the slopes and convergence."""
    count, gain, failures, slopes = len(point), np.inf, 0, _slopes(point, nodes, whiten)
    cost, gradient, residuals, inverse = _cost(slopes, data)
    # Fisher's information, with a floor that keeps a step inside the bounds' scale.
    curvature = np.empty((count, count))
    for p in range(count):
        weighted = (inverse @ slopes[p] @ inverse).ravel()
        for q in range(count):
            curvature[p, q] = dot(weighted, slopes[q].ravel()) / 2
        curvature[p, p] += 0.01 + 0.1 / ((bounds[1, p] - bounds[0, p]) ** 2 + 1e-12)
    for _ in range(_MAX_STEPS):
        step = _newton_step(curvature, gradient, point, bounds)
        gain = -dot(step, gradient) / 2
        if not gain > _TOLERANCE or failures == _MAX_HALVINGS:
            break
        scale, trial = 3.0**-failures, point.copy()
        for p in range(count):
            scale = min(scale, 3.0**-failures * _LONGEST_STEP / abs(step[p]))
        for p in range(count):
            trial[p] = min(max(point[p] + scale * step[p], bounds[0, p]), bounds[1, p])
        moved = _slopes(trial, nodes, whiten)
        lower, steeper, left, _ = _cost(moved, data)
        failures = 0 if lower < cost else failures + 1
        if not failures:
            _update(curvature, trial - point, steeper - gradient)
            point, slopes, cost, gradient, residuals = trial, moved, lower, steeper, left
    return cost, point, residuals, slopes, gain < _ROUGH_TOLERANCE


@subroutine
def _newton_step(
    curvature: FloatArray, gradient: FloatArray, point: FloatArray, bounds: FloatArray
) -> FloatArray:
    """A parameter that is pressed against a bound stays there."""
    system = np.empty((len(point) + 1, len(point)))
    for p in range(len(point)):
        pinned = point[p] <= bounds[0, p] if gradient[p] > 0 else point[p] >= bounds[1, p]
        system[-1, p] = 0.0 if pinned else -gradient[p]
        for q in range(p + 1):
            system[p, q] = curvature[p, q] if p == q or (system[-1, p] and system[-1, q]) else 0.0
    return solution(system)


@subroutine
def _update(curvature: FloatArray, step: FloatArray, change: FloatArray) -> None:
    """BFGS with Powell's damping, which keeps the curvature positive."""
    foreseen = curvature @ step
    planned, seen = dot(step, foreseen), dot(step, change)
    share = 1.0 if seen > planned / 5 else 0.8 * planned / (planned - seen)
    change, seen = share * change + (1 - share) * foreseen, share * seen + (1 - share) * planned
    for p, q in np.ndindex(len(step), len(step)):
        curvature[p, q] += change[p] * change[q] / seen - foreseen[p] * foreseen[q] / planned


@kernel
def maximise(
    nodes: Nodes,
    precisions: FloatArray,
    targets: FloatArray,
    starts: FloatArray,
    tried: BoolArray,
    bounds: FloatArray,
) -> tuple[FloatArray, FloatArray, BoolArray]:
    """The best climb from each toy's `starts` (toys, starts, parameters) that are `tried`.

    Gives the parameters, the coefficients (2, toys, nodes) of the posterior mean and of the signal
    kernel's part of it, and convergence.
    """
    toys, count, size = len(targets), bounds.shape[1], len(nodes.offsets)
    points, means = np.zeros((toys, count)), np.zeros((2, toys, size))
    converged = np.zeros(toys, np.bool_)
    for toy in range(toys):
        root, best = whitened(nodes.functions, precisions[toy], targets[toy]), np.inf
        whiten, data = root[:size].T @ nodes.axes, root[size].copy()
        for start in np.flatnonzero(tried[toy]):
            cost, point, left, slopes, ended = _climb(
                starts[toy, start], bounds, nodes, whiten, data
            )
            if cost <= best:
                best, converged[toy] = cost, ended
                for p in range(count):
                    points[toy, p] = point[p]
                for part in range(1 + (count > 2)):
                    for i in range(size):
                        root[size, i] = dot(slopes[2, i], left) if part else data[i] - left[i]
                    substitute(root, np.zeros(size, np.int64), means[part, toy])
    return points, means, converged
