"""The windows of a bump hunt, as boxes (x0, x1, y0, y1) of cells, the smallest first."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.errors import InputError
from bumpscope.scan.hunt.grid import Grid
from bumpscope.scan.hunt.scan import Boxes, box_sums
from bumpscope.scan.hunt.settings import HuntSettings

MAX_WINDOWS = 4_000_000
# Past this many windows the default widths grow by a factor, since close widths add nothing.
_DEFAULT_WINDOWS = 250_000
_GROWTHS = (1.0, 1.05, 1.1, 1.2, 1.4, 2.0, 3.0)
_TOO_MANY = (
    f"a bump hunt takes up to {MAX_WINDOWS:,} windows, and these settings give more; "
    "narrow the widths, raise step or width_step, or rebin"
)


def find_windows(
    grid: Grid, expected: FloatArray, hidden: BoolArray, settings: HuntSettings
) -> Boxes:
    """Those that lie in the range with a background and hold no `hidden` cell."""
    filled = (expected > 0).reshape(grid.shape[0], grid.height)
    ranges = []
    for axis, margin in enumerate(settings.sideband_bins):
        used = np.flatnonzero(filled.any(axis=1 - axis))
        ranges.append((int(used[0]) + margin, int(used[-1]) + 1 - margin))
    spans = [
        _spans(grid.edges[axis], *ranges[axis], widths, settings, axis)
        for axis, widths in enumerate(_widths(grid, ranges, settings))
    ]
    if math.prod(map(len, spans)) > MAX_WINDOWS:
        raise InputError(_TOO_MANY)
    x, y = spans if len(spans) == 2 else (spans[0], np.array([[0, 1]]))
    boxes = np.hstack([np.repeat(x, len(y), axis=0), np.tile(y, (len(x), 1))]).astype(np.int32)
    if hidden.any():
        boxes = boxes[box_sums(hidden[None].astype(float), grid.height, boxes)[0] == 0]
    if not len(boxes):
        size = " × ".join(str(max(high - low, 0)) for low, high in ranges)
        raise InputError(
            f"no window of the chosen {settings.measure.replace('default', 'widths')} "
            f"fits in the {size} bins to scan; choose other widths"
        )
    return boxes[np.argsort(sizes(boxes), kind="stable")]


def sizes(boxes: Boxes) -> IntArray:
    return (boxes[:, 1] - boxes[:, 0]).astype(np.int64) * (boxes[:, 3] - boxes[:, 2])


def _widths(
    grid: Grid, ranges: Sequence[tuple[int, int]], settings: HuntSettings
) -> list[Sequence[int]]:
    """For each axis, the numbers of bins that a window may have."""
    if settings.measure == "default":
        return _default_widths([high - low for low, high in ranges], settings)
    widths: list[Sequence[int]] = []
    for axis, (low, high) in enumerate(ranges):
        least, most = settings.limits[axis]
        if settings.measure != "bins":
            edges = grid.edges[axis]
            first, last = _ends(edges, settings.measure, least, most)
            start = np.arange(len(edges))[first <= last]
            least = (first[start] - start).min(initial=len(edges))
            most = (last[start] - start).max(initial=0)
        widths.append(range(int(least), min(int(most), high - low) + 1, settings.width_step[axis]))
    return widths


def _default_widths(lengths: Sequence[int], settings: HuntSettings) -> list[Sequence[int]]:
    """Two bins to half of the range, as in ATLAS's searches. In a plane they start at one cell."""
    if settings.tail:
        return [range(1, lengths[0] + 1, settings.width_step[0])]
    for growth in _GROWTHS:
        widths: list[Sequence[int]] = []
        for length, step in zip(lengths, settings.width_step, strict=True):
            ladder = [2 if len(lengths) == 1 and length >= 4 else 1]
            while (width := max(ladder[-1] + step, int(ladder[-1] * growth))) <= length // 2:
                ladder.append(width)
            widths.append(ladder)
        counts = (sum(n - w + 1 for w in each) for n, each in zip(lengths, widths, strict=True))
        if math.prod(counts) <= _DEFAULT_WINDOWS:
            break
    return widths


def _ends(edges: FloatArray, measure: str, least: float, most: float) -> tuple[IntArray, IntArray]:
    """For a window that starts at each edge, the first and the last edge that it may end on."""
    if measure == "widths":
        nearest, furthest = edges + least, edges + most
    elif edges[0] < 0 or most >= 2:
        raise InputError(
            "relative_widths are fractions of the window's centre, such as (0.02, 0.2), "
            f"and need edges from 0 up; got {most:g} and an edge at {edges[0]:g}"
        )
    else:
        nearest, furthest = (edges * (2 + ratio) / (2 - ratio) for ratio in (least, most))
    slack = 1e-6 * np.diff(edges).min()
    first = np.maximum(np.searchsorted(edges, nearest - slack), np.arange(len(edges)) + 1)
    return first, np.searchsorted(edges, furthest + slack) - 1


def _spans(
    edges: FloatArray, low: int, high: int, widths: Sequence[int], settings: HuntSettings, axis: int
) -> IntArray:
    """(start, stop) of each window along one axis."""
    by_mass = settings.measure in ("widths", "relative_widths")
    if by_mass:
        first, last = _ends(edges, settings.measure, *settings.limits[axis])
    spans, count, step = [np.empty((0, 2), np.int64)], 0, settings.step[axis]
    for width in widths:
        stride = width if step == "full" else max(width // 2, 1) if step == "half" else int(step)
        last_start = high - width
        starts = np.arange(max(last_start, low) if settings.tail else low, last_start + 1, stride)
        if by_mass:
            starts = starts[(first[starts] <= starts + width) & (starts + width <= last[starts])]
        spans.append(np.column_stack([starts, starts + width]))
        if (count := count + len(starts)) > MAX_WINDOWS:
            raise InputError(_TOO_MANY)
    return np.vstack(spans)
