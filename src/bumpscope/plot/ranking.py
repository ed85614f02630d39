"""A figure of merit against the number of features, with the feature that each step adds."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

if TYPE_CHECKING:
    from bumpscope.features.ranking.result import Ranking

_AXIS_LABELS = {"auc": "Test AUC", "significance": "Expected significance [σ]"}
_MOST_NAMES = 40
_LONGEST_NAME = 28


def draw_curves(rankings: Mapping[str, Ranking], figure: str, ax: Axes) -> None:
    """`figure` is "auc" or "significance". A ring marks where each curve reaches its plateau.

    A significance that is only a lower bound has a triangle, and makes no plateau.
    """
    lines, labels = [], []
    for index, (label, ranking) in enumerate(rankings.items()):
        values, errors = (
            getattr(ranking, name)[:_MOST_NAMES] for name in (figure, f"{figure}_error")
        )
        counts, colour = np.arange(1, len(values) + 1), f"C{index}"
        ax.fill_between(counts, values - errors, values + errors, color=colour, alpha=0.2, lw=0)
        lines += ax.plot(counts, values, ".-", color=colour)
        bounds = ranking.bounds()[:_MOST_NAMES] & (figure == "significance")
        ax.plot(counts[bounds], values[bounds], "^", c=colour, ms=9)
        levels_off = not (figure == "significance" and ranking.is_bound)
        remarks = [f"plateau at {ranking.plateau}"] * levels_off
        remarks += ["triangles are lower bounds"] * bool(bounds.any())
        labels.append(f"{label} ({', '.join(remarks)})")
        if levels_off and ranking.plateau <= len(values):
            ax.plot(ranking.plateau, values[ranking.plateau - 1], "o", c=colour, ms=11, mfc="none")
    _name_steps(ax, rankings)
    ax.set(xlabel="Number of features", ylabel=_AXIS_LABELS[figure])
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.grid(alpha=0.3)
    ax.legend(lines, labels, loc="lower right")


def _name_steps(ax: Axes, rankings: Mapping[str, Ranking]) -> None:
    """A row of names above the axes for each ranking, in its curve's colour."""
    orders = [ranking.order[:_MOST_NAMES] for ranking in rankings.values()]
    longest = max(map(len, orders))
    ax.set_xlim(0.4, longest + 0.6)
    below = None
    for index, order in enumerate(orders):
        names = [
            ax.annotate(
                name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…",
                (count, 1),
                xycoords=("data", below or "axes fraction"),
                xytext=(0, 4),
                textcoords="offset points",
                rotation=90,
                ha="center",
                va="bottom",
                color=f"C{index}",
                fontsize="x-small" if longest > 12 else "small",
            )
            for count, name in enumerate(order, 1)
        ]
        below = max(names, key=lambda text: text.get_window_extent().height)
