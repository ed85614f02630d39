"""The separate excesses of a spectrum, and its local significance against mass."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.background.model import Model
from bumpscope.background.peaks import SAME, SIGNIFICANT_Z, FittedPeak, Peak
from bumpscope.background.robust import matters, robust_zs
from bumpscope.hypotheses.hypotheses import Hypotheses
from bumpscope.likelihood.poisson import Likelihood
from bumpscope.progress import progress_bar
from bumpscope.scan.ratio import RatioScan
from bumpscope.scan.trials import Trial, refine, refined, trial_of
from bumpscope.signals import Gaussian
from bumpscope.signals.family import Sliding
from bumpscope.signals.lines import WIDEST

_LISTED_Z, _ALWAYS_LISTED_Z = 2.0, 4.0
# A significant peak takes its own width, within this factor, if that adds this much to Z².
_SLACK, _OWN_WIDTH = 3, 9
_BROADEST = 4
# Where only the greatest excess matters, so many of the screen's best signals are fitted.
_FITTED = 12
# More peaks than this are a misfit, which holding them all in the fit would only hide.
_MOST_HELD = 12
# Peaks that no rival brings below the first of these rank by their own significance. One that a
# rival explains as well still ranks above fluctuations below the second.
_CLEAR_Z, _UNDECIDED_Z = 5.0, 3.5
# Tuning cannot see a signal with this share of its events in masked bins.
_UNSEEN = 0.1


class Lead(NamedTuple):
    """An excess. `smooth` is its Z among the scanned signals, less the penalty of its family.

    `statistic`, which toys are compared with, is what the best rival leaves of that.
    """

    peak: Trial
    smooth: float
    statistic: float

    @property
    def rank(self) -> tuple[float, float]:
        least = _UNDECIDED_Z if self.smooth >= SIGNIFICANT_Z else -math.inf
        z = self.statistic if matters(self.smooth, self.statistic) else self.smooth
        return min(max(z, least), _CLEAR_Z), self.peak.z


@dataclass(frozen=True, eq=False)
class Excesses:
    """`found` runs from the greatest down, and `unlisted` counts the weaker ones above 2σ.

    `tuned` holds every significant peak, and `local_zs` is the Z of each hypothesis.
    """

    tuned: Model
    found: Sequence[Lead]
    unlisted: int
    local_zs: FloatArray


def find_excesses(tuned: Model, grid: Hypotheses, plain: RatioScan, weak: int) -> Excesses:
    """A significant peak stays in the fit whenever another mass is tested.

    Otherwise the background would bend towards it, and leave false excesses on both sides.
    `plain` is the scan of the model without peaks.
    """
    tuned, z = _with_unseen_peaks(tuned, grid, plain, None if weak > 1 else _FITTED)
    local_zs, free, found = z.copy(), np.ones(len(z), bool), []
    for peaks, rows, covered in progress_bar(0, "peaks", _resonances(tuned, grid)):
        likelihood = tuned.holding([each for each in tuned.peaks if each not in peaks])
        own = RatioScan(likelihood, grid.templates.rows(rows)).each(tuned.values, _FITTED)
        best = rows[np.argmax(own - grid.penalties[rows])]
        shown = _standing_for(peaks[0], likelihood, tuned, grid, best)
        # The narrowest width stands for all below a bin, though it fits a tall spike badly.
        narrowest = np.lexsort([np.abs(grid.masses[rows] - shown.mass), grid.widths[rows]])[0]
        if shown.width < grid.widths[rows[narrowest]] < grid.channels.bin_width(shown.mass):
            own[narrowest] = max(own[narrowest], math.sqrt(max(shown.z**2 - _OWN_WIDTH, 0)))
        local_zs[rows] = np.maximum(local_zs[rows], own)
        free &= ~covered
        top = np.argmax(own - grid.penalties[rows])
        found.append((shown, rows[top], own[top]))
    likelihood, most, unlisted = tuned.holding(tuned.peaks), len(found) + weak, 0
    ranked = np.flatnonzero(free)[np.argsort((grid.penalties - z)[free], kind="stable")]
    ranked = ranked[(z[ranked] >= _LISTED_Z) | (np.arange(len(ranked)) < (not found))]
    while len(ranked):
        excess = trial_of(grid, best := ranked[0], z[best])
        if z[best] >= _ALWAYS_LISTED_Z or len(found) < most:
            excess = refined(likelihood, tuned.values, grid, excess)
            # A peak that one channel alone holds leaves its events in the others.
            if all(abs(excess.mass / each.mass - 1) > each.width for each, *_ in found):
                found.append((excess, best, z[best]))
        else:
            unlisted += 1
        ranked = ranked[1:][~_near_peak(grid, excess, 2.5, 2, ranked[1:])]
    trials, rows, zs = map(np.array, zip(*found, strict=True))
    robust, _ = robust_zs(tuned, grid.templates[rows], zs, len(grid.families) == 1)
    both = np.array([zs, robust]) - grid.penalties[rows]
    leads = sorted(map(Lead, trials, *both.tolist()), key=lambda each: each.rank, reverse=True)
    return Excesses(tuned, leads, unlisted, local_zs)


def _with_unseen_peaks(
    tuned: Model, grid: Hypotheses, plain: RatioScan, most: int | None
) -> tuple[Model, FloatArray]:
    """Adds the peaks that tuning could not see: under a mask, or on a fixed background.

    Anywhere else, a peak that the Gaussian process did not find is the misfit of a stiffer model.
    Under a function it looks for no dips, so the greatest signed signal is held wherever it lies.
    """
    unseen = np.concatenate([each.masked | (not each.basis.rank) for each in tuned.continua])
    sizes = abs(grid.templates)
    is_unseen = sizes @ unseen > _UNSEEN * (sizes @ np.ones(len(unseen)))
    for added in range(_MOST_HELD + 1):
        may_hold = is_unseen | (grid.templates.is_signed and not added)
        likelihood = tuned.holding(tuned.peaks)
        z = (replace(plain, likelihood=likelihood) if tuned.peaks else plain).each(
            tuned.values, most
        )
        if (z * may_hold).max() < SIGNIFICANT_Z or added == _MOST_HELD:
            break
        free = may_hold & ~tuned.replaced_by(grid.templates).any(axis=1)
        if z[best := np.argmax(z * free)] * free[best] < SIGNIFICANT_Z:
            break
        peak = refined(likelihood, tuned.values, grid, trial_of(grid, best, z[best]), _SLACK)
        held = peak.fitted(grid.channels, likelihood.background)
        tuned = replace(tuned, all_peaks=(*tuned.all_peaks, held))
    return tuned, z


def _near_peak(
    grid: Hypotheses, peak: Peak, sigmas: float, own_sigmas: float = 1, among: Any = slice(None)
) -> BoolArray:
    """The hypotheses within these sigmas of the peak's or of their own, or next to it."""
    return grid.near(peak.mass, sigmas * peak.width * peak.mass, own_sigmas, 0.6, among)


def _resonances(
    tuned: Model, grid: Hypotheses
) -> Iterator[tuple[list[FittedPeak], IntArray, BoolArray]]:
    """The model's peaks that the scan asks for, each with its likes in the other channels.

    With them come the hypotheses that may be them, and a mark on all that lie too near.
    """
    if not tuned.peaks:
        return
    likeness = tuned.correlations(grid.templates, tuned.peaks)
    homes = np.array([[peak.core[bins].any() for bins in tuned.bins] for peak in tuned.peaks])
    left = np.ones(len(tuned.peaks), bool)
    for index in np.argsort([-peak.z for peak in tuned.peaks], kind="stable").tolist():
        peak = tuned.peaks[index].shifted(grid.channels.shift)
        near = _near_peak(grid, peak, 1)
        if not left[index] or peak.width > _BROADEST * grid.widths[near].max(initial=0):
            continue
        # In a channel that gets none of the signal, a peak is background.
        nearest = grid.masses[np.abs(grid.masses - peak.mass).argmin()]
        if not grid.channels.shares_at([nearest])[0] @ homes[index]:
            continue
        # Its likes are those that one signal stands for together with it.
        alike = (np.minimum(likeness, likeness[:, [index]]) > SAME) & left & ~(homes @ homes[index])
        group = [index, *np.flatnonzero(alike[alike.sum(axis=1).argmax()])]
        left[group], standing = False, (likeness[:, group] > SAME).any(axis=1)
        peaks = [tuned.peaks[each] for each in group]
        yield peaks, np.flatnonzero(near | standing), standing | _near_peak(grid, peak, 2)


def _standing_for(
    fitted: FittedPeak, likelihood: Likelihood, tuned: Model, grid: Hypotheses, best: int
) -> Trial:
    """A signal near hypothesis `best` that stands for the peak, also when `extract` tests it."""
    channels, start = grid.channels, trial_of(grid, best, 0)
    peak, scanned = fitted.shifted(channels.shift), refined(likelihood, tuned.values, grid, start)
    own = Trial(peak.mass, peak.width, 0, start.family, peak.width / start.width)
    stretches = own.stretch / _SLACK, min(own.stretch * _SLACK, WIDEST / start.width)
    masses = grid.span_of(start.family, start.mass)
    unbound = refine(likelihood, tuned.values, channels, own, [masses, stretches])
    choices = [scanned, unbound][:: -1 if unbound.z**2 > scanned.z**2 + _OWN_WIDTH else 1]
    stand = tuned.replaced_by(csr_array([each.in_bins(channels) for each in choices]))
    for each in compress(choices, stand[:, tuned.peaks.index(fitted)]):
        return each
    family = Sliding((Gaussian(1, min(peak.width, WIDEST)),) * len(channels.edges))
    plain = Trial(peak.mass, peak.width, 0, family)
    return refine(likelihood, tuned.values, channels, plain, [(peak.mass, peak.mass), (1, 1)])
