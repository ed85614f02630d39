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
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.offsetbox import AnchoredOffsetbox, OffsetBox, TextArea
from matplotlib.patches import StepPatch
from matplotlib.text import Text
from matplotlib.ticker import Formatter, NullFormatter

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.style import PlotStyle
from bumpscope.summary import printable

#: Set while a plot is drawn, as matplotlib's own settings are.
STYLE: ContextVar[PlotStyle] = ContextVar("style")
#: The `gid` of a title that no style may replace, and of a figure made here.
WARNING, OURS = "warning", "bumpscope"
#: It comes with matplotlib, and has the exponents and signs that the experiments' fonts lack.
FALLBACK_FONT = "DejaVu Sans"
# A logarithmic axis that spans less than this ratio is labelled at 1, 2 and 5.
_NARROW = 300
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class PowersOfTen(Formatter):
    """For a logarithmic axis, or one that holds the `exponents`. No probability is above 1."""

    def __init__(self, probabilities: bool = False, exponents: bool = False) -> None:
        self._greatest, self._exponents = 0 if probabilities else np.inf, exponents
        # Starting the mathtext parser takes longer than a search's toys, and this font needs none.
        family = mpl.rcParams["font.family"][0]
        self._plain = (
            mpl.rcParams["font.sans-serif"][0] if family == "sans-serif" else family
        ) == FALLBACK_FONT

    def __call__(self, value: float, pos: int | None = None) -> str:
        exponent = value if self._exponents else np.log10(value)
        if exponent > self._greatest + 1e-9:
            return ""
        if self.axis and not self._exponents:
            low, high = sorted(self.axis.get_view_interval())
            if low > 1e-3 and high < min(_NARROW * low, 1e5):
                return f"{value:g}" * (f"{value:e}"[0] in "125")
        if abs(exponent - (power := round(exponent))) > 1e-9:
            return ""
        if power in (0, 1):
            return str(10**power)
        if self._plain:
            return "10" + str(power).translate(_SUPERSCRIPTS)
        return rf"$\mathdefault{{10^{{{power}}}}}$"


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


def log_heights(ax: Axes, low: float, high: float, probabilities: bool = False) -> None:
    """A logarithmic vertical axis."""
    ax.set(yscale="log", ylim=(low, high))
    ax.yaxis.set_major_formatter(PowersOfTen(probabilities))
    ax.yaxis.set_minor_formatter(
        PowersOfTen(probabilities) if high < _NARROW * low else NullFormatter()
    )


def steps(
    ax: Axes, values: FloatArray, edges: FloatArray, baseline: Any = None, **looks: Any
) -> None:
    """As `ax.stairs`, filled if there is a `baseline`, but without its slow search for limits."""
    looks = ({"fill": False, "lw": 1.5} if baseline is None else {"lw": 0}) | looks
    ax.add_artist(StepPatch(values, edges, baseline=baseline, **looks))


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
    ticks = mpl.rcParams["ytick.major.size"] * (mpl.rcParams["ytick.direction"] != "out")
    looks: dict[str, Any] = {"pad": 0, "borderpad": 0.5 + 0.8 * ticks / size, "frameon": False}
    ax.add_artist(
        box := AnchoredOffsetbox(corner, child=child, prop=FontProperties(size=size), **looks)
    )
    return box


def corner_note(ax: Axes, text: str, corner: str, size: float) -> None:
    corner_text(ax, TextArea(printable(text), textprops={"size": size}), corner, size)


def mark_sigma(ax: Axes, height: float, sigma: int) -> None:
    ax.axhline(height, color="0.7", lw=0.6, ls="--", zorder=0)
    text = ax.text(1.01, height, f"{sigma}σ", va="center", transform=ax.get_yaxis_transform())
    text.set_fontsize(mpl.rcParams["legend.fontsize"])
