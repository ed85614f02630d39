"""Peaks that stand well above their surroundings, read off the data as a start for selection.

No linearised likelihood can find a peak that is many times higher than its background.
"""

from __future__ import annotations

import math

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.gp.bins import Bins
from bumpscope.background.gp.components import Components, Kind, components, joined
from bumpscope.background.gp.prior import WIDEST_OF_MASS, WIDEST_PEAK
from bumpscope.signals.lines import FWHM

# A top must be this many times higher than the valleys on both sides, and this many sigmas.
_RATIO, _SIGMAS = 1.5, 6


def prominent_peaks(bins: Bins, most: int) -> Components:
    """The `most` clearest."""
    used, widths = np.flatnonzero(bins.used), np.diff(bins.edges)
    masses, entries = (bins.edges[:-1] + widths / 2)[used], (bins.entries * bins.effective)[used]
    density, found = bins.values[used] / bins.sizes[used], []
    widest = min(WIDEST_PEAK * bins.span, WIDEST_OF_MASS)
    is_top = (density[1:-1] > density[:-2]) & (density[1:-1] >= density[2:])
    for top in (np.flatnonzero(is_top & (entries[1:-1] > _SIGMAS**2 / 4)) + 1).tolist():
        sides = [_until_higher(density[top::step]) for step in (-1, 1)]
        valley = max(side.min() for side in sides)
        z = 2 * math.sqrt(entries[top]) * (1 - math.sqrt(valley / density[top]))
        if density[top] > _RATIO * valley and z > _SIGMAS:
            half = (density[top] + valley) / 2
            ends = [
                np.interp(half, side[[first, first - 1]], masses[top::step][[first, first - 1]])
                for side, step in zip(sides, (-1, 1), strict=True)
                for first in [int(np.argmax(side < half))]
            ]
            mass, sigma = float(np.mean(ends)), float(np.ptp(ends)) / FWHM
            if bins.quadrature.located(mass, sigma)[1] < 1.5 * widest:
                height = (density[top] - valley) * bins.exposure[used[top]]
                events = height * sigma * math.sqrt(2 * math.pi)
                # A bin's own width is part of what was measured.
                sigma = math.sqrt(max(sigma**2 - widths[used[top]] ** 2 / 7, sigma**2 / 9))
                place, scale = bins.quadrature.located(mass, sigma)
                found.append(
                    (z, components(Kind.PEAK, place, scale=min(scale, widest), size=events))
                )
    return joined(*(peak for _, peak in sorted(found, key=lambda pair: -pair[0])[:most]))


def _until_higher(side: FloatArray) -> FloatArray:
    higher = np.flatnonzero(side > side[0])
    return side[: higher[0]] if len(higher) else side
