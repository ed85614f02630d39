"""A figure of merit against the number of features, with the feature that each step adds."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

import bumpscope as bs
from bumpscope.plot.canvas import MOST_NAMES, shortened


def draw_curves(rankings: Mapping[str, bs.features.Ranking], is_auc: bool, ax: Axes) -> None:
    """The AUC, or else the significance. A ring marks where each curve reaches its plateau.

    A significance that is only a lower bound has a triangle, and makes no plateau.
    """
    for index, (name, ranking) in enumerate(rankings.items()):
        own = ranking.auc, ranking.auc_error, ranking.significance, ranking.significance_error
        values, errors = np.array(own[:2] if is_auc else own[2:])[:, :MOST_NAMES]
        counts, colour, remarks = np.arange(1, len(values) + 1), f"C{index}", []
        ax.fill_between(counts, values - errors, values + errors, color=colour, alpha=0.2, lw=0)
        if is_auc or not ranking.is_bound:
            remarks.append(f"plateau at {ranking.plateau}")
            level = counts == ranking.plateau
            ax.plot(counts[level], values[level], "o", c=colour, ms=11, mfc="none")
        if not is_auc and (bounds := ranking.bounds()[:MOST_NAMES]).any():
            remarks.append("triangles are lower bounds")
            ax.plot(counts[bounds], values[bounds], "^", c=colour, ms=9)
        ax.plot(counts, values, ".-", color=colour, label=f"{name} ({', '.join(remarks)})")
    _name_steps(ax, rankings)
    ax.set(
        xlabel="Number of features", ylabel="Test AUC" if is_auc else "Expected significance [σ]"
    )
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.grid(alpha=0.3)
    ax.legend(loc="lower right")


def _name_steps(ax: Axes, rankings: Mapping[str, bs.features.Ranking]) -> None:
    """A row of names above the axes for each ranking, in its curve's colour."""
    orders = [ranking.order[:MOST_NAMES] for ranking in rankings.values()]
    longest = max(map(len, orders))
    ax.set_xlim(0.4, longest + 0.6)
    below: Any = "axes fraction"
    looks = {"rotation": 90, "ha": "center", "va": "bottom"}
    for index, order in enumerate(orders):
        names = [
            ax.annotate(shortened(name), (count, 1), (0, 4), ("data", below), "offset points")
            for count, name in enumerate(order, 1)
        ]
        for name in names:
            name.set(color=f"C{index}", fontsize="x-small" if longest > 12 else "small", **looks)
        below = max(names, key=lambda text: text.get_window_extent().height)
