"""Maximising the marginal likelihood of a Gaussian process on a few nodes, toy by toy.

The parameters are (ln c, ln ℓ) for c × RBF(ℓ). Four more, (ln A, ln l, m, ln t), add the signal
kernel A × RBF(l) × exp(-[(x - m)² + (x' - m)²] / 2t²).
"""

import math

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.compiled import kernel

_MAX_STEPS = 200
_MAX_HALVINGS = 12
# No parameter moves by more than this in one step.
_LONGEST_STEP = 2.0
# The log evidence still to be gained at which a climb stops, and below which rounding may stop it.
_TOLERANCE, _ROUGH_TOLERANCE = 1e-6, 1e-2


@kernel
def invert(matrix: FloatArray, root: FloatArray) -> float:
    """Replace `matrix` by its inverse, and give half its log determinant, or inf if it has none.

    `root` becomes the inverse of its Cholesky factor. With NumPy's linear algebra in its place, a
    toy takes 1.6 to 2 times as long, and compiling four times.
    """
    size, half_log = len(matrix), 0.0
    for i in range(size):
        for j in range(i + 1):
            left = matrix[i, j]
            for k in range(j):
                left -= matrix[i, k] * matrix[j, k]
            if j < i:
                matrix[i, j] = left * matrix[j, j]
            elif left > 0:
                matrix[i, i] = 1 / math.sqrt(left)
                half_log += math.log(left) / 2
            else:
                return np.inf
    for i in range(size):
        for j in range(size):
            root[i, j] = 1.0 if i == j else 0.0
        for k in range(i):
            factor = matrix[i, k]
            for j in range(k + 1):
                root[i, j] -= factor * root[k, j]
        for j in range(i + 1):
            root[i, j] *= matrix[i, i]
    for i in range(size):
        for j in range(i + 1):
            total = 0.0
            for k in range(i, size):
                total += root[k, i] * root[k, j]
            matrix[i, j] = matrix[j, i] = total
    return half_log


@kernel
def compress(
    spread: FloatArray, precisions: FloatArray, targets: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """The least-squares values at the nodes, and their covariance. `spread` is (nodes, bins)."""
    size, bins = spread.shape
    noise, projected, weighted = np.empty((size, size)), np.empty(size), np.empty(bins)
    for i in range(size):
        total = 0.0
        for b in range(bins):
            weighted[b] = spread[i, b] * precisions[b]
            total += weighted[b] * targets[b]
        projected[i] = total
        for j in range(i + 1):
            total = 0.0
            for b in range(bins):
                total += weighted[b] * spread[j, b]
            noise[i, j] = total
    invert(noise, np.empty((size, size)))
    return _times(noise, projected), noise


@kernel
def _times(matrix: FloatArray, vector: FloatArray) -> FloatArray:
    product = np.empty(len(matrix))
    for i in range(len(matrix)):
        total = 0.0
        for j in range(len(vector)):
            total += matrix[i, j] * vector[j]
        product[i] = total
    return product


@kernel
def _cost(
    point: FloatArray,
    nodes: FloatArray,
    data: FloatArray,
    noise: FloatArray,
    work: FloatArray,
    found: FloatArray,
) -> float:
    """Minus the log evidence. `found` gets its gradient, then the weights K⁻¹ × data.

    `work` is left with the kernel's derivative by each parameter, a scratch matrix, and K⁻¹.
    """
    size, count = len(nodes), len(point)
    root, inverse = work[count], work[count + 1]
    amplitude, rate = math.exp(point[0]), math.exp(-2 * point[1])
    for i in range(size):
        for j in range(i + 1):
            apart = (nodes[i] - nodes[j]) ** 2 * rate
            work[0, i, j] = work[0, j, i] = value = amplitude * math.exp(-apart / 2)
            work[1, i, j] = work[1, j, i] = value * apart
            inverse[i, j] = noise[i, j] + value
    if count > 2:
        rate, width = math.exp(-2 * point[3]), math.exp(point[5])
        for i in range(size):
            for j in range(i + 1):
                apart = (nodes[i] - nodes[j]) ** 2 * rate
                first, second = (nodes[i] - point[4]) / width, (nodes[j] - point[4]) / width
                exponent = (apart + first**2 + second**2) / 2
                value = math.exp(point[2] - exponent) if exponent < 60 else 0.0
                work[2, i, j] = work[2, j, i] = value
                work[3, i, j] = work[3, j, i] = value * apart
                work[4, i, j] = work[4, j, i] = value * (first + second) / width
                work[5, i, j] = work[5, j, i] = value * (first**2 + second**2)
                inverse[i, j] += value
    cost = invert(inverse, root)
    if cost == np.inf:
        return cost
    # Going through the triangular factor keeps digits that the inverse has lost.
    found[:] = 0
    for i in range(size):
        whitened = 0.0
        for j in range(i + 1):
            whitened += root[i, j] * data[j]
        cost += whitened**2 / 2
        for j in range(i + 1):
            found[count + j] += root[i, j] * whitened
    for k in range(count):
        total = 0.0
        for i in range(size):
            for j in range(size):
                total += (inverse[i, j] - found[count + i] * found[count + j]) * work[k, i, j]
        found[k] = total / 2
    return cost


@kernel
def _information(work: FloatArray, low: FloatArray, high: FloatArray) -> FloatArray:
    """Fisher's, ½ tr(K⁻¹ ∂K K⁻¹ ∂K), with a floor that keeps a step inside the bounds' scale."""
    count, size = len(low), work.shape[1]
    products, information = np.empty((count, size, size)), np.empty((count, count))
    for p in range(count):
        for i in range(size):
            for j in range(size):
                total = 0.0
                for k in range(size):
                    total += work[count + 1, i, k] * work[p, j, k]
                products[p, i, j] = total
        for q in range(p + 1):
            total = 0.0
            for i in range(size):
                for j in range(size):
                    total += products[p, i, j] * products[q, j, i]
            information[p, q] = information[q, p] = total / 2
        information[p, p] += 0.01 + 0.1 / ((high[p] - low[p]) ** 2 + 1e-12)
    return information


@kernel
def _climb(
    point: FloatArray,
    low: FloatArray,
    high: FloatArray,
    nodes: FloatArray,
    data: FloatArray,
    noise: FloatArray,
) -> tuple[float, FloatArray, bool]:
    """Projected BFGS from `point`, which it moves. Gives the cost, weights and convergence."""
    count, size = len(point), len(nodes)
    work, trial = np.empty((count + 2, size, size)), np.empty(count)
    found, tried = np.zeros(count + size), np.zeros(count + size)
    cost = _cost(point, nodes, data, noise, work, found)
    if cost == np.inf:
        return cost, found[count:], False
    curvature, gain = _information(work, low, high), np.inf
    reduced, root, pull = np.empty((count, count)), np.empty((count, count)), np.empty(count)
    for _ in range(_MAX_STEPS):
        for p in range(count):
            pinned = point[p] <= low[p] if found[p] > 0 else point[p] >= high[p]
            pull[p] = 0.0 if pinned else -found[p]
            for q in range(p + 1):
                reduced[p, q] = curvature[p, q] if p == q or pull[p] * pull[q] != 0 else 0.0
        if invert(reduced, root) == np.inf:
            break
        step, gain, scale = _times(reduced, pull), 0.0, 1.0
        for p in range(count):
            gain += step[p] * pull[p] / 2
            scale = min(scale, _LONGEST_STEP / abs(step[p]))
        if gain < _TOLERANCE:
            break
        lower = np.inf
        for _ in range(_MAX_HALVINGS):
            for p in range(count):
                trial[p] = min(max(point[p] + scale * step[p], low[p]), high[p])
            lower = _cost(trial, nodes, data, noise, work, tried)
            if lower < cost:
                break
            scale /= 3
        if not lower < cost:
            break
        for p in range(count):
            step[p], pull[p], point[p] = trial[p] - point[p], tried[p] - found[p], trial[p]
        _update(curvature, step, pull)
        cost, found, tried = lower, tried, found
    return cost, found[count:], gain < _ROUGH_TOLERANCE


@kernel
def _update(curvature: FloatArray, step: FloatArray, change: FloatArray) -> None:
    """BFGS with Powell's damping, which keeps the curvature positive."""
    foreseen, planned, seen = _times(curvature, step), 0.0, 0.0
    for p in range(len(step)):
        planned += step[p] * foreseen[p]
        seen += step[p] * change[p]
    share = 1.0 if seen > planned / 5 else 0.8 * planned / (planned - seen)
    seen = share * seen + (1 - share) * planned
    for p in range(len(step)):
        change[p] = share * change[p] + (1 - share) * foreseen[p]
        for q in range(p + 1):
            curvature[p, q] += change[p] * change[q] / seen - foreseen[p] * foreseen[q] / planned
            curvature[q, p] = curvature[p, q]


@kernel
def maximise(
    nodes: FloatArray,
    spread: FloatArray,
    precisions: FloatArray,
    targets: FloatArray,
    starts: FloatArray,
    tried: BoolArray,
    low: FloatArray,
    high: FloatArray,
) -> tuple[FloatArray, FloatArray, FloatArray, BoolArray]:
    """The best climb from each toy's `starts` (toys, starts, parameters) that are `tried`.

    Gives the parameters, the weights K⁻¹ × data, the posterior mean at the nodes, and convergence.
    """
    toys, count, size = len(targets), len(low), len(nodes)
    points, weights = np.zeros((toys, count)), np.zeros((toys, size))
    means, converged = np.zeros((toys, size)), np.zeros(toys, np.bool_)
    for toy in range(toys):
        data, noise = compress(spread, precisions[toy], targets[toy])
        best = np.inf
        for start in range(starts.shape[1]):
            if not tried[toy, start]:
                continue
            point = starts[toy, start].copy()
            cost, found, ended = _climb(point, low, high, nodes, data, noise)
            if cost <= best:
                best, converged[toy], misfit = cost, ended, _times(noise, found)
                for p in range(count):
                    points[toy, p] = point[p]
                for i in range(size):
                    weights[toy, i], means[toy, i] = found[i], data[i] - misfit[i]
    return points, weights, means, converged
