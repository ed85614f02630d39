"""The steps of the Poisson fit, compiled, one problem at a time.

A function of one channel or of one peak is 0 in most bins, and overlaps few others. Sums and
Cholesky's decomposition skip those zeros, so a fit's cost grows only as the channels and peaks do.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.cholesky import ZERO, decompose, filled, substitute
from bumpscope.compiled import kernel, subroutine
from bumpscope.likelihood.basis import LOG_NOTHING, Columns

MAX_STEPS = 200
# Products are summed over this many bins at a time, which stay in the cache.
_TILE = 256
# A fit that takes this long is creeping towards an empty bin's bound, and gains no digits.
# It stops at this share of its -ln L.
_CREEPING_STEPS, _CREEPING_TOLERANCE = 15, 1e-6


class Method(NamedTuple):
    """The first `scoring` steps take Fisher's information, and later ones the Hessian.

    Bins whose weight is within a relative `slack` of the `typical` one keep that.
    `information` is the curvature of θ with the typical weights.
    """

    typical: FloatArray
    information: FloatArray
    slack: float
    scoring: int
    tolerance: float
    is_curved: bool


class Problems(NamedTuple):
    """As in `Likelihood.maximise`. `bends` are the second derivatives of a curved signal.

    `spans` and `firsts` are from `Columns.spans_with`. `bounds` is (problems, 2, signals). The last
    three have a row for each problem that is advanced. Any array may have one row for all.
    """

    inverse_weights: FloatArray
    precision: FloatArray
    spans: IntArray
    firsts: IntArray
    values: FloatArray
    centres: FloatArray
    bounds: FloatArray
    signals: FloatArray
    bends: FloatArray
    fixed: FloatArray


@kernel
def advance(
    basis: Columns, given: Problems, method: Method, fits: tuple[Any, ...], rows: IntArray, at: int
) -> None:
    """Try each pending step. Where it lowers -ln L, plan the next; elsewhere halve it.

    `fits` are each problem's point, step, -ln L, the step's expected gain in ln L, and whether it
    has converged. These `rows` go on from step number `at`: for one step if the signal is curved.
    """
    points, steps, nlls, gains, converged = fits
    inverse, spans, firsts = given.inverse_weights, given.spans, given.firsts
    rank, size, bins = len(basis.functions), len(given.precision), len(inverse)
    # The rows of `slopes` are db/dθ over the functions, 1, and d(ln L)/dμ.
    slopes, expected, weights = np.ones((3, bins)), np.empty((2, bins)), np.empty((3, bins))
    trial, gradient, matrix = np.empty(size), np.empty(size), np.empty((size + 1, size))
    is_typical = False
    for number in range(len(rows)):
        row, signals = rows[number], given.signals[number % len(given.signals)]
        values = given.values[row % len(given.values)]
        centres = given.centres[row % len(given.centres)]
        bounds = given.bounds[row % len(given.bounds)]
        fixed = given.fixed[number % len(given.fixed)]
        bends = given.bends[number % len(given.bends)]
        rounding = 2e-15 * _sum(values, inverse, slopes[1], ZERO, bins) + 1e-12
        for taken in range(at, at + 1 if method.is_curved else MAX_STEPS):
            for k in range(size):
                trial[k] = points[row, k] + steps[row, k]
                if k >= rank:
                    trial[k] = min(max(trial[k], bounds[0, k - rank]), bounds[1, k - rank])
            _expect(basis, signals, spans, trial, fixed, method.is_curved, expected, slopes[0])
            nll = _deviance(values, expected[1], inverse, slopes[2])
            for k in range(size):
                moved = trial[k] - centres[k]
                own, slope = (basis.functions[k], 0) if k < rank else (signals[k - rank], 1)
                gradient[k] = _sum(own, slopes[slope], slopes[2], spans[k, 0], spans[k, 1])
                gradient[k] -= moved * given.precision[k]
                nll += moved**2 * given.precision[k] / 2
            if nll <= nlls[row] + rounding:
                is_newton, is_bent = taken >= method.scoring, len(bends) > 0
                while True:  # Fisher's information stands in for a Hessian that is not positive.
                    _weigh(basis, inverse, expected, slopes, is_newton, weights)
                    is_alike = _spare(method.typical, slopes[0], method.slack, weights)
                    first, is_typical = rank if is_typical and is_alike else 0, is_alike
                    for k in range(first, size + 1):
                        for other in range(firsts[k], min(k + 1, size)):
                            known = method.information[k, other] if k < rank else 0.0
                            matrix[k, other] = gradient[other] if k == size else known
                    add_products(basis.functions, signals, spans, weights, matrix)
                    for k in range(first, size):
                        matrix[k, k] += given.precision[k]
                    for k in range(size - rank):
                        bend = _sum(bends[k], slopes[1], slopes[2], ZERO, bins) if is_bent else 0
                        # A parameter that is pushed against its bound stays there.
                        is_held = trial[rank + k] == bounds[1 if gradient[rank + k] > 0 else 0, k]
                        matrix[rank + k, rank + k] += 1e300 if is_held else -bend
                    if decompose(matrix, firsts, first) or not (is_newton or is_bent):
                        break
                    is_newton = is_bent = False
                substitute(matrix, firsts, steps[row])
                nlls[row], gains[row], share = nll, 0.0, 1.0
                for k in range(size):
                    points[row, k], step = trial[k], steps[row, k]
                    gains[row] += gradient[k] * step / 2
                    # The step ends at the first bound that it meets.
                    room = bounds[1 if step > 0 else 0, k - rank] - trial[k] if k >= rank else 0.0
                    if step and room:
                        share = min(share, 1.000001 * room / step)
            else:
                gains[row], share = gains[row] / 2, 0.5
            for k in range(size):
                steps[row, k] *= share
            is_creeping = method.is_curved and taken > _CREEPING_STEPS
            least = _CREEPING_TOLERANCE * (nlls[row] + 30) if is_creeping else method.tolerance
            converged[row] = gains[row] < least
            # From a start with a negative bin there is no step to take.
            if converged[row] or nlls[row] == math.inf:
                break


@kernel
def add_products(
    functions: FloatArray, signals: FloatArray, spans: IntArray, weights: FloatArray, to: FloatArray
) -> None:
    """Add Σ weights × the outer product of the functions and signals to the lower triangle.

    `weights` has a row for two functions, one for a function and a signal, and one for two signals.
    """
    rank, bins = functions.shape
    for tile in range(0, bins, _TILE):
        first, end = filled(weights[0], tile, min(tile + _TILE, bins))
        for k in range(rank if first < end else 0):
            low, high = max(first, spans[k, 0]), min(end, spans[k, 1])
            for other in range(spans[k, 2], k + 1 if low < high else 0):
                to[k, other] += _sum(functions[k], functions[other], weights[0], low, high)
    for k in range(len(signals)):
        first, end = filled(signals[k], ZERO, bins)
        for other in range(rank):
            low, high = max(first, spans[other, 0]), min(end, spans[other, 1])
            to[rank + k, other] += _sum(signals[k], functions[other], weights[1], low, high)
        for other in range(k + 1):
            to[rank + k, rank + other] += _sum(signals[k], signals[other], weights[2], first, end)


@kernel
def solve_each(matrix: FloatArray, firsts: IntArray, rights: FloatArray) -> None:
    """Replace each of `rights` by its solution. `matrix` has a spare last row."""
    size = matrix.shape[1]
    for number in range(len(rights)):
        for k in range(size):
            matrix[size, k] = rights[number, k]
        decompose(matrix, firsts, size if number else ZERO)
        substitute(matrix, firsts, rights[number])


@subroutine
def _expect(
    basis: Columns,
    signals: FloatArray,
    spans: IntArray,
    point: FloatArray,
    fixed: FloatArray,
    is_curved: bool,
    expected: FloatArray,
    slope: FloatArray,
) -> None:
    """Fill in the background and all events. Those of a curved signal are among the `fixed`."""
    rank, bins = basis.functions.shape
    for at in range(bins):
        expected[0, at], expected[1, at] = 0.0, fixed[at]
    for k in range(rank if is_curved else len(point)):
        own, total = (basis.functions[k], 0) if k < rank else (signals[k - rank], 1)
        factor = point[k]
        for at in range(np.uint64(spans[k, 0]), np.uint64(spans[k, 1])):
            expected[total, at] += factor * own[at]
    for at in range(bins):
        if basis.straight[at]:
            slope[at] = basis.straight[at]
            background = basis.offset[at] + slope[at] * expected[0, at]
        else:
            exponent = basis.offset[at] + expected[0, at]
            background = slope[at] = math.exp(min(max(exponent, LOG_NOTHING), -LOG_NOTHING))
        expected[0, at] = background
        expected[1, at] += background


@subroutine
def _deviance(
    values: FloatArray, expected: FloatArray, inverse: FloatArray, slopes: FloatArray
) -> float:
    """-ln L from the saturated model, and NaN if a bin is negative. Fills in d(ln L)/dμ.

    Near the mean it takes Loader's series, which is vectorised and loses no digits.
    """
    total = 0.0
    for at in range(len(values)):
        count, excess = values[at], values[at] - expected[at]
        slopes[at], v = excess / expected[at] * inverse[at], excess / (count + expected[at])
        s = v * v
        series = 1 / 3 + s * (1 / 5 + s * (1 / 7 + s * (1 / 9 + s * (1 / 11 + s / 13))))
        is_near = 10 * abs(excess) < count + expected[at]
        total += (excess + 2 * count * s * series) * v * inverse[at] if is_near else 0.0
    for at in range(len(values)):
        count, excess = values[at], values[at] - expected[at]
        if not expected[at] > 0:
            return math.nan
        if not 10 * abs(excess) < count + expected[at]:
            ratio = count / expected[at]
            total += ((count * math.log(ratio) if ratio > 0 else 0.0) - excess) * inverse[at]
    return total


@subroutine
def _weigh(
    basis: Columns,
    inverse: FloatArray,
    expected: FloatArray,
    slopes: FloatArray,
    is_newton: bool,
    weights: FloatArray,
) -> None:
    """The weights of two functions and of two signals in the curvature.

    Newton's method adds the terms that average to 0. They decide where the background can mimic
    the signal, and in nearly empty bins.
    """
    for at in range(len(inverse)):
        background, total, excess = expected[0, at], expected[1, at], slopes[2, at] * is_newton
        # A bin that a negative signal is emptying keeps Fisher's term, as a barrier.
        weight = inverse[at] / total + excess / (max(total, background) if excess < 0 else total)
        bend = 0.0 if basis.straight[at] else background
        weights[0, at], weights[2, at] = weight * slopes[0, at] ** 2 - bend * excess, weight


@subroutine
def _spare(typical: FloatArray, slope: FloatArray, slack: float, weights: FloatArray) -> bool:
    """Leave the functions what their weights add to the typical ones, and say if that is nothing.

    It counts as nothing in the bins at each end of a tile that are within the `slack`.
    """
    for at in range(len(typical)):
        weights[1, at] = not abs(weights[0, at] - typical[at]) <= slack * typical[at]
    is_alike = True
    for tile in range(0, len(typical), _TILE):
        last = min(tile + _TILE, len(typical))
        first, end = filled(weights[1], tile, last)
        is_alike &= first == end
        for at in range(tile, last):
            is_own = (first <= at < end) | (not weights[0, at])
            weights[2, at] *= 1.0 if is_own else typical[at] / weights[0, at]
            weights[0, at] = weights[0, at] - typical[at] if is_own else 0.0
            weights[1, at] = weights[2, at] * slope[at]
    return is_alike


@subroutine
def _sum(one: FloatArray, other: FloatArray, weights: FloatArray, first: int, end: int) -> float:
    total = 0.0
    for at in range(np.uint64(first), np.uint64(end)):  # Unsigned, so that it is vectorised.
        total += one[at] * other[at] * weights[at]
    return total
