"""The separate excesses of a spectrum, and its local significance against mass."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from scipy.sparse import csr_array

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.background.model import Tuned
from bumpscope.background.peaks import FittedPeak
from bumpscope.likelihood.hypotheses import Channels, Hypotheses
from bumpscope.likelihood.peaks import SIGNIFICANT_Z, Peak, refine, shapes
from bumpscope.likelihood.poisson import Likelihood
from bumpscope.likelihood.ratio import RatioScan, joint_fits

_LISTED_Z, _ALWAYS_LISTED_Z = 2.0, 4.0
# A significant peak takes its own width, within this factor, if that adds this much to Z².
_SLACK, _OWN_WIDTH = 3, 9
_BROADEST = 4
# More peaks than this are a misfit, which holding them all in the fit would only hide.
_MOST_HELD = 12
# Peaks that no other model brings below this rank by their own significance.
_CLEAR_Z = 5.0


@dataclass(frozen=True)
class Candidate:
    """An excess. `scanned` is its Z among the scanned widths, less the penalty of its width.

    The best model without it, which `rival` describes, leaves it a Z of at most `ceiling`.
    """

    peak: Peak
    scanned: float
    ceiling: float = math.inf
    rival: str = ""

    @property
    def statistic(self) -> float:
        """What the toys are compared with."""
        return min(self.scanned, self.ceiling)


@dataclass(frozen=True, eq=False)
class Excesses:
    """`found` runs from the greatest down, and `unlisted` counts the weaker ones above 2σ.

    `tuned` holds every significant peak, and `local_zs` is the Z of each hypothesis.
    """

    tuned: Tuned
    found: Sequence[Candidate]
    unlisted: int
    local_zs: FloatArray


def find_excesses(tuned: Tuned, channels: Channels, grid: Hypotheses, weak: int) -> Excesses:
    """A significant peak stays in the fit whenever another mass is tested.

    Otherwise the background would bend towards it, and leave false excesses on both sides.
    """
    model, (tuned, z) = tuned, _with_every_peak(tuned, channels, grid)
    local_zs, free, penalties = z.copy(), np.ones(len(z), bool), grid.penalties
    found, standing_for = [], tuned.replaced_by(grid.templates)
    for index, fitted in enumerate(tuned.peaks):
        peak = fitted.shifted(channels.shift)
        near = np.flatnonzero(_near(grid, peak, 1))
        if not len(near) or peak.width > _BROADEST * grid.widths.max():  # Nobody asked for it.
            continue
        free &= ~standing_for[:, index] & ~_near(grid, peak, 2)
        likelihood = tuned.holding([each for each in tuned.peaks if each is not fitted])
        rows = np.union1d(near, np.flatnonzero(standing_for[:, index]))
        own = RatioScan(likelihood, grid.templates[rows]).each(tuned.values, most=12)
        local_zs[rows] = np.maximum(local_zs[rows], own)
        best = rows[np.argmax(own - penalties[rows])]
        start = Peak(grid.masses[best], grid.widths[best], 0)
        scanned = _refined(likelihood, tuned, channels, grid, start)
        limits = peak.width / _SLACK, min(peak.width * _SLACK, 0.5)
        unbound = refine(likelihood, tuned.values, channels, peak, limits)
        choices = [scanned, unbound][:: -1 if unbound.z**2 > scanned.z**2 + _OWN_WIDTH else 1]
        # It is shown as a Gaussian that stands for the peak, also when `extract` tests that.
        stand = tuned.replaced_by(csr_array(shapes(channels, choices)))[:, index]
        shown = next(compress(choices, stand), peak)
        found.append(Candidate(shown, float(np.max(own - penalties[rows]))))
    likelihood, most, unlisted = tuned.holding(tuned.peaks), len(found) + weak, 0
    for best in np.argsort(penalties - z, kind="stable").tolist():
        if free[best] and (z[best] >= _LISTED_Z or not found):
            excess = Peak(grid.masses[best], grid.widths[best], z[best])
            if z[best] >= _ALWAYS_LISTED_Z or len(found) < most:
                excess = _refined(likelihood, tuned, channels, grid, excess)
                found.append(Candidate(excess, float(z[best] - penalties[best])))
            else:
                unlisted += 1
            free &= ~_near(grid, excess, 2.5, 2)
    found = _contested(found, model, channels)
    found.sort(key=lambda each: (min(each.statistic, _CLEAR_Z), each.peak.z), reverse=True)
    found[0] = _doubted(found[0], model, channels)
    return Excesses(tuned, found, unlisted, local_zs)


def _with_every_peak(
    tuned: Tuned, channels: Channels, grid: Hypotheses
) -> tuple[Tuned, FloatArray]:
    """Adds the peaks that tuning could not see: under a mask, or on a fixed background."""
    for added in range(_MOST_HELD + 1):
        likelihood = tuned.holding(tuned.peaks)
        z = RatioScan(likelihood, grid.templates).each(tuned.values)
        free = tuned.replaced_by(grid.templates).sum(axis=1) == 0
        if z[best := np.argmax(z * free)] * free[best] < SIGNIFICANT_Z or added == _MOST_HELD:
            break
        peak = Peak(grid.masses[best], grid.widths[best], z[best])
        peak = _refined(likelihood, tuned, channels, grid, peak, _SLACK)
        events = joint_fits(likelihood, tuned.values, csr_array(shapes(channels, [peak])))[1]
        held = FittedPeak.gaussian(peak, float(events[0]), channels)
        tuned = tuned.changed(peaks=(*tuned.peaks, held))
    return tuned, z


def _contested(found: Sequence[Candidate], tuned: Tuned, channels: Channels) -> list[Candidate]:
    """Each channel adds no more to Z² than its best model without the peak leaves."""
    signals = csr_array(shapes(channels, [each.peak for each in found]))
    squares, rivals = np.zeros(len(found)), [""] * len(found)
    is_contested = np.zeros((len(tuned.channels), len(found)), bool)
    for number, (channel, bins) in enumerate(zip(tuned.channels, tuned.bins, strict=True)):
        for row, index in np.argwhere(channel.replaced_by(signals[:, bins], channel.weighed)):
            if not is_contested[number, row]:
                squares[row] += channel.weighed[index].ceiling ** 2
                rivals[row], is_contested[number, row] = channel.weighed[index].rival, True
    rows = np.flatnonzero(is_contested.any(axis=0))
    for number, (channel, bins) in enumerate(zip(tuned.channels, tuned.bins, strict=True)):
        if len(rest := rows[~is_contested[number, rows]]):
            likelihood = channel.holding(channel.peaks)
            squares[rest] += joint_fits(likelihood, channel.values, signals[rest][:, bins])[0] ** 2
    return [
        replace(each, ceiling=math.sqrt(square), rival=rival) if rival else each
        for each, square, rival in zip(found, squares.tolist(), rivals, strict=True)
    ]


def _doubted(excess: Candidate, tuned: Tuned, channels: Channels) -> Candidate:
    square = max(excess.scanned, 0) ** 2 - tuned.doubt(shapes(channels, [excess.peak])[0])
    return replace(excess, scanned=min(math.sqrt(max(square, 0)), excess.scanned))


def _near(grid: Hypotheses, peak: Peak, sigmas: float, own_sigmas: float = 1) -> BoolArray:
    """The hypotheses within these sigmas of the peak's or of their own, or next to it."""
    distances = np.abs(grid.masses - peak.mass)
    reach = np.maximum(sigmas * peak.width * peak.mass, own_sigmas * grid.widths * grid.masses)
    return distances <= np.maximum(reach, 0.6 * grid.spacings)


def _refined(
    likelihood: Likelihood,
    tuned: Tuned,
    channels: Channels,
    grid: Hypotheses,
    peak: Peak,
    slack: float = 1,
) -> Peak:
    """Between its neighbours on the grid, so that it stays out of any blinded range."""
    near = grid.masses[
        _near(grid, peak, 2, 0) | (np.abs(grid.masses - peak.mass) <= 1.01 * grid.spacings)
    ]
    masses = near.min(initial=peak.mass), near.max(initial=peak.mass)
    least, most = np.clip([peak.width / 2, peak.width * 2], grid.widths.min(), grid.widths.max())
    widths = least / slack, min(most * slack, 0.5)
    return refine(likelihood, tuned.values, channels, peak, widths, masses)
