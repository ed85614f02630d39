"""From the figures of pseudo-experiments to the lines of the pass/fail table."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress, groupby
from math import inf

import numpy as np
from scipy.special import chdtr

from bumpscope.arrays import FloatArray
from bumpscope.data.channels import Spectra
from bumpscope.studies.analyses import distance_from_flat
from bumpscope.studies.batches import Records
from bumpscope.studies.criteria import ALARM_P, Check, Criteria
from bumpscope.studies.placement import NORMAL_ENTRIES
from bumpscope.studies.yields import YieldPoint
from bumpscope.summary import span

#: A value, its error, and where it was measured.
Figure = tuple[float, float, str]
#: A check's name and label, its figures, and the least and the most that they may be.
Test = tuple[str, str, Sequence[Figure], float, float]

# A share is never asked to come closer than this to what a perfect fit reaches.
_ROOM = 0.1
# Under this many errors of signal, a slope says no more than the bias does.
_CLEAR = 4
# The mean and spread of √n times the distance that a flat sample of n has from flat.
_KOLMOGOROV = np.array([0.869, 0.260])
_NO_SHARES = "flatness", "spurious", "bias", "linearity", "pull_width"
# The one figure of these is itself the worst of several.
_EXTREMES = "flatness", "clustering"


def judged(test: Test, sigmas: float) -> Check:
    """By its worst figure, which fails if it is out by these `sigmas`, or one more among many."""
    name, label, figures, least, most = test
    if len(figures) > 1 or name in _EXTREMES:
        sigmas += 1

    def severity(figure: Figure) -> tuple[bool, float]:
        value, error, _ = figure
        beyond = inf if math.isnan(value) else max(least - value, value - most)
        return not beyond <= sigmas * error, beyond

    value, error, where = worst = max(figures, key=severity)
    passed, is_share = not severity(worst)[0], name not in _NO_SHARES
    return Check(name, label, value, error, least, most, passed, is_share, where)


def of_fits(wanted: Criteria, fits: Records, fixed_p: FloatArray, ndf: float) -> Iterator[Test]:
    """The paper's three criteria. A failed fit meets none of them."""
    perfect = 1 - wanted.ks_p, float(chdtr(ndf, wanted.chi2_ndf * ndf)), 1 - wanted.hunt_p
    tests = {
        "ks": (f"normal residuals (KS p > {wanted.ks_p:g})", fits["ks_p"] > wanted.ks_p),
        "chi2": (f"χ²/ndf < {wanted.chi2_ndf:g}", fits["chi2_ndf"] < wanted.chi2_ndf),
        "hunt": (f"no bump left (BumpHunter p > {wanted.hunt_p:g})", fixed_p > wanted.hunt_p),
    }
    # A share above the default is the user's own demand, and stands as it is.
    room = _ROOM if wanted.share <= Criteria.share else -inf
    for (name, (label, met)), best in zip(tests.items(), perfect, strict=True):
        least = max(min(wanted.share, best - room), 0)
        figure = float(met.mean()), _binomial(least, len(met)), ""
        yield name, f"fits with {label}", [figure], least, inf


def of_alarms(wanted: Criteria, name: str, label: str, p: FloatArray, own_toys: float) -> Test:
    """`own_toys` were shared by all the p-values, and add their error to the rate."""
    error = math.hypot(_binomial(wanted.false_alarms, len(p)), _binomial(ALARM_P, own_toys))
    figure = float(np.mean(~(p > ALARM_P))), error, ""
    return name, f"false alarms ({label} p < {ALARM_P:g})", [figure], -inf, wanted.false_alarms


def of_flatness(wanted: Criteria, p: FloatArray) -> Test:
    mean, spread = _KOLMOGOROV / np.sqrt(len(p))
    figure = float(distance_from_flat(np.nan_to_num(p)) - mean), float(spread), ""
    return "flatness", "distance of the p-values from uniform", [figure], -inf, wanted.flatness


def of_clustering(wanted: Criteria, truth: Spectra, flagged: FloatArray, ideal: FloatArray) -> Test:
    """`ideal` are the intervals, (toys, 2), that are flagged when the background is known."""
    edges = np.unique(np.concatenate([each.edges for each in truth]))
    seen, fair = _cover(edges, flagged), _cover(edges, ideal)
    excess, worst = seen - fair, int(np.argmax(seen - fair))
    at_limit = min(fair[worst] + wanted.clustering, 0.5)
    error = math.hypot(_binomial(at_limit, len(flagged)), _binomial(fair[worst], len(ideal)))
    figure = float(excess[worst]), error, span(edges[worst : worst + 2].tolist(), truth[0].unit)
    return "clustering", "extra share of bumps found at one mass", [figure], -inf, wanted.clustering


def of_yields(wanted: Criteria, points: Sequence[YieldPoint]) -> Iterator[Test]:
    injected, ends = [point for point in points if point.strength], (-wanted.bias, wanted.bias)
    spurious = [(*point.bias, point.label) for point in points if not point.strength]
    yield "spurious", "spurious signal, in units of its error", spurious, *ends
    if injected:
        biases = [(*point.bias, point.place) for point in injected]
        yield "bias", "bias of a yield, in units of its error", biases, *ends
        ends = 1 - wanted.slope, 1 + wanted.slope
        yield "linearity", "slope of fitted against injected yield", _slopes(points), *ends
    if normal := [point for point in points if point.entries >= NORMAL_ENTRIES]:
        ends, least = (1 - wanted.pull_width, 1 + wanted.pull_width), wanted.interval_coverage
        yield "pull_width", "width of the pulls", _pull_widths(normal), *ends
        inside = [(p.interval_coverage, _binomial(least, p.tried), p.place) for p in normal]
        yield "interval_coverage", "68% intervals that hold the true yield", inside, least, inf
    if injected:
        covered, least = np.mean([p.limit_coverage for p in injected]), wanted.limit_coverage
        error = _binomial(least, sum(point.tried for point in injected))
        figure = float(covered), error, "over all injections"
        yield "limit_coverage", "95% limits above the true yield", [figure], least, inf


def of_failures(wanted: Criteria, results: Mapping[str, FloatArray]) -> Test:
    """Each kind of fit has a result for each toy, which is NaN if it failed."""
    most, total = wanted.failed_fits, sum(map(len, results.values()))
    figures = [
        (failed / len(fits), _binomial(most, len(fits)), f"{failed:,} of {len(fits):,} {kind}")
        for kind, fits in results.items()
        if (failed := int(np.isnan(fits).sum()))
    ]
    figures = figures or [(0.0, _binomial(most, total), f"none of {total:,}")]
    return "failed_fits", "fits that failed", figures, -inf, most


def _binomial(share: float, count: float) -> float:
    """The error of a share on its limit, which is what a test must tell the measured one from."""
    return math.sqrt(share * (1 - share) / count)


def _cover(edges: FloatArray, intervals: FloatArray) -> FloatArray:
    """The share of `intervals` that hold each bin. NaN sorts last, and so holds none."""
    centres = (edges[:-1] + edges[1:]) / 2
    begun, ended = (np.searchsorted(np.sort(ends), centres) for ends in intervals.T)
    return (begun - ended) / len(intervals)


def _slopes(points: Sequence[YieldPoint]) -> list[Figure]:
    """A straight line through the mean yields of each signal that stands clear of its error."""
    slopes, reaches = [], []
    for _, group in groupby(sorted(points, key=lambda p: p.signal), key=lambda p: p.signal):
        if len(line := list(group)) > 1:
            injected, mean, error = np.transpose([(p.injected, p.mean, p.mean_error) for p in line])
            lever = (injected - injected.mean()) / (len(line) * injected.var())
            slope, slope_error = float(lever @ mean), float(np.linalg.norm(lever * error))
            slopes.append((slope, slope_error, line[0].label))
            reaches.append(np.nan_to_num(line[-1].injected / line[-1].error, nan=inf))
    return list(compress(slopes, np.array(reaches) >= min(_CLEAR, max(reaches))))


def _pull_widths(points: Sequence[YieldPoint]) -> list[Figure]:
    """The median and the widest. Errors that are too large in a corner mislead nobody."""
    ranked = sorted(points, key=lambda point: np.nan_to_num(point.pull_width, nan=inf))
    return [
        (point.pull_width, 1 / math.sqrt(2 * max(point.toys, 1)), point.place)
        for point in (ranked[len(ranked) // 2], ranked[-1])
    ]
