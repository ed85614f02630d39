"""The plots of measured peaks."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from bumpscope.background.fit import Component
from bumpscope.plot.bins import Shown
from bumpscope.plot.channels import FittedChannels, by_channel

if TYPE_CHECKING:
    from bumpscope.measurement.result import Measurement
    from bumpscope.result import Drawing

# More parameters leave no room for their correlations' values, nor more peaks for their masses.
_MOST_NUMBERED, _MOST_TITLED = 12, 3


def plots(found: Measurement) -> dict[str, Drawing]:
    tallest = max(found.peaks, key=lambda peak: peak.events)
    masses = ", ".join(map(found.describe_mass, found.peaks)) * (len(found.peaks) <= _MOST_TITLED)
    shown = [_shown(found, index) for index in range(len(found.spectra))]
    place = tallest.mass, tallest.mass * tallest.width
    drawings = FittedChannels(shown, found.channels, *place, masses).plots()
    if len(found.correlations) > 1:
        drawings["correlations"] = partial(draw_correlations, found=found)
    return drawings


def _shown(found: Measurement, channel: int) -> Shown:
    joined = found.background, found.background_errors, *(peak.expected for peak in found.peaks)
    background, errors, *events = (by_channel(found.spectra, each)[channel] for each in joined)
    pairs = zip(found.peaks, events, strict=True)
    peaks = [Component("peak", peak.mass, peak.mass * peak.width, own) for peak, own in pairs]
    components = [*peaks, *found.known[channel]]
    return Shown.of(found.spectra[channel], background, errors, np.sum(events, axis=0), components)


def draw_correlations(ax: Axes, found: Measurement) -> None:
    labels = [label.replace("_", " ") for label in found.labels]
    image = ax.imshow(found.correlations, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto")
    ax.set_xticks(range(len(labels)), labels, rotation=45, ha="right")
    ax.set_yticks(range(len(labels)), labels)
    ax.tick_params(which="both", length=0)
    ax.figure.colorbar(image, ax=ax, label="Correlation")
    if len(labels) <= _MOST_NUMBERED:
        for (row, column), value in np.ndenumerate(found.correlations):
            colour = "white" if abs(value) > 0.6 else "black"
            text = f"{round(value, 2) + 0:.2f}"
            ax.text(column, row, text, ha="center", va="center", color=colour, fontsize="x-small")
