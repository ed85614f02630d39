"""Where two quantities differ: the scatter plot as an image, and less its mirror image."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm

import bumpscope as bs
from bumpscope.plot.canvas import draw_pull_map, set_title


def draw_asymmetry(check: bs.features.Symmetry, ax: Axes) -> None:
    draw_pull_map(ax, [check.edges] * 2, check.pulls, 5, "Excess over the mirrored cell [σ]")
    ax.plot(check.edges, check.edges, color="gray", linewidth=0.8)
    ax.set(xlabel=check.names[0], ylabel=check.names[1], aspect="equal")
    set_title(ax, check.describe_p(check.p_value))


def draw_image(check: bs.features.Symmetry, ax: Axes) -> None:
    mesh = ax.pcolormesh(check.edges, check.edges, check.counts.T, norm=PowerNorm(0.5, vmin=0))
    ax.figure.colorbar(mesh, ax=ax, label="Events (the outer cells hold the overflow)")
    ax.set(xlabel=check.names[0], ylabel=check.names[1], aspect="equal")


def draw_angles(check: bs.features.Symmetry, ax: Axes) -> None:
    assert check.rotation is not None
    counts, error = check.rotation.counts, check.rotation.error
    band = counts.mean() - error, counts.mean() + error
    ax.axhspan(*band, color="gray", alpha=0.3, lw=0, label="Uniform, ± 1σ")
    ax.stairs(counts, np.linspace(-180, 180, len(counts) + 1), baseline=None, label="Events")
    ax.set(xlabel=f"φ of ({', '.join(check.names)}) [degrees]", ylabel="Events", xlim=(-180, 180))
    ax.set_xticks(range(-180, 181, 90))
    set_title(ax, check.describe_p(check.rotation.p_value))
    ax.legend()


def draw_projections(check: bs.features.Symmetry, ax: Axes) -> None:
    steps = [ax.stairs(check.counts.sum(axis), check.edges, linewidth=1.5) for axis in (1, 0)]
    ax.set(xlabel="Value (the outer bins hold the overflow)", ylabel="Events")
    ax.legend(steps, check.names)
