"""A spectrum with its background, above the significance of each bin."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter, ScalarFormatter
from scipy.special import gammaincinv, ndtr

from bumpscope.arrays import FloatArray, runs
from bumpscope.poisson import bin_significance
from bumpscope.spectrum import Spectrum

if TYPE_CHECKING:
    from bumpscope.background.fit import Component, Fit

# Beyond this ratio of the greatest content to the least, the scale is logarithmic.
_LINEAR_RANGE = 30
# With more bins than this, error bars would merge into a smear.
_BARS = 300
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def draw_fit(ax: Axes, fit: Fit) -> None:
    peaks = sum((each.effect for each in fit.peaks), np.zeros(len(fit.expected)))
    signal = peaks if fit.peaks else None
    draw_spectrum(ax, fit.spectrum, fit.expected, fit.errors, None, signal, fit.components)


def draw_spectrum(
    ax: Axes,
    spectrum: Spectrum,
    expected: FloatArray,
    errors: FloatArray | None = None,
    interval: tuple[float, float] | None = None,
    signal: FloatArray | None = None,
    components: Sequence[Component] = (),
) -> Axes:
    """Gives the lower panel. `signal` is drawn on top of `expected`; blinded bins show no data."""
    edges, seen = spectrum.edges, ~spectrum.blinded & (expected > 1e-70)
    equal = np.ptp(spectrum.widths) < 1e-3 * spectrum.widths[0]
    scale = np.ones(len(spectrum)) if equal else 1 / spectrum.widths
    if spectrum.unit:
        per = f"{spectrum.widths[0]:.4g} {spectrum.unit}" if equal else spectrum.unit
    else:
        per = "bin" if equal else "unit of mass"

    _draw_data(ax, spectrum, scale)
    ax.stairs(expected * scale, edges, baseline=None, color="C0", lw=1.5, label="Background")
    if errors is not None and errors.any():
        spread = np.exp(np.minimum(errors / np.maximum(expected, 1e-300), 10))
        high, low = expected * scale * spread, expected * scale / spread
        ax.stairs(high, edges, baseline=low, fill=True, color="C0", alpha=0.3, lw=0, label="±1σ")
    if signal is not None:
        shows = np.abs(signal) > 1e-2 * np.minimum(np.abs(signal).max(), expected)
        total = np.where(shows, expected + signal, np.nan)
        ax.stairs(total * scale, edges, baseline=None, color="C3", lw=1.5, label="With signal")
    _set_heights(ax, spectrum, expected, scale)
    _draw_components(ax, components, edges, scale)
    ax.set(ylabel=f"Events / {per}", xlim=(edges[0], edges[-1]))

    lower = _lower_panel(ax)
    z = np.where(seen, bin_significance(spectrum.values(), expected, spectrum.weights), 0)
    lower.stairs(z, edges, fill=True, color="0.45")
    lower.axhline(0, color="black", lw=0.6)
    lower.set(ylabel="Significance", ylim=(min(-3.5, 1.1 * z.min()), max(3.5, 1.1 * z.max())))
    lower.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    label_mass_axis(lower, spectrum)
    ax.tick_params(labelbottom=False, which="both")
    for panel in (ax, lower):
        if interval is not None:
            panel.axvspan(*interval, color="C3", alpha=0.12, lw=0, label="Flagged interval")
        for index, (low, high) in enumerate(edges[runs(spectrum.blinded)]):
            panel.axvspan(low, high, color="0.88", zorder=0, label=None if index else "Blinded")
    third = max(len(spectrum) // 3, 1)
    rising = (expected * scale)[-third:].mean() > (expected * scale)[:third].mean()
    ax.legend(loc="upper left" if rising else "upper right", frameon=False, ncols=2)
    return lower


def label_mass_axis(ax: Axes, spectrum: Spectrum) -> None:
    """Logarithmic if the bins grow with the mass over a wide range."""
    edges, widths = spectrum.edges, spectrum.widths
    ax.set_xlabel(f"{spectrum.label} [{spectrum.unit}]" if spectrum.unit else spectrum.label)
    if 0 < 5 * edges[0] < edges[-1] and widths[-1] > 2.5 * widths[0]:
        ax.set_xscale("log")
        subs = (1, 2, 3, 5) if edges[-1] < 50 * edges[0] else (1,)
        ax.xaxis.set(
            major_locator=LogLocator(subs=subs),
            major_formatter=ScalarFormatter(),
            minor_formatter=NullFormatter(),
        )
    ax.ticklabel_format(axis="x", useOffset=False)


def _draw_components(
    ax: Axes, components: Sequence[Component], edges: FloatArray, scale: FloatArray
) -> None:
    """Each peak by itself, and each feature's name at its place."""
    label: str | None = "Peak alone"
    for each in components:
        if each.is_peak:
            events = each.effect * scale
            ax.stairs(events, edges, baseline=None, color="C3", lw=0.8, ls="--", label=label)
            label = None
        else:
            place = min(max(each.mass, edges[0]), edges[-1])
            ax.axvline(place, ymax=0.06, color="C0", lw=1.5)
            side = "right" if place > edges[-2] else "left"
            text = ax.text(place, 0.07, each.kind, transform=ax.get_xaxis_transform(), ha=side)
            text.set(color="C0", fontsize="x-small", rotation=90)


def _draw_data(ax: Axes, spectrum: Spectrum, scale: FloatArray) -> None:
    """With the central 68% Poisson interval of each bin's effective entries."""
    shown = spectrum.values() > 0
    entries, size = spectrum.counts()[shown], (spectrum.weights * scale)[shown]
    low, high = gammaincinv(entries, ndtr(-1)), gammaincinv(entries + 1, ndtr(1))
    few = len(spectrum) <= _BARS
    bars = np.abs([entries - low, high - entries]) * size if few else None
    masses, heights = spectrum.centres[shown], entries * size
    dot, layer = (2.5, 3) if few else (1, 0.5)
    ax.errorbar(masses, heights, bars, fmt="ko", ms=dot, lw=0.8, zorder=layer, label="Data")


def _set_heights(ax: Axes, spectrum: Spectrum, expected: FloatArray, scale: FloatArray) -> None:
    values, entry = spectrum.values(), spectrum.weights
    top = (np.maximum(values + np.sqrt(values * entry), expected) * scale).max()
    bottom = (
        np.maximum(np.minimum(values + spectrum.blinded * expected, expected), entry / 5) * scale
    ).min()
    if top > _LINEAR_RANGE * bottom and (values / entry).max() > _LINEAR_RANGE:
        ax.set(yscale="log", ylim=(bottom / 2, top * (top / bottom) ** 0.3))
        # As plain text: starting the mathtext parser takes longer than the search's toys.
        ax.yaxis.set(major_formatter=FuncFormatter(_power_of_ten), minor_formatter=NullFormatter())
    else:
        floor = 0 if bottom < top / 2 else bottom - (top - bottom) / 5
        ax.set_ylim(floor, top + 0.3 * (top - floor) + 1e-300)


def _power_of_ten(value: float, _: int) -> str:
    return "10" + str(round(np.log10(value))).translate(_SUPERSCRIPTS)


def _lower_panel(ax: Axes) -> Axes:
    """Take the bottom quarter of the axes' place."""
    if (place := ax.get_subplotspec()) is None:
        return ax.inset_axes((0, -0.33, 1, 0.3), sharex=ax)
    rows = place.subgridspec(2, 1, height_ratios=(3, 1), hspace=0.04)
    ax.set_subplotspec(rows[0])
    return ax.figure.add_subplot(rows[1], sharex=ax)
