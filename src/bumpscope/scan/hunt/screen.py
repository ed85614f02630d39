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
from bumpscope.scan.hunt.tails import deviation, fill_deviations, sigma_below
from bumpscope.toys.tables import LANES, Residuals

_GROUP = 8
_GROUPS_AT_ONCE = 128
# A deficit's significance is convex, so its line is a chord, and a bound up to this many sigma.
_CHORD_SIGMA = 5.0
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
    # Neighbours share a group, since they tend to be candidates together.
    order = np.lexsort((boxes[:, 2], boxes[:, 0]))
    order = order[means[order] > 0]
    padding = (0, -len(order) * len(signs) % _GROUP)
    window = np.pad(np.tile(order, len(signs)), padding, mode="edge")
    sign = np.pad(np.repeat(np.array(signs, float), len(order)), padding, mode="edge")
    mean, excess = means[window], sign > 0
    origin = np.where(excess, np.floor(mean), np.ceil(mean))

    def sigma(steps: FloatArray) -> FloatArray:
        t = np.empty(len(mean))
        fill_deviations(origin + sign * steps, mean, np.zeros(len(mean)), t)
        return z_from_log_p(-t)

    typical = math.sqrt(1.2 * math.log(len(order) + 1))
    near = np.where(excess, np.maximum(np.round(typical * np.sqrt(mean) + typical**2 / 6), 1), 1)
    far = np.where(excess, near + 1, np.minimum(np.ceil(_CHORD_SIGMA * np.sqrt(mean)) + 1, origin))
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
def screen(
    residuals: Residuals, height: int, lines: Lines, best: FloatArray, winners: IntArray
) -> None:
    """`scan` for the toys of `table_residuals`."""
    corners, offset, slope, intercept, sign, origin, mean, window = lines
    width, groups = residuals.shape[1] // height, len(offset) // _GROUP
    sums = np.zeros((width + 1) * (height + 1) * LANES, np.int32)
    peaks = np.empty((_GROUPS_AT_ONCE, LANES), np.float32)
    needed, top = np.empty(LANES, np.float32), np.empty(LANES, np.float32)
    leader, queue = np.empty(LANES, np.int32), np.empty((_GROUPS_AT_ONCE + 1) * LANES, np.int32)
    steps, bounds = np.empty(_GROUP, np.int32), np.empty(_GROUP, np.float32)
    for batch in range(len(residuals)):
        _running_sums(residuals[batch], height, sums)
        for each in range(LANES):
            best[batch * LANES + each], winners[batch * LANES + each], needed[each] = (
                0,
                -1,
                _NOTHING,
            )
        for start in range(0, groups, _GROUPS_AT_ONCE):
            size = min(_GROUPS_AT_ONCE, groups - start)
            _bound_groups(sums, height > 1, lines, start, size, peaks, top, leader)
            # Each toy's most promising group goes first, and leaves little for the others.
            for leaders in (True, False):
                for place in range(_enqueue(leaders, peaks, size, top, leader, needed, queue)):
                    group, lane = _u64(queue[place]) // _u64(LANES), _u64(queue[place] % LANES)
                    first, toy = (_u64(start) + group) * _u64(_GROUP), _u64(batch * LANES) + lane
                    peaks[group, lane] = _NOTHING
                    for member in range(_GROUP):
                        row = first + _u64(member)
                        d = sums[corners[row, 0] + lane] - sums[corners[row, 1] + lane]
                        if height > 1:
                            d += sums[corners[row, 2] + lane] - sums[corners[row, 3] + lane]
                        steps[member] = d - offset[row]
                        bounds[member] = _bound(steps[member], slope[row], intercept[row])
                    while True:
                        pick, highest = 0, bounds[0]
                        for member in range(1, _GROUP):
                            pick = member if bounds[member] > highest else pick
                            highest = max(highest, bounds[member])
                        if highest <= needed[lane]:
                            break
                        row, bounds[pick] = first + _u64(pick), _NOTHING
                        t = deviation(origin[row] + sign[row] * steps[pick], mean[row], 0.0)
                        if beats(t, window[row], best[toy], winners[toy]):
                            best[toy], winners[toy] = t, window[row]
                            needed[lane] = min(sigma_below(t), _CHORD_SIGMA - 0.1)


@kernel
def _bound(steps: np.int32, slope: np.float32, intercept: np.float32) -> np.float32:
    return _f32(steps) * slope + intercept if steps > 0 else _NOTHING


@kernel
def _running_sums(residuals: Residuals, height: int, sums: Residuals) -> None:
    """They may wrap around, and their differences are still right."""
    stride = _u64((len(residuals) // height + 1) * LANES)
    for y in range(height):
        for x in range(len(residuals) // height):
            left = _u64(y + 1) * stride + _u64(x * LANES)
            for lane in range(_u64(LANES)):
                sums[left + _u64(LANES) + lane] = (
                    sums[left + lane] + residuals[x * height + y, lane]
                )
    for cell in range(_u64(2) * stride, _u64(len(sums))):
        sums[cell] += sums[cell - stride]


@kernel
def _bound_groups(
    sums: Residuals,
    is_2d: bool,
    lines: Lines,
    start: int,
    size: int,
    peaks: NDArray[np.float32],
    top: NDArray[np.float32],
    leader: NDArray[np.int32],
) -> None:
    """The highest bound in each group, and each toy's highest group."""
    corners = lines.corners
    for lane in range(LANES):
        top[lane], leader[lane] = _NOTHING, 0
    for group in range(size):
        for lane in range(LANES):
            peaks[group, lane] = _NOTHING
        for row in range((start + group) * _GROUP, (start + group + 1) * _GROUP):
            a, b, c, d = corners[row, 0], corners[row, 1], corners[row, 2], corners[row, 3]
            offset, slope, intercept = lines.offset[row], lines.slope[row], lines.intercept[row]
            for lane in range(_u64(LANES)):
                steps = sums[a + lane] - sums[b + lane] - offset
                if is_2d:
                    steps += sums[c + lane] - sums[d + lane]
                bound, peak = _bound(_i32(steps), slope, intercept), peaks[group, lane]
                peaks[group, lane] = bound if bound > peak else peak
        for lane in range(LANES):
            peak, highest, former = peaks[group, lane], top[lane], leader[lane]
            top[lane] = peak if peak > highest else highest
            leader[lane] = _i32(group) if peak > highest else former


@kernel
def _enqueue(
    leaders: bool,
    peaks: NDArray[np.float32],
    size: int,
    top: NDArray[np.float32],
    leader: NDArray[np.int32],
    needed: NDArray[np.float32],
    queue: NDArray[np.int32],
) -> int:
    """List the (group, lane) that can still win, as group × LANES + lane."""
    length = 0
    if leaders:
        for lane in range(LANES):
            queue[_u64(length)] = leader[lane] * LANES + lane
            length += top[lane] > needed[lane]
        return length
    for group in range(size):
        candidates = _i32(0)
        for lane in range(LANES):
            candidates = _i32(candidates | (peaks[group, lane] > needed[lane]))
        if candidates:
            for lane in range(LANES):
                queue[_u64(length)] = group * LANES + lane
                length += peaks[group, lane] > needed[lane]
    return length
