"""What a cut on a classifier does to the background, and what it gains."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter, PercentFormatter

from bumpscope.plot.canvas import shade
from bumpscope.plot.spectrum import mass_axis

if TYPE_CHECKING:
    from bumpscope.features.metrics.distributions import Shapes
    from bumpscope.pipeline.selection import Selection


def draw_efficiency(ax: Axes, selection: Selection) -> None:
    """Flat for the background, if the cut leaves its shape alone. A signal shows in the data."""
    inclusive, top = selection.inclusive, 1.3 * selection.efficiency
    control = "Background" if selection.simulated else "Data just below the tightest cut"
    for shares, label, colour, marker in (
        (selection.control_shares(), control, "tab:blue", "s"),
        (selection.data_shares(), "Data", "black", "o"),
    ):
        reach = (shares.high - shares.low) / 2
        style: dict[str, Any] = {"fmt": marker, "color": colour, "ms": 3, "lw": 0.8, "label": label}
        ax.errorbar(shares.low + reach, shares.values, shares.errors, reach, **style)
        top = np.max(shares.values + shares.errors, initial=top)
    ax.axhline(selection.efficiency, color="tab:blue", lw=1, ls="--", label="Target")
    ax.axhline(selection.control_efficiency, color="tab:blue", lw=1, ls="--")
    ends = [(s.mass * (1 - s.width), s.mass * (1 + s.width)) for s in selection.signals]
    shade(ax, ends, "Simulated signal", color="tab:red", alpha=0.12)
    shade(ax, selection.resonant, "Known peak or veto", color="tab:green", alpha=0.15)
    ax.set(ylabel="Share of events that pass", xlim=inclusive.edges[[0, -1]], ylim=(0, 1.3 * top))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    mass_axis(ax, inclusive)
    ax.legend(loc="upper center", ncols=2)


def draw_comparison(shapes: Shapes, name: str, ax: Axes) -> None:
    (simulation, data), (band, errors) = shapes.shares, shapes.errors
    low, high = simulation - band, simulation + band
    ax.stairs(simulation, shapes.edges, color="tab:blue", label="Simulated background")
    ax.stairs(high, shapes.edges, baseline=low, fill=True, color="tab:blue", alpha=0.25)
    centres = np.convolve(shapes.edges, [0.5, 0.5], "valid")
    ax.errorbar(centres, data, errors, fmt=".", color="black", label="Data")
    ax.set(xlabel=name, ylabel="Share of the events in each bin", xlim=shapes.edges[[0, -1]])
    ax.set_ylim(0, 1.3 * max(shapes.shares.max(), 0.01))
    ax.legend(loc="upper right")


def draw_gain(ax: Axes, selection: Selection) -> None:
    tried, gains = selection.trial_efficiencies, selection.trial_gains
    ax.plot(tried, gains, "o-", color="tab:blue", label="One cut")
    shares = [1 - each.low for each in selection.categories] or [selection.efficiency]
    label = "The cuts together" if len(shares) > 1 else "The cut"
    ax.plot(shares, [selection.gain] * len(shares), "*-", ms=15, color="tab:red", label=label)
    ax.axhline(1, color="black", lw=0.6)
    ax.set(xlabel="Share of the background kept", ylabel="Expected gain in significance")
    ax.set(xscale="log", ylim=(0, 1.2 * max(gains.max(), selection.gain)))
    ticks = np.union1d(tried, np.round(shares, 9))
    ax.set_xticks(ticks, [f"{100 * each:.3g}%" for each in ticks])
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.legend(loc="lower left")
