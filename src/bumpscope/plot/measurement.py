"""The plots of measured peaks."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from bumpscope.background.fit import Component
from bumpscope.plot.canvas import set_verdict
from bumpscope.plot.spectrum import draw_spectrum

if TYPE_CHECKING:
    from bumpscope.measurement.result import Measurement
    from bumpscope.result import Drawing

# More parameters leave no room for their correlations' values, nor more peaks for their masses.
_MOST_NUMBERED, _MOST_TITLED = 12, 3


def plots(found: Measurement) -> dict[str, Drawing]:
    drawings: dict[str, Drawing] = {
        f"spectrum {index + 1}" if index else "spectrum": partial(
            draw_peaks, found=found, channel=index
        )
        for index in range(len(found.spectra))
    }
    if len(found.correlations) > 1:
        drawings["correlations"] = partial(draw_correlations, found=found)
    return drawings


def draw_peaks(ax: Axes, found: Measurement, channel: int) -> None:
    first = sum(map(len, found.spectra[:channel]))
    spectrum = found.spectra[channel]
    bins = slice(first, first + len(spectrum))
    peaks = [
        Component("peak", each.mass, each.mass * each.width, each.expected[bins])
        for each in found.peaks
    ]
    signal = np.sum([each.effect for each in peaks], axis=0)
    background, errors = found.background[bins], found.background_errors[bins]
    draw_spectrum(ax, spectrum, background, errors, signal=signal, components=peaks)
    if len(peaks) <= _MOST_TITLED:
        set_verdict(ax, ", ".join(map(found.describe_mass, found.peaks)))


def draw_correlations(ax: Axes, found: Measurement) -> None:
    labels = [label.replace("_", " ") for label in found.labels]
    image = ax.imshow(found.correlations, cmap="RdBu_r", vmin=-1, vmax=1)
    ax.set_xticks(range(len(labels)), labels, rotation=45, ha="right")
    ax.set_yticks(range(len(labels)), labels)
    ax.minorticks_off()
    ax.figure.colorbar(image, ax=ax, label="Correlation")
    if len(labels) <= _MOST_NUMBERED:
        for (row, column), value in np.ndenumerate(found.correlations):
            colour = "white" if abs(value) > 0.6 else "black"
            text = f"{round(value, 2) + 0:.2f}"
            ax.text(column, row, text, ha="center", va="center", color=colour, fontsize="x-small")
