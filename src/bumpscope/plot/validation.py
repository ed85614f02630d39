"""The plots of a validation."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from bumpscope.plot.canvas import set_title
from bumpscope.plot.contents import draw_contents
from bumpscope.plot.spectrum import label_mass_axis
from bumpscope.plot.trials import (
    draw_example,
    draw_intervals,
    draw_p_values,
    draw_violins,
    first_channel,
)

if TYPE_CHECKING:
    from bumpscope.studies.validation_result import Run, Validation


def draw_search_p_values(ax: Axes, validation: Validation) -> None:
    runs = validation.main_runs
    trials = {run.model: run.search for run in runs}
    if len(runs) == 1:
        trials = {
            f"{validation.toys:,} toys, re-tuned in batches": runs[0].search,
            f"{validation.searches:,} whole searches": runs[0].whole,
        }
        set_title(ax, runs[0].model)
    draw_p_values(ax, trials, "Global p of the search")


def draw_hunt_p_values(ax: Axes, validation: Validation) -> None:
    trials = {run.model: run.hunt for run in validation.main_runs}
    draw_p_values(ax, trials, "BumpHunter p, with the fit held fixed")


def draw_spurious(ax: Axes, validation: Validation) -> None:
    limit, runs = validation.criteria.bias, validation.main_runs
    handles: list = []
    for run in runs:
        points = sorted((p for p in run.yields if not p.strength), key=lambda point: point.mass)
        masses, biases, errors = np.transpose([(point.mass, *point.bias) for point in points])
        handles.append(ax.errorbar(masses, biases, errors, fmt="o-", ms=3, lw=1))
    handles.append(ax.axhspan(-limit, limit, color="0.9", zorder=0))
    ax.axhline(0, color="0.3", lw=0.6)
    reach = max(np.abs(ax.get_ylim()).max(), 2 * limit, 0.1)
    if reach > 10:
        ax.set_yscale("symlog", linthresh=1)
    ax.set(ylabel="Mean yield without a signal / its error", ylim=(-reach, reach))
    _mass_axis(ax, validation)
    ax.legend(handles, [*(run.model for run in runs), "Allowed"], fontsize="small")


def draw_pulls(ax: Axes, validation: Validation, run: Run) -> None:
    strengths = sorted({point.strength for point in run.yields})
    edges = validation.truth.edges
    for index, strength in enumerate(strengths):
        points = [point for point in run.yields if point.strength == strength]
        masses, means, widths = np.transpose([(p.mass, p.pull_mean, p.pull_width) for p in points])
        nudge = 1 + 0.004 * index * np.ptp(edges) / np.abs(masses).clip(np.ptp(edges) / 3)
        ax.errorbar(masses * nudge, means, widths, fmt="o", ms=4, lw=1, label=f"{strength:g}")
    ax.axhspan(-1, 1, color="0.9", zorder=0)
    ax.axhline(0, color="0.3", lw=0.6)
    reach = max(1.3 * np.abs(ax.get_ylim()).max(), 2)
    ax.set(ylabel="Pull of the yield: mean and width", ylim=(-reach, reach))
    _mass_axis(ax, validation)
    ax.legend(title="s/√b", fontsize="small", ncols=len(strengths), loc="upper right")
    set_title(ax, run.model)


def draw_extraction(ax: Axes, validation: Validation, run: Run) -> None:
    """For the middle one of the injected signals."""
    injected = sorted({point.signal for point in run.yields if point.strength and point.toys})
    points = [p for p in run.yields if p.signal == injected[len(injected) // 2] and p.toys]
    draw_violins(ax, [point.injected for point in points], [point.quantiles for point in points])
    set_title(ax, f"{run.model}; signal at {points[0].label}")


def draw_run_intervals(ax: Axes, validation: Validation, run: Run) -> None:
    draw_intervals(ax, run.hunt, validation.truth, validation.criteria.hunt_p or 0.1)
    set_title(ax, f"{run.model}: BumpHunter's intervals without a signal")


def draw_run_example(ax: Axes, validation: Validation, run: Run) -> None:
    assert run.example is not None
    draw_example(ax, run.example, validation.truth, run.model + first_channel(validation))


def draw_truth(ax: Axes, validation: Validation, channel: int) -> None:
    truths = validation.truth, *validation.further_truths
    title = "The toys' truth" + f" in channel {channel + 1}" * (len(truths) > 1)
    draw_contents(ax, truths[channel], title, "Expected events")


def _mass_axis(ax: Axes, validation: Validation) -> None:
    ax.set_xlim(*validation.truth.edges[[0, -1]])
    label_mass_axis(ax, validation.truth)
