"""Plots of a bump hunt."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.patches import Rectangle

from bumpscope.plot.bins import Shown
from bumpscope.plot.canvas import draw_pull_map, shade
from bumpscope.plot.spectrum import draw_spectrum, mass_axis
from bumpscope.poisson import bin_significance

if TYPE_CHECKING:
    from bumpscope.scan.hunt.result import BumpHunt, Scanned
    from bumpscope.studies.reach import BumpHuntReach

_RECTANGLES = 100


def draw_histogram(ax: Axes, found: BumpHunt, scanned: Scanned) -> None:
    """The data against the background, or for two axes each cell's significance."""
    cells = scanned.data.cells
    if len(scanned.data.edges) == 1:
        errors = scanned.fit.errors if scanned.fit else scanned.errors
        known = [each for each in scanned.fit.peaks if each.is_known] if scanned.fit else []
        draw_spectrum(Shown.of(cells, scanned.expected, known, errors), ax, found.interval)
        return
    z = bin_significance(cells.values(), scanned.expected, cells.weights)
    draw_pull_map(
        ax, scanned.data.edges, z.reshape(scanned.data.shape), 3, "Significance of each cell"
    )
    _frame_plane(ax, scanned)
    _outline(ax, found, "black", "Flagged window")


def draw_tomography(ax: Axes, found: BumpHunt, scanned: Scanned) -> None:
    """Each window at its local p-value."""
    powers = scanned.log_p / math.log(10)
    if len(scanned.data.edges) == 2:
        shown = slice(min(_RECTANGLES, len(powers)) - 1, None, -1)
        boxes = PatchCollection(map(_rectangle, scanned.ranges[shown]), array=powers[shown])
        boxes.set(facecolor="none", cmap="viridis")
        ax.add_collection(boxes)
        label = f"log₁₀(local p) of the {len(powers[shown])} most significant windows"
        ax.figure.colorbar(boxes, ax=ax, label=label)
        _frame_plane(ax, scanned)
        _outline(ax, found, "tab:red", "Flagged window")
        return
    _draw_windows(ax, [(found, scanned)])


def draw_channels(ax: Axes, found: BumpHunt) -> None:
    """Each channel's most significant window, and what they share."""
    scans = [(each, each.scanned) for each in found.channels if each.scanned]
    first = scans[0][1]
    if len(first.data.edges) == 2:
        _frame_plane(ax, first)
        for index, (channel, _) in enumerate(scans):
            _outline(ax, channel, f"C{index}", f"{channel.name}: local {channel.local_z:.1f}σ")
        if found.interval and found.y_interval:
            shared = _rectangle([*found.interval, *found.y_interval])
            ax.add_patch(shared).set(color="tab:red", alpha=0.2, lw=0)
        return
    common = [found.interval] if found.interval else []
    shade(ax, common, "Shared interval", color="tab:red", alpha=0.12)
    _draw_windows(ax, scans)


def draw_reach(ax: Axes, reach: BumpHuntReach) -> None:
    """The global significance against the signal's size."""
    events = reach.strengths * reach.signal_events
    ax.fill_between(events, reach.low_z, reach.high_z, alpha=0.3, lw=0, label="Central 68% of toys")
    ax.plot(events, reach.median_z, "o-", markersize=3, label="Median")
    ax.axhline(reach.z, color="0.4", linestyle=":")
    ax.axvline(reach.events, color="tab:red", label=f"{reach.z:g}σ at {reach.events:,.4g} events")
    ax.set(xlabel="Signal events", ylabel="Global significance", xlim=0, ylim=0)
    ax.legend(loc="upper left")


def _draw_windows(ax: Axes, scans: Sequence[tuple[BumpHunt, Scanned]]) -> None:
    """The axis holds the power of ten, since the p-value itself may be too small for a float."""
    lowest, cells = -1.0, scans[0][1].data.cells
    for index, (found, scanned) in enumerate(scans):
        powers, color = scanned.log_p / math.log(10), f"C{index}"
        ax.hlines(powers, *scanned.ranges.reshape(-1, 2).T, color=color, lw=0.5, alpha=0.4)
        if found.interval:
            color, label = (
                (color, f"Flagged in {found.name}") if scans[1:] else ("tab:red", "Flagged")
            )
            ax.hlines(powers[0], *found.interval, color=color, lw=3, label=label)
        lowest = powers.min(initial=lowest)
    ends = [scanned.data.edges[0][[0, -1]] for _, scanned in scans]
    ax.set(xlim=(np.min(ends), np.max(ends)), ylim=(1.05 * lowest, 0), ylabel="log₁₀(local p)")
    mass_axis(ax, cells)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="lower right")


def _frame_plane(ax: Axes, scanned: Scanned) -> None:
    (x, y), labels = scanned.data.edges, scanned.data.labels
    ax.set(xlim=(x[0], x[-1]), ylim=(y[0], y[-1]), xlabel=labels[0], ylabel=labels[1])


def _outline(ax: Axes, found: BumpHunt, color: str, label: str) -> None:
    if found.interval and found.y_interval:
        box = _rectangle([*found.interval, *found.y_interval])
        ax.add_patch(box).set(fill=False, edgecolor=color, linewidth=2, label=label)
        ax.legend(loc="upper right", frameon=True)


def _rectangle(ranges: list[float]) -> Rectangle:
    x0, x1, y0, y1 = ranges
    return Rectangle((x0, y0), x1 - x0, y1 - y0)
