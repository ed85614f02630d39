"""The spectra of a fit with a signal: one channel, all of them, and their weighted sum."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from matplotlib.axes import Axes

from bumpscope.arrays import FloatArray
from bumpscope.plot.bins import Shown
from bumpscope.plot.canvas import corner_note, current_style, own_figure, small_font
from bumpscope.plot.spectrum import (
    ALONE,
    BESIDE_SIGNAL,
    as_shown,
    draw_events,
    draw_panels,
    free_corner,
    label_mass_axis,
    name_features,
    shade_left_out,
)
from bumpscope.plot.weighted import channel_weights, weighted_sum

if TYPE_CHECKING:
    from bumpscope.background.fit import Fit
    from bumpscope.inference.extraction_result import Extraction
    from bumpscope.scan.search_result import Search

# Channels in one column of the overview, until there would be more than three columns.
_ROWS = 4


def draw_channel(
    ax: Axes, found: Search | Extraction, channel: int, interval: tuple[float, float] | None = None
) -> None:
    """Significances are against the background-only fit, wherever the model has one.

    The background of a fit with a signal sinks under it, which makes any excess look greater.
    """
    fit, (shown, name) = found.backgrounds[channel], _curves(found, [channel])
    name_features(ax, fit.components, fit.spectrum.edges)
    draw_panels(ax, shown[0], name, interval)


def draw_weighted_sum(ax: Axes, found: Search | Extraction) -> None:
    shown, name = _curves(found, range(len(found.backgrounds)))
    draw_panels(ax, weighted_sum(shown, _weights(found)), name)
    ax.set_ylabel(ax.get_ylabel().replace("Events", "S/(S+B) weighted events", 1))


def draw_overview(ax: Axes, found: Search | Extraction) -> None:
    """The weighted sum, and beside it each channel with its weight."""
    count = len(found.backgrounds)
    columns = max(min(math.ceil(count / _ROWS), 3), math.ceil(math.sqrt(count / 3)))
    rows = math.ceil(count / columns)
    if figure := own_figure(ax):
        figure.set_figwidth((1 + 0.55 * columns) * figure.get_figwidth())
    if (place := ax.get_subplotspec()) is None:
        cells = [
            (1.2 + k // rows / 2, 1 - (k % rows + 1) / rows, 0.35, 0.8 / rows) for k in range(count)
        ]
        panels = [ax.inset_axes(cell) for cell in cells]
    else:
        halves = place.subgridspec(1, 2, width_ratios=(1, 0.5 * columns))
        grid = halves[1].subgridspec(rows, columns)
        ax.set_subplotspec(halves[0])
        panels = [ax.figure.add_subplot(grid[k % rows, k // rows]) for k in range(count)]
    draw_weighted_sum(ax, found)
    shown, name = _curves(found, range(count))
    names = getattr(found, "names", ()) or [f"channel {number + 1}" for number in range(count)]
    for index, (panel, weight) in enumerate(zip(panels, _weights(found), strict=True)):
        is_lowest = index % rows == rows - 1 or index == count - 1
        _draw_small(
            panel, shown[index], name, f"{names[index][:30]}, weight {weight:.2f}", is_lowest
        )


def _draw_small(ax: Axes, shown: Shown, name: str, title: str, is_lowest: bool) -> None:
    shown, size = shown.for_display(current_style().rebin), 1.1 * small_font()
    draw_events(ax, shown, name)
    label_mass_axis(ax, shown.spectrum)
    shade_left_out(ax, shown.spectrum)
    ax.tick_params(labelsize=size)
    ax.set_xlabel(ax.get_xlabel() * is_lowest, fontsize=1.1 * size, labelpad=size / 3)
    ax.set_ylabel(ax.get_ylabel(), fontsize=size, labelpad=size / 3)
    corner_note(ax, title, free_corner(shown), size)


def _curves(found: Search | Extraction, channels: Sequence[int]) -> tuple[list[Shown], str]:
    """Of these channels, and what their background is. A model with a peak has no other fit."""
    shown = [_joint(found, channel) for channel in channels]
    fits = [found.backgrounds[channel] for channel in channels]
    if current_style().panel == "subtracted" or any(map(_spares_a_peak, fits)):
        return shown, BESIDE_SIGNAL
    alone = [
        replace(each, background=fit.expected + (0 if each.known is None else each.known))
        for each, fit in zip(shown, fits, strict=True)
    ]
    return alone, ALONE if any(fit.effective_dof for fit in fits) else "Background"


def _spares_a_peak(fit: Fit) -> bool:
    """By holding it as a component, or by leaving its bins out."""
    is_flagged = any(flag.endswith("no part of the background") for flag in fit.flags)
    return is_flagged or "masked" in fit.model


def _weights(found: Search | Extraction) -> FloatArray:
    shown = [_joint(found, channel) for channel in range(len(found.backgrounds))]
    return channel_weights(shown, found.mass, found.width * abs(found.mass))


def _joint(found: Search | Extraction, channel: int) -> Shown:
    fit = found.backgrounds[channel]
    first = sum(len(each.expected) for each in found.backgrounds[:channel])
    bins = slice(first, first + len(fit.expected))
    background, signal = found.joint_background[bins], found.joint_signal[bins]
    return as_shown(fit.spectrum, background, fit.errors, signal, fit.components)
