"""The separate excesses of a spectrum, and its local significance against mass."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.likelihood.hypotheses import Channels, Hypotheses
from bumpscope.likelihood.peaks import SIGNIFICANT_Z, Peak, refine, shapes
from bumpscope.likelihood.poisson import solve
from bumpscope.likelihood.ratio import RatioScan, fit_peaks

_LISTED_Z = 2.0
_MOST_LISTED = 8
_INTERVAL_SIGMAS = 1.5
# The factor by which a significant peak's own width may differ from those scanned.
_SLACK = 3


@dataclass(frozen=True)
class Excess:
    """A Gaussian peak with `events` ± `error` in all. `interval` is the bins that hold its core."""

    mass: float
    width: float
    interval: tuple[float, float]
    events: float
    error: float
    local_z: float


class Excesses:
    """`found` lists them by significance, and `local_zs` is the Z of each hypothesis.

    A significant peak stays in the fit, with a free yield, whenever another mass is tested.
    Otherwise the background would bend towards it, and leave false excesses on both sides.
    `background` and `signal` are the two parts of the joint fit at the greatest excess.
    """

    def __init__(
        self, scan: RatioScan, values: FloatArray, channels: Channels, grid: Hypotheses
    ) -> None:
        self._scan, self._values, self._channels, self._grid = scan, values, channels, grid
        self._handicaps = grid.handicaps
        peaks: list[Peak] = []
        self._real: list[Peak] = []
        z = first = scan.each(values, self._others())
        free = np.ones(len(z), bool)
        while not peaks or (len(peaks) < _MOST_LISTED and (z * free).max() >= _LISTED_Z):
            best = np.argmax(np.where(free, z - self._handicaps, -np.inf))
            peak = self._refined(Peak(grid.masses[best], grid.widths[best], z[best]), None)
            peaks.append(peak)
            free &= ~self._near(peak)
            free[best] = False
            if peak.z >= SIGNIFICANT_Z and len(peaks) == len(self._real) + 1:
                z = self._keep(peak, free)
                free &= ~self._near(self._real[-1])

        for index in range(len(self._real)):
            if len(self._real) > 1:
                widened = self._real[index] != peaks[index]
                peaks[index] = self._refined(peaks[index], index)
                wide = self._refined(self._real[index], index, _SLACK) if widened else None
                self._real[index] = wide or peaks[index]
                first = scan.each(values, self._others(index))
            z = np.where(self._near(self._real[index]), first, z)
        self.local_zs = z
        measured = [self._measured(peak, index) for index, peak in enumerate(peaks)]
        rungs, first_of = np.unique(grid.widths, return_index=True)
        handicap = partial(np.interp, xp=rungs, fp=self._handicaps[first_of])
        measured.sort(key=lambda each: handicap(each[0].width) - each[0].local_z)
        self.found = tuple(each[0] for each in measured)
        _, self.background, self.signal = measured[0]

    def _others(self, leave_out: int | None = None) -> FloatArray:
        others = [peak for index, peak in enumerate(self._real) if index != leave_out]
        return shapes(self._channels, others)

    def _near(self, peak: Peak) -> BoolArray:
        masses, reach = self._grid.masses, peak.reach * peak.width * peak.mass
        return np.abs(masses - peak.mass) < np.maximum(reach, 2 * self._grid.widths * masses)

    def _refined(self, peak: Peak, index: int | None, slack: float = 1) -> Peak:
        """Between its neighbours on the grid, so that it stays out of any blinded range."""
        masses, widths = np.unique(self._grid.masses), self._grid.widths
        reach = 2 * peak.width * peak.mass + np.median(np.diff(masses, prepend=masses[0]))
        near = masses[np.abs(masses - peak.mass) <= reach]
        limits = near.min(initial=peak.mass), near.max(initial=peak.mass)
        least, most = np.clip([peak.width / 2, peak.width * 2], widths.min(), widths.max())
        allowed = least / slack, most * slack
        likelihood, others = self._scan.likelihood, self._others(index)
        return refine(likelihood, self._values, self._channels, peak, allowed, others, limits)

    def _keep(self, peak: Peak, free: BoolArray) -> FloatArray:
        """Put a significant peak into every later fit, and scan again.

        At another width than its own it would leave its flanks behind. So it takes its own,
        unless a second peak beside it describes the data better.
        """
        wide = self._refined(peak, None, _SLACK)
        self._real.append(peak)
        z = self._scan.each(self._values, self._others())
        if wide.z**2 > peak.z**2 + max(z[free & self._near(wide)].max(initial=0) ** 2, 1):
            self._real[-1] = wide
            z = self._scan.each(self._values, self._others())
        return z

    def _measured(self, peak: Peak, index: int) -> tuple[Excess, FloatArray, FloatArray]:
        likelihood = self._scan.likelihood
        signals = np.vstack([shapes(self._channels, [peak]), self._others(index)])[None]
        best = fit_peaks(likelihood, self._values, signals)
        background, signal = likelihood.basis.expected(best.coefficients), best.yields @ signals[0]
        curvature = likelihood.curvature(background, background + signal, signals)[0]
        rank = likelihood.basis.rank
        excess = Excess(
            mass=peak.mass,
            width=peak.width,
            interval=_interval(self._channels.positive_edges(), peak),
            events=float(best.yields[0, 0]),
            error=math.sqrt(solve(curvature, np.eye(len(curvature)))[rank, rank]),
            local_z=peak.z,
        )
        return excess, background[0], signal[0]


def _interval(edges: FloatArray, peak: Peak) -> tuple[float, float]:
    """The peak's own bin, and those whose centres lie in its core."""
    low, high = peak.window(_INTERVAL_SIGMAS)
    centres = (edges[:-1] + edges[1:]) / 2
    core = (centres >= low) & (centres <= high)
    core[np.searchsorted(edges[1:-1], peak.mass)] = True
    return float(edges[:-1][core][0]), float(edges[1:][core][-1])
