"""The figures that studies share: p-values, flagged intervals, an example fit and violins."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from bumpscope.arrays import FloatArray
from bumpscope.plot.bins import Shown
from bumpscope.plot.canvas import log_heights, set_title
from bumpscope.plot.spectrum import draw_spectrum, mass_axis
from bumpscope.spectrum import Spectrum

if TYPE_CHECKING:
    from bumpscope.studies.injection_result import Injection
    from bumpscope.studies.trials import Example, Trials
    from bumpscope.studies.validation_result import Validation


def draw_p_values(ax: Axes, trials: Mapping[str, Trials], label: str) -> None:
    """A histogram for each of `trials`, and the flat one that no signal should give."""
    top = 0.2
    for index, (name, each) in enumerate(trials.items()):
        edges, total = np.linspace(0, 1, len(each.counts) + 1), max(each.counts.sum(), 1)
        shares, colour = each.counts / total, f"C{index % 10}"
        places = edges[:-1] + (index + 1) / (len(trials) + 1) * edges[1]
        ax.errorbar(places, shares, np.sqrt(shares * (1 - shares) / total), fmt="none", c=colour)
        ax.stairs(shares, edges, baseline=None, color=colour, lw=1.6, label=name)
        top = max(top, shares.max())
    flat = ax.axhline(edges[1], color="0.3", ls="--", lw=1, label="Flat")
    ax.set(xlabel=label, ylabel="Share of pseudo-experiments", xlim=(0, 1), ylim=(0, 1.3 * top))
    ax.legend(handles=[*ax.patches, flat], fontsize="small", loc="upper center")


def draw_intervals(ax: Axes, trials: Trials, truth: Spectrum, level: float) -> None:
    """Each toy's flagged interval at the height of its p."""
    shown = np.isfinite(trials.p) & np.isfinite(trials.intervals[:, 0])
    p, (low, high) = trials.p[shown], trials.intervals[shown].T
    ax.hlines(p, low, high, np.where(p <= level, "tab:red", "tab:blue").tolist(), lw=1.5, alpha=0.7)
    ax.axhline(level, color="0.3", ls="--", lw=1, label=f"p = {level:g}")
    bottom = min(p.min(initial=1), level / 10) / 2
    ax.set(ylabel="Global p", xlim=truth.edges[[0, -1]])
    log_heights(ax, bottom, 1.5)
    mass_axis(ax, truth)
    ax.legend(fontsize="small", loc="lower right")


def draw_example(study: Injection | Validation, example: Example, title: str, ax: Axes) -> None:
    shown = Shown.of(study.truth.with_values(example.values), example.expected)
    low, high = example.interval
    draw_spectrum(shown, ax, (low, high) if np.isfinite(low) else None)
    set_title(ax, f"{title}{first_channel(study)}: global p = {example.p:.2g}")


def first_channel(study: Injection | Validation) -> str:
    """What a title must add, as a study's plots of a spectrum show only one."""
    return " (first channel)" if study.further_truths else ""


def draw_violins(ax: Axes, injected: Sequence[float], yields: Sequence[FloatArray]) -> None:
    """The extracted yields, as samples or as even quantiles, at each number of injected events."""
    width = 0.8 * np.diff(injected).min(initial=max(injected) / 2)
    for place, sample in zip(injected, yields, strict=True):
        if np.ptp(sample) > 0:
            parts = ax.violinplot([sample], [place], widths=width, showextrema=False)
            parts["bodies"][0].set(color="tab:blue", alpha=0.3)  # type: ignore[index]
    means, spreads = np.transpose([(np.mean(sample), np.std(sample)) for sample in yields])
    ax.errorbar(injected, means, spreads, fmt="o", c="tab:blue", capsize=4, label="Mean and spread")
    ax.plot(injected, injected, "*--", color="tab:green", lw=1, ms=9, zorder=3, label="Injected")
    ax.set(xlabel="Injected events", ylabel="Extracted events")
    ax.legend(loc="upper left")
