"""The statistic of the toys, against that of the data."""

from __future__ import annotations

from matplotlib.axes import Axes

import bumpscope as bs
from bumpscope.plot.canvas import log_heights

# Further out than this many times the toys' range, the data would squeeze them into a line.
_FURTHEST = 4


def draw_toys(found: bs.Search | bs.BumpHunt, label: str, ax: Axes) -> None:
    """`label` names the statistic."""
    significance, observed = found.significance, found.statistic
    edges, counts = significance.edges, significance.counts
    toys = f"{significance.toys:,} background toys"
    ax.stairs(counts, edges, fill=True, color="tab:blue", alpha=0.6, label=toys)
    verdict = f"global {significance.state_p()}"
    spread = edges[-1] - edges[0]
    if observed <= edges[0] + _FURTHEST * spread:
        ax.axvline(observed, color="tab:red", label=f"Data: {observed:.4g}\n{verdict}")
    else:
        off_scale = f"Data: {observed:,.4g}, off the scale\n{verdict}"
        ax.plot(edges[-1] + spread / 4, 1, ">", color="tab:red", markersize=10, label=off_scale)
    ax.set(xlabel=label, ylabel="Toys")
    log_heights(ax, 0.5, 2 * max(counts.max(), 5))
    ax.legend(loc="upper right")
