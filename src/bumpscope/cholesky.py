"""Cholesky's decomposition inside compiled code, where LAPACK's triangular routines are missing.

A matrix is the lower triangle of A, and a last row b. Channels and peaks that do not overlap leave
its row k at 0 before the column `firsts[k]`. These loops skip those zeros, so that a fit's cost
grows only as the channels and peaks do. Their indices are unsigned, to be vectorised.
"""

import math
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.compiled import subroutine

#: No literal, for which numba would compile a callee again.
ZERO: Any = np.int64(0)


@subroutine
def decompose(matrix: FloatArray, firsts: IntArray, start: int) -> bool:
    """Turn A into L, with L Lᵀ = A, and b into L⁻¹ b, from the row `start` on. Is A positive?

    A ridge keeps a parameter without data where it is, and outweighs rounding at huge counts.
    """
    size, is_positive = matrix.shape[1], True
    for k in range(start, size + 1):
        for other in range(firsts[k], min(k + 1, size)):
            total = matrix[k, other]
            for at in range(np.uint64(max(firsts[k], firsts[other])), np.uint64(other)):
                total -= matrix[k, at] * matrix[other, at]
            if other < k:
                matrix[k, other] = total / matrix[other, other]
            else:
                is_positive &= total >= 0
                matrix[k, k] = math.sqrt(abs(total) + 1e-14 * abs(matrix[k, k]) + 1e-300)
    return is_positive


@subroutine
def substitute(root: FloatArray, firsts: IntArray, found: FloatArray) -> None:
    """Fill in x with A x = b, from the decomposed matrix."""
    for k in range(len(found)):
        found[k] = root[-1, k]
    for k in range(len(found) - 1, -1, -1):
        found[k] = step = found[k] / root[k, k]
        for other in range(np.uint64(firsts[k]), np.uint64(k)):
            found[other] -= step * root[k, other]


@subroutine
def solution(matrix: FloatArray) -> FloatArray:
    """x with A x = b. It leaves the matrix decomposed."""
    firsts, found = np.zeros(len(matrix), np.int64), np.zeros(matrix.shape[1])
    for k in range(len(found)):
        firsts[k] = filled(matrix[k], ZERO, k)[0]
    decompose(matrix, firsts, ZERO)
    substitute(matrix, firsts, found)
    return found


@subroutine
def inverted(root: FloatArray, first: int) -> FloatArray:
    """The rows of L⁻ᵀ from the `first` on."""
    size = root.shape[1]
    inverse = np.zeros((size, size))
    for row in range(size - 1, first - 1, -1):
        inverse[row, row] = 1 / root[row, row]
        for below in range(row + 1, size):
            add_row(inverse, row, inverse, below, -root[below, row] / root[row, row], below)
    return inverse


@subroutine
def products(rows: FloatArray) -> FloatArray:
    """The matrix with A = `rows` `rows`ᵀ, and b = 0."""
    size = len(rows)
    found, spans = np.zeros((size + 1, size)), np.zeros(2 * size, np.int64)
    firsts, ends = spans[:size], spans[size:]
    for row in range(size):
        firsts[row], ends[row] = first, end = filled(rows[row], ZERO, rows.shape[1])
        for other in range(row + 1):
            total = 0.0
            for at in range(np.uint64(max(first, firsts[other])), np.uint64(min(end, ends[other]))):
                total += rows[row, at] * rows[other, at]
            found[row, other] = total
    return found


@subroutine
def filled(row: FloatArray, first: int, end: int) -> tuple[int, int]:
    """That range, without the zeros at its ends."""
    while first < end and not row[first]:
        first += 1
    while first < end and not row[end - 1]:
        end -= 1
    return first, end


@subroutine
def add_row(
    target: FloatArray, row: int, source: FloatArray, other: int, factor: float, first: int
) -> None:
    """Add `factor` times the `other` row of `source`, from the column `first` on."""
    if factor:
        for column in range(np.uint64(first), np.uint64(target.shape[1])):
            target[row, column] += factor * source[other, column]


@subroutine
def dot(one: FloatArray, other: FloatArray) -> float:
    total = 0.0
    for index in range(len(one)):
        total += one[index] * other[index]
    return total
