"""The shares of many signals in many bins, in memory that grows only as the number of bins."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import block_diag, csr_array, hstack, vstack

from bumpscope.arrays import MEMORY_ELEMENTS, FloatArray, IntArray, batches
from bumpscope.signals.family import Family, Sliding
from bumpscope.signals.lines import Gaussian, LineShape

# A Gaussian ends this many sigmas out, where less than one event in a million is left. Other shapes
# go on through rings that each reach twice as far, in cells that are twice as wide.
_REACH, _RINGS = 5, 6
# Cells cost under 0.2% of a significance. There are more of them under a broad signal, most of
# which the background absorbs, and so a short spectrum keeps its single bins.
_CELLS_PER_SIGMA, _FEWEST_CELLS = 4, 256
_NEGLIGIBLE = 1e-9


@dataclass(frozen=True, eq=False)
class Templates:
    """A matrix (signals, bins), in which each signal is level across a cell of 1, 2, 4... bins.

    `heights` (signals, cells) is its share in each bin of a cell, and `cells` (cells, bins) marks
    those bins. The cells of one signal do not overlap.
    """

    heights: csr_array
    cells: csr_array

    @staticmethod
    def of(
        families: Sequence[Family],
        masses: Sequence[FloatArray],
        edges: Sequence[FloatArray],
        shares: FloatArray,
    ) -> Templates:
        """Each family at its own `masses`. `shares` are (signals, channels)."""
        blocks = [
            _heights(family, part, edges)
            for family, own in zip(families, masses, strict=True)
            for part in batches(own, 2 * _REACH * _CELLS_PER_SIGMA * _RINGS, MEMORY_ELEMENTS)
            if len(part)
        ]
        heights = [vstack(each, format="csr") for each in zip(*blocks, strict=True)]
        cells = [_all_cells(len(each) - 1) for each in edges]
        if len(edges) == 1:
            return Templates(heights[0], cells[0])
        for each, share in zip(heights, shares.T, strict=True):
            each.data *= np.repeat(share, np.diff(each.indptr))
        return Templates(hstack(heights, format="csr"), block_diag(cells, format="csr"))

    @property
    def shape(self) -> tuple[int, int]:
        return self.heights.shape[0], self.cells.shape[1]

    @property
    def is_signed(self) -> bool:
        return bool(self.heights.data.min(initial=0) < 0)

    @property
    def are_bins(self) -> bool:
        """Whether the cells are the bins themselves."""
        return bool(self.cells.shape[0] == self.cells.shape[1])

    def rows(self, chosen: Any) -> Templates:
        return replace(self, heights=self.heights[chosen])

    def __getitem__(self, chosen: Any) -> csr_array:
        """These rows, bin by bin."""
        return self.heights[chosen] if self.are_bins else self.heights[chosen] @ self.cells

    def with_heights(self, data: FloatArray) -> Templates:
        """In the same cells."""
        own = self.heights
        return replace(self, heights=csr_array((data, own.indices, own.indptr), shape=own.shape))

    def under(self, values: FloatArray) -> FloatArray:
        """For each of the heights, the mean of `values` (bins,) in its cell."""
        return (self.cells @ values / np.diff(self.cells.indptr))[self.heights.indices]

    def spread(self, values: FloatArray) -> FloatArray:
        """For each of the heights, its signal's entry in `values` (signals,)."""
        return np.repeat(values, np.diff(self.heights.indptr))

    def maximum(self, floor: Any) -> Templates:
        return self.with_heights(np.maximum(self.heights.data, floor)) if self.is_signed else self

    def __abs__(self) -> Templates:
        return self.with_heights(np.abs(self.heights.data)) if self.is_signed else self

    def __pow__(self, power: int) -> Templates:
        return self.with_heights(self.heights.data**power)

    def __matmul__(self, values: Any) -> FloatArray:
        return self.heights @ (values if self.are_bins else self.cells @ values)


def _heights(family: Family, masses: FloatArray, edges: Sequence[FloatArray]) -> list[csr_array]:
    """For each channel, (masses, cells)."""
    slides = isinstance(family, Sliding) and all(isinstance(s, LineShape) for s in family.shapes)
    # One line shape gives all masses at once, through its mass scale.
    signals = [family.at(mass) for mass in ([1.0] if slides else masses.tolist())]
    scales, found = masses if slides else 1, []
    for own, shapes in zip(edges, zip(*signals, strict=True), strict=True):
        places, widths = np.transpose([shape.locate(own) for shape in shapes])
        rings = 1 if all(isinstance(shape, Gaussian) for shape in shapes) else _RINGS
        pointers, starts, levels = _cells(own, scales * places, scales * places * widths, rings)
        ends = np.minimum(starts + (1 << levels), len(own) - 1)
        if slides:
            each = np.repeat(masses, np.diff(pointers))
            shares = shapes[0].in_bins(own[[starts, ends]].T, each[:, None])[:, 0]
        else:
            shares = np.empty(len(starts))
            for shape, first, end in zip(shapes, pointers[:-1], pointers[1:], strict=True):
                if end > first:
                    borders = np.append(starts[first:end], ends[end - 1])
                    shares[first:end] = shape.in_groups(own, borders)
        shares[np.abs(shares) < _NEGLIGIBLE] = 0
        firsts = _first_cells(len(own) - 1)
        columns = (firsts[levels] + (starts >> levels)).astype(np.int32)
        parts = shares / (ends - starts), columns, pointers.astype(np.int32)
        found.append(csr_array(parts, shape=(len(masses), firsts[-1])))
        found[-1].eliminate_zeros()
    return found


def _cells(
    edges: FloatArray, masses: FloatArray, sigmas: FloatArray, rings: int
) -> tuple[IntArray, IntArray, IntArray]:
    """Where each signal's cells begin in a list of all, and each cell's first bin and level.

    A cell of level l has 2^l bins, and starts at a multiple of that.
    """
    bins, factors = len(edges) - 1, 2 ** np.arange(rings)
    reaches = _REACH * sigmas[:, None] * factors
    lows = np.searchsorted(edges[1:], masses[:, None] - reaches)
    highs = np.searchsorted(edges[:-1], masses[:, None] + reaches)
    levels = np.zeros_like(lows)
    if top := len(_first_cells(bins)) - 2:
        sampled = np.array([lows, (lows + highs) // 2, highs - 1]).clip(0, bins - 1)
        lengths = reaches / _REACH / _CELLS_PER_SIGMA / np.diff(edges)[sampled].max(axis=0)
        levels = np.maximum.accumulate(np.log2(lengths.clip(1, 2**top)).astype(np.int64), axis=1)
        outer = np.hstack([levels[:, 1:], levels[:, -1:]])
        lows, highs = lows >> outer << outer, -(-highs >> outer << outer)
    borders = np.minimum(np.hstack([lows[:, ::-1], highs]), bins)
    levels = np.hstack([levels[:, :0:-1], levels]).ravel()
    counts = -(-np.diff(borders).clip(0).ravel() >> levels)
    firsts = np.append(0, np.cumsum(counts))
    each = np.repeat(levels, counts)
    steps = np.arange(firsts[-1]) - np.repeat(firsts[:-1], counts)
    starts = np.repeat(borders[:, :-1].ravel(), counts) + (steps << each)
    return firsts[:: 2 * rings - 1], starts, each


def _first_cells(bins: int) -> IntArray:
    """The number of the first cell of each level, and then the number of all cells."""
    levels = np.arange(max((bins // _FEWEST_CELLS).bit_length(), 1))
    return np.append(0, np.cumsum(-(-bins >> levels)))


def _all_cells(bins: int) -> csr_array:
    levels = len(_first_cells(bins)) - 1
    pointers = [level * bins + np.arange(0, bins, 1 << level) for level in range(levels)]
    ones, columns = np.ones(levels * bins, np.float32), np.tile(np.arange(bins), levels)
    return csr_array((ones, columns, np.append(np.concatenate(pointers), levels * bins)))
