"""Toys with a bump at one place in all channels, for the far tail of their combination.

A toy picks a cell, shares the level of the statistic among the channels, and in each channel tilts
one window that covers the cell. Its weight sums over every such choice, which factorises by cell
and is a convolution over the levels.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from bumpscope.arrays import CACHE_ELEMENTS, FloatArray, IntArray, batches
from bumpscope.scan.hunt.scan import Boxes, covers
from bumpscope.toys.mixture import Mixture


@dataclass(frozen=True, eq=False)
class Placed:
    """One channel's `mixture`, which tilts each of the windows `places` to each level in turn.

    They are boxes on a grid of this `shape`, which all channels share.
    """

    mixture: Mixture
    places: Boxes
    shape: tuple[int, int]

    def by_cell(self, terms: FloatArray) -> FloatArray:
        """(..., tilts) summed over the windows that cover each cell: (..., levels, cells)."""
        steps = (self._corners @ terms.reshape(-1, len(self.places)).T).T
        sums = steps.reshape(-1, self.shape[0] + 1, self.shape[1] + 1).cumsum(axis=1).cumsum(axis=2)
        sums = sums[:, :-1, :-1].reshape(*terms.shape[:-1], -1, self.shape[0] * self.shape[1])
        return np.where(sums > 1e-12 * sums.max(axis=-1, keepdims=True), sums, 0)

    def draw(self, generator: np.random.Generator, cells: IntArray, levels: IntArray) -> FloatArray:
        shares = self.mixture.shares.reshape(-1, len(self.places))[levels]
        windows = _choose(generator, shares * covers(self.places, cells, self.shape[1]).T)
        return self.mixture.draw_under(generator, levels * len(self.places) + windows)

    @cached_property
    def _corners(self) -> sparse.csc_array:
        (x0, x1, y0, y1), count, stride = self.places.T, len(self.places), self.shape[1] + 1
        corners = np.array([x0, x1, x0, x1]) * stride + [y0, y1, y1, y0]
        entries = np.repeat([1.0, 1.0, -1.0, -1.0], count)
        indices = corners.ravel(), np.tile(np.arange(count), 4)
        return sparse.csc_array((entries, indices), ((self.shape[0] + 1) * stride, count))


@dataclass(frozen=True, eq=False)
class Coincidence:
    """The product of the channels' mixtures, over the tilts that meet and add up to the level."""

    channels: Sequence[Placed]

    def __len__(self) -> int:
        return sum(len(channel.mixture) for channel in self.channels)

    @property
    def total(self) -> float:
        """The sum of all those products of shares. It is 0 if no windows meet."""
        return float(self._running[-1][-1].sum())

    def draw(self, generator: np.random.Generator, toys: int) -> FloatArray:
        at_cell = self._running[-1][-1]
        cells = generator.choice(len(at_cell), toys, p=at_cell / self.total)
        each = max(len(channel.places) for channel in self.channels)
        return np.vstack([self._draw(generator, c) for c in batches(cells, each, CACHE_ELEMENTS)])

    def log_weights(self, values: FloatArray) -> FloatArray:
        ends, found = np.cumsum([len(channel.mixture) for channel in self.channels]), []
        each = max(len(channel.mixture.shares) for channel in self.channels) + self._shares[0].size
        for some in batches(values, each, CACHE_ELEMENTS):
            parts = zip(self.channels, np.split(some, ends[:-1], axis=1), strict=True)
            terms, scales = zip(*(c.mixture.terms(own) for c, own in parts), strict=True)
            ratios = _convolutions(list(map(Placed.by_cell, self.channels, terms)))[-1][:, -1]
            ratios = np.maximum(ratios.sum(axis=-1) / self.total, 1e-300)
            found.append(-np.log(ratios) - sum(scales))
        return np.concatenate(found)

    def _draw(self, generator: np.random.Generator, cells: IntArray) -> FloatArray:
        steps = np.arange(len(self._shares[0]))
        left, values = np.full(len(cells), steps[-1]), []
        for index in reversed(range(len(self.channels))):
            levels = left
            if index:
                rest = left[:, None] - steps
                others = self._running[index - 1][rest, cells[:, None]] * (rest >= 0)
                levels = _choose(generator, self._shares[index][:, cells].T * others)
            values.append(self.channels[index].draw(generator, cells, levels))
            left = left - levels
        return np.hstack(values[::-1])

    @cached_property
    def _shares(self) -> list[FloatArray]:
        return [channel.by_cell(channel.mixture.shares) for channel in self.channels]

    @cached_property
    def _running(self) -> list[FloatArray]:
        return _convolutions(self._shares)


def _convolutions(tables: Sequence[FloatArray]) -> list[FloatArray]:
    """Of the first 1, 2, ... tables, (..., levels, cells), along their levels."""
    running = [tables[0]]
    for index, table in enumerate(tables[1:], 2):
        total, count = np.zeros_like(table), table.shape[-2]
        # Of the whole convolution only the last level is used.
        for level in range(count - 1 if index == len(tables) else 0, count):
            pairs = running[-1][..., : level + 1, :] * table[..., level::-1, :]
            total[..., level, :] = pairs.sum(axis=-2)
        running.append(total)
    return running


def _choose(generator: np.random.Generator, weights: FloatArray) -> IntArray:
    """One column of each row, in proportion to the weights."""
    running = np.cumsum(weights, axis=1)
    return np.argmax(running > generator.random((len(running), 1)) * running[:, -1:], axis=1)
