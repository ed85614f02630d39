"""The spectra of a fit with a signal: each channel, their weighted sum, and all side by side."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from bumpscope.arrays import FloatArray
from bumpscope.plot.bins import Shown
from bumpscope.plot.canvas import corner_note, current_style, own_figure, set_verdict, small_font
from bumpscope.plot.spectrum import (
    BESIDE_SIGNAL,
    draw_events,
    draw_panels,
    free_corner,
    label_mass_axis,
    shade_left_out,
)
from bumpscope.plot.weighted import channel_weights, weighted_sum
from bumpscope.spectrum import Spectrum

if TYPE_CHECKING:
    from bumpscope.result import Drawing

_LONGEST_NAME = 24


@dataclass(frozen=True, eq=False)
class FittedChannels:
    """Each channel's part of the fit with a signal, which has this `mass` and `sigma`.

    Significances are taken against `without`, the fit without the signal, where there is one: the
    background of a fit with a signal sinks under it, which makes any excess look greater.
    """

    shown: Sequence[Shown]
    names: Sequence[str]
    mass: float
    sigma: float
    verdict: str
    interval: tuple[float, float] | None = None
    without: Sequence[FloatArray] | None = None
    without_name: str = "Background-only fit"

    def plots(self) -> dict[str, Drawing]:
        plots: dict[str, Drawing] = {}
        if len(self.shown) > 1:
            plots = {"channels": self._draw_all, "weighted sum": self._draw_sum}
        for index in range(len(self.shown)):
            plots[f"spectrum {index + 1}" if index else "spectrum"] = partial(self._draw, index)
        return plots

    def _draw(self, index: int, ax: Axes) -> None:
        shown, name = self._curves()
        draw_panels(ax, shown[index], name, self.interval)
        set_verdict(ax, f"{self._name(index)}; " * (len(shown) > 1) + self.verdict)

    def _draw_sum(self, ax: Axes) -> None:
        shown, name = self._curves()
        draw_panels(ax, weighted_sum(shown, self._weights()), name)
        ax.set_ylabel(ax.get_ylabel().replace("Events", "S/(S+B) weighted events", 1))
        set_verdict(ax, self.verdict)

    def _draw_all(self, ax: Axes) -> None:
        (shown, name), count = self._curves(), len(self.shown)
        panels, rows = _beside(ax, count)
        self._draw_sum(ax)
        for index, (panel, weight) in enumerate(zip(panels, self._weights(), strict=True)):
            is_lowest = index % rows == rows - 1 or index == count - 1
            title = f"{self._name(index)}, weight {weight:.2f}"
            _draw_small(panel, shown[index], name, title, is_lowest)

    def _curves(self) -> tuple[Sequence[Shown], str]:
        """And what their background is. That which is subtracted is the one under the signal."""
        if self.without is None or current_style().panel == "subtracted":
            return self.shown, BESIDE_SIGNAL
        pairs = zip(self.shown, self.without, strict=True)
        return [replace(each, background=line) for each, line in pairs], self.without_name

    def _weights(self) -> FloatArray:
        return channel_weights(self.shown, self.mass, self.sigma)

    def _name(self, index: int) -> str:
        return self.names[index][:_LONGEST_NAME] if self.names else f"channel {index + 1}"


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


def _draw_small(ax: Axes, shown: Shown, name: str, title: str, is_lowest: bool) -> None:
    shown, size = shown.for_display(current_style().rebin), 1.1 * small_font()
    draw_events(ax, shown, name)
    label_mass_axis(ax, shown.spectrum)
    shade_left_out(ax, shown.spectrum)
    ax.tick_params(labelsize=size)
    ax.set_xlabel(ax.get_xlabel() * is_lowest, fontsize=1.1 * size, labelpad=size / 3)
    ax.set_ylabel(ax.get_ylabel(), fontsize=size, labelpad=size / 3)
    corner_note(ax, title, free_corner(shown), size)
