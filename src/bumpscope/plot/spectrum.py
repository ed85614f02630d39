"""A spectrum with its background, above each bin's significance or the subtracted data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import Formatter, FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from bumpscope.arrays import BoolArray, FloatArray, runs
from bumpscope.plot.bins import FEW_BINS, Shown
from bumpscope.plot.canvas import (
    corner_note,
    current_style,
    log_heights,
    shade,
    small_font,
    steps,
)
from bumpscope.spectrum import Spectrum

if TYPE_CHECKING:
    from bumpscope.background.fit import Component, Fit

#: The name of a background that was fitted together with a signal.
BESIDE_SIGNAL = "B of the S+B fit"
# Beyond this ratio of the greatest content to the least, the scale is logarithmic.
_LINEAR_RANGE = 30


def draw_fit(ax: Axes, fit: Fit) -> None:
    draw_panels(ax, Shown.of_fit(fit))


def draw_spectrum(
    ax: Axes,
    spectrum: Spectrum,
    expected: FloatArray,
    errors: FloatArray | None = None,
    interval: tuple[float, float] | None = None,
    signal: FloatArray | None = None,
    components: Sequence[Component] = (),
) -> Axes:
    """Gives the lower panel. `expected` includes any known peaks, and `signal` is on top of it."""
    return draw_panels(ax, Shown.of(spectrum, expected, errors, signal, components), None, interval)


def draw_panels(
    ax: Axes, shown: Shown, name: str | None = None, interval: tuple[float, float] | None = None
) -> Axes:
    """Gives the lower panel, whose residuals are against the line that the legend calls `name`."""
    name = name or ("Background" if shown.signal is None else BESIDE_SIGNAL)
    style = current_style()
    shown, lower = shown.for_display(style.rebin), _lower_panel(ax)
    draw_events(ax, shown, name)
    if not style.experiment:
        _name_features(ax, shown)
    (_draw_subtracted if style.panel == "subtracted" else _draw_significances)(lower, shown)
    if name == BESIDE_SIGNAL and style.panel != "subtracted":
        corner_note(lower, "Against B of the S+B fit", "lower right", small_font())
    label_mass_axis(lower, shown.spectrum)
    ax.tick_params(labelbottom=False, which="both")
    ax.xaxis.offsetText.set_visible(False)
    for panel in (ax, lower):
        shade_left_out(panel, shown.spectrum)
        shade(
            panel, [interval] if interval else [], "Flagged interval", color="tab:red", alpha=0.12
        )
    ax.figure.align_ylabels([ax, lower])
    handles, labels = ax.get_legend_handles_labels()
    order = np.argsort([label != "Data" for label in labels], kind="stable")
    ax.legend(
        [handles[i] for i in order],
        [labels[i] for i in order],
        loc=free_corner(shown),
    )
    return lower


def free_corner(shown: Shown) -> Literal["upper left", "upper right"]:
    """On the side where the spectrum is lower."""
    heights = np.maximum(shown.background, shown.spectrum.values()) * shown.per_mass()[0]
    side = max(int(0.4 * len(heights)), 1)
    return "upper left" if heights[-side:].max() > 1.2 * heights[:side].max() else "upper right"


def draw_events(ax: Axes, shown: Shown, name: str) -> None:
    """The data and the curves, with no legend."""
    edges, (scale, per) = shown.spectrum.edges, shown.per_mass()
    expected, values = shown.background, shown.spectrum.values()
    _draw_points(ax, shown, values, values > 0)
    vetoed, width = shown.spectrum.vetoed, 1.5 if len(values) <= FEW_BINS else 0.7
    if shown.signal is not None and shown.total is not None:
        size = np.abs(shown.signal) * ~vetoed
        total = np.where(size > 1e-2 * np.minimum(size.max(), expected), shown.total, np.nan)
        steps(ax, total * scale, edges, color="tab:red", lw=width, zorder=2, label="S+B fit")
    for index, events in enumerate(shown.peaks):
        label = None if index else "Peak alone"
        steps(ax, events * scale, edges, color="tab:red", lw=0.8, ls="--", label=label)
    line = np.where(vetoed, np.nan, expected * scale)
    steps(ax, line, edges, color="tab:blue", lw=width, zorder=1.5, label=name)
    if shown.known is not None:
        rest = line - shown.known * scale
        steps(
            ax,
            line,
            edges,
            rest,
            color="tab:green",
            alpha=0.35,
            zorder=0.4,
            label="of which known peaks",
        )
    if (band := shown.band()) is not None:
        spread = np.exp(np.minimum(band / np.maximum(expected, 1e-300), 10))
        steps(ax, line * spread, edges, line / spread, color="tab:blue", alpha=0.3, label="±1σ")
    if shown.template is not None:
        steps(
            ax, shown.template * scale, edges, color="0.4", lw=0.8, ls=":", label="Template, scaled"
        )
    _set_heights(ax, shown)
    ax.set(ylabel=f"Events / {per}", xlim=(edges[0], edges[-1]))


def label_mass_axis(ax: Axes, spectrum: Spectrum) -> None:
    """Logarithmic if the bins grow with the mass over a wide range, or span a very wide one."""
    edges, widths = spectrum.edges, spectrum.widths
    title = current_style().mass_title
    own = f"{spectrum.label} [{spectrum.unit}]" if spectrum.unit else spectrum.label
    ax.set_xlabel(own if title is None else title)
    grows = np.median(widths[-3:]) > 2.5 * widths[0]
    if 0 < 5 * edges[0] < edges[-1] and (grows or 20 * widths[0] < edges[0] < edges[-1] / 50):
        ax.set_xscale("log")
        decades = np.log10(edges[-1] / edges[0])
        subs = (1, 2, 3, 5) if decades < 1.2 else (1, 2, 5) if decades < 2.5 else (1,)
        ax.xaxis.set(
            major_locator=LogLocator(subs=subs),
            major_formatter=FuncFormatter(lambda mass, _: f"{mass:g}"),
            minor_formatter=NullFormatter(),
        )
    else:
        ax.ticklabel_format(axis="x", useOffset=False, scilimits=(-5, 6))
        # Matplotlib's own choice crowds labels of four digits.
        ax.xaxis.set_major_locator(_Spaced(steps=[1, 2, 5, 10]))


def shade_left_out(ax: Axes, spectrum: Spectrum) -> None:
    """Blinded ranges in grey, and vetoed ones hatched."""
    edges = spectrum.edges
    shade(ax, edges[runs(spectrum.blinded)], "Blinded", color="0.88")
    looks = {"facecolor": "#fff6e0", "edgecolor": "#e0b050", "hatch": "//"}
    shade(ax, edges[runs(spectrum.vetoed & ~spectrum.blinded)], "Vetoed", **looks)


class _Spaced(MaxNLocator):
    """As many ticks as leave a gap between their labels."""

    def tick_values(self, vmin: float, vmax: float) -> Sequence[float]:
        room = 3 * self.axis.get_tick_space()  # type: ignore[union-attr]
        for bins in range(9, 1, -1):
            self.set_params(nbins=bins)
            ticks = super().tick_values(vmin, vmax)
            if bins * (0.65 * max(len(f"{each:.10g}") for each in ticks) + 1) <= room:
                break
        return ticks


def _draw_significances(ax: Axes, shown: Shown) -> None:
    z = shown.significances()
    steps(ax, z, shown.spectrum.edges, 0, color="0.45")
    ax.axhline(0, color="black", lw=0.6)
    ax.set_ylim(min(-3.5, 1.1 * z.min()), max(3.5, 1.1 * z.max()))
    ax.set_ylabel("Significance", loc="center", fontsize=mpl.rcParams["ytick.labelsize"])
    ax.yaxis.set_major_locator(MaxNLocator(4, integer=True))


def _draw_subtracted(ax: Axes, shown: Shown) -> None:
    edges, scale = shown.spectrum.edges, shown.per_mass()[0]
    rest, (down, up) = (shown.spectrum.values() - shown.background) * shown.fitted, shown.bars()
    _draw_points(ax, shown, rest, shown.fitted)
    heights = [(rest - down * shown.fitted) * scale, (rest + up * shown.fitted) * scale]
    if (band := shown.band()) is not None:
        band = np.where(shown.fitted, band * scale, np.nan)
        steps(ax, band, edges, -band, color="tab:blue", alpha=0.3)
    if shown.signal is not None:
        signal = np.where(shown.spectrum.vetoed, np.nan, shown.signal) * scale
        steps(ax, signal, edges, color="tab:red", zorder=2)
        heights.append(signal)
    ax.axhline(0, color="tab:blue", lw=1, zorder=1)
    low, high = np.nanmin(heights, initial=0), np.nanmax(heights, initial=0)
    margin = 0.08 * (high - low) or 1
    ax.set_ylim(low - margin, high + margin)
    ax.set_ylabel("Data − B", loc="center", fontsize=mpl.rcParams["ytick.labelsize"])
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


def _set_heights(ax: Axes, shown: Shown) -> None:
    spectrum, scale = shown.spectrum, shown.per_mass()[0]
    values, entry = spectrum.values(), spectrum.weights
    curves = np.array([shown.background, shown.background if shown.total is None else shown.total])
    curves = np.where(spectrum.vetoed, values, curves)
    top = (np.maximum(values + shown.bars()[1] * (values > 0), curves.max(axis=0)) * scale).max()
    least = np.minimum(np.where(spectrum.blinded, np.inf, values), curves.min(axis=0))
    bottom = (np.maximum(least, entry / 5) * scale).min()
    if top > _LINEAR_RANGE * bottom and (values / entry).max() > _LINEAR_RANGE:
        log_heights(ax, bottom / 2, top * (top / bottom) ** 0.06)
    else:
        floor = bottom - (top - bottom) / 5 if top / 2 < bottom < top else 0
        ax.set_ylim(floor, top + 0.06 * (top - floor) + 1e-300)
        _plain_numbers(ax, 7)


def _plain_numbers(ax: Axes, ticks: int) -> None:
    """A common factor above the axis would run into the label, or into the upper panel."""
    ax.yaxis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter(lambda y, _: Formatter.fix_minus(f"{y + 0:.10g}"))


def _lower_panel(ax: Axes) -> Axes:
    """Take the bottom quarter of the axes' place."""
    if (place := ax.get_subplotspec()) is None:
        return ax.inset_axes((0, -0.33, 1, 0.3), sharex=ax)
    rows = place.subgridspec(2, 1, height_ratios=(3, 1), hspace=0.04)
    ax.set_subplotspec(rows[0])
    return ax.figure.add_subplot(rows[1], sharex=ax)
