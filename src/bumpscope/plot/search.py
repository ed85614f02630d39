"""The plots of a search."""

from __future__ import annotations

from typing import TYPE_CHECKING

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtr

from bumpscope.plot.spectrum import label_mass_axis

if TYPE_CHECKING:
    from bumpscope.scan.search_result import Search

# Past this significance the plot shows Z itself, as a p-value would flatten all else.
_LAST_P = 10


def verdict(found: Search) -> str:
    where = f"{found.mass:.5g} {found.background.spectrum.unit}".strip()
    return f"{where}: {found.local_z:.1f}σ local, {found.significance.describe_z()} global"


def draw_local_p(ax: Axes, search: Search) -> None:
    rungs, top = np.unique(search.widths), search.local_zs.max()
    colours = mpl.colormaps["viridis"](np.linspace(0, 0.85, len(rungs)))
    for width, colour in zip(rungs, colours, strict=True):
        masses, z = search.masses[search.widths == width], search.local_zs[search.widths == width]
        steps = np.diff(np.log(masses))
        gaps = np.flatnonzero(steps > 3 * np.maximum(width, np.roll(steps, 1))) + 1
        heights = np.insert(z if top > _LAST_P else ndtr(-z), gaps, np.nan)
        ax.plot(np.insert(masses, gaps, np.nan), heights, color=colour, label=f"{width:.2%}")
    spectrum = search.background.spectrum
    label_mass_axis(ax, spectrum)
    ax.set_xlim(
        min(spectrum.edges[0], search.masses.min()), max(spectrum.edges[-1], search.masses.max())
    )
    if top > _LAST_P:
        ax.set(ylabel="Local significance [σ]", ylim=(0, 1.1 * top))
    else:
        last = max(int(top) + 1, 3)
        for sigma in range(1, last + 1):
            ax.axhline(ndtr(-sigma), color="0.7", lw=0.6, ls="--", zorder=0)
            ax.text(
                1.01, ndtr(-sigma), f"{sigma}σ", va="center", transform=ax.get_yaxis_transform()
            )
        ax.set(ylabel="Local p", yscale="log", ylim=(ndtr(-last - 0.3), 1))
    ax.legend(title="Width", fontsize="small", ncols=1 + len(rungs) // 5)
