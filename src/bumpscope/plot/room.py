"""Room for legends, labels and titles beside what is drawn."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import Collection
from matplotlib.lines import Line2D
from matplotlib.offsetbox import AnchoredOffsetbox
from matplotlib.patches import Patch
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from bumpscope.arrays import FloatArray

# As shares of the axes' height: the gap under a legend, and the least that is left for the data.
_GAP, _LEAST_ROOM = 0.02, 0.4
# What lies higher than this is left off the scale.
_FURTHEST = 1.3
_LEAST_FONT = 0.5


def make_room(ax: Axes) -> None:
    """Extend the vertical axis until nothing drawn lies under the legend or the label."""
    boxes = [each for each in ax.artists if isinstance(each, AnchoredOffsetbox)]
    if is_image(ax) or not (ax.get_legend() or boxes):
        return
    (x, y), scale = _points(ax).T, ax.yaxis.get_transform()
    low, high = scale.transform(np.array(ax.get_ylim()))
    least, most = 0.0, 1.0
    for each in filter(None, [ax.get_legend(), *boxes]):
        box = extent(ax, each).padded(_GAP)
        _shorten_spans(ax, box)
        under = y[(x >= box.x0) & (x <= box.x1)]
        if _middle(box) > 0.55 and len(under):
            top = min(under.max(), _FURTHEST)
            most = max(most, least + (top - least) / max(box.y0, _LEAST_ROOM))
        elif _middle(box) < 0.45 and len(under):
            least = min(least, most - (most - max(under.min(), 0)) / max(1 - box.y1, _LEAST_ROOM))
    if (least, most) != (0, 1):
        ends = scale.inverted().transform(low + (high - low) * np.array([least, most]))
        ax.set_ylim(*ends.clip(1e-307 if ax.get_yscale() == "log" else -1e307, 1e307))


def fit_titles(ax: Axes, titles: Iterable[Text]) -> None:
    """Shrink each that is longer than the side of the frame along which it runs."""
    for title in filter(Text.get_text, titles):
        box = extent(ax, title)
        length = box.height if title.get_rotation() == 90 else box.width
        if length > 1:
            title.set_fontsize(max(1 / length, _LEAST_FONT) * float(title.get_fontsize()))


def _middle(box: Bbox) -> float:
    return (box.y0 + box.y1) / 2


def _shorten_spans(ax: Axes, box: Bbox) -> None:
    """A shaded range, or a vertical line, ends where the box begins."""
    for span in (*ax.patches, *ax.lines):
        if _follows_data(ax, span) == (True, False) and box.overlaps(old := extent(ax, span)):
            low, high = (old.y0, box.y0) if _middle(box) > 0.5 else (box.y1, old.y1)
            if isinstance(span, Line2D):
                span.set_ydata([low, high])
            else:
                span.set(y=low, height=max(high - low, 0))


def is_image(ax: Axes) -> bool:
    return any(each.get_array() is not None for each in [*ax.images, *ax.collections])


def extent(ax: Axes, artist: Artist) -> Bbox:
    return artist.get_window_extent().transformed(ax.transAxes.inverted())


def _follows_data(ax: Axes, artist: Artist) -> tuple[bool, ...]:
    """Whether its x, and its y, are in the units of the data."""
    return tuple(artist.get_transform().contains_branch_seperately(ax.transData))


def _corners(artist: Line2D | Patch | Collection) -> FloatArray:
    """With a NaN between its separate paths."""
    paths = artist.get_paths() if isinstance(artist, Collection) else [artist.get_path()]
    gap = np.full((1, 2), np.nan)
    return np.concatenate([gap, *(part for path in paths for part in (path.vertices, gap))])


def _points(ax: Axes) -> FloatArray:
    """Points along all that stands at a height of the data, in shares of the axes."""
    found = [np.empty((0, 2))]
    drawn: list[Line2D | Patch | Collection] = [*ax.lines, *ax.patches, *ax.collections]
    for each in drawn:
        if _follows_data(ax, each)[1]:
            points = (each.get_transform() - ax.transAxes).transform(_corners(each))
            between = np.linspace(0, 1, 2 + 200 // len(points))[1:-1]
            found += [points, *(points[:-1] + share * np.diff(points, axis=0) for share in between)]
    points = np.concatenate(found)
    return points[np.isfinite(points).all(axis=1)]
