"""Upper limits against mass, with the bands of their expectation."""

from __future__ import annotations

from typing import TYPE_CHECKING

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.errors import InputError
from bumpscope.plot.canvas import current_style, log_heights
from bumpscope.plot.spectrum import label_mass_axis, shade_left_out

if TYPE_CHECKING:
    from bumpscope.inference.limits_result import Limits

_GREEN, _YELLOW = "#5cb85c", "#ffe14d"
# With more masses than this, markers would hide the line.
_MARKED = 40


def draw_bands(ax: Axes, limits: Limits, rows: IntArray) -> None:
    observed, expected, _ = limits.quoted()
    masses, factor = limits.masses[rows], _factor(limits)
    observed, bands = factor * observed[rows], factor * expected[rows].T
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
    title = f"Width {widths[0]}" if len(widths) == 1 else None
    ax.legend(title=title, frameon=False, loc="upper right", alignment="left", labelspacing=0.3)


def draw_widths(ax: Axes, limits: Limits) -> None:
    """The observed and the median expected limit of each width."""
    (observed, expected, _), curves = limits.quoted(), limits.curves()
    observed, medians = _factor(limits) * observed, _factor(limits) * expected[:, 2]
    colours = mpl.colormaps["viridis"](np.linspace(0, 0.85, len(curves)))
    for rows, colour in zip(curves, colours, strict=True):
        masses, label = limits.masses[rows], f"{np.median(limits.widths[rows]):.2%}"
        ax.plot(masses, observed[rows], color=colour, marker="o" * (len(rows) == 1), label=label)
        ax.plot(masses, medians[rows], color=colour, ls="--", lw=0.8)
    _finish(ax, limits, limits.masses, np.append(observed, medians))
    handles = ax.get_legend_handles_labels()[0]
    handles.append(Line2D([], [], color="0.4", ls="--", lw=0.8, label="Expected"))
    looks: dict = {"frameon": False, "ncols": 2, "fontsize": "small", "loc": "upper right"}
    ax.legend(handles=handles, title="Width", **looks)


def _factor(limits: Limits) -> float:
    """From the unit of the result to that of the plot."""
    style = current_style()
    if limits.luminosity is None and (style.cross_section_unit or style.fiducial):
        raise InputError(
            "these limits are in events, so they cannot be drawn as a cross-section; "
            "give the luminosity to limits itself"
        )
    return 1e-3 if style.cross_section_unit == "pb" else 1.0


def _quantity(limits: Limits) -> str:
    """What is left once the events are divided by the luminosity, and by any efficiency."""
    style = current_style()
    if limits.luminosity is None:
        return "signal events"
    exposures = limits.expected[:, 2] / limits.quoted()[1][:, 2]
    is_visible = np.allclose(exposures, limits.luminosity, rtol=1e-9, atol=0)
    product = "σ × A × B" if style.fiducial else "σ × A × ε × B" if is_visible else "σ × B"
    return f"{product} [{style.cross_section_unit or 'fb'}]"


def _finish(ax: Axes, limits: Limits, masses: FloatArray, heights: FloatArray) -> None:
    spectrum = limits.backgrounds[0].spectrum
    if limits.theory is not None:
        theory = limits.theory[0], _factor(limits) * limits.theory[1]
        ax.plot(*theory, color="tab:red", zorder=5, label="Theory")
    shade_left_out(ax, spectrum)
    label_mass_axis(ax, spectrum)
    if np.ptp(masses):
        ax.set_xlim(masses.min(), masses.max())
    low, high = heights[np.isfinite(heights)].min(), heights[np.isfinite(heights)].max()
    ax.set_ylabel(f"{100 * limits.level:g}% CL limit on {_quantity(limits)}")
    if high > 10 * low:
        log_heights(ax, low / 1.5, 1.5 * high)
    else:
        ax.set_ylim(0, 1.1 * high)
