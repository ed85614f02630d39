"""Cholesky's decomposition inside compiled code, where LAPACK's triangular routines are missing.

Peaks that do not overlap leave zeros in the curvature. These loops skip them, so that a fit's cost
grows in proportion to the number of peaks.
"""

import math
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.compiled import subroutine


@subroutine
def add_row(
    target: FloatArray, row: Any, source: FloatArray, other: int, factor: float, first: Any
) -> None:
    """Add `factor` times the `other` row of `source`, from the column `first` on."""
    if factor:
        # Unsigned indices cannot wrap around, so the loop is vectorised.
        for column in range(np.uint64(first), np.uint64(target.shape[1])):
            target[row, column] += factor * source[other, column]


@subroutine
def decompose(matrix: FloatArray) -> None:
    """Turn the upper triangle of A into R, with Rᵀ R = A. Any further columns b become R⁻ᵀ b."""
    for row in range(len(matrix)):
        inverse = 1 / math.sqrt(max(matrix[row, row], 1e-100))
        for column in range(row, matrix.shape[1]):
            matrix[row, column] *= inverse
        for below in range(row + 1, len(matrix)):
            add_row(matrix, below, matrix, row, -matrix[row, below], below)


@subroutine
def solution(root: FloatArray) -> FloatArray:
    """x with A x = b, from the decomposed A and its one further column."""
    size = len(root)
    found = np.zeros(size)
    for row in range(size - 1, -1, -1):
        total = root[row, size]
        for column in range(row + 1, size):
            total -= root[row, column] * found[column]
        found[row] = total / root[row, row]
    return found


@subroutine
def inverted(root: FloatArray, first: Any) -> FloatArray:
    """The rows of R⁻¹ from the `first` on."""
    inverse = np.zeros((len(root), len(root)))
    for row in range(len(root) - 1, first - 1, -1):
        inverse[row, row] = 1 / root[row, row]
        for below in range(row + 1, len(root)):
            add_row(inverse, row, inverse, below, -root[row, below] / root[row, row], below)
    return inverse


@subroutine
def products(rows: FloatArray) -> FloatArray:
    """The upper triangle of `rows` `rows`ᵀ, and room for one further column."""
    size = len(rows)
    found, firsts, ends = (
        np.zeros((size, size + 1)),
        np.zeros(size, np.int64),
        np.zeros(size, np.int64),
    )
    for row in range(size):
        first, end = 0, rows.shape[1]
        while first < end and not rows[row, first]:
            first += 1
        while first < end and not rows[row, end - 1]:
            end -= 1
        firsts[row], ends[row] = first, end
        for other in range(row + 1):
            total = 0.0
            for column in range(
                np.uint64(max(first, firsts[other])), np.uint64(min(end, ends[other]))
            ):
                total += rows[row, column] * rows[other, column]
            found[other, row] = total
    return found


@subroutine
def dot(one: FloatArray, other: FloatArray) -> float:
    total = 0.0
    for index in range(len(one)):
        total += one[index] * other[index]
    return total
