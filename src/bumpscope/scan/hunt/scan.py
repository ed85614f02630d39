"""The scan core: the most significant window of any histogram against any expectation.

A window is a box (x0, x1, y0, y1) of cells, and a spectrum is a histogram one cell high. A cheap
upper bound on each window's significance spares most of them the exact calculation.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.compiled import kernel
from bumpscope.scan.hunt.tails import deviation, sigma_below

Boxes = NDArray[np.int32]
Bounds = NDArray[np.int32]
Integer = int | np.integer

VETO_P = 1e-3
TIE = 1e-9
# A difference of running sums that is smaller than this share of them has too few digits left.
_ROUNDING = 1e-8
# The planes of the arrays of cells and of their running sums.
# NumPy integers, since numba would compile a callee again for each literal.
_COUNT, _MEAN, _VARIANCE = np.arange(3)
_NOTHING, _FIRST, _RUN = np.int32(0), np.int64(0), 64
_u64, _u32, _f32 = np.uint64, np.uint32, np.float32


@kernel
def scan(
    counts: FloatArray,
    means: FloatArray,
    variances: FloatArray,
    height: int,
    boxes: Boxes,
    options: tuple[bool, bool, bool, bool],
    each: FloatArray,
) -> tuple[FloatArray, IntArray]:
    """Each toy's largest t = −ln p, and its window or −1.

    `counts` is (toys, cells), and `means` the same or one row for all. `options` are (excesses,
    deficits, veto, normalise). If `each`, (4, windows), is not empty, it gets the count, mean,
    dispersion and t of every window of the last toy.
    """
    veto, normalise = options[2:]
    best, winners = np.zeros(len(counts)), np.full(len(counts), -1)
    cells, sums = np.empty((3, counts.shape[1])), np.zeros((3, _corners(counts.shape[1], height)))
    windows = np.zeros((3, len(boxes)))
    scales, dispersions = np.ones(len(boxes)), np.zeros(len(boxes))
    bounds = np.empty(len(boxes), np.int32)
    is_uncertain = _load(variances, _VARIANCE, cells, sums, height, boxes, windows) > 0
    total_mean, prune = 0.0, len(each) == 0
    for toy in range(len(counts)):
        if toy < len(means):
            total_mean = _load(means[toy], _MEAN, cells, sums, height, boxes, windows)
        if toy < len(means) and is_uncertain:
            for index in range(len(boxes)):
                dispersions[index] = _dispersion(windows[_VARIANCE, index], windows[_MEAN, index])
        total = _load(counts[toy], _COUNT, cells, sums, height, boxes, windows)
        if normalise:
            _fill_scales(windows, total, total_mean, scales)
        highest = _fill_bounds(windows, scales, dispersions, options, bounds)
        needed, turn = _comparable(0.0), _FIRST
        index = _next_above(bounds, highest - 1, turn)
        while index < len(boxes):  # The most promising window first, and then any that can win.
            if bounds[index] > needed:
                mean = windows[_MEAN, index] * scales[index]
                t = deviation(windows[_COUNT, index], mean, dispersions[index])
                wins, bounds[index] = beats(t, index, best[toy], winners[toy]), _NOTHING
                if veto and (wins or not prune):
                    t *= not _vetoed(cells, sums, height, boxes, index, scales[index])
                if wins and t > 0:
                    best[toy], winners[toy] = t, index
                    needed = _comparable(sigma_below(t)) if prune else _NOTHING
                if not prune:
                    each[3, index] = t
            index = turn = _next_above(bounds, needed, turn)
    for index in range(each.shape[1]):
        each[0, index], each[2, index] = windows[_COUNT, index], dispersions[index]
        each[1, index] = windows[_MEAN, index] * scales[index]
    return best, winners


def box_sums(rows: FloatArray, height: int, boxes: Boxes) -> FloatArray:
    """(rows, cells) summed over each box: (rows, boxes)."""
    return _box_sums(np.array(rows, float, order="C"), height, boxes)


def covers(boxes: Boxes, cells: IntArray, height: int) -> BoolArray:
    """Whether each box holds each of these cells: (boxes, cells)."""
    (x, y), (x0, x1, y0, y1) = np.divmod(cells, height), boxes.T[:, :, None]
    return (x0 <= x) & (x < x1) & (y0 <= y) & (y < y1)


@kernel
def _box_sums(rows: FloatArray, height: int, boxes: Boxes) -> FloatArray:
    cells, sums = np.empty((3, rows.shape[1])), np.zeros((3, _corners(rows.shape[1], height)))
    windows, out = np.empty((3, len(boxes))), np.empty((len(rows), len(boxes)))
    for row in range(len(rows)):
        _load(rows[row], _MEAN, cells, sums, height, boxes, windows)
        for index in range(len(boxes)):
            out[row, index] = windows[_MEAN, index]
    return out


@kernel
def _corners(cells: int, height: int) -> int:
    return (cells // height + 1) * (height + 1)


@kernel
def beats(t: float, index: int, best: float, winner: int) -> bool:
    """Of equally significant windows the first wins, in whatever order they are tried."""
    return t > best * (1 + TIE) or (t > best * (1 - TIE) and index < winner)


@kernel
def _fill_bounds(
    windows: FloatArray, scales: FloatArray, dispersions: FloatArray, options: Any, bounds: Bounds
) -> Integer:
    """An upper bound on each window's significance, and the highest.

    It is the gap over the smallest standard deviation between count and mean, and room for skew.
    """
    highest, up, down = _NOTHING, 1.0 * options[0], -1.0 * options[1]
    for index in range(len(bounds)):
        count, mean = windows[_COUNT, index], windows[_MEAN, index] * scales[index]
        low, dispersion = count if count < mean else mean, dispersions[index]
        at_low, halfway = low + dispersion * low * low, (low + mean) / 2
        gap = _f32((count - mean) * (down if count < mean else up))
        variance = _f32(at_low if at_low > halfway else halfway) + _f32(1e-37)
        sigma = gap / np.sqrt(variance) + np.sqrt(_f32(dispersion))
        bounds[index] = _f32(sigma).view(np.int32) if (gap > 0) & (mean > 0) else _NOTHING
        highest = max(highest, bounds[index])
    return highest


@kernel
def _next_above(bounds: Bounds, needed: Integer, start: Integer) -> Any:
    """The first such index from `start` on, or the end. Long runs are tested at once."""
    for first in range(start, len(bounds), _RUN):
        is_in, end = False, min(first + _RUN, len(bounds))
        for index in range(_u64(first), _u64(end)):
            is_in |= bounds[index] > needed
        for index in range(first, end if is_in else 0):
            if bounds[index] > needed:
                return index
    return len(bounds)


@kernel
def _dispersion(variance: float, mean: float) -> float:
    return variance / mean**2 if variance > 0 else 0.0


@kernel
def _comparable(sigma: float) -> Integer:
    """A positive float's bits sort as it does."""
    return _f32(sigma).view(np.int32) if sigma > 0 else _NOTHING


@kernel
def _fill_scales(windows: FloatArray, total: float, total_mean: float, scales: FloatArray) -> None:
    """The normalisation of the background to the data outside each window."""
    for index in range(len(scales)):
        seen, due = total - windows[_COUNT, index], total_mean - windows[_MEAN, index]
        scales[index] = seen / due if (seen > 0) & (due > 1e-12 * total_mean) else 0.0


@kernel
def _load(
    contents: FloatArray,
    plane: Integer,
    cells: FloatArray,
    sums: FloatArray,
    height: int,
    boxes: Boxes,
    windows: FloatArray,
) -> float:
    """Fill one plane of `cells`, `sums` and `windows`, and give its total."""
    stride, smallest = len(contents) // height + 1, math.inf
    for y in range(height):
        running = 0.0
        for x in range(stride - 1):
            cells[plane, _u64(x * height + y)] = content = contents[_u64(x * height + y)]
            running += content
            smallest = content if content != 0 and content < smallest else smallest
            above = _u64(y * stride + x + 1)
            sums[plane, above + _u64(stride)] = sums[plane, above] + running
    if height == 1 and smallest > _ROUNDING * sums[plane, -1]:  # The usual case, without checks.
        row = sums[plane, stride:]
        for index in range(len(boxes)):
            windows[plane, index] = row[_u32(boxes[index, 1])] - row[_u32(boxes[index, 0])]
    else:
        _sum_boxes(plane, cells, sums, height, boxes, windows)
    return sums[plane, -1]


@kernel
def _sum_boxes(
    plane: Integer, cells: FloatArray, sums: FloatArray, height: int, boxes: Boxes, out: FloatArray
) -> None:
    stride = cells.shape[1] // height + 1
    for index in range(len(boxes)):
        x0, x1, y0, y1 = boxes[index, 0], boxes[index, 1], boxes[index, 2], boxes[index, 3]
        corner = sums[plane, _u64(y1 * stride + x1)]
        total = corner - sums[plane, _u64(y1 * stride + x0)]
        if y0 > 0:
            total -= sums[plane, _u64(y0 * stride + x1)] - sums[plane, _u64(y0 * stride + x0)]
        if abs(total) < _ROUNDING * abs(corner) and (plane != _COUNT or total != 0):
            total = 0.0
            for x in range(x0, x1):
                for y in range(y0, y1):
                    total += cells[plane, x * height + y]
        out[plane, index] = total


@kernel
def _vetoed(
    cells: FloatArray, sums: FloatArray, height: int, boxes: Boxes, index: int, scale: float
) -> bool:
    """Whether a neighbouring band, half as wide as the window, is itself discrepant."""
    bands, totals = np.empty((4, 4), np.int32), np.empty((3, 4))
    for band in range(4):
        for side in range(4):
            bands[band, side] = boxes[index, side]
    for low, end in ((0, cells.shape[1] // height), (2, height)):
        start, stop = boxes[index, low], boxes[index, low + 1]
        half = max((stop - start) // 2, 1)
        bands[low, low], bands[low, low + 1] = max(start - half, 0), start
        bands[low + 1, low], bands[low + 1, low + 1] = stop, min(stop + half, end)
    for plane in range(3):
        _sum_boxes(plane, cells, sums, height, bands, totals)
    for band in range(4):
        count, mean = totals[_COUNT, band], totals[_MEAN, band]
        dispersion = _dispersion(totals[_VARIANCE, band], mean)
        if deviation(count, mean * scale, dispersion) >= -math.log(VETO_P):
            return True
    return False
