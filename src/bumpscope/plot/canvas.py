"""What drawing functions share: the style in force, and a few marks.

A colour with a meaning is given by name, as "tab:red", since "C3" is yellow in ATLAS's style.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.offsetbox import AnchoredOffsetbox, OffsetBox, TextArea
from matplotlib.patches import StepPatch
from matplotlib.text import Text
from matplotlib.ticker import LogLocator, NullLocator

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.style import LONGEST_NAME, PlotStyle
from bumpscope.summary import printable

#: Set while a plot is drawn, as matplotlib's own settings are.
STYLE: ContextVar[PlotStyle] = ContextVar("style")
#: The `gid` of a title that no style may replace, and of a figure made here.
WARNING, OURS = "warning", "bumpscope"
#: It comes with matplotlib, and has the exponents and signs that the experiments' fonts lack.
FALLBACK_FONT = "DejaVu Sans"
#: An axis has room for so many names.
MOST_NAMES = 40
#: A report draws every plot, so only this many signals, or spectra, get their own.
MOST_OWN_PLOTS = 8
# Beyond this ratio of the greatest height to the least, the scale is logarithmic.
_LINEAR_RANGE = 100


def current_style() -> PlotStyle:
    return STYLE.get(PlotStyle())


def own_figure(ax: Axes) -> Figure | None:
    """Its figure, unless that is the user's."""
    figure = ax.figure
    return figure if isinstance(figure, Figure) and figure.get_gid() == OURS else None


def set_title(ax: Axes, title: str) -> Text:
    return ax.set_title(title, loc="left", fontsize=mpl.rcParams["legend.fontsize"])


def set_verdict(ax: Axes, verdict: str) -> None:
    """As the title, except in a paper's figure, which has a caption."""
    if not current_style().experiment:
        set_title(ax, verdict)


def shortened(text: str, most: int = LONGEST_NAME) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def is_logarithmic(low: float, high: float, beyond: float = _LINEAR_RANGE) -> bool:
    """Whether heights from `low` to `high` get such an axis, by choice or by their ratio."""
    chosen = current_style().y_scale
    return high > 0 and (chosen == "log" if chosen else high > beyond * low)


def log_heights(ax: Axes, low: float, high: float) -> None:
    """A logarithmic vertical axis. One of few decades has more labels than the powers of ten."""
    ax.set(yscale="log", ylim=(low, high))
    if low > 1e-3 and high < min(3 * _LINEAR_RANGE * low, 1e5):
        plain_log_ticks(ax.yaxis, np.log10(high / low))


def plain_log_ticks(axis: Axis, decades: float) -> None:
    subs = (1, 2, 3, 5) if decades < 1.2 else (1, 2, 5) if decades < 2.5 else (1,)
    axis.set(major_locator=LogLocator(subs=subs), major_formatter="{x:g}", minor_formatter="")


def name_cells(ax: Axes, names: Sequence[str], rows: bool = False) -> None:
    """The columns of a bar chart, or with `rows` the cells of a matrix."""
    size = "x-small" if len(names) > MOST_NAMES / 3 else "small"
    ax.set_xticks(range(len(names)), names, rotation=90, fontsize=size)
    ax.xaxis.set_minor_locator(NullLocator())
    if rows:
        ax.set_yticks(range(len(names)), names, fontsize=size)
        ax.tick_params(which="both", length=0)


def draw_pull_map(
    ax: Axes, edges: Sequence[FloatArray], z: FloatArray, floor: int, label: str
) -> None:
    """`z` is (x, y), in sigmas. A `floor` on the colour scale keeps noise pale."""
    limit = max(np.abs(z).max(), floor)
    mesh = ax.pcolormesh(*edges, z.T, cmap="RdBu_r", vmin=-limit, vmax=limit)
    ax.figure.colorbar(mesh, ax=ax, label=label)


def steps(ax: Axes, edges: FloatArray, y: FloatArray, baseline: Any = None, **looks: Any) -> None:
    """As `ax.stairs`, filled if there is a `baseline`, but without its slow search for limits."""
    looks = ({"fill": False, "lw": 1.5} if baseline is None else {"lw": 0}) | looks
    ax.add_artist(StepPatch(y, edges, baseline=baseline, **looks))


def broken(values: FloatArray, parts: Sequence[IntArray]) -> FloatArray:
    """These parts of `values` end to end, with a NaN after each so that a line breaks there."""
    return np.concatenate([[], *(np.append(values[each], np.nan) for each in parts)])[:-1]


def ladder_colours(count: int) -> list[Any]:
    return ["black"] if count == 1 else [*mpl.colormaps["viridis"](np.linspace(0, 0.85, count))]


def shade(ax: Axes, ranges: Iterable[Any], label: str, **looks: Any) -> None:
    """Ranges of mass, behind all else and with one entry in the legend."""
    for index, (low, high) in enumerate(ranges):
        ax.axvspan(low, high, lw=0, zorder=0, label=None if index else label, **looks)


def small_font() -> float:
    """In points. It grows a little slower than the style's font."""
    return 7.5 * (mpl.rcParams["font.size"] / 10) ** 0.85


def corner_text(ax: Axes, child: OffsetBox, corner: str, size: float) -> AnchoredOffsetbox:
    """Clear of any ticks that point inwards. The axis is extended to make room for it."""
    ticks = 0 if mpl.rcParams["ytick.direction"] == "out" else mpl.rcParams["ytick.major.size"]
    looks: dict[str, Any] = {"pad": 0, "borderpad": 0.5 + 0.8 * ticks / size, "frameon": False}
    box = AnchoredOffsetbox(corner, child=child, prop=FontProperties(size=size), **looks)
    ax.add_artist(box)
    return box


def corner_note(ax: Axes, text: str, corner: str, size: float) -> None:
    corner_text(ax, TextArea(printable(text), textprops={"size": size}), corner, size)


def mark_sigma(ax: Axes, height: float, sigma: int) -> None:
    ax.axhline(height, color="0.7", lw=0.6, ls="--", zorder=0)
    text = ax.text(1.01, height, f"{sigma}σ", va="center", transform=ax.get_yaxis_transform())
    text.set_fontsize(mpl.rcParams["legend.fontsize"])
