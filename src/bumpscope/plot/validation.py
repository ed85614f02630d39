"""The plots of a validation."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from bumpscope.plot.canvas import set_title
from bumpscope.plot.spectrum import draw_contents, mass_axis
from bumpscope.plot.trials import (
    draw_example,
    draw_intervals,
    draw_p_values,
    draw_violins,
)

if TYPE_CHECKING:
    from bumpscope.result import Drawing
    from bumpscope.studies.validation_result import Run, Validation


def plots(study: Validation) -> dict[str, Drawing]:
    hunts = {run.model: run.hunt for run in study.main_runs}
    label, truths = "BumpHunter p, with the fit held fixed", (study.truth, *study.further_truths)
    drawings: dict[str, Drawing] = {
        "p-values": partial(draw_search_p_values, study),
        "BumpHunter p-values": partial(draw_p_values, trials=hunts, label=label),
        "spurious signal": partial(draw_spurious, study),
    }
    for number, truth in enumerate(truths, 1):
        title = f"The toys' truth in channel {number}" if truths[1:] else "The toys' truth"
        drawing = partial(draw_contents, truth, title, what="Expected events")
        drawings[f"truth {number}" if number > 1 else "truth"] = drawing
    for number, run in enumerate(study.main_runs, 1):
        suffix = f" {number}" if len(study.verdicts) > 1 else ""
        drawings[f"intervals{suffix}"] = partial(draw_run_intervals, study, run)
        drawings[f"pulls{suffix}"] = partial(draw_pulls, study, run)
        if run.example:
            drawings[f"example{suffix}"] = partial(draw_example, study, run.example, run.model)
        if any(point.strength and point.toys for point in run.yields):
            drawings[f"extraction{suffix}"] = partial(draw_extraction, run)
    return drawings


def draw_search_p_values(validation: Validation, ax: Axes) -> None:
    runs = validation.main_runs
    trials = {run.model: run.search for run in runs}
    if len(runs) == 1:
        trials = {
            f"{validation.toys:,} searches that share their toys": runs[0].search,
            f"{validation.searches:,} whole searches": runs[0].whole,
        }
        set_title(ax, runs[0].model)
    draw_p_values(ax, trials, "Global p of the search")


def draw_spurious(validation: Validation, ax: Axes) -> None:
    limit, runs = validation.criteria.bias, validation.main_runs
    for run in runs:
        points = sorted((p for p in run.yields if not p.strength), key=lambda point: point.mass)
        masses, biases, errors = np.transpose([(point.mass, *point.bias) for point in points])
        ax.errorbar(masses, biases, errors, fmt="o-", ms=3, lw=1, label=run.model)
    allowed = ax.axhspan(-limit, limit, color="0.9", zorder=0, label="Allowed")
    reach = max(np.abs(ax.get_ylim()).max(), 2 * limit, 0.1)
    if reach > 10:
        ax.set_yscale("symlog", linthresh=1)
    ax.set(ylabel="Mean yield without a signal / its error", ylim=(-reach, reach))
    _against_mass(ax, validation)
    ax.legend(handles=[*ax.containers, allowed], fontsize="small")


def draw_pulls(validation: Validation, run: Run, ax: Axes) -> None:
    strengths = sorted({point.strength for point in run.yields})
    edges = validation.truth.edges
    for index, strength in enumerate(strengths):
        points = [point for point in run.yields if point.strength == strength]
        masses, means, widths = np.transpose([(p.mass, p.pull_mean, p.pull_width) for p in points])
        nudge = 1 + 0.004 * index * np.ptp(edges) / np.abs(masses).clip(np.ptp(edges) / 3)
        ax.errorbar(masses * nudge, means, widths, fmt="o", ms=4, lw=1, label=f"{strength:g}")
    ax.axhspan(-1, 1, color="0.9", zorder=0)
    reach = max(1.3 * np.abs(ax.get_ylim()).max(), 2)
    ax.set(ylabel="Pull of the yield: mean and width", ylim=(-reach, reach))
    _against_mass(ax, validation)
    ax.legend(title="s/√b", fontsize="small", ncols=len(strengths), loc="upper right")
    set_title(ax, run.model)


def draw_extraction(run: Run, ax: Axes) -> None:
    """For the middle one of the injected signals."""
    injected = sorted({point.signal for point in run.yields if point.strength and point.toys})
    points = [p for p in run.yields if p.signal == injected[len(injected) // 2] and p.toys]
    draw_violins(ax, [point.injected for point in points], [point.quantiles for point in points])
    set_title(ax, f"{run.model}; signal at {points[0].label}")


def draw_run_intervals(validation: Validation, run: Run, ax: Axes) -> None:
    draw_intervals(ax, run.hunt, validation.truth, validation.criteria.hunt_p or 0.1)
    set_title(ax, f"{run.model}: BumpHunter's intervals without a signal")


def _against_mass(ax: Axes, validation: Validation) -> None:
    ax.axhline(0, color="0.3", lw=0.6)
    ax.set_xlim(*validation.truth.edges[[0, -1]])
    mass_axis(ax, validation.truth)
