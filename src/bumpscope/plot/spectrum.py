"""A spectrum with its fit, above each bin's significance or the subtracted data."""

from __future__ import annotations

from functools import partial
from typing import Literal

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bumpscope.arrays import BoolArray, FloatArray, runs
from bumpscope.plot.bins import FEW_BINS, Shown
from bumpscope.plot.canvas import (
    corner_note,
    current_style,
    is_logarithmic,
    ladder_colours,
    log_heights,
    plain_log_ticks,
    set_title,
    shade,
    small_font,
    steps,
)
from bumpscope.spectrum import Spectrum

# Blue, red, green and grey have other meanings here.
_PEAK_COLOURS = "tab:orange", "tab:purple", "tab:cyan", "tab:brown", "tab:pink", "tab:olive"


def draw_spectrum(
    shown: Shown, ax: Axes, interval: tuple[float, float] | None = None, what: str = "Events"
) -> None:
    """Both panels. `interval` is a range of masses that was flagged."""
    style = current_style()
    shown, lower = shown.for_display(style), _lower_panel(ax)
    draw_events(ax, shown, what)
    if not style.experiment:
        _name_features(ax, shown)
    if style.panel == "subtracted":
        _draw_subtracted(lower, shown)
    elif style.panel == "residuals":
        _draw_significances(lower, shown, shown.total, "the whole fit")
    else:
        _draw_significances(lower, shown, shown.background, shown.name)
    lower.set_ylabel(lower.get_ylabel(), loc="center", fontsize=mpl.rcParams["ytick.labelsize"])
    mass_axis(lower, shown.spectrum)
    ax.tick_params(labelbottom=False, which="both")
    ax.xaxis.offsetText.set_visible(False)
    flagged = [interval] if interval else []
    _shade_left_out(ax, shown.spectrum)
    for panel in (ax, lower):
        shade(panel, flagged, "Flagged interval", color="tab:red", alpha=0.08)
    ax.figure.align_ylabels([ax, lower])
    *curves, data = ax.get_legend_handles_labels()[0]
    columns = 1 + len(curves) // 12
    size = small_font() if len(curves) > 7 else None
    ax.legend(handles=[data, *curves], loc=free_corner(shown), ncols=columns, fontsize=size)


def draw_contents(spectrum: Spectrum, title: str, ax: Axes, what: str = "Events") -> None:
    """A spectrum by itself, with no fit."""
    shown = Shown.of(spectrum, spectrum.sums).for_display(current_style())
    edges, (scale, per) = shown.spectrum.edges, shown.per_mass()
    heights = shown.background * scale
    ax.plot(edges, np.append(heights, heights[-1]), drawstyle="steps-post", color="tab:blue")
    _set_heights(ax, heights[heights > 0], heights.max(), min(1.1 * heights.min(), 0))
    ax.set(ylabel=f"{what} / {per}", xlim=(edges[0], edges[-1]))
    mass_axis(ax, spectrum)
    set_title(ax, title)


def free_corner(shown: Shown) -> Literal["upper left", "upper right"]:
    """On the side where the spectrum is lower."""
    heights = np.maximum(shown.background, shown.spectrum.values()) * shown.per_mass()[0]
    side = max(int(0.4 * len(heights)), 1)
    return "upper left" if heights[-side:].max() > 1.2 * heights[:side].max() else "upper right"


def draw_events(ax: Axes, shown: Shown, what: str = "Events") -> None:
    """The data and the curves, with no legend."""
    spectrum, (scale, per) = shown.spectrum, shown.per_mass()
    values, curve = spectrum.values(), partial(steps, ax, spectrum.edges)
    _draw_points(ax, shown, values, values > 0)
    width, drawn = 1.5 if len(values) <= FEW_BINS else 0.7, np.where(spectrum.vetoed, np.nan, scale)
    line, total = shown.background * drawn, shown.total * drawn
    if shown.peaks:
        curve(total, color="tab:red", lw=width, zorder=1.4, label="S+B fit")
    curve(line, color="tab:blue", lw=width, zorder=1.5, label=shown.name)
    if (band := shown.band()) is not None:
        spread = np.exp(np.minimum(band / np.maximum(shown.background, 1e-300), 10))
        curve(line * spread, line / spread, color="tab:blue", alpha=0.3, label="±1σ")
    if shown.known is not None:
        rest = line - shown.known * scale
        curve(line, rest, color="tab:green", alpha=0.35, zorder=0.4, label="of which known peaks")
    if shown.template is not None:
        label = f"{shown.template_name}, scaled"
        curve(shown.template * scale, color="0.4", lw=0.8, ls=":", label=label)
    if shown.rival is not None:
        curve(shown.rival * drawn, color="0.15", lw=1, ls="--", zorder=2, label=shown.rival_name)
    count, under = len(shown.peaks), total - shown.signal * scale
    colours = _PEAK_COLOURS if count <= len(_PEAK_COLOURS) else ladder_colours(count)
    for (name, events), colour in zip(shown.peaks.items(), colours, strict=False):
        curve(under + events * scale, under, color=colour, alpha=0.4, zorder=0.4, label=name)
        curve(np.where(events > 1e-3 * events.max(), events * drawn, np.nan), color=colour, lw=0.9)
    heights = np.array([values, shown.background, shown.total])
    heights[0, spectrum.blinded] = shown.background[spectrum.blinded]
    heights[1:, spectrum.vetoed] = heights[0, spectrum.vetoed]
    lows = np.maximum(heights.min(axis=0), spectrum.weights / 2) * scale
    heights[0] += np.where(values > 0, shown.bars()[1], 0)
    top, low = (heights * scale).max(), lows.min()
    _set_heights(ax, lows, top, low - (top - low) / 5 if top / 2 < low < top else 0)
    ax.set(ylabel=f"{what} / {per}", xlim=spectrum.edges[[0, -1]])


def mass_axis(ax: Axes, spectrum: Spectrum) -> None:
    """Logarithmic if the bins grow with the mass over a wide range, or span a very wide one.

    What the spectrum leaves out is shaded.
    """
    _shade_left_out(ax, spectrum)
    edges, widths = spectrum.edges, spectrum.widths
    title = current_style().mass_title
    own = f"{spectrum.label} [{spectrum.unit}]" if spectrum.unit else spectrum.label
    ax.set_xlabel(own if title is None else title)
    grows = np.median(widths[-3:]) > 2.5 * widths[0]
    if 0 < 5 * edges[0] < edges[-1] and (grows or 20 * widths[0] < edges[0] < edges[-1] / 50):
        ax.set_xscale("log")
        plain_log_ticks(ax.xaxis, np.log10(edges[-1] / edges[0]))
    else:
        ax.ticklabel_format(axis="x", useOffset=False, scilimits=(-5, 6))
        # Matplotlib's own choice allows for labels of three digits, and crowds longer ones.
        locator = MaxNLocator(9, steps=[1, 2, 5, 10])
        digits = max(len(f"{each:.10g}") for each in locator.tick_values(edges[0], edges[-1]))
        locator.set_params(
            nbins=np.clip(3 * ax.xaxis.get_tick_space() // (0.65 * digits + 1), 2, 9)
        )
        ax.xaxis.set_major_locator(locator)


def _shade_left_out(ax: Axes, spectrum: Spectrum) -> None:
    """Blinded ranges in grey, and vetoed ones hatched."""
    edges = spectrum.edges
    shade(ax, edges[runs(spectrum.blinded)], "Blinded", color="0.88")
    looks = {"facecolor": "#fff6e0", "edgecolor": "#e0b050", "hatch": "//"}
    shade(ax, edges[runs(spectrum.vetoed & ~spectrum.blinded)], "Vetoed", **looks)


def _draw_significances(ax: Axes, shown: Shown, expected: FloatArray, name: str) -> None:
    z = shown.significances(expected)
    steps(ax, shown.spectrum.edges, z, 0, color="0.45")
    ax.axhline(0, color="black", lw=0.6)
    ax.set(ylabel="Significance", ylim=(min(-3.5, 1.1 * z.min()), max(3.5, 1.1 * z.max())))
    ax.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    if shown.peaks:
        corner_note(ax, f"Against {name}", "lower right", small_font())


def _draw_subtracted(ax: Axes, shown: Shown) -> None:
    edges, scale = shown.spectrum.edges, np.where(shown.fitted, shown.per_mass()[0], np.nan)
    rest, (down, up) = shown.spectrum.values() - shown.background, shown.bars()
    _draw_points(ax, shown, rest, shown.fitted)
    if (band := shown.band()) is not None:
        steps(ax, edges, band * scale, -band * scale, color="tab:blue", alpha=0.3)
    signal = np.where(shown.spectrum.vetoed, np.nan, shown.signal * shown.per_mass()[0])
    if shown.peaks:
        steps(ax, edges, signal, color="tab:red", zorder=2)
    ax.axhline(0, color="tab:blue", lw=1, zorder=1)
    heights = [(rest - down) * scale, (rest + up) * scale, signal]
    low, high = np.nanmin(heights, initial=0), np.nanmax(heights, initial=0)
    margin = 0.08 * (high - low) or 1
    ax.set(ylabel="Data − B", ylim=(low - margin, high + margin))
    _plain_numbers(ax, 4)


def _draw_points(ax: Axes, shown: Shown, events: FloatArray, where: BoolArray) -> None:
    scale, few = shown.per_mass()[0][where], len(shown.spectrum) <= FEW_BINS
    bars = shown.bars()[:, where] * scale if few else None
    dot, layer = (2.5, 3) if few else (1.2, 0.5)
    masses, heights = shown.spectrum.centres[where], events[where] * scale
    ax.errorbar(masses, heights, bars, fmt="ko", ms=dot, lw=0.8, zorder=layer, label="Data")


def _name_features(ax: Axes, shown: Shown) -> None:
    edges = shown.spectrum.edges
    for each in shown.features:
        place = min(max(each.mass, edges[0]), edges[-1])
        ax.axvline(place, ymax=0.06, color="tab:blue", lw=1.5)
        side = "right" if place > edges[-2] else "left"
        text = ax.text(place, 0.07, each.kind, transform=ax.get_xaxis_transform(), ha=side)
        text.set(color="tab:blue", fontsize=small_font(), rotation=90)


def _set_heights(ax: Axes, lows: FloatArray, top: float, floor: float) -> None:
    """The lowest tenth of the bins, as at a threshold, does not make the axis logarithmic."""
    if len(lows) and is_logarithmic(np.quantile(lows, 0.1), top):
        log_heights(ax, lows.min() / 2, 1.2 * top * (top / lows.min()) ** 0.05)
    else:
        ax.set_ylim(floor, top + 0.06 * (top - floor) + 1e-300)
        _plain_numbers(ax, 7)


def _plain_numbers(ax: Axes, ticks: int) -> None:
    """A common factor above the axis would run into the label, or into the upper panel."""
    ax.yaxis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter("{x:z.10g}")


def _lower_panel(ax: Axes) -> Axes:
    """Take the bottom quarter of the axes' place."""
    if (place := ax.get_subplotspec()) is None:
        return ax.inset_axes((0, -0.33, 1, 0.3), sharex=ax)
    rows = place.subgridspec(2, 1, height_ratios=(3, 1), hspace=0.04)
    ax.set_subplotspec(rows[0])
    return ax.figure.add_subplot(rows[1], sharex=ax)
