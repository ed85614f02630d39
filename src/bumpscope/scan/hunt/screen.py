"""The scan of Poisson toys against a fixed background, many toys side by side.

A window's significance is concave in its count, so a straight line bounds it from above. One
multiply-add in float32 then rules out nearly every window, and the rest get their exact p-value.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.compiled import kernel
from bumpscope.poisson import z_from_log_p
from bumpscope.scan.hunt.scan import Boxes, beats
from bumpscope.scan.hunt.tails import deviation, deviations, sigma_below
from bumpscope.toys.tables import LANES, Residuals

# A deficit's significance is convex, so its line is a chord, and a bound up to this many sigma.
_CHORD_SIGMA = 4.5
_MARGIN = 1e-3
# The bound of a window that is not beyond its mean.
_NOTHING = np.float32(-np.inf)
_u64, _i32, _f32 = np.uint64, np.int32, np.float32


class Lines(NamedTuple):
    """One row for each window and sign: z ≤ slope × d + intercept.

    d is the number of whole counts by which the window is past its mean, in its direction. It is
    the signed sum of the running sums at `corners`, less `offset`, and its count is
    `origin` + sign × d.
    """

    corners: NDArray[np.uint32]
    offset: NDArray[np.int32]
    slope: NDArray[np.float32]
    intercept: NDArray[np.float32]
    sign: FloatArray
    origin: FloatArray
    mean: FloatArray
    window: IntArray


def bounding_lines(
    boxes: Boxes, width: int, means: FloatArray, floors: FloatArray, signs: tuple[int, ...]
) -> Lines:
    """`means` and `floors` are the windows' sums of the cells' means, and of their floors."""
    used = np.flatnonzero(means > 0)
    window, sign = np.tile(used, len(signs)), np.repeat(np.array(signs, float), len(used))
    mean, excess = means[window], sign > 0
    origin = np.where(excess, np.floor(mean), np.ceil(mean))

    def sigma(steps: FloatArray) -> FloatArray:
        return z_from_log_p(-deviations(origin + sign * steps, mean, 0 * mean))

    typical = math.sqrt(1.2 * math.log(len(used) + 1))
    near = np.where(excess, np.maximum(np.round(typical * np.sqrt(mean) + typical**2 / 6), 1), 1)
    reach = _CHORD_SIGMA * np.sqrt(mean) - _CHORD_SIGMA**2 / 6
    far = np.where(excess, near + 1, np.minimum(np.ceil(reach).clip(1) + 2, origin))
    # At large means a chord of one step is lost in rounding, and the curvature is negligible.
    far = np.where(excess, far + np.floor(np.sqrt(mean) / 100), far)
    low = sigma(near)
    slope = (sigma(far) - low) / np.maximum(far - near, 1)
    intercept = low - slope * near + _MARGIN

    x0, x1, y0, y1 = boxes[window].T.astype(np.int64)
    x0, x1 = np.where(excess, x0, x1), np.where(excess, x1, x0)
    corners = np.stack([y1, y1, y0, y0], axis=1) * (width + 1) + np.stack([x1, x0, x0, x1], axis=1)
    offset = sign * (origin - floors[window])
    narrow = offset.astype(np.int32), slope.astype(np.float32), intercept.astype(np.float32)
    return Lines((corners * LANES).astype(np.uint32), *narrow, sign, origin, mean, window)


@kernel
def screen(residuals: Residuals, height: int, lines: Lines) -> tuple[FloatArray, IntArray]:
    """`scan` for the toys of `table_residuals`."""
    best, winners = np.empty(len(residuals) * LANES), np.empty(len(residuals) * LANES, np.int64)
    corners, offset, slope, intercept, sign, origin, mean, window = lines
    sums = np.zeros((residuals.shape[1] // height + 1) * (height + 1) * LANES, np.int32)
    reach = _CHORD_SIGMA - 0.1 if len(sign) and sign[-1] < 0 else math.inf
    for batch in range(len(residuals)):
        _running_sums(residuals[batch], height, sums)
        leaders, seconds = _leaders(sums, height > 1, lines)
        for lane in range(_u64(LANES)):
            most, winner, needed, toy = 0.0, -1, _NOTHING, _u64(batch * LANES) + lane
            # The line with the highest bound goes first, and usually leaves no other a chance.
            for turn in range(-1, len(offset) if len(offset) else -1):
                row = _u64(leaders[lane] if turn < 0 else turn)
                steps = sums[corners[row, 0] + lane] - sums[corners[row, 1] + lane] - offset[row]
                if height > 1:
                    steps += sums[corners[row, 2] + lane] - sums[corners[row, 3] + lane]
                if _bound(_i32(steps), slope[row], intercept[row]) > needed:
                    t = deviation(origin[row] + sign[row] * _i32(steps), mean[row], 0.0)
                    if beats(t, window[row], most, winner):
                        most, winner = t, window[row]
                        needed = _f32(min(sigma_below(t), reach))
                    if seconds[lane] <= needed:
                        break
            best[toy], winners[toy] = most, winner
    return best, winners


@kernel
def _bound(steps: np.int32, slope: np.float32, intercept: np.float32) -> np.float32:
    return _f32(steps) * slope + intercept if steps > 0 else _NOTHING


@kernel
def _running_sums(residuals: Residuals, height: int, sums: Residuals) -> None:
    """They may wrap around, and their differences are still right."""
    stride = _u64((len(residuals) // height + 1) * LANES)
    for y in range(height):
        for x in range(len(residuals) // height):
            left, cell = _u64(y + 1) * stride + _u64(x * LANES), x * height + y
            for lane in range(_u64(LANES)):
                sums[left + _u64(LANES) + lane] = sums[left + lane] + residuals[cell, lane]
    for above in range(_u64(2) * stride, _u64(len(sums))):
        sums[above] += sums[above - stride]


@kernel
def _leaders(sums: Residuals, is_2d: bool, lines: Lines) -> tuple[Residuals, NDArray[np.float32]]:
    """For each toy, the line with the highest bound, and the second highest bound."""
    leaders, corners = np.zeros(LANES, np.int32), lines.corners
    tops, seconds = np.full(LANES, _NOTHING), np.full(LANES, _NOTHING)
    for row in range(len(corners)):
        a, b, c, d = corners[row, 0], corners[row, 1], corners[row, 2], corners[row, 3]
        offset, slope, intercept = lines.offset[row], lines.slope[row], lines.intercept[row]
        for lane in range(_u64(LANES)):
            steps = sums[a + lane] - sums[b + lane] - offset
            if is_2d:
                steps += sums[c + lane] - sums[d + lane]
            bound, top, second = _bound(_i32(steps), slope, intercept), tops[lane], seconds[lane]
            leader, lower = leaders[lane], bound if bound < top else top
            leaders[lane] = _i32(row) if bound > top else leader
            tops[lane] = bound if bound > top else top
            seconds[lane] = lower if lower > second else second
    return leaders, seconds
