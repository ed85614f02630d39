"""The plots of measured peaks."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib.axes import Axes

import bumpscope as bs
from bumpscope.plot.bins import BESIDE_SIGNAL, Shown
from bumpscope.plot.canvas import name_cells
from bumpscope.plot.channels import by_channel, channel_plots
from bumpscope.result import Drawing

# More parameters leave no room for their correlations' values.
_MOST_NUMBERED = 12


def plots(found: bs.Measurement) -> dict[str, Drawing]:
    tallest = max(found.peaks, key=lambda peak: peak.events)
    shown = [_shown(found, index) for index in range(len(found.spectra))]
    place = tallest.mass, tallest.sigma
    drawings = channel_plots(shown, found.channels, place, "")
    if len(found.correlations) > 1:
        drawings["correlations"] = partial(draw_correlations, found=found)
    return drawings


def _shown(found: bs.Measurement, channel: int) -> Shown:
    joined = found.background, found.background_errors, *(peak.expected for peak in found.peaks)
    background, errors, *events = (by_channel(found.spectra, each)[channel] for each in joined)
    names = (f"Peak {n} at {found.describe_mass(peak)}" for n, peak in enumerate(found.peaks, 1))
    shown = Shown.of(found.spectra[channel], background, found.known[channel], errors)
    peaks = dict(zip(names, events, strict=True))
    return replace(shown, total=background + sum(events), peaks=peaks, name=BESIDE_SIGNAL)


def draw_correlations(ax: Axes, found: bs.Measurement) -> None:
    labels = [label.replace("_", " ") for label in found.labels]
    image = ax.imshow(found.correlations, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto")
    name_cells(ax, labels, rows=True)
    ax.figure.colorbar(image, ax=ax, label="Correlation")
    if len(labels) <= _MOST_NUMBERED:
        for (row, column), value in np.ndenumerate(found.correlations):
            colour = "white" if abs(value) > 0.6 else "black"
            text = f"{value:z.2f}"
            ax.text(column, row, text, ha="center", va="center", color=colour, fontsize="x-small")
