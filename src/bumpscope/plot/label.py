"""The experiment's label, with its status, luminosity and energy."""

from __future__ import annotations

from functools import partial
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.offsetbox import AnnotationBbox, HPacker, TextArea, VPacker
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from bumpscope.plot.canvas import corner_text
from bumpscope.plot.room import extent, is_image
from bumpscope.style import PlotStyle
from bumpscope.summary import printable

#: The `gid` of a text that is mathtext of our own.
FORMULA = "formula"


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
    if is_image(ax) or (legend := ax.get_legend()) is None:
        return False
    taken = extent(ax, legend)
    is_low = taken.y0 < 1 - taken.y1
    edge = "lower" if is_low and ax.get_ylim()[0] else "upper"  # An axis from 0 cannot go lower.
    is_opposite = is_low == (edge == "lower") and taken.x0 < 1 - taken.x1 - 0.05
    side = "right" if is_opposite else "left"
    box = corner_text(ax, rows, f"{edge} {side}", size)
    if not (fits := not extent(ax, box).overlaps(taken)):
        box.remove()
    return fits


def _with_titles(ax: Axes, renderer: Any) -> Bbox:
    """The frame with all that is written above it."""
    twins = [each.xaxis for each in ax.get_shared_y_axes().get_siblings(ax) if each is not ax]
    texts = [each for each in ax.get_children() if isinstance(each, Text)]
    boxes = [each.get_tightbbox(renderer) for each in (*texts, *twins, ax.yaxis.offsetText)]
    return Bbox.union([ax.bbox, *(box for box in boxes if box and box.width > 0)])
