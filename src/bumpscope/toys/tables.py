"""Poisson counts from tables built once, a few processor cycles each.

Small means have an alias table each (Walker's method). Large means share one table of the normal
law, which the expansion of the Poisson quantile then bends.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from bumpscope.arrays import MEMORY_ELEMENTS, FloatArray, IntArray, batches
from bumpscope.compiled import kernel

#: Toys that are drawn, and scanned, side by side in vector registers.
LANES = 128

# From this mean on, `_quantile_terms` turn a normal number into a Poisson count.
_LARGE_MEAN = 150.0
_NORMAL_BITS = 10
_NORMAL_STEP = 1 / 64
_JITTER_BITS = 20
# Each table entry is a threshold in its upper bits and an alias in these lower ones.
_ALIAS_MASK = np.uint64((1 << _NORMAL_BITS) - 1)
_THRESHOLD_MASK = ~_ALIAS_MASK
_u64, _f32 = np.uint64, np.float32

Words = NDArray[np.uint64]
Residuals = NDArray[np.int32]


def table_residuals(generator: np.random.Generator, means: FloatArray, groups: int) -> Residuals:
    """Poisson counts less the floors of their `means`: (groups, bins, LANES).

    Probabilities below 1e-13 are lost.
    """
    residuals = np.empty((groups, len(means), LANES), np.int32)
    state = generator.bit_generator.random_raw(3 * LANES)
    _fill(residuals, state, means, *_tables(means.tobytes()))
    return residuals


def table_counts(
    generator: np.random.Generator, means: FloatArray, toys: int
) -> Iterator[FloatArray]:
    """The counts themselves, (toys, bins), in batches that bound the memory."""
    residuals = table_residuals(generator, means, -(-toys // LANES)).mT.reshape(-1, len(means))
    for rows in batches(residuals[:toys], len(means), MEMORY_ELEMENTS):
        yield np.add(np.floor(means), rows, order="C")


@lru_cache(maxsize=16)
def _tables(packed_means: bytes) -> tuple[Words, IntArray, IntArray, NDArray[np.float32]]:
    """Built in each process, since tables are far larger than the means that travel to it."""
    means = np.frombuffer(packed_means).copy()
    small = means < _LARGE_MEAN
    bits = np.where(small, np.ceil(np.log2(means + 7.5 * np.sqrt(means) + 12)), 0).astype(np.int64)
    ends = (1 << _NORMAL_BITS) + np.cumsum(small << bits)
    starts = np.where(small, ends - (1 << bits), 0)
    table = np.empty(ends[-1], np.uint64)
    z = (np.arange(1 << _NORMAL_BITS) + 0.5 - (1 << _NORMAL_BITS) / 2) * _NORMAL_STEP
    # The jitter within a step adds this much variance back.
    _fill_aliases(table, 0, np.exp(-(z**2) / (2 * (1 - _NORMAL_STEP**2 / 12))))
    _fill_poisson_aliases(table, means, starts, bits)
    return table, starts, bits, _quantile_terms(means)


def _quantile_terms(means: FloatArray) -> NDArray[np.float32]:
    """A large count, less the floor of its mean, is the floor of a quartic in a normal number.

    These are its coefficients, (5, bins), from the constant up (Giles, ACM TOMS 42, 7 (2016)).
    """
    means = np.maximum(means, _LARGE_MEAN)
    root, rest = np.sqrt(means), means % 1
    terms = rest + 1 / 3 - 8 / 405 / means, root - 1 / 36 / root, 1 / 6 + 7 / 810 / means
    return np.array([*terms, -1 / 72 / root, 1 / 270 / means], np.float32)


@kernel
def _fill_poisson_aliases(
    table: Words, means: FloatArray, starts: IntArray, bits: IntArray
) -> None:
    for index, mean in enumerate(means):
        if mean < _LARGE_MEAN:
            chances = np.empty(1 << bits[index])
            chances[0] = math.exp(-mean)
            for count in range(1, len(chances)):
                chances[count] = chances[count - 1] * mean / count
            _fill_aliases(table, starts[index], chances)


@kernel
def _fill_aliases(table: Words, start: int, chances: FloatArray) -> None:
    """Vose's pairing of each light cell with a heavy one. Overwrites `chances`."""
    size, total = len(chances), 0.0
    for chance in chances:
        total += chance
    waiting = np.empty(size, np.int64)  # Light cells stack up from the left, heavy from the right.
    light, heavy = 0, size
    for cell in range(size):
        chances[cell] *= size / total
        table[start + cell] = cell
        if chances[cell] < 1:
            waiting[light] = cell
            light += 1
        else:
            heavy -= 1
            waiting[heavy] = cell
    while light > 0 and heavy < size:
        cell, alias = waiting[light - 1], waiting[heavy]
        table[start + cell] = _u64(chances[cell] * 2.0**64) & _THRESHOLD_MASK | _u64(alias)
        chances[alias] -= 1 - chances[cell]
        if chances[alias] < 1:
            chances[alias] = max(chances[alias], 0.0)
            waiting[light - 1] = alias
            heavy += 1
        else:
            light -= 1


@kernel
def _fill(
    residuals: Residuals,
    state: Words,
    means: FloatArray,
    table: Words,
    starts: IntArray,
    bits: IntArray,
    terms: NDArray[np.float32],
) -> None:
    words, cells = np.empty(LANES, np.uint64), np.empty(LANES, np.int32)
    counter = _u64(0)
    for batch in range(len(residuals)):
        for index, mean in enumerate(means):
            counter += _u64(1)
            for lane in range(LANES):  # One SFC64 generator in each lane.
                a, b, c = state[lane], state[LANES + lane], state[2 * LANES + lane]
                words[lane] = word = a + b + counter
                state[lane], state[LANES + lane] = b ^ (b >> _u64(11)), c + (c << _u64(3))
                state[2 * LANES + lane] = ((c << _u64(24)) | (c >> _u64(40))) + word
            # A word's lowest bits choose the cell, and its highest are held to the threshold.
            start = _u64(starts[index])
            mask = _u64((1 << bits[index]) - 1) if mean < _LARGE_MEAN else _ALIAS_MASK
            for lane in range(LANES):
                cell = words[lane] & mask
                entry = table[start + cell]
                cells[lane] = cell if words[lane] < entry else entry & _ALIAS_MASK
            floor = math.floor(mean)
            if mean < _LARGE_MEAN:
                for lane in range(LANES):
                    residuals[batch, index, lane] = cells[lane] - floor
                continue
            c0, c1, c2, c3, c4 = terms[:, index]
            for lane in range(LANES):
                jitter = np.int32((words[lane] >> _u64(_NORMAL_BITS)) % _u64(1 << _JITTER_BITS))
                steps = (cells[lane] - (1 << _NORMAL_BITS) // 2 << _JITTER_BITS) + jitter
                z = _f32(np.int32(steps)) * _f32(_NORMAL_STEP / (1 << _JITTER_BITS))
                quantile = c0 + z * (c1 + z * (c2 + z * (c3 + z * c4)))
                residuals[batch, index, lane] = np.int32(np.floor(quantile))
