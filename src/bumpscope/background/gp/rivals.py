"""The best model without each peak, which that peak has to beat."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

import numpy as np

from bumpscope.background.gp.bins import Bins
from bumpscope.background.gp.climb import GAIN, MAX_COMPONENTS, Climb
from bumpscope.background.gp.design import Model
from bumpscope.background.gp.features import Feature
from bumpscope.background.gp.laplace import Point, best_of
from bumpscope.background.gp.lines import Line
from bumpscope.kernels import RBF, Covariance
from bumpscope.likelihood.peaks import SIGNIFICANT_Z

# An RBF shorter than this many sigmas of a peak is no background to it.
_SHORTEST = 3
_MOST_NEW_FEATURES = 3
# Among many peaks, where fits are dear, a rival this far behind in log evidence is given up.
_HOPELESS = 30


def contest(climb: Climb, point: Point) -> tuple[Point, list[Point]]:
    """The best model and the rival of each of its peaks. A rival that wins is climbed from."""
    for _ in range(MAX_COMPONENTS):
        rivals = []
        for line in point.model.lines:
            rivals.append(better := _without(climb, point, line))
            if not better.evidence > point.evidence + GAIN:
                better = _restored(climb, better, point, line)
            if better.evidence > point.evidence + GAIN:
                break
        else:
            return point, rivals
        point = climb.exchanged(climb.grown(better))
    return point, [_without(climb, point, line) for line in point.model.lines]


def describe_rival(rival: Model, ours: Model, line: Line, bins: Bins) -> str:
    """What it has in place of the peak."""
    theirs, own = (
        Counter(each.kind.name for each in model.features if _is_near(each, line, bins))
        for model in (rival, ours)
    )
    match list((theirs - own).elements()):
        case [name]:
            return f"an {name}" if name.startswith("e") else f"a {name}"
        case [] if not theirs:
            return "a smooth background"
    return "another form of background"


def _without(climb: Climb, point: Point, line: Line) -> Point:
    """Features may take the peak's place, but no new peak, and no RBF as narrow as a peak."""
    shortest = _SHORTEST * line.sigma / (line.mass + climb.bins.quadrature.limits[2])
    terms = [
        [kernel for kernel in term if _length(kernel) >= min(shortest, _length(own) / 2)]
        for term, own in zip(climb.terms, point.model.kernels, strict=True)
    ]
    most = min(climb.most_features, len(point.model.features) + _MOST_NEW_FEATURES)
    climb = replace(climb, terms=terms, most_features=most, adds_peaks=False)
    base = climb.fit(point.model.without(line), point.log_density)
    rival = climb.grown(climb.tidied(base))
    is_hopeless = rival.evidence < point.evidence - _HOPELESS and len(point.model.lines) > 2
    if is_hopeless or base.evidence > point.evidence - 2:
        return rival
    far = _far(base.model, line, climb.bins)
    if point.significance(line) < SIGNIFICANT_Z:
        return climb.exchanged(rival) if len(far) < len(base.model.features) else rival
    # A claim rests on this search, so it tries harder, and also starts afresh near the peak.
    climb = replace(climb, tries=2 * climb.tries, doubt=3 * climb.doubt)
    fresh = climb.from_scratch(replace(base.model, features=far), base.log_density)
    rival = best_of([climb.exchanged(climb.grown(rival)), climb.exchanged(fresh)])
    return _best_met(climb, rival, line)


def _best_met(climb: Climb, rival: Point, line: Line) -> Point:
    """The climb to the peak may have passed a better model without it."""
    met = [
        each
        for each in climb.tried
        if each.evidence > rival.evidence + GAIN
        and len(each.model.lines) == len(rival.model.lines)
        and all(abs(other.mass - line.mass) > 2 * line.sigma for other in each.model.lines)
        and len(each.model.features) <= climb.most_features
        and all(own in term for own, term in zip(each.model.kernels, climb.terms, strict=True))
    ]
    if not met:
        return rival
    best = max(met, key=lambda each: each.evidence)
    return best_of([rival, climb.fit(best.model, best.log_density)])


def _restored(climb: Climb, rival: Point, point: Point, line: Line) -> Point:
    """The peak on its rival's background, which may be the better one away from the peak."""
    theirs, ours = (_far(each.model, line, climb.bins) for each in (rival, point))
    if [each.kind for each in theirs] == [each.kind for each in ours]:
        return point
    near = (each for each in point.model.features if each not in ours)
    model = replace(point.model, kernels=rival.model.kernels, features=(*theirs, *near))
    return climb.tidied(climb.fit(model, point.log_density, point.evidence))


def _far(model: Model, line: Line, bins: Bins) -> tuple[Feature, ...]:
    return tuple(each for each in model.features if not _is_near(each, line, bins))


def _is_near(feature: Feature, line: Line, bins: Bins) -> bool:
    place = float(bins.quadrature.position(np.array(line.mass)))
    scale = line.sigma / (line.mass + bins.quadrature.limits[2])
    return abs(feature.place - place) < 4 * (feature.scale + scale)


def _length(kernel: Covariance) -> float:
    return kernel.length if isinstance(kernel, RBF) else np.inf
