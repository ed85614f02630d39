"""The scan core: the most significant window of any histogram against any expectation.

A window is a box (x0, x1, y0, y1) of cells, and a spectrum is a histogram one cell high. A cheap
upper bound on each window's significance spares most of them the exact calculation.
"""

import math

import numpy as np
from numpy.typing import NDArray

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.compiled import kernel
from bumpscope.scan.hunt.tails import deviation, sigma_below

Boxes = NDArray[np.int32]
Plane = int | np.integer

VETO_P = 1e-3
_TIE = 1e-9
# The planes of the arrays of cells and of their running sums.
# NumPy integers, since numba would compile a callee again for each literal.
_COUNT, _MEAN, _VARIANCE = np.arange(3)
_u64 = np.uint64


@kernel
def scan(
    counts: FloatArray,
    means: FloatArray,
    variances: FloatArray,
    height: int,
    boxes: Boxes,
    options: tuple[bool, bool, bool, bool],
    best: FloatArray,
    winners: IntArray,
    each: FloatArray,
) -> None:
    """Fill `best` with each toy's largest t = −ln p, and `winners` with its window, or −1.

    `counts` is (toys, cells), and `means` the same or one row for all. `options` are (excesses,
    deficits, veto, normalise). If `each`, (4, windows), is not empty, it gets the count, mean,
    dispersion and t of every window of the last toy.
    """
    excesses, deficits, veto, normalise = options
    cells, sums = np.empty((3, counts.shape[1])), np.zeros((3, _corners(counts.shape[1], height)))
    windows, bounds = np.zeros((3, len(boxes))), np.empty(len(boxes))
    uncertain = _load(variances, _VARIANCE, cells, sums, height, boxes, windows) > 0
    total_mean = 0.0
    for toy in range(len(counts)):
        if toy < len(means):
            total_mean = _load(means[toy], _MEAN, cells, sums, height, boxes, windows)
        total = _load(counts[toy], _COUNT, cells, sums, height, boxes, windows)
        totals = (total, total_mean) if normalise else (0.0, 0.0)
        for index in range(len(boxes)):
            count, raw = windows[_COUNT, index], windows[_MEAN, index]
            mean = raw * _scale(count, raw, totals) if normalise else raw
            dispersion = windows[_VARIANCE, index] / raw / raw if uncertain else 0.0
            wanted = (mean > 0) & ((excesses & (count > mean)) | (deficits & (count < mean)))
            bounds[index] = _sigma_above(count, mean, dispersion) if wanted else -math.inf
        first = 0
        for index in range(len(boxes)):
            if bounds[index] > bounds[first]:
                first = index
        best[toy], winners[toy], needed = 0.0, -1, -math.inf
        for turn in range(-1, len(boxes)):
            index = first if turn < 0 else turn
            if bounds[index] <= needed and not len(each):
                continue
            count, raw = windows[_COUNT, index], windows[_MEAN, index]
            scale = _scale(count, raw, totals) if normalise else 1.0
            dispersion = windows[_VARIANCE, index] / raw / raw if raw > 0 else 0.0
            t = deviation(count, raw * scale, dispersion) if bounds[index] > -math.inf else 0.0
            wins = beats(t, index, best[toy], winners[toy])
            if veto and (wins or len(each)) and _vetoed(cells, sums, height, boxes, index, scale):
                t, wins = 0.0, False
            if wins:
                best[toy], winners[toy] = t, index
                needed = -math.inf if len(each) else sigma_below(t)
            if len(each):
                each[0, index], each[1, index] = count, raw * scale
                each[2, index], each[3, index] = dispersion, t
            else:
                bounds[index] = -math.inf


def box_sums(rows: FloatArray, height: int, boxes: Boxes) -> FloatArray:
    """(rows, cells) summed over each box: (rows, boxes)."""
    out = np.empty((len(rows), len(boxes)))
    _fill_box_sums(np.array(rows, float, order="C"), height, boxes, out)
    return out


@kernel
def _fill_box_sums(rows: FloatArray, height: int, boxes: Boxes, out: FloatArray) -> None:
    cells, sums = np.empty((3, rows.shape[1])), np.zeros((3, _corners(rows.shape[1], height)))
    windows = np.empty((3, len(boxes)))
    for row in range(len(rows)):
        _load(rows[row], _MEAN, cells, sums, height, boxes, windows)
        for index in range(len(boxes)):
            out[row, index] = windows[_MEAN, index]


@kernel
def _corners(cells: int, height: int) -> int:
    return (cells // height + 1) * (height + 1)


@kernel
def beats(t: float, index: int, best: float, winner: int) -> bool:
    """Of equally significant windows the first wins, in whatever order they are tried."""
    return t > best * (1 + _TIE) or (t > best * (1 - _TIE) and index < winner)


@kernel
def _sigma_above(count: float, mean: float, dispersion: float) -> float:
    """The gap over the smallest standard deviation between count and mean, and room for skew."""
    low = min(count, mean)
    variance = max(low + dispersion * low * low, (low + mean) / 2)
    return abs(count - mean) / math.sqrt(variance) + math.sqrt(dispersion)


@kernel
def _scale(count: float, mean: float, totals: tuple[float, float]) -> float:
    """The normalisation of the background to the data outside a window."""
    outside = totals[1] - mean
    return max(totals[0] - count, 0.0) / outside if outside > 1e-12 * totals[1] else 0.0


@kernel
def _load(
    contents: FloatArray,
    plane: Plane,
    cells: FloatArray,
    sums: FloatArray,
    height: int,
    boxes: Boxes,
    windows: FloatArray,
) -> float:
    """Fill one plane of `cells`, `sums` and `windows`, and give its total."""
    stride = len(contents) // height + 1
    for y in range(height):
        running = 0.0
        for x in range(stride - 1):
            cells[plane, x * height + y] = contents[x * height + y]
            running += contents[x * height + y]
            sums[plane, (y + 1) * stride + x + 1] = sums[plane, y * stride + x + 1] + running
    _sum_boxes(plane, cells, sums, height, boxes, windows)
    return sums[plane, -1]


@kernel
def _sum_boxes(
    plane: Plane, cells: FloatArray, sums: FloatArray, height: int, boxes: Boxes, out: FloatArray
) -> None:
    stride = cells.shape[1] // height + 1
    for index in range(len(boxes)):
        x0, x1, y0, y1 = boxes[index, 0], boxes[index, 1], boxes[index, 2], boxes[index, 3]
        corner = sums[plane, _u64(y1 * stride + x1)]
        total = corner - sums[plane, _u64(y1 * stride + x0)]
        if y0 > 0:
            total -= sums[plane, _u64(y0 * stride + x1)] - sums[plane, _u64(y0 * stride + x0)]
        # Rounding has eaten the difference, unless it is a count of nothing.
        if abs(total) < 1e-8 * abs(corner) and (plane != _COUNT or total != 0):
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
        if deviation(count, mean * scale, totals[_VARIANCE, band] / mean / mean) >= -math.log(
            VETO_P
        ):
            return True
    return False
