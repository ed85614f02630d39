"""The experiment's label, and room for it and for the legend beside what is drawn."""

from __future__ import annotations

from functools import partial
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import Collection, QuadMesh
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.offsetbox import AnchoredOffsetbox, AnnotationBbox, HPacker, TextArea, VPacker
from matplotlib.patches import Patch, Rectangle
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from bumpscope.arrays import FloatArray
from bumpscope.plot.canvas import SPAN
from bumpscope.style import PlotStyle
from bumpscope.summary import printable

#: The `gid` of a text that is mathtext of our own.
FORMULA = "formula"
# As shares of the axes' height: the gap under a legend, and the least that is left for the data.
_GAP, _LEAST_ROOM = 0.02, 0.4


def add_label(ax: Axes, style: PlotStyle) -> None:
    """Above the frame as CMS has it, or else beside the legend, where there is room for it."""
    if not (style.experiment or style.status or style.luminosity or style.energy):
        return
    cms = (style.look or style.experiment or "").lower() == "cms"
    size = FontProperties(size=mpl.rcParams["legend.fontsize"]).get_size_in_points()
    slanted, upright = {"style": "italic"}, {"style": "normal"}
    name = _row(
        (style.experiment, {"size": 1.4 * size, "weight": "bold", **(upright if cms else slanted)}),
        (style.status, {"size": 1.15 * size, **(slanted if cms else upright)}),
    )
    # The experiments' own math fonts have no root sign.
    formula = {"parse_math": True, "math_fontfamily": "stixsans", "gid": FORMULA}
    conditions = _row((_conditions(style, cms), {"size": size, **formula}))
    rows = [row for row in (name, conditions) if row.get_children()]
    if not cms and _put_inside(ax, VPacker(children=[*rows], sep=0.4 * size, pad=0), size):
        return
    place = "axes fraction", partial(_with_titles, ax)
    for row in rows:
        side = int(row is conditions)
        looks: dict[str, Any] = {"frameon": False, "pad": 0, "box_alignment": (side, 0)}
        box = AnnotationBbox(row, (side, 1), (0, 0.3 * size), place, "offset points", **looks)
        ax.add_artist(box).set(clip_on=False, annotation_clip=False)


def make_room(ax: Axes) -> None:
    """Extend the vertical axis until nothing drawn lies under the legend or the label."""
    boxes = [each for each in ax.artists if isinstance(each, AnchoredOffsetbox)]
    if _is_image(ax) or not (ax.get_legend() or boxes):
        return
    limits = ax.get_ylim()
    (x, y), scale = _points(ax).T, ax.yaxis.get_transform()
    low, high = scale.transform(np.array(limits))
    least, most = 0.0, 1.0
    for each in filter(None, [ax.get_legend(), *boxes]):
        box = _extent(ax, each).padded(_GAP)
        _shorten_spans(ax, box)
        under = y[(x >= box.x0) & (x <= box.x1)]
        if box.y1 > 0.85 and len(under):
            most = max(most, least + (min(under.max(), 1) - least) / max(box.y0, _LEAST_ROOM))
        elif box.y0 < 0.15 and len(under):
            least = min(least, most - (most - max(under.min(), 0)) / max(1 - box.y1, _LEAST_ROOM))
    if (least, most) != (0, 1):
        ends = scale.inverted().transform(low + (high - low) * np.array([least, most]))
        ax.set_ylim(*ends.clip(1e-307 if ax.get_yscale() == "log" else -1e307, 1e307))


def _shorten_spans(ax: Axes, box: Bbox) -> None:
    """A shaded range of masses ends where the box begins."""
    for span in ax.patches:
        is_span = isinstance(span, Rectangle) and span.get_gid() == SPAN
        if is_span and box.overlaps(old := _extent(ax, span)):
            ends = (old.y0, box.y0) if box.y1 > 0.85 else (box.y1, old.y1)
            span.set(y=ends[0], height=max(ends[1] - ends[0], 0))


def _conditions(style: PlotStyle, cms: bool) -> str:
    """In mathtext, which is safe since it holds only numbers."""
    energy = luminosity = ""
    if given := style.energy:
        energy = f"{given:g} TeV" if given >= 1 else f"{1000 * given:g} GeV"
    if given := style.luminosity:
        power = int(np.clip(np.ceil(-np.log10(given) / 3), 0, 3))
        luminosity = rf"{given * 1000**power:g} {'fpnμ'[power]}b$\mathdefault{{^{{-1}}}}$"
    if cms:
        return f"{luminosity} ({energy})" if energy and luminosity else energy or luminosity
    return ", ".join(filter(None, [energy and rf"$\sqrt{{s}}$ = {energy}", luminosity]))


def _row(*words: tuple[str | None, dict[str, Any]]) -> HPacker:
    areas: list[Artist] = [
        TextArea(printable(text), textprops=font) for text, font in words if text
    ]
    return HPacker(children=areas, align="baseline", sep=0.4 * words[-1][1]["size"], pad=0)


def _put_inside(ax: Axes, rows: VPacker, size: float) -> bool:
    """On the legend's edge, at the other side."""
    if _is_image(ax) or (legend := ax.get_legend()) is None:
        return False
    taken = _extent(ax, legend)
    edge = "lower" if taken.y0 < 1 - taken.y1 else "upper"
    side = "right" if taken.x0 < 1 - taken.x1 - 0.05 else "left"
    ticks = mpl.rcParams["ytick.major.size"] * (mpl.rcParams["ytick.direction"] != "out")
    looks: dict[str, Any] = {"pad": 0, "borderpad": 0.6 + ticks / size / 2, "frameon": False}
    box = AnchoredOffsetbox(f"{edge} {side}", child=rows, prop=FontProperties(size=size), **looks)
    ax.add_artist(box)
    if not (fits := not _extent(ax, box).overlaps(taken)):
        box.remove()
    return fits


def _with_titles(ax: Axes, renderer: Any) -> Bbox:
    """The frame with all that is written above it."""
    twins = [each.xaxis for each in ax.get_shared_y_axes().get_siblings(ax) if each is not ax]
    texts = [each for each in ax.get_children() if isinstance(each, Text)]
    boxes = [each.get_tightbbox(renderer) for each in (*texts, *twins, ax.yaxis.offsetText)]
    return Bbox.union([ax.bbox, *(box for box in boxes if box and box.width)])


def _is_image(ax: Axes) -> bool:
    return bool(ax.images) or any(
        isinstance(each, QuadMesh) or each.get_array() is not None for each in ax.collections
    )


def _extent(ax: Axes, artist: Artist) -> Bbox:
    return artist.get_window_extent().transformed(ax.transAxes.inverted())


def _points(ax: Axes) -> FloatArray:
    """The corners of all that stands at a height of the data, in shares of the axes."""
    found = [np.empty((0, 2))]
    for each in ax.get_children():
        if isinstance(each, Line2D | Patch | Collection) and each is not ax.patch:
            transform = each.get_transform()
            if transform.contains_branch_seperately(ax.transData)[1]:
                paths = each.get_paths() if isinstance(each, Collection) else [each.get_path()]
                for part in [np.concatenate([path.vertices for path in paths])] if paths else []:
                    points = (transform - ax.transAxes).transform(part)
                    found += [points, (points[1:] + points[:-1]) / 2]
    points = np.concatenate(found)
    return points[np.isfinite(points).all(axis=1)]
