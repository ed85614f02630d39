"""Upper limits against mass, with the bands of their expectation."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, to_hex

import bumpscope as bs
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
from bumpscope.plot.local_p import limits_curves, limits_parts
from bumpscope.plot.spectrum import mass_axis
from bumpscope.result import Drawing

# With more masses than this, markers would hide the line.
_MARKED = 40
_ROUNDING = 0.05


def draw_bands(ax: Axes, limits: bs.Limits, rows: IntArray) -> None:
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
    _finish(ax, limits, masses, np.append(bands, seen), {"tab:red": rows})
    title = f"{_width_title(limits)} {limits.describe_width(rows)}"
    ax.legend(title=title, loc="upper right", alignment="left")


def draw_widths(ax: Axes, limits: bs.Limits, as_strength: bool = False) -> None:
    """The observed and the median expected limit of each width, or those over its theory."""
    (observed, expected), curves = _quoted(limits, as_strength), limits_curves(limits)
    coloured = dict(zip(map(to_hex, ladder_colours(len(curves))), curves, strict=True))
    for rows, colour in zip(curves, ladder_colours(len(curves)), strict=True):
        parts, label = limits_parts(limits, rows), limits.describe_width(rows)
        masses, marker = broken(limits.masses, parts), "o" if len(rows) == 1 else ""
        ax.plot(masses, broken(observed, parts), color=colour, marker=marker, label=label)
        ax.plot(masses, broken(expected[:, 2], parts), color=colour, ls="--", lw=0.8)
    ax.plot([], [], color="0.4", ls="--", lw=0.8, label="Expected")
    heights = np.append(observed, expected[:, 2])
    if as_strength:
        ax.axhline(1, color="tab:red", label="Theory")
        _finish(ax, limits, limits.masses, np.append(heights, 1), {}, as_strength)
    else:
        theories = {"tab:red": curves[0]} if limits.theory_widths is None else coloured
        _finish(ax, limits, limits.masses, heights, theories)
    ax.legend(title=_width_title(limits), ncols=2, loc="upper right")


def draw_map(ax: Axes, limits: bs.Limits) -> None:
    """A row for each width, coloured by its limit, with lines along what a theory has excluded."""
    has_theory, curves = bool(np.isfinite(limits.predicted).any()), limits.curves()
    observed, expected = _quoted(limits, has_theory)
    is_blind = np.isnan(observed).all()
    values = expected[:, 2] if is_blind else observed
    norm = LogNorm(np.nanmin(values), np.nanmax(values))
    for row, rows in enumerate(curves):
        for part in limits_parts(limits, rows):
            cells = limits.masses[part], [row - 0.25, row + 0.25], [values[part]] * 2
            colours = ax.pcolormesh(*cells, shading="nearest", norm=norm, cmap="YlGnBu")
        for is_expected, style in enumerate(("-", "--")):
            for ends in limits.excluded(row, bool(is_expected)):
                ax.plot(ends, [row + 0.1 - 0.2 * is_expected] * 2, style, color="tab:red")
    if has_theory:
        for style, label in (("-", "Excluded"), ("--", "Expected to exclude")):
            ax.plot([], [], style, color="tab:red", label=label)
        ax.legend(loc="upper right")
    mass_axis(ax, limits.backgrounds[0].spectrum)
    ax.set_yticks(range(len(curves)), list(map(limits.describe_width, curves)), minor=False)
    ax.set(ylabel=_width_title(limits), ylim=(-0.5, 1.25 * len(curves) - 0.5))
    label = _limit_on(limits, has_theory)
    ax.figure.colorbar(colours, ax=ax, label=f"Expected {label}" if is_blind else label)


def labelled(limits: bs.Limits, drawing: Drawing, ax: Axes) -> None:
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


def _width_title(limits: bs.Limits) -> str:
    return limits.width_label[0].upper() + limits.width_label[1:]


def _quoted(limits: bs.Limits, as_strength: bool = False) -> tuple[FloatArray, FloatArray]:
    if as_strength:
        return limits.observed_strength, limits.expected_strength
    style, (observed, expected, _) = current_style(), limits.quoted()
    if limits.luminosity is None and (style.cross_section_unit or style.fiducial):
        raise InputError(
            "these limits are in events, so they cannot be drawn as a cross-section; "
            "give the luminosity to limits itself"
        )
    return _in_unit(observed), _in_unit(expected)


def _in_unit(femtobarns: FloatArray) -> FloatArray:
    return femtobarns / 1000 if current_style().cross_section_unit == "pb" else femtobarns


def _limit_on(limits: bs.Limits, as_strength: bool) -> str:
    """On what is left once the events are divided by the luminosity, and by any efficiency."""
    style, start = current_style(), f"{100 * limits.level:g}% CL limit on"
    if as_strength or limits.luminosity is None:
        return f"{start} {'the signal strength' if as_strength else 'signal events'}"
    own = "σ × B" if limits.has_efficiency else "σ × A × ε × B"
    return f"{start} {'σ × A × B' if style.fiducial else own} [{style.cross_section_unit or 'fb'}]"


def _finish(
    ax: Axes,
    limits: bs.Limits,
    masses: FloatArray,
    heights: FloatArray,
    theories: dict[str, IntArray],
    as_strength: bool = False,
) -> None:
    """With the theory of some of the limits' curves, each in its colour."""
    spectrum, label = limits.backgrounds[0].spectrum, "Theory"
    style = ":" if len(theories) > 1 else "-"
    low, high = heights[np.isfinite(heights)].min(), heights[np.isfinite(heights)].max()
    for colour, rows in theories.items():
        if (curve := limits.theory_for(rows)) is not None:
            # It stops at the height of the limits, which leaves the top free for the label.
            places = np.union1d(curve[0], np.linspace(curve[0, 0], curve[0, -1], 500))
            logs = np.interp(places, curve[0], np.log(_in_unit(curve[1])))
            theory = np.where(logs < max(np.log(2 * high), logs.min() + 1), np.exp(logs), np.nan)
            ax.plot(places, theory, style, color=colour, zorder=5, label=label)
            label = ""
    mass_axis(ax, spectrum)
    if (first := np.nanmin(masses)) < (last := np.nanmax(masses)):
        ax.set_xlim(first, last)
    ax.set_ylabel(_limit_on(limits, as_strength))
    if is_logarithmic(low, high, beyond=10):
        log_heights(ax, low / 1.5, 1.5 * high)
    else:
        ax.set_ylim(0, 1.1 * high)
