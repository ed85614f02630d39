"""What a peak may claim: what its best rival leaves of it, and what no background could explain."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import nnls

from bumpscope.arrays import FloatArray
from bumpscope.background.gp.candidate import Candidate, best_of
from bumpscope.background.gp.components import (
    Components,
    are_found,
    are_near,
    are_peaks,
    joined,
    name_of,
    without,
)
from bumpscope.background.gp.selection import GAIN, MAX_COMPONENTS, Selection
from bumpscope.likelihood.peaks import SIGNIFICANT_Z

# What a peak of about 3.5σ pays at a given place. Without a rival, it then claims its own Z.
_ALLOWANCE = 6.0
# The feet that chance and the features of real backgrounds can give, in sigmas.
_CHANCE_FEET = 3.5


@dataclass(frozen=True, eq=False)
class Claim:
    """A peak may claim the significance `z`.

    The best model without it has what `rival` describes in its place, and `expected` events.
    """

    z: float
    rival: str
    expected: FloatArray


def contest(selection: Selection, best: Candidate) -> tuple[Candidate, dict[int, Claim]]:
    """The best model, and the claim of each found peak. A rival that wins becomes the best."""
    for rounds_left in reversed(range(MAX_COMPONENTS)):
        claims, found = {}, np.flatnonzero(are_found(best.parts))
        for index in found[np.argsort(best.zs[found])].tolist():
            local, start, own, far = selection.around(best, index)
            feet = _feet(start, own)
            rival = _rival(local, start, own)
            better = best_of(rival, _restored(local, rival, start, own))
            if rounds_left and better.score > start.score + GAIN:
                better = selection.fit(
                    better.kernel, joined(far, better.parts), better.log_density()
                )
                if better.score > best.score + GAIN:
                    best = selection.exchanged(selection.grown(better))
                    break
            gain = min(
                start.evidence - rival.evidence, best.evidence - _best_met(selection, best, index)
            )
            claims[index] = _claim(start, own, rival, gain, feet)
        else:
            break
    return best, claims


def _claim(
    best: Candidate, index: int, rival: Candidate, gain: float, feet: tuple[float, float]
) -> Claim:
    peak, bins = best.parts[index], best.bins
    places = math.log(min(bins.span / peak["scale"] / 2, len(bins)))
    square = 2 * max(gain + places + _ALLOWANCE, 0)
    z = math.sqrt(square + max(min(feet) - _CHANCE_FEET, 0) ** 2)
    return Claim(z, _described(rival.parts, best.parts, peak), rival.point.expected)


def _rival(selection: Selection, best: Candidate, index: int) -> Candidate:
    """The best model without the peak. Features near it may take its place, but no new peak."""
    peak, rest, features = best.parts[index], without(best.parts, index), selection.features
    most = min(selection.most_features, len(rest) - len(best.point.events) + 4)
    near = features.only(are_near(features.parts, peak))
    local = replace(selection, features=near, peaks=None, most_features=most, focus=peak)
    base = local.fit(best.kernel, rest, best.log_density(index))
    rival = local.grown(local.tidied(base))
    if base.evidence > best.evidence - 2:
        return rival
    if best.zs[index] < SIGNIFICANT_Z:
        return local.exchanged(rival)
    # A claim rests on this search, so it tries harder, and also starts afresh near the peak.
    local = replace(local, tries=2 * local.tries, slack=3 * local.slack)
    far = rest[are_peaks(rest) | ~are_near(rest, peak) | (rest["number"] >= 0)]
    rival = local.exchanged(local.grown(rival))
    return (
        rival if len(far) == len(rest) else best_of(rival, local.best(far, best.log_density(index)))
    )


def _best_met(selection: Selection, best: Candidate, index: int) -> float:
    """The evidence of the best model without the peak that the way to it has passed."""
    count, peak = are_found(best.parts).sum() - 1, best.parts[index]
    for each in sorted(selection.tried, key=lambda each: -each.evidence):
        peaks = each.parts[are_found(each.parts)]
        if len(peaks) == count and not are_near(peaks, peak, 1).any():
            return each.evidence
    return -math.inf


def _restored(selection: Selection, rival: Candidate, best: Candidate, index: int) -> Candidate:
    """The peak on its rival's background, which may be the better one away from the peak."""
    parts = joined(rival.parts, best.parts[index : index + 1])
    if np.array_equal(np.sort(parts["kind"]), np.sort(best.parts["kind"])):
        return best
    return selection.tidied(selection.fit(rival.kernel, parts, best.log_density(), best.score))


def _described(theirs: Components, ours: Components, peak: np.void) -> str:
    names = [
        Counter(map(name_of, parts[~are_peaks(parts) & are_near(parts, peak)]))
        for parts in (theirs, ours)
    ]
    match list((names[0] - names[1]).elements()):
        case [name]:
            return f"an {name}" if name[0] in "aeiou" else f"a {name}"
        case [] if not names[0]:
            return "a smooth background"
    return "another form of background"


def _feet(best: Candidate, index: int) -> tuple[float, float]:
    """A peak is convex on both sides. A step, a kink or a turn-on has one such foot at most."""
    point, bins, peak = best.point, best.bins, best.parts[index]
    if best.zs[index] < SIGNIFICANT_Z or peak["table"] >= 0:
        return 0.0, 0.0
    d = (bins.centres - peak["place"]) / max(
        peak["scale"], np.interp(peak["place"], bins.centres, np.diff(bins.borders)) / 2
    )
    whole = np.log(point.expected / bins.sizes)
    rest = np.log(
        np.maximum(point.expected - point.events[index], 1e-9 * point.expected) / bins.sizes
    )
    weights = np.sqrt(point.expected / bins.weights)
    data = whole + bins.values / point.expected - 1
    curves = np.array([data, weights, rest, whole - rest])
    sides = []
    for sign in (1, -1):
        kept = np.flatnonzero(bins.used & (sign * d > -20) & (sign * d < 1))[::sign]
        sides.append(_foot(sign * d[kept], *curves[:, kept]) if len(kept) > 3 else 0.0)
    return sides[0], sides[1]


def _foot(
    d: FloatArray, data: FloatArray, weights: FloatArray, rest: FloatArray, peak: FloatArray
) -> float:
    """The Z of a `peak` in log densities, on any curve that is nowhere more convex than `rest`.

    Such a curve is a line, the convex bends of `rest`, and any concave bends. `d` rises towards the
    peak.
    """
    bends = np.maximum(d - d[1:-1, None], 0)
    convex = np.diff(np.diff(rest) / np.diff(d)).clip(0) @ bends
    columns = np.vstack([data - convex, peak, -bends]).T * weights[:, None]
    line = np.linalg.qr(np.column_stack([weights, weights * d]))[0]
    columns -= line @ (line.T @ columns)
    null, joint = (
        nnls(columns[:, first:], columns[:, 0], maxiter=30 * len(d))[1] for first in (2, 1)
    )
    return math.sqrt(max(null**2 - joint**2, 0))
