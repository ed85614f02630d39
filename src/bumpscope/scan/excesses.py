"""The separate excesses of a spectrum, and its local significance against mass."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.background.absorbed import held_peak
from bumpscope.background.known import WithKnown
from bumpscope.background.model import Tuned
from bumpscope.background.peaks import SAME, FittedPeak
from bumpscope.likelihood.hypotheses import Hypotheses
from bumpscope.likelihood.peaks import SIGNIFICANT_Z, Trial, refine, refined, trial_of
from bumpscope.likelihood.poisson import Likelihood
from bumpscope.likelihood.ratio import RatioScan
from bumpscope.scan.candidates import Candidate, contested, doubted, near_peak, stands_for
from bumpscope.signals.family import Sliding
from bumpscope.signals.lines import WIDEST, Gaussian

_LISTED_Z, _ALWAYS_LISTED_Z = 2.0, 4.0
# A significant peak takes its own width, within this factor, if that adds this much to Z².
_SLACK, _OWN_WIDTH = 3, 9
_BROADEST = 4
# More peaks than this are a misfit, which holding them all in the fit would only hide.
_MOST_HELD = 12
# Peaks that no other model brings below this rank by their own significance.
_CLEAR_Z = 5.0
# Tuning cannot see a signal with this share of its events in masked bins.
_UNSEEN = 0.1


@dataclass(frozen=True, eq=False)
class Excesses:
    """`found` runs from the greatest down, and `unlisted` counts the weaker ones above 2σ.

    `tuned` holds every significant peak, and `local_zs` is the Z of each hypothesis.
    """

    tuned: Tuned
    found: Sequence[Candidate]
    unlisted: int
    local_zs: FloatArray


def find_excesses(tuned: Tuned, grid: Hypotheses, weak: int) -> Excesses:
    """A significant peak stays in the fit whenever another mass is tested.

    Otherwise the background would bend towards it, and leave false excesses on both sides.
    """
    model, (tuned, z) = tuned, _with_unseen_peaks(tuned, grid)
    local_zs, free, found = z.copy(), np.ones(len(z), bool), []
    for peaks, rows, covered in _resonances(tuned, grid):
        likelihood = tuned.holding([each for each in tuned.peaks if each not in peaks])
        own = RatioScan(likelihood, grid.templates.rows(rows)).each(tuned.values, most=12)
        best = rows[np.argmax(own - grid.penalties[rows])]
        shown = _standing_for(peaks[0], likelihood, tuned, grid, best)
        # The narrowest width stands for all below a bin, though it fits a tall spike badly.
        narrowest = np.lexsort([np.abs(grid.masses[rows] - shown.mass), grid.widths[rows]])[0]
        if shown.width < grid.widths[rows[narrowest]] < grid.channels.bin_width(shown.mass):
            own[narrowest] = max(own[narrowest], math.sqrt(max(shown.z**2 - _OWN_WIDTH, 0)))
        local_zs[rows] = np.maximum(local_zs[rows], own)
        free &= ~covered
        found.append(Candidate(shown, float(np.max(own - grid.penalties[rows]))))
    likelihood, most, unlisted = tuned.holding(tuned.peaks), len(found) + weak, 0
    ranked = np.flatnonzero(free)[np.argsort((grid.penalties - z)[free], kind="stable")]
    ranked = ranked[(z[ranked] >= _LISTED_Z) | (np.arange(len(ranked)) < (not found))]
    while len(ranked):
        excess = trial_of(grid, best := ranked[0], z[best])
        if z[best] >= _ALWAYS_LISTED_Z or len(found) < most:
            excess = refined(likelihood, tuned.values, grid, excess)
            found.append(Candidate(excess, float(z[best] - grid.penalties[best])))
        else:
            unlisted += 1
        ranked = ranked[1:][~near_peak(grid, excess, 2.5, 2, ranked[1:])]
    found = contested(found, model, grid)
    found.sort(key=lambda each: (min(each.statistic, _CLEAR_Z), each.peak.z), reverse=True)
    found[0] = doubted(found[0], model, grid.channels)
    return Excesses(tuned, found, unlisted, local_zs)


def _with_unseen_peaks(tuned: Tuned, grid: Hypotheses) -> tuple[Tuned, FloatArray]:
    """Adds the peaks that tuning could not see: under a mask, or on a fixed background.

    Anywhere else, a peak that the Gaussian process did not find is the misfit of a stiffer model.
    It looks for no dips, though, so the greatest signed signal is held wherever it lies.
    """
    unseen = np.concatenate([each.masked | _is_fixed(each) for each in tuned.channels])
    sizes = abs(grid.templates)
    is_unseen = sizes @ unseen > _UNSEEN * (sizes @ np.ones(len(unseen)))
    for added in range(_MOST_HELD + 1):
        may_hold = is_unseen | (grid.templates.is_signed and not added)
        likelihood = tuned.holding(tuned.peaks)
        z = RatioScan(likelihood, grid.templates).each(tuned.values)
        if (z * may_hold).max() < SIGNIFICANT_Z or added == _MOST_HELD:
            break
        free = may_hold & ~tuned.replaced_by(grid.templates).any(axis=1)
        if z[best := np.argmax(z * free)] * free[best] < SIGNIFICANT_Z:
            break
        peak = refined(likelihood, tuned.values, grid, trial_of(grid, best, z[best]), _SLACK)
        tuned = tuned.changed(
            peaks=(*tuned.peaks, held_peak(peak, grid.channels, likelihood.background))
        )
    return tuned, z


def _is_fixed(channel: Tuned) -> bool:
    return not (channel.alone if isinstance(channel, WithKnown) else channel).basis(0).rank


def _resonances(
    tuned: Tuned, grid: Hypotheses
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
        near = near_peak(grid, peak, 1)
        if not left[index] or peak.width > _BROADEST * grid.widths[near].max(initial=0):
            continue
        # In a channel that gets none of the signal, a peak is background.
        nearest = grid.masses[np.abs(grid.masses - peak.mass).argmin()]
        if not grid.channels.shares_at([nearest])[0] @ homes[index]:
            continue
        alike = likeness[likeness[:, index].argmax()] > SAME
        group = [index, *np.flatnonzero(left & alike & ~(homes @ homes[index]))]
        left[group], standing = False, (likeness[:, group] > SAME).any(axis=1)
        peaks = [tuned.peaks[each] for each in group]
        yield peaks, np.flatnonzero(near | standing), standing | near_peak(grid, peak, 2)


def _standing_for(
    fitted: FittedPeak, likelihood: Likelihood, tuned: Tuned, grid: Hypotheses, best: int
) -> Trial:
    """A signal near hypothesis `best` that stands for the peak, also when `extract` tests it."""
    channels, start = grid.channels, trial_of(grid, best, 0)
    peak, scanned = fitted.shifted(channels.shift), refined(likelihood, tuned.values, grid, start)
    own = Trial(peak.mass, peak.width, 0, start.family, peak.width / start.width)
    stretches = own.stretch / _SLACK, min(own.stretch * _SLACK, WIDEST / start.width)
    masses = grid.span_of(start.family, start.mass)
    unbound = refine(likelihood, tuned.values, channels, own, masses, stretches)
    choices = [scanned, unbound][:: -1 if unbound.z**2 > scanned.z**2 + _OWN_WIDTH else 1]
    stand = stands_for(tuned, np.array([each.in_bins(channels) for each in choices]))
    for each in compress(choices, stand[:, tuned.peaks.index(fitted)]):
        return each
    family = Sliding((Gaussian(1, min(peak.width, WIDEST)),) * len(channels.edges))
    plain = Trial(peak.mass, peak.width, 0, family)
    return refine(likelihood, tuned.values, channels, plain, (peak.mass, peak.mass), (1, 1))
