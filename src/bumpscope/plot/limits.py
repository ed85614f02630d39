"""Upper limits against mass, with the bands of their expectation."""

from __future__ import annotations

from typing import TYPE_CHECKING

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.plot.spectrum import label_mass_axis

if TYPE_CHECKING:
    from bumpscope.inference.limits_result import Limits

_GREEN, _YELLOW = "#5cb85c", "#ffe14d"
# With more masses than this, markers would hide the line.
_MARKED = 40


def draw_bands(ax: Axes, limits: Limits, rows: IntArray) -> None:
    observed, expected, _ = limits.quoted()
    masses, observed, bands = limits.masses[rows], observed[rows], expected[rows].T
    if np.isfinite(observed).any():
        marker = "o" if len(rows) <= _MARKED else ""
        ax.plot(masses, observed, color="black", marker=marker, ms=3, zorder=4, label="Observed")
    if len(rows) == 1:  # One mass has no extent to fill.
        masses = masses + np.array([-0.02, 0.02]) * max(abs(masses[0]), 1)
        bands = np.repeat(bands, 2, axis=1)
    ax.plot(masses, bands[2], color="black", ls="--", lw=1, zorder=3, label="Expected")
    ax.fill_between(masses, bands[1], bands[3], color=_GREEN, lw=0, zorder=2, label="±1σ")
    ax.fill_between(masses, bands[0], bands[4], color=_YELLOW, lw=0, label="±2σ")
    _finish(ax, limits, masses, np.append(bands, observed))
    widths = np.unique([f"{width:.2%}" for width in limits.widths[rows]])
    ax.legend(
        title=f"Width {widths[0]}" if len(widths) == 1 else None,
        frameon=False,
        ncols=2,
        loc="upper right",
    )


def draw_widths(ax: Axes, limits: Limits) -> None:
    """The observed and the median expected limit of each width."""
    (observed, expected, _), curves = limits.quoted(), limits.curves()
    colours = mpl.colormaps["viridis"](np.linspace(0, 0.85, len(curves)))
    for rows, colour in zip(curves, colours, strict=True):
        masses, label = limits.masses[rows], f"Width {np.median(limits.widths[rows]):.2%}"
        ax.plot(masses, observed[rows], color=colour, marker="o" * (len(rows) == 1), label=label)
        ax.plot(masses, expected[rows, 2], color=colour, ls="--", lw=0.8)
    _finish(ax, limits, limits.masses, np.append(observed, expected[:, 2]))
    handles = ax.get_legend_handles_labels()[0]
    handles.append(Line2D([], [], color="0.4", ls="--", lw=0.8, label="Expected"))
    ax.legend(handles=handles, frameon=False, ncols=2, fontsize="small", loc="upper right")


def _finish(ax: Axes, limits: Limits, masses: FloatArray, heights: FloatArray) -> None:
    spectrum, unit = limits.backgrounds[0].spectrum, limits.quoted()[2]
    if limits.theory is not None:
        ax.plot(*limits.theory, color="C3", zorder=5, label="Theory")
    steps = np.diff(spectrum.blinded, prepend=False, append=False)
    for index, (low, high) in enumerate(spectrum.edges[steps].reshape(-1, 2)):
        ax.axvspan(low, high, color="0.88", zorder=0, label=None if index else "Blinded")
    label_mass_axis(ax, spectrum)
    if np.ptp(masses):
        ax.set_xlim(masses.min(), masses.max())
    low, high = heights[np.isfinite(heights)].min(), heights[np.isfinite(heights)].max()
    quantity = "yield [events]" if unit == "events" else "cross-section [fb]"
    ax.set_ylabel(f"{100 * limits.level:g}% CLs limit on the {quantity}")
    if high > 10 * low:
        ax.set(yscale="log", ylim=(low / 1.5, high * (high / low) ** 0.3))
    else:
        ax.set_ylim(0, 1.35 * high)
