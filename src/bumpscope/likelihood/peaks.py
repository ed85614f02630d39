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


@dataclass(frozen=True)
class Peak:
    """A Gaussian of sigma = `width` × `mass`, and its local significance."""

    mass: float
    width: float
    z: float

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            object.__setattr__(self, name, float(value))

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
    others: FloatArray,
    masses: tuple[float, float] = (0, math.inf),
) -> Peak:
    """Climb from `peak` to the greatest Z, within these limits on the width and the mass."""
    edges = channels.positive_edges()
    limits = np.clip(masses, edges[0], edges[-1])
    bin_width = np.interp(peak.mass, edges[1:], np.diff(np.log(edges)))
    offsets = np.array([0, -1, 1, -0.5, 0.5])
    step = 1.0
    for _ in range(30):
        centres = peak.mass * np.exp(step * offsets * max(peak.width, bin_width) / 2)
        rungs = np.unique(np.clip(peak.width * 1.5 ** (step * offsets), *widths))
        tried = np.meshgrid(np.clip(centres, *limits), rungs)
        mass, width = (axis.ravel() for axis in tried)
        z = joint_fits(likelihood, values, channels.templates(mass, width), others)[0]
        best = np.argmax(z)
        moved = max(
            abs(math.log(mass[best] / peak.mass)) / max(peak.width, bin_width) * 2,
            abs(math.log(width[best] / peak.width, 1.5)),
        )
        peak = Peak(mass[best], width[best], z[best])
        if moved < 0.9 * step:
            step /= 3
        # A step is now well inside the statistical error, which is about 1/Z of the width.
        if step * peak.z < 0.3:
            break
    return peak
