"""Peaks placed off the grid, at their best mass and width."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bumpscope.arrays import FloatArray
from bumpscope.background.peaks import FittedPeak, Peak
from bumpscope.hypotheses.channels import Channels
from bumpscope.hypotheses.hypotheses import Hypotheses
from bumpscope.likelihood.poisson import Likelihood, solve
from bumpscope.likelihood.ratio import joint_fits
from bumpscope.signals.family import Family, Sliding
from bumpscope.signals.lines import WIDEST
from bumpscope.signals.signal import Shapes

_PRECISION = 0.05
_NUDGE = 0.01


@dataclass(frozen=True, eq=False)
class Trial(Peak):
    """The signal of `family` at `mass`, with its resolution multiplied by `stretch`.

    Once refined, it has its fitted `events`, and the error of its mass.
    """

    family: Family
    stretch: float = 1.0
    events: float = 0.0
    mass_error: float = math.nan

    @property
    def signal(self) -> Shapes:
        return tuple(each.changed(resolution=self.stretch) for each in self.family.at(self.mass))

    def in_bins(self, channels: Channels) -> FloatArray:
        return channels.in_bins([self.signal], [self.mass])[0]

    def fitted(self, channels: Channels, background: FloatArray) -> FittedPeak:
        """As part of a model, with its yield, mass and width free."""
        slopes, place = self.slopes(channels).T, self.shifted(-channels.shift)
        expected = np.maximum(self.events * slopes[:, 0], -0.9 * background)
        arrays = expected, slopes[:, 0], 0 * expected, self.events * slopes, np.zeros(3)
        return FittedPeak(place.mass, place.width, self.z, "peak", *arrays)

    def slopes(self, channels: Channels) -> FloatArray:
        """Its share in each bin, and the changes of that per sigma of mass and per ln `stretch`."""
        nudges = (1, 1), (1 + _NUDGE * self.width, 1), (1, 1 - _NUDGE)
        signal = self.signal
        moved = [tuple(each.changed(*nudge) for each in signal) for nudge in nudges]
        shape, shifted, narrowed = channels.in_bins(moved, [self.mass] * 3)
        return np.array([shape, (shifted - shape) / _NUDGE, (shape - narrowed) / _NUDGE])


def refine(
    likelihood: Likelihood, values: FloatArray, channels: Channels, start: Trial, limits: ArrayLike
) -> Trial:
    """Climb from `start` to the greatest Z. `limits` are the ranges of mass and stretch."""
    masses, _ = limits = np.array(limits, float)
    bin_width, null = float(channels.bin_width(start.mass)), likelihood.maximise(values[None])

    def templates(points: FloatArray) -> FloatArray:
        """Beyond the limits the family may have no signal, so there its last one slides on."""
        inside = points[:, 0].clip(*masses)
        signals = [
            tuple(each.changed(mass / within, stretch) for each in start.family.at(within))
            for within, (mass, stretch) in zip(inside.tolist(), points.tolist(), strict=True)
        ]
        return channels.in_bins(signals, inside)

    # Points are (ln mass, ln stretch), and steps are in units of the scan's grid.
    least, most = np.log(limits.T)
    unit = np.array([max(start.width, bin_width) / 2, math.log(1.5)])
    free = np.flatnonzero(most > least)
    stencil = np.vstack([np.zeros(2), -np.eye(2)[free], np.eye(2)[free]]) * unit
    centre, step = np.clip(np.log([start.mass, start.stretch]), least, most), 0.5
    best, best_z, events = centre, -1.0, 0.0
    for _ in range(30):
        z, yields = joint_fits(likelihood, values, templates(np.exp(centre + step * stencil)), null)
        if z[0] <= best_z:  # The last move overshot.
            if step * best_z < _PRECISION:
                break
            centre, step = (best + centre) / 2, step / 2
            continue
        best, best_z, events = centre, z[0], float(yields[0])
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
    mass, stretch = np.clip(np.exp(best), *limits.T).tolist()
    found = Trial(mass, start.width, best_z, start.family, stretch, events)
    found = replace(found, width=max(channels.widths(found.signal)))
    error = _mass_error(likelihood, channels, found, is_stretched=1 in free)
    # A peak inside one bin, or one that is barely there, has no curvature to speak of.
    return replace(found, mass_error=min(error, max(found.width, bin_width / 12**0.5)) * mass)


def _mass_error(
    likelihood: Likelihood, channels: Channels, trial: Trial, is_stretched: bool
) -> float:
    """As a share of the mass, from the Fisher information with all else that was fitted free."""
    slopes = trial.slopes(channels)[: 2 + is_stretched]
    background, rank = likelihood.background, likelihood.basis.rank
    expected = np.maximum(background + trial.events * slopes[0], background / 2)
    curvature = likelihood.curvature(background[None], expected[None], slopes[None])[0]
    variance = solve(curvature, np.eye(len(curvature))[:, [rank + 1]])[rank + 1, 0]
    return float(trial.width * math.sqrt(abs(variance)) / max(trial.events, 1e-100))


def trial_of(grid: Hypotheses, index: Any, z: float) -> Trial:
    return Trial(grid.masses[index], grid.widths[index], z, grid.family(index))


def refined(
    likelihood: Likelihood, values: FloatArray, grid: Hypotheses, peak: Trial, slack: float = 1
) -> Trial:
    """Between its neighbours on the grid, so that it stays out of any blinded range."""
    near = grid.masses[grid.near(peak.mass, 2 * peak.width * peak.mass, steps=1.01)]
    low, high = np.clip([near.min(), near.max()], *grid.span_of(peak.family, peak.mass))
    least = most = 1.0
    if isinstance(peak.family, Sliding):  # On a ladder, any width between the rungs will do.
        slides = np.array([isinstance(each, Sliding) for each in grid.families])
        widths = grid.widths[slides[grid.family_numbers]]
        least, most = max(widths.min() / peak.width, 0.5), min(widths.max() / peak.width, 2)
    stretches = least / slack, min(most * slack, max(WIDEST / peak.width, 1))
    return refine(likelihood, values, grid.channels, peak, [(low, high), stretches])
