"""The plots of a signal injection."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import TABLEAU_COLORS

from bumpscope.plot.canvas import MOST_OWN_PLOTS, is_logarithmic, set_title, shade
from bumpscope.plot.spectrum import mass_axis
from bumpscope.plot.trials import draw_example, draw_intervals, draw_p_values, first_channel

if TYPE_CHECKING:
    from bumpscope.result import Drawing
    from bumpscope.studies.injection_result import Detection, Injection


def plots(study: Injection) -> dict[str, Drawing]:
    drawings: dict[str, Drawing] = {"rates": partial(draw_rates, study)}
    if several := len(study.detections) > 1:
        drawings["half strength"] = partial(draw_half_strengths, study)
    for number, found in enumerate(study.detections[:MOST_OWN_PLOTS], 1):
        suffix = f" {number}" if several else ""
        drawings[f"p-values{suffix}"] = partial(draw_signal_p_values, study, found)
        drawings[f"intervals{suffix}"] = partial(draw_signal_intervals, study, found)
        if example := found.example:
            drawings[f"example{suffix}"] = partial(draw_example, study, example, _describe(found))
        drawings[f"injected{suffix}"] = partial(draw_injected, study, found)
    return drawings


def draw_rates(injection: Injection, ax: Axes) -> None:
    strengths = np.append(0, injection.strengths)
    for index, found in enumerate(injection.detections):
        marker = "osD^v"[index // 10 % 5]
        ax.errorbar(strengths, found.rates, found.errors, marker=marker, ms=4, label=found.label)
    ax.axhline(0.5, color="0.3", ls="--", lw=1)
    # The flat top of the curves would squeeze their rise.
    settled = np.flatnonzero(injection.rates.min(axis=0) > 0.98)
    end = injection.strengths[settled[0] if len(settled) else -1]
    ax.set(xlabel="Strength s/√b", ylabel="Found at the right place")
    ax.set(xlim=(0, 1.03 * end), ylim=(0, 1.03))
    ax.legend(fontsize="small", loc="lower right", ncols=1 + len(injection.detections) // 12)
    _title(ax, injection)


def draw_half_strengths(injection: Injection, ax: Axes) -> None:
    """Against mass for each width, or against width if there are more of those."""
    places = np.array([(each.mass, float(f"{each.width:.3g}")) for each in injection.detections])
    masses, widths = (len(np.unique(column)) for column in places.T)
    by_width = widths > masses
    along, across = (100 * places[:, 1], places[:, 0]) if by_width else places.T
    # More widths than there are colours are taken to be one family of templates.
    if not by_width and (widths > len(TABLEAU_COLORS) or widths == len(places)):
        across = np.zeros(len(places))
    halves, errors = injection.half_strengths, injection.half_strength_errors
    for value in np.unique(across):
        rows = np.flatnonzero(across == value)
        rows = rows[np.argsort(along[rows])]
        known, beyond = rows[np.isfinite(halves[rows])], rows[np.isinf(halves[rows])]
        label = f"{value:.4g} {injection.truth.unit}" if by_width else f"width {100 * value:.3g}%"
        line = ax.errorbar(along[known], halves[known], errors[known], fmt="o-", ms=4, label=label)
        tops = np.full(len(beyond), injection.strengths[-1])
        ax.plot(along[beyond], tops, "^", color=line[0].get_color(), fillstyle="none")
    if by_width:
        ax.set_xlabel("Width [% of the mass]")
    else:
        mass_axis(ax, injection.truth)
    ax.set(ylabel="s/√b at which half are found", ylim=(0, None))
    if across.any():
        ax.legend(fontsize="small")
    _title(ax, injection)


def draw_signal_p_values(injection: Injection, found: Detection, ax: Axes) -> None:
    """At the example's strength and the one below it."""
    shown = _shown(injection, found)
    trials = {
        f"s/√b = {injection.strengths[index]:g}": found.trials[index + 1]
        for index in range(max(shown - 1, 0), shown + 1)
    }
    draw_p_values(ax, trials, "Global p")
    set_title(ax, f"Signal at {found.label}")


def draw_signal_intervals(injection: Injection, found: Detection, ax: Axes) -> None:
    trials = found.trials[_shown(injection, found) + 1]
    shade(ax, [found.place], "Injected, ±2σ", color="tab:green", alpha=0.15)
    draw_intervals(ax, trials, injection.truth, injection.false_alarm)
    set_title(ax, _describe(found))


def draw_injected(injection: Injection, found: Detection, ax: Axes) -> None:
    """The truth near the signal, without it and with it."""
    truth, reach = injection.truth, 0.75 * np.ptp(found.place)
    near = np.flatnonzero(truth.overlapping(found.place[0] - reach, found.place[1] + reach))
    edges, widths = truth.edges[near[0] : near[-1] + 2], truth.widths[near]
    for strength in np.unique([injection.strengths[-1], found.example_strength, 0])[::-1]:
        events = (truth.values() + strength * found.events * found.shares)[near]
        label = f"s/√b = {strength:g}" if strength else "Background"
        ax.stairs(events / widths, edges, baseline=None, lw=1.5, label=label)
    ax.patches[-1].set_edgecolor("black")
    if is_logarithmic(events.min(), events.max()) and events.min() > 0:
        ax.set_yscale("log")
    ax.set(ylabel=f"Expected events / {truth.unit or 'unit of mass'}", xlim=edges[[0, -1]])
    mass_axis(ax, truth)
    ax.legend()
    set_title(ax, f"Signal at {found.label}{first_channel(injection)}")


def _shown(injection: Injection, found: Detection) -> int:
    return int(np.searchsorted(injection.strengths, found.example_strength))


def _describe(found: Detection) -> str:
    return f"Signal at {found.label}, s/√b = {found.example_strength:g}"


def _title(ax: Axes, injection: Injection) -> None:
    set_title(ax, f"{injection.model}; {100 * injection.false_alarm:.3g}% false alarms")
