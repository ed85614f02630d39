"""The local p-value against mass, from a search or from limits."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtr

import bumpscope as bs
from bumpscope.arrays import FloatArray, IntArray
from bumpscope.data.vetoes import stretches
from bumpscope.plot.canvas import broken, ladder_colours, log_heights, mark_sigma
from bumpscope.plot.spectrum import mass_axis

# Past this significance the plot shows Z itself, as a p-value would flatten all else.
_LAST_P = 10
_GAP = 3


def draw_search(ax: Axes, search: bs.Search) -> None:
    spectra = [fit.spectrum for fit in search.backgrounds]
    curves = {}
    for label, marked in search.curves().items():
        rows = np.flatnonzero(marked)
        masses = search.masses[rows]
        pieces = stretches(spectra, masses) + np.searchsorted([r[1] for r in search.ranges], masses)
        parts = np.split(rows, np.flatnonzero(np.diff(pieces)) + 1)
        curves[label] = _cut_at_gaps(parts, search.masses + search.shift, search.widths)
    _draw(ax, search, search.local_zs, curves)


def draw_limits(ax: Axes, limits: bs.Limits) -> None:
    assert limits.local_z is not None
    curves = {limits.describe_width(c): limits_parts(limits, c) for c in limits_curves(limits)}
    _draw(ax, limits, limits.local_z, curves)


def limits_curves(limits: bs.Limits) -> list[IntArray]:
    """Those that are not wholly vetoed."""
    return [rows for rows in limits.curves() if limits.stretches(rows)]


def limits_parts(limits: bs.Limits, rows: IntArray) -> list[IntArray]:
    """The pieces of one of `limits.curves()` that a line may join."""
    return _cut_at_gaps(limits.stretches(rows), limits.masses, limits.widths)


def _cut_at_gaps(parts: list[IntArray], masses: FloatArray, widths: FloatArray) -> list[IntArray]:
    """Where no mass was tested for much longer than on both sides, and than the signal is wide."""
    pieces = []
    for rows in parts:
        steps = np.diff(masses[rows])
        usual = np.max([steps[:-2], steps[2:], np.abs(masses * widths)[rows[2:-1]]], axis=0)
        pieces += np.split(rows, np.flatnonzero(steps[1:-1] > _GAP * usual) + 2)
    return pieces


def _draw(ax: Axes, found: bs.Search | bs.Limits, zs: FloatArray, curves: dict[str, list]) -> None:
    """A deficit is drawn at p = 1/2, as the test is for an excess."""
    spectrum, masses = found.backgrounds[0].spectrum, found.masses
    zs, top = np.maximum(zs, 0), np.nanmax(zs, initial=0)
    heights = zs if top > _LAST_P else ndtr(-zs)
    for (label, parts), colour in zip(curves.items(), ladder_colours(len(curves)), strict=True):
        lone = [each[0] for each in parts if len(each) == 1]
        ax.plot(broken(masses, parts), broken(heights, parts), color=colour, lw=1.2, label=label)
        ax.plot(masses[lone], heights[lone], ".", color=colour)
    mass_axis(ax, spectrum)
    if np.ptp(masses):
        ax.set_xlim(masses.min(), masses.max())
    if top > _LAST_P:
        ax.set(ylabel="Local significance [σ]", ylim=(0, 1.1 * top))
    else:
        last = max(int(top) + 1, 3)
        for sigma in range(1 if last < 7 else 2, last + 1):
            mark_sigma(ax, ndtr(-sigma), sigma)
        ax.set_ylabel("Local p")
        log_heights(ax, ndtr(-last - 0.3), 1)
    corner: Any = "upper right" if top > _LAST_P else "lower right"
    ax.legend(title="Width", loc=corner, ncols=1 + len(curves) // 4, handlelength=1)
