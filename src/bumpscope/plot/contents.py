"""A spectrum by itself, with no fit."""

import numpy as np
from matplotlib.axes import Axes

from bumpscope.plot.bins import Shown
from bumpscope.plot.canvas import current_style, log_heights, set_title
from bumpscope.plot.spectrum import label_mass_axis
from bumpscope.spectrum import Spectrum

_LINEAR_RANGE = 100


def draw_contents(ax: Axes, spectrum: Spectrum, title: str, what: str = "Events") -> None:
    shown = Shown(spectrum, spectrum.sums).for_display(current_style().rebin)
    edges, (scale, per) = shown.spectrum.edges, shown.per_mass()
    heights = shown.background * scale
    ax.plot(edges, np.append(heights, heights[-1]), drawstyle="steps-post", color="tab:blue")
    if len(filled := heights[heights > 0]) and filled.max() > _LINEAR_RANGE * filled.min():
        log_heights(ax, filled.min() / 2, 2 * filled.max())
    else:
        ax.set_ylim(bottom=min(1.1 * heights.min(), 0))
    ax.set(ylabel=f"{what} / {per}", xlim=(edges[0], edges[-1]))
    label_mass_axis(ax, spectrum)
    set_title(ax, title)
