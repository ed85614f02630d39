"""The plots of a survey."""

from __future__ import annotations

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from scipy.special import betaincinv, ndtr

import bumpscope as bs
from bumpscope.plot.canvas import MOST_OWN_PLOTS, set_title, set_verdict
from bumpscope.result import Drawing

# Smaller p-values are drawn at this one, as they would flatten all else.
_LEAST_P = 1e-9


def plots(found: bs.Survey) -> dict[str, Drawing]:
    """The leaders and the failed models share the plots that single spectra may have."""
    drawings: dict[str, Drawing] = {}
    if found.sound:
        drawings["p-values"] = partial(draw_p_values, found=found)
    for kind, names in ("fit", found.sound), ("failed fit", found.failed):
        for place, name in enumerate(names[: MOST_OWN_PLOTS // 2], 1):
            drawings[f"{kind} {place}"] = partial(draw_fit, found=found, name=name)
    return drawings


def draw_p_values(ax: Axes, found: bs.Survey) -> None:
    """The kth smallest of N uniform p-values follows the beta distribution of k and N + 1 − k."""
    p = np.array([found.searches[name].global_p for name in found.sound])
    ranks = np.arange(1, len(p) + 1)

    def quantile(sigmas: int) -> np.ndarray:
        return betaincinv(ranks, ranks[::-1], ndtr(sigmas))

    steps = np.arange(len(p) + 1) + 0.5
    for sigmas, colour in (2, "0.9"), (1, "0.78"):
        low, high, label = quantile(-sigmas), quantile(sigmas), f"Chance, ±{sigmas}σ"
        ax.stairs(high, steps, baseline=low, fill=True, color=colour, lw=0, label=label)
    ax.stairs(quantile(0), steps, baseline=None, color="0.4", lw=0.8, label="Chance, median")
    off = p < _LEAST_P
    ax.plot(ranks[~off], p[~off], "o", color="tab:blue", ms=3.5, label="Spectra")
    if off.any():
        ax.plot(ranks[off], p[off].clip(_LEAST_P), "^", color="tab:red", label="Off the scale")
    line = ndtr(-3) / len(found.names)
    ax.axhline(line, color="tab:red", lw=0.8, ls="--", label="3σ over all spectra")
    least = max(p[0], _LEAST_P)
    ax.set(xscale="log", yscale="log", xlim=(0.7, len(p) + 1), ylim=(1.3, min(least, line) / 30))
    ax.set(xlabel="Rank", ylabel="Global p of the spectrum alone")
    ax.xaxis.set(major_formatter="{x:,.0f}", minor_formatter="")
    ax.legend(loc="upper right", fontsize="small", ncols=2, framealpha=1)
    title = f"First is {found.names[0]}: {found.significance.describe_z()} over all spectra"
    set_verdict(ax, title)


def draw_fit(ax: Axes, found: bs.Survey, name: str) -> None:
    """A search's main plot, under its name."""
    next(iter(found.searches[name].plots().values()))(ax)
    if (verdict := ax.get_title("left")) and name in found.sound:
        name += f", {found.over_all(name).describe_z()} over all spectra"
    set_title(ax, f"{name}\n{verdict}".strip())
