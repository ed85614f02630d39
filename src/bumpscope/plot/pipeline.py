"""What a cut on a classifier does to the background, and what it gains."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter, PercentFormatter

from bumpscope.arrays import runs
from bumpscope.plot.spectrum import label_mass_axis
from bumpscope.spectrum import Spectrum

if TYPE_CHECKING:
    from bumpscope.pipeline.selection import Selection

# Bins are merged until each expects this many passing events, and no more than so many are left.
_LEAST_PASSING, _MOST_POINTS = 25, 40


def draw_efficiency(ax: Axes, selection: Selection) -> None:
    """Flat for the background, if the cut leaves its shape alone. A signal shows in the data."""
    inclusive, target = selection.inclusive, selection.efficiency
    name = "Background" if selection.simulated else "Data in the next band below the cut"
    pairs = {
        name: (selection.control, selection.control_inclusive, {"color": "C0", "fmt": "s"}),
        "Data": (selection.spectrum, inclusive, {"color": "black", "fmt": "o"}),
    }
    tops = [_draw_shares(ax, *pair, target, label) for label, pair in pairs.items()]
    ax.axhline(target, color="C0", lw=1, ls="--", label="Target")
    for index, signal in enumerate(selection.signals):
        ends = signal.mass * (1 - signal.width), signal.mass * (1 + signal.width)
        ax.axvspan(*ends, color="C3", alpha=0.12, lw=0, label=None if index else "Simulated signal")
    for index, ends in enumerate(inclusive.edges[runs(inclusive.blinded)]):
        ax.axvspan(*ends, color="0.88", zorder=0, label=None if index else "Blinded")
    ax.set(ylabel="Share of events that pass", xlim=inclusive.edges[[0, -1]])
    ax.set_ylim(0, 1.35 * max(*tops, 1.3 * target))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    label_mass_axis(ax, inclusive)
    ax.legend(loc="upper center", ncols=2, frameon=False)


def _draw_shares(
    ax: Axes, part: Spectrum, whole: Spectrum, style: dict[str, Any], target: float, label: str
) -> float:
    """With the errors that the target's share would have. Gives the highest point."""
    seen = np.cumsum(whole.counts())
    size = max(_LEAST_PASSING / target, seen[-1] / _MOST_POINTS)
    starts, reached = [0], 0.0
    for index in range(1, len(whole)):
        full = seen[index - 1] - reached >= size and seen[-1] - seen[index - 1] >= size / 2
        if full or whole.blinded[index] != whole.blinded[index - 1]:
            starts, reached = [*starts, index], seen[index - 1]
    edges = whole.edges[[*starts, -1]]
    part, whole = part.rebin(edges), whole.rebin(edges)
    shown = whole.values() > 0
    totals = whole.values()[shown]
    shares = part.values()[shown] / totals
    errors = np.sqrt(target * (1 - target) * whole.variances()[shown]) / totals
    centres, reach = whole.centres[shown], whole.widths[shown] / 2
    ax.errorbar(centres, shares, errors, reach, ms=3, lw=0.8, label=label, **style)
    return float(np.max(shares + errors, initial=0))


def draw_gain(ax: Axes, selection: Selection) -> None:
    ax.plot(selection.trial_efficiencies, selection.trial_gains, "o-", color="C0", label="Tried")
    ax.plot(selection.efficiency, selection.gain, "*", ms=15, color="C3", label="The cut")
    ax.axhline(1, color="black", lw=0.6)
    ax.set(
        xscale="log", xlabel="Share of the background kept", ylabel="Expected gain in significance"
    )
    ticks = np.union1d(selection.trial_efficiencies, [selection.efficiency])
    ax.set_xticks(ticks, [f"{100 * each:.3g}%" for each in ticks])
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.set_ylim(0, 1.2 * max(selection.trial_gains.max(), selection.gain))
    ax.legend(loc="lower left", frameon=False)
