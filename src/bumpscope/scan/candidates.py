"""An excess, and what other forms of background leave of its significance."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.background.model import Tuned
from bumpscope.background.peaks import FittedPeak
from bumpscope.likelihood.channels import Channels
from bumpscope.likelihood.hypotheses import Hypotheses
from bumpscope.likelihood.peaks import Peak, Trial
from bumpscope.likelihood.ratio import joint_fits

# How far a real peak's width strays above the widest that is scanned, in its logarithm.
_WIDTH_SPREAD = 0.35


@dataclass(frozen=True)
class Candidate:
    """An excess. `scanned` is its Z among the scanned signals, less the penalty of its family.

    The best model without it, which `rival` describes, leaves it a Z of at most `ceiling`.
    """

    peak: Trial
    scanned: float
    ceiling: float = math.inf
    rival: str = ""

    @property
    def statistic(self) -> float:
        """What the toys are compared with."""
        return min(self.scanned, self.ceiling)


def stands_for(
    tuned: Tuned, signals: FloatArray, peaks: Sequence[FittedPeak] | None = None
) -> BoolArray:
    """(signals, peaks), from their shares in each bin."""
    return tuned.replaced_by(csr_array(signals), peaks)


def contested(found: Sequence[Candidate], tuned: Tuned, grid: Hypotheses) -> list[Candidate]:
    """Each channel adds no more to Z² than its best model without the peak leaves."""
    if not any(channel.weighed for channel in tuned.channels):
        return list(found)
    signals = np.array([each.peak.in_bins(grid.channels) for each in found])
    squares, rivals = np.zeros(len(found)), [""] * len(found)
    is_contested = np.zeros((len(tuned.channels), len(found)), bool)
    for number, (channel, bins) in enumerate(zip(tuned.channels, tuned.bins, strict=True)):
        for row, index in np.argwhere(stands_for(channel, signals[:, bins], channel.weighed)):
            if not is_contested[number, row]:
                squares[row] += _claim(channel.weighed[index], grid)
                rivals[row], is_contested[number, row] = channel.weighed[index].rival, True
    rows = np.flatnonzero(is_contested.any(axis=0))
    for number, (channel, bins) in enumerate(zip(tuned.channels, tuned.bins, strict=True)):
        if len(rest := rows[~is_contested[number, rows]]):
            likelihood = channel.holding(channel.peaks)
            squares[rest] += joint_fits(likelihood, channel.values, signals[rest, bins])[0] ** 2
    return [
        replace(each, ceiling=math.sqrt(square), rival=rival) if rival else each
        for each, square, rival in zip(found, squares.tolist(), rivals, strict=True)
    ]


def _claim(fitted: FittedPeak, grid: Hypotheses) -> float:
    """The square of its ceiling, less a price if it earned that at a width not asked for."""
    peak = fitted.shifted(grid.channels.shift)
    near = near_peak(grid, peak, 1)
    # Inside one bin a width is not measured.
    asked = np.maximum(grid.widths, grid.spacings / grid.masses)[near].max(initial=0)
    excess = math.log(peak.width / asked) if 0 < asked < peak.width else 0.0
    return max(fitted.ceiling**2 - (excess / _WIDTH_SPREAD) ** 2, 0)


def doubted(excess: Candidate, tuned: Tuned, channels: Channels) -> Candidate:
    """Lowered by what faint features of the background could have given it."""
    square = max(excess.scanned, 0) ** 2 - tuned.doubt(excess.peak.in_bins(channels))
    return replace(excess, scanned=min(math.sqrt(max(square, 0)), excess.scanned))


def near_peak(
    grid: Hypotheses, peak: Peak, sigmas: float, own_sigmas: float = 1, among: Any = slice(None)
) -> BoolArray:
    """The hypotheses within these sigmas of the peak's or of their own, or next to it."""
    return grid.near(peak.mass, sigmas * peak.width * peak.mass, own_sigmas, 0.6, among)
