"""Finding peaks that a flexible fit has followed.

A scan cannot see such a peak, as it has left no residual. It shows in the fit itself: the log
density curves down between two flanks that curve up. A turn-on has no such flank below it.
"""

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.gp.process import Process
from bumpscope.likelihood.peaks import Peak

# A low Gaussian's flanks have 0.45 of the curvature at its top, and a tall one's have more.
_FLANK = 0.15
_LEAST_Z = 6


def bulges(process: Process, log_density: FloatArray, axis_shift: float) -> list[Peak]:
    """Rough peaks, the strongest first, with `axis_shift` added to their masses."""
    quadrature = process.quadrature
    positions, first = np.unique(quadrature.positions[process.live], return_index=True)
    height = log_density[process.live].ravel()[first]
    entries = np.exp(log_density + quadrature.log_weights + process.level)
    entries = (entries * process.inverse_weights[:, None])[process.live].ravel()[first]
    curvature = np.gradient(np.gradient(height, positions), positions)
    runs = np.split(np.arange(len(positions)), np.flatnonzero(np.diff(curvature < 0)) + 1)
    found = []
    for below, top, above in zip(runs, runs[1:], [*runs[2:], runs[-1]], strict=False):
        if (depth := -curvature[top].min()) <= 0 or curvature[below].max() < _FLANK * depth:
            continue
        if curvature[above].max() < _FLANK * depth:
            # The high edge may cut that flank off. It is enough that the density falls, and rises.
            summit = height[top].argmax()
            if not height[below[0]] > height[below].min() < height[top[summit]] > height[-1]:
                continue
            top = top[: 2 * summit + 1]
        middle, half = positions[top[[0, -1]]].mean(), np.ptp(positions[top]) / 2
        inside = np.flatnonzero(np.abs(positions - middle) <= 2.2 * half)
        chord = np.interp(positions[inside], positions[inside[[0, -1]]], height[inside[[0, -1]]])
        rise = np.clip(height[inside] - chord, 0, None)
        z = np.sqrt(2 * entries[inside] @ (rise + np.expm1(-rise)))
        if z >= _LEAST_Z:
            low, _, shift = quadrature.limits
            shifted = (low + shift) * np.exp(middle)
            # A tall peak curves down over more than its own sigma.
            sigma = shifted * half / np.sqrt(1 + rise.max() / 2)
            mass = shifted - shift + axis_shift
            found.append(Peak(float(mass), float(sigma / mass), float(z)))
    return sorted((peak for peak in found if peak.mass > 0), key=lambda peak: -peak.z)


def blurred_data(process: Process) -> FloatArray:
    """The data's log density, smoothed just enough to have a curvature."""
    positions = process.quadrature.positions
    distances = (positions.reshape(-1, 1) - positions.ravel()) / (process.quadrature.span / 50)
    weights = np.exp(-np.minimum(distances**2, 100) / 2)
    blurred = weights @ process.rough_log_density().ravel() / weights.sum(axis=1)
    return blurred.reshape(positions.shape)
