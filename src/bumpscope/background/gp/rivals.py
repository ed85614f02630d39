"""What a peak may claim: what its best rival leaves of it, and what no background could explain."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.gp.candidate import Candidate, best_of
from bumpscope.background.gp.components import (
    Components,
    are_found,
    are_like,
    are_near,
    are_peaks,
    joined,
    name_of,
    without,
)
from bumpscope.background.gp.peakedness import beyond_one_feature, lesser_foot
from bumpscope.background.gp.selection import GAIN, MAX_COMPONENTS, TAILS_Z, Selection
from bumpscope.background.peaks import SAME_WIDTH, SIGNIFICANT_Z

# What a peak of 3σ pays at a given place. Without a rival, it then claims its own Z.
_ALLOWANCE = 5.5
# The feet that chance and the features of real backgrounds can give, in sigmas.
_CHANCE_FEET = 3.5
# In log evidence.
_CLEAR_LEAD = 3.0
# Among many peaks, where fits are dear, a rival this far behind in log evidence is given up.
_HOPELESS = 30


@dataclass(frozen=True, eq=False)
class Claim:
    """A peak may claim the first of `zs`, or the second if it has just the width that was expected.

    The best model without it has what `rival` describes in its place, and `expected` events.
    """

    zs: tuple[float, float]
    rival: str
    expected: FloatArray


def contest(selection: Selection, best: Candidate) -> tuple[Candidate, dict[int, Claim]]:
    """The best model, and the claim of each found peak. A rival that wins becomes the best."""
    for rounds_left in reversed(range(MAX_COMPONENTS)):
        claims, found = {}, np.flatnonzero(are_found(best.parts))
        for index in found[np.argsort(best.zs[found])].tolist():
            local, start, own, far = selection.around(best, index)
            near = local.features.only(are_near(local.features.parts, start.parts[own]))
            local = replace(local, features=near)
            rival = _rival(local, start, own, is_crowded=len(found) > 2)
            better = best_of(rival, _restored(local, rival, start, own))
            if rounds_left and better.score > start.score + GAIN:
                better = selection.fit(
                    better.kernel, joined(far, better.parts), better.log_density()
                )
                if better.score > best.score + GAIN:
                    best = selection.exchanged(selection.grown(better))
                    break
            # A wide peak that stood for this one's tails may have moved into its place.
            if (is_back := are_found(rival.parts) & are_like(rival.parts, start.parts[own])).any():
                rival = _rival(local, rival, int(is_back.argmax()), is_crowded=len(found) > 2)
            gain = min(start.evidence - rival.evidence, _gain_over_tried(selection, best, index))
            zs = _claimed(local, start, own, gain, _has_company(best, index))
            claims[index] = Claim(
                zs, _described(rival.parts, start.parts, own), rival.point.expected
            )
        else:
            break
    return best, claims


def _claimed(
    selection: Selection, best: Candidate, index: int, gain: float, has_company: bool
) -> tuple[float, float]:
    """From the log evidence that a peak would `gain` over its best rival at a given place.

    That levels off, since enough features imitate any peak. So a peak that has clearly beaten them
    also claims what the data show of its being one. Two features can make a true bump, but seldom
    at a given width, so without feet a peak needs a greater lead, unless its width was known or
    other peaks share it.
    """
    places = math.log(min(best.bins.span / best.parts[index]["scale"] / 2, len(best.bins)))
    square, feet, beyond = 2 * max(gain + places + _ALLOWANCE, 0), 0.0, 0.0
    if gain > 0 and best.zs[index] >= SIGNIFICANT_Z:
        feet = max(lesser_foot(best, index) - _CHANCE_FEET, 0)
        beyond = beyond_one_feature(selection, best, index) - 0.5
    shares = np.clip(gain / _CLEAR_LEAD - np.array([0 if has_company else 4 / 3, 0]), 0, 1)
    growing = np.maximum(feet * shares[1], beyond * shares)
    unknown, known = np.sqrt(square + growing**2).tolist()
    return unknown, known


def _has_company(best: Candidate, index: int) -> bool:
    """Whether another clear peak has its width, as a share of the mass or in itself."""
    others, peak = (
        without(best.parts, index)[np.delete(best.zs, index) > TAILS_Z],
        best.parts[index],
    )
    ratios = np.log(others["scale"] / peak["scale"])
    return bool((np.abs([ratios, ratios + others["place"] - peak["place"]]) < SAME_WIDTH).any())


def _rival(selection: Selection, best: Candidate, index: int, is_crowded: bool) -> Candidate:
    """The best model without the peak. Up to three features may take its place, but no new peak."""
    peak, rest, log_density = best.parts[index], without(best.parts, index), best.log_density(index)
    most = min(selection.most_features, int(np.sum(~are_peaks(rest))) + 3)
    local = replace(selection, peaks=None, most_features=most, focus=peak)
    base = local.fit(best.kernel, rest, log_density)
    rival = local.grown(local.tidied(base))
    is_hopeless = is_crowded and rival.evidence < best.evidence - _HOPELESS
    if is_hopeless or base.evidence > best.evidence - 2:
        return rival
    if best.zs[index] < SIGNIFICANT_Z:
        return local.exchanged(rival)
    # A claim rests on this search, so it tries harder, and also starts afresh near the peak.
    local = replace(local, tries=2 * local.tries, slack=3 * local.slack)
    far = rest[are_peaks(rest) | ~are_near(rest, peak) | (rest["number"] >= 0)]
    return best_of(local.exchanged(local.grown(rival)), local.best(far, log_density))


def _gain_over_tried(selection: Selection, best: Candidate, index: int) -> float:
    """The way to the peak may have passed a good model without it."""
    count, peak = are_found(best.parts).sum(), best.parts[index]
    for each in sorted(selection.tried, key=lambda each: -each.evidence):
        peaks = each.parts[are_found(each.parts)]
        if len(peaks) < count and not are_near(peaks, peak, 1).any():
            return best.evidence - each.evidence
    return math.inf


def _restored(selection: Selection, rival: Candidate, best: Candidate, index: int) -> Candidate:
    """The peak on its rival's background, which may be the better one away from the peak."""
    parts = joined(rival.parts, best.parts[index : index + 1])
    if np.array_equal(np.sort(parts["kind"]), np.sort(best.parts["kind"])):
        return best
    return selection.tidied(selection.fit(rival.kernel, parts, best.log_density(), best.score))


def _described(theirs: Components, ours: Components, index: int) -> str:
    names = [
        Counter(map(name_of, parts[~are_peaks(parts) & are_near(parts, ours[index])]))
        for parts in (theirs, ours)
    ]
    match list((names[0] - names[1]).elements()):
        case [name]:
            return f"an {name}" if name[0] in "aeiou" else f"a {name}"
        case [] if not names[0]:
            return "a smooth background"
    return "another form of background"
