"""The figures of paper_study.py."""

import re
import unicodedata
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import bumpscope as bs
from bumpscope.plot.trials import draw_intervals, draw_p_values, draw_violins, set_title

# A report has more plots than are worth the time to draw: these kinds are the paper's.
KINDS = "truth", "BumpHunter", "intervals", "example", "p-values", "injected", "spectrum"


def path_of(folder: Path, name: str) -> Path:
    words = re.findall(r"[a-z0-9]+", unicodedata.normalize("NFKD", name).lower())
    return folder / f"{'-'.join(words)}.png"


def save_all(result: bs.Result, folder: Path, name: str) -> None:
    """One sheet with a panel for each plot, and the result itself for `bumpscope report`."""
    kinds = [kind for kind in result.plots() if kind.startswith(KINDS)]
    columns = min(len(kinds), 4)
    rows = -(-len(kinds) // columns)
    # Fixed margins, since a constrained layout of so many panels takes longer than the toys.
    figure, side, end = Figure((6.5 * columns, 4.6 * rows)), 0.14 / columns, 0.12 / rows
    margins = {"left": side, "right": 1 - side / 4, "bottom": end, "top": 1 - end}
    grid = figure.add_gridspec(rows, columns, hspace=0.3, **margins)
    for index, kind in enumerate(kinds):
        result.plot(figure.add_subplot(grid[index]), kind)
    figure.savefig(path_of(folder, name), dpi=80)
    result.save(path_of(folder, name).with_suffix(".json"))


def save_background_only(recipes, default, tuned: str, folder: Path, case: str) -> None:
    figure = Figure((13, 3.8), layout="constrained")
    histogram, *panels = figure.subplots(1, 3)
    recipe, ours = next(run for run in recipes.runs if run.model == tuned), default.runs[0]
    trials = {f"{tuned}, BumpHunter": recipe.hunt, "Default, search": ours.search}
    draw_p_values(histogram, trials, "Global p without a signal")
    for ax, (name, each) in zip(panels, trials.items(), strict=True):
        draw_intervals(ax, each, default.truth, 0.1)
        set_title(ax, name)
    figure.savefig(path_of(folder, f"{case} no signal"), dpi=80)


def save_rates(by_mass: list[dict[str, bs.Injection]], folder: Path, case: str) -> None:
    figure = Figure((13, 3.2), layout="constrained")
    panels = figure.subplots(1, len(by_mass), sharey=True)
    for ax, found in zip(panels, by_mass, strict=True):
        for name, injection in found.items():
            (each,) = injection.detections
            ax.errorbar(injection.strengths, each.rates[1:], each.errors[1:], label=name)
        ax.axhline(0.5, color="0.3", ls="--", lw=1)
        ax.set(xlabel="Strength s/√b", xlim=(0, 20.5), ylim=(0, 1.03))
        set_title(ax, each.label)
    panels[0].set_ylabel("Found, at 10% false alarms")
    panels[-1].legend(fontsize="small", loc="lower right")
    figure.savefig(path_of(folder, f"{case} rates"), dpi=80)


def save_violins(ours, theirs: list[np.ndarray], folder: Path, case: str) -> None:
    figure = Figure((9, 3.8), layout="constrained")
    samples = {"Signal kernel": theirs, "Default": [point.quantiles for point in ours]}
    for ax, name in zip(figure.subplots(1, 2, sharey=True), samples, strict=True):
        draw_violins(ax, [point.injected for point in ours], samples[name])
        set_title(ax, f"{name}, {ours[0].label}")
    figure.savefig(path_of(folder, f"{case} extraction"), dpi=80)
