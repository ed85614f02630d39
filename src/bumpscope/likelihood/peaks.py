"""Peaks placed off the grid, at their best mass and width."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.likelihood.hypotheses import Channels
from bumpscope.likelihood.poisson import Likelihood
from bumpscope.likelihood.ratio import joint_fits

#: A peak of this local significance is taken as real, and kept out of the background.
SIGNIFICANT_Z = 4.5
_PRECISION = 0.05


@dataclass(frozen=True)
class Peak:
    """A Gaussian of sigma = `width` × `mass`, and its local significance."""

    mass: float
    width: float
    z: float

    def __post_init__(self) -> None:
        for name in ("mass", "width", "z"):
            object.__setattr__(self, name, float(getattr(self, name)))

    def shifted(self, shift: float) -> Peak:
        """The same Gaussian, on an axis that has `shift` added."""
        sigma, mass = self.width * abs(self.mass), self.mass + shift
        return Peak(mass, sigma / max(abs(mass), 1e-9 * sigma), self.z)

    def window(self, sigmas: float) -> tuple[float, float]:
        return self.mass * (1 - sigmas * self.width), self.mass * (1 + sigmas * self.width)

    @property
    def reach(self) -> float:
        """The sigmas beyond which the peak is lost in the noise."""
        return math.sqrt(2 * math.log(5 * max(self.z, 4)))


def shapes(channels: Channels, peaks: Sequence[Peak]) -> FloatArray:
    """The peaks' templates, (peaks, bins)."""
    masses, widths = (np.array([getattr(p, name) for p in peaks]) for name in ("mass", "width"))
    return channels.templates(masses, widths).toarray()


def refine(
    likelihood: Likelihood,
    values: FloatArray,
    channels: Channels,
    peak: Peak,
    widths: tuple[float, float],
    masses: tuple[float, float] = (0, math.inf),
) -> Peak:
    """Climb from `peak` to the greatest Z, within these limits on the width and the mass."""
    edges = channels.positive_edges()
    bin_width = np.interp(peak.mass, edges[1:], np.diff(np.log(edges)))
    # Points are (ln mass, ln width), and steps are in units of the scan's grid.
    least, most = np.log(np.column_stack([np.clip(masses, edges[0], edges[-1]), widths]))
    unit = np.array([max(peak.width, bin_width) / 2, math.log(1.5)])
    free = np.flatnonzero(most > least)
    stencil = np.vstack([np.zeros(2), -np.eye(2)[free], np.eye(2)[free]]) * unit
    centre, step = np.clip(np.log([peak.mass, peak.width]), least, most), 0.5
    best, best_z = centre, -1.0
    for _ in range(30):
        points = centre + step * stencil
        z = joint_fits(likelihood, values, channels.templates(*np.exp(points).T))[0]
        if z[0] <= best_z:  # The last move overshot.
            if step * best_z < _PRECISION:
                break
            centre, step = (best + centre) / 2, step / 2
            continue
        best, best_z = centre, z[0]
        below, above = z[1:].reshape(2, -1)
        bend = np.maximum(2 * z[0] - below - above, np.abs(above - below) / 6 + 1e-12)
        centre = centre.copy()
        centre[free] += (above - below) / (2 * bend) * step * unit[free]
        centre = np.clip(centre, least, most)
        moved = np.abs((centre - best) / unit).max()
        # The statistical error is about 2/Z in these units.
        if moved * best_z < _PRECISION:
            break
        step = min(max(moved, step / 4), 1)
    mass, width = np.exp(best)
    return Peak(np.clip(mass, *masses), np.clip(width, *widths), best_z)
