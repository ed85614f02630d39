"""The spectra of a fit with a signal: each channel, their weighted sum, and all side by side."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from bumpscope.arrays import FloatArray
from bumpscope.plot.bins import Shown
from bumpscope.plot.canvas import (
    corner_note,
    current_style,
    own_figure,
    set_verdict,
    shortened,
    small_font,
)
from bumpscope.plot.spectrum import (
    draw_events,
    draw_spectrum,
    free_corner,
    mass_axis,
)
from bumpscope.plot.weighted import channel_weights, weighted_sum
from bumpscope.result import Drawing
from bumpscope.spectrum import Spectrum


def channel_plots(
    channels: Sequence[Shown],
    names: Sequence[str],
    peak: tuple[float, float],
    verdict: str,
    interval: tuple[float, float] | None = None,
) -> dict[str, Drawing]:
    """The channels are weighted for the `peak`, which is given by its mass and sigma."""
    count = len(channels)
    names = [*map(shortened, names)] or [f"channel {index + 1}" for index in range(count)]

    def draw_one(index: int, ax: Axes) -> None:
        draw_spectrum(channels[index], ax, interval)
        set_verdict(ax, f"{names[index]}; {verdict}".removesuffix("; ") if count > 1 else verdict)

    def draw_sum(ax: Axes) -> None:
        summed = weighted_sum(channels, channel_weights(channels, *peak))
        draw_spectrum(summed, ax, what="S/(S+B) weighted events")
        set_verdict(ax, verdict)

    def draw_all(ax: Axes) -> None:
        panels, rows = _beside(ax, count)
        draw_sum(ax)
        for index, weight in enumerate(channel_weights(channels, *peak)):
            is_lowest = index % rows == rows - 1 or index == count - 1
            title = f"{names[index]}, weight {weight:.2f}"
            _draw_small(panels[index], channels[index], title, is_lowest)

    plots = {f"spectrum {i + 1}" if i else "spectrum": partial(draw_one, i) for i in range(count)}
    return {"channels": draw_all, "weighted sum": draw_sum, **plots} if count > 1 else {**plots}


def by_channel(spectra: Sequence[Spectrum], joined: FloatArray) -> list[FloatArray]:
    """Of an array with the channels' bins end to end."""
    return np.split(joined, np.cumsum([len(each) for each in spectra])[:-1])


def _beside(ax: Axes, count: int) -> tuple[list[Axes], int]:
    """So many small axes to the right, column by column, and how many a column has."""
    columns = math.ceil(math.sqrt(count / 3.5))
    rows = math.ceil(count / columns)
    cells = [(index % rows, index // rows) for index in range(count)]
    if figure := own_figure(ax):
        figure.set_size_inches(figure.get_size_inches() * (1 + 0.55 * columns, max(rows / 4, 1)))
    if (place := ax.get_subplotspec()) is None:
        boxes = [(1.2 + j / 2, 1 - (i + 1) / rows, 0.35, 0.8 / rows) for i, j in cells]
        return [ax.inset_axes(box) for box in boxes], rows
    halves = place.subgridspec(1, 2, width_ratios=(1, 0.5 * columns))
    grid = halves[1].subgridspec(rows, columns)
    ax.set_subplotspec(halves[0])
    return [ax.figure.add_subplot(grid[cell]) for cell in cells], rows


def _draw_small(ax: Axes, shown: Shown, title: str, is_lowest: bool) -> None:
    shown, size = shown.for_display(current_style()), 1.1 * small_font()
    draw_events(ax, shown)
    mass_axis(ax, shown.spectrum)
    ax.tick_params(labelsize=size)
    ax.set_xlabel(ax.get_xlabel() if is_lowest else "", fontsize=1.1 * size, labelpad=size / 3)
    ax.set_ylabel(ax.get_ylabel(), fontsize=size, labelpad=size / 3)
    corner_note(ax, title, free_corner(shown), size)
