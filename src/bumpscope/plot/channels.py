"""The spectra of a fit with a signal."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from matplotlib.axes import Axes

from bumpscope.plot.bins import Shown
from bumpscope.plot.canvas import current_style
from bumpscope.plot.spectrum import ALONE, BESIDE_SIGNAL, as_shown, draw_panels, name_features

if TYPE_CHECKING:
    from bumpscope.inference.extraction_result import Extraction
    from bumpscope.scan.search_result import Search


def draw_channel(
    ax: Axes, found: Search | Extraction, channel: int, interval: tuple[float, float] | None = None
) -> None:
    """Significances are against the background-only fit, wherever the model has one.

    The background of a fit with a signal sinks under it, which makes any excess look greater.
    """
    fit, shown, name = found.backgrounds[channel], _joint(found, channel), BESIDE_SIGNAL
    if not shown.peaks and current_style().panel != "subtracted":
        known = 0 if shown.known is None else shown.known
        shown = replace(shown, background=fit.expected + known)
        name = ALONE if fit.effective_dof else "Background"
    name_features(ax, fit.components, fit.spectrum.edges)
    draw_panels(ax, shown, name, interval)


def _joint(found: Search | Extraction, channel: int) -> Shown:
    fit = found.backgrounds[channel]
    first = sum(len(each.expected) for each in found.backgrounds[:channel])
    bins = slice(first, first + len(fit.expected))
    background, signal = found.joint_background[bins], found.joint_signal[bins]
    return as_shown(fit.spectrum, background, fit.errors, signal, fit.components)
