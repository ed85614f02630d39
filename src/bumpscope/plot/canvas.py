"""What drawing functions share: the style in force, and a few marks.

A colour with a meaning is given by name, as "tab:red", since "C3" is yellow in ATLAS's style.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import StepPatch
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, NullFormatter

from bumpscope.arrays import FloatArray
from bumpscope.style import PlotStyle

#: Set while a plot is drawn, as matplotlib's own settings are.
STYLE: ContextVar[PlotStyle] = ContextVar("style")
#: The `gid` of a title that no style may replace, and of a shaded range.
WARNING, SPAN = "warning", "span"
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class PowersOfTen(FuncFormatter):
    """Tick labels from the power that `exponent` gives for each tick."""

    def __init__(self, exponent: Callable[[float], float]) -> None:
        # Starting the mathtext parser takes longer than a search's toys, and this font needs none.
        plain = mpl.rcParams["font.sans-serif"][0] == "DejaVu Sans"
        self._exponent = exponent
        self._plain = plain and mpl.rcParams["font.family"][0] in ("sans-serif", "DejaVu Sans")
        super().__init__(self._label)

    def _label(self, value: float, _: int | None) -> str:
        if (power := round(self._exponent(value))) in (0, 1):
            return str(10**power)
        if self._plain:
            return "10" + str(power).translate(_SUPERSCRIPTS)
        return rf"$\mathdefault{{10^{{{power}}}}}$"


def current_style() -> PlotStyle:
    return STYLE.get(PlotStyle())


def set_title(ax: Axes, title: str) -> Text:
    return ax.set_title(title, loc="left", fontsize=mpl.rcParams["legend.fontsize"])


def set_verdict(ax: Axes, verdict: str) -> None:
    """As the title, except in a paper's figure, which has a caption."""
    if not current_style().experiment:
        set_title(ax, verdict)


def log_heights(ax: Axes, low: float, high: float) -> None:
    """A logarithmic vertical axis."""
    ax.set(yscale="log", ylim=(low, high))
    ax.yaxis.set(major_formatter=PowersOfTen(np.log10), minor_formatter=NullFormatter())


def steps(
    ax: Axes, values: FloatArray, edges: FloatArray, baseline: Any = None, **looks: Any
) -> None:
    """As `ax.stairs`, filled if there is a `baseline`, but without its slow search for limits."""
    looks = ({"fill": False, "lw": 1.5} if baseline is None else {"lw": 0}) | looks
    ax.add_artist(StepPatch(values, edges, baseline=baseline, **looks))


def shade(ax: Axes, ranges: Iterable[Any], label: str, **looks: Any) -> None:
    """Ranges of mass, behind all else and with one entry in the legend."""
    for index, (low, high) in enumerate(ranges):
        ax.axvspan(low, high, lw=0, zorder=0, gid=SPAN, label=None if index else label, **looks)


def mark_sigma(ax: Axes, height: float, sigma: int) -> None:
    ax.axhline(height, color="0.7", lw=0.6, ls="--", zorder=0)
    text = ax.text(1.01, height, f"{sigma}σ", va="center", transform=ax.get_yaxis_transform())
    text.set_fontsize(mpl.rcParams["legend.fontsize"])
