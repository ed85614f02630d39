"""Upper limits against mass, with the bands of their expectation."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.errors import InputError
from bumpscope.plot.canvas import (
    STYLE,
    broken,
    current_style,
    is_logarithmic,
    ladder_colours,
    log_heights,
)
from bumpscope.plot.local_p import limits_curves, limits_parts, limits_width
from bumpscope.plot.spectrum import label_mass_axis, shade_left_out

if TYPE_CHECKING:
    from bumpscope.inference.limits_result import Limits
    from bumpscope.result import Drawing

# With more masses than this, markers would hide the line.
_MARKED = 40
_ROUNDING = 0.05


def draw_bands(ax: Axes, limits: Limits, rows: IntArray) -> None:
    (observed, expected), parts = _quoted(limits), limits_parts(limits, rows)
    if np.isfinite(seen := broken(observed, parts)).any():
        looks: dict = {"marker": "o" if len(rows) <= _MARKED else "", "ms": 3, "zorder": 4}
        ax.plot(broken(limits.masses, parts), seen, color="black", label="Observed", **looks)
    # A lone mass has no extent to fill, so it gets a sigma on each side.
    doubled = [np.repeat(each, 2) if len(each) == 1 else each for each in parts]
    sides = [[-1, 1, 0] if len(each) == 1 else np.zeros(len(each) + 1) for each in parts]
    masses, bands = broken(limits.masses, doubled), [broken(each, doubled) for each in expected.T]
    masses += np.concatenate(sides)[:-1] * broken(np.abs(limits.masses * limits.widths), doubled)
    ax.plot(masses, bands[2], color="black", ls="--", lw=1, zorder=3, label="Expected")
    ax.fill_between(masses, bands[1], bands[3], color="limegreen", lw=0, zorder=2, label="±1σ")
    ax.fill_between(masses, bands[0], bands[4], color="gold", lw=0, label="±2σ")
    _finish(ax, limits, masses, np.append(bands, seen))
    title = f"Width {limits_width(limits, rows)}"
    ax.legend(title=title, loc="upper right", alignment="left")


def draw_widths(ax: Axes, limits: Limits) -> None:
    """The observed and the median expected limit of each width."""
    (observed, expected), curves = _quoted(limits), limits_curves(limits)
    for rows, colour in zip(curves, ladder_colours(len(curves)), strict=True):
        parts, label = limits_parts(limits, rows), f"{np.median(limits.widths[rows]):.2%}"
        masses, marker = broken(limits.masses, parts), "o" if len(rows) == 1 else ""
        ax.plot(masses, broken(observed, parts), color=colour, marker=marker, label=label)
        ax.plot(masses, broken(expected[:, 2], parts), color=colour, ls="--", lw=0.8)
    ax.plot([], [], color="0.4", ls="--", lw=0.8, label="Expected")
    _finish(ax, limits, limits.masses, np.append(observed, expected[:, 2]))
    ax.legend(title="Width", ncols=2, loc="upper right")


def labelled(limits: Limits, drawing: Drawing, ax: Axes) -> None:
    """A label gives the luminosity of the limits, and may round it but not contradict it."""
    style, own = current_style(), limits.luminosity
    if own and style.luminosity and not math.isclose(own, style.luminosity, rel_tol=_ROUNDING):
        raise InputError(
            f"these limits were computed for {own:g} fb⁻¹, so they cannot be labelled with "
            f"{style.luminosity:g}; leave the label's luminosity out"
        )
    if own and not style.luminosity and (style.experiment or style.status or style.energy):
        STYLE.set(replace(style, luminosity=own))  # Until this plot is finished.
    drawing(ax)


def _quoted(limits: Limits) -> tuple[FloatArray, FloatArray]:
    style, (observed, expected, _) = current_style(), limits.quoted()
    if limits.luminosity is None and (style.cross_section_unit or style.fiducial):
        raise InputError(
            "these limits are in events, so they cannot be drawn as a cross-section; "
            "give the luminosity to limits itself"
        )
    return _in_unit(observed), _in_unit(expected)


def _in_unit(femtobarns: FloatArray) -> FloatArray:
    return femtobarns / 1000 if current_style().cross_section_unit == "pb" else femtobarns


def _quantity(limits: Limits) -> str:
    """What is left once the events are divided by the luminosity, and by any efficiency."""
    style = current_style()
    if limits.luminosity is None:
        return "signal events"
    own = "σ × B" if limits.has_efficiency else "σ × A × ε × B"
    product = "σ × A × B" if style.fiducial else own
    return f"{product} [{style.cross_section_unit or 'fb'}]"


def _finish(ax: Axes, limits: Limits, masses: FloatArray, heights: FloatArray) -> None:
    spectrum = limits.backgrounds[0].spectrum
    low, high = heights[np.isfinite(heights)].min(), heights[np.isfinite(heights)].max()
    if limits.theory is not None:
        # It stops at the height of the limits, which leaves the top free for the label.
        given, sizes = limits.theory
        places = np.union1d(given, np.linspace(given[0], given[-1], 500))
        logs = np.interp(places, given, np.log(_in_unit(sizes)))
        theory = np.where(logs < max(np.log(2 * high), logs.min() + 1), np.exp(logs), np.nan)
        ax.plot(places, theory, color="tab:red", zorder=5, label="Theory")
    shade_left_out(ax, spectrum)
    label_mass_axis(ax, spectrum)
    if (first := np.nanmin(masses)) < (last := np.nanmax(masses)):
        ax.set_xlim(first, last)
    ax.set_ylabel(f"{100 * limits.level:g}% CL limit on {_quantity(limits)}")
    if is_logarithmic(low, high, beyond=10):
        log_heights(ax, low / 1.5, 1.5 * high)
    else:
        ax.set_ylim(0, 1.1 * high)
