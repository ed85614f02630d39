"""Signal against background: one feature's distribution, and a classifier's scores."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

if TYPE_CHECKING:
    from bumpscope.features.metrics.distributions import Overtraining, Shapes

_CLASSES = (("Background", "tab:blue"), ("Signal", "tab:red"))


def draw_shapes(shapes: Shapes, name: str, ax: Axes, suffix: str = "") -> None:
    for shares, (label, colour) in zip(shapes.shares, _CLASSES, strict=True):
        ax.stairs(shares, shapes.edges, fill=True, color=colour, alpha=0.25, label=label + suffix)
        ax.stairs(shares, shapes.edges, color=colour)
    ax.set(xlabel=name, ylabel="Share of the class in each bin", xlim=shapes.edges[[0, -1]])
    ax.set_ylim(min(shapes.shares.min(), 0), 1.3 * max(shapes.shares.max(), 0.01))
    ax.legend(loc="upper right")


def draw_scores(check: Overtraining, ax: Axes) -> None:
    """Test events as histograms and training events as points: they part where it overtrains."""
    draw_shapes(check.test, "Classifier score", ax, ", test")
    train = check.train
    centres = np.convolve(train.edges, [0.5, 0.5], "valid")
    for shares, errors, (label, colour) in zip(train.shares, train.errors, _CLASSES, strict=True):
        ax.errorbar(centres, shares, errors, fmt=".", color=colour, label=f"{label}, training")
    title = f"KS p: signal {check.signal_p:.2g}, background {check.background_p:.2g}"
    ax.set_ylim(top=1.4 * max(train.shares.max(), check.test.shares.max()))
    ax.legend(loc="upper center", ncols=2, title=title)
