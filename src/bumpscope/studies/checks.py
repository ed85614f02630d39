"""From the figures of pseudo-experiments to the lines of the pass/fail table."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, groupby

import numpy as np
from scipy.special import chdtr

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.spectrum import Spectrum
from bumpscope.studies.analyses import distance_from_flat
from bumpscope.studies.batches import Records
from bumpscope.studies.criteria import Check, Criteria
from bumpscope.studies.placement import NORMAL_ENTRIES
from bumpscope.studies.yields import YieldPoint
from bumpscope.summary import span

#: A value, its error, and where it was measured.
Figure = tuple[float, float, str]

ALARM_P = 0.1
# A share is never asked to come closer than this to what a perfect fit reaches.
_ROOM = 0.1
# Under this many errors of signal, a slope says no more than the bias does.
_CLEAR = 4
# The mean and spread of √n times the distance that a flat sample of n has from flat.
_KOLMOGOROV = np.array([0.869, 0.260])


@dataclass(frozen=True)
class Checker:
    criteria: Criteria

    def of_fits(self, fits: Records, fixed_p: FloatArray, ndf: float) -> Iterator[Check]:
        """The paper's three criteria. A failed fit meets none of them."""
        wanted = self.criteria
        perfect = 1 - wanted.ks_p, float(chdtr(ndf, wanted.chi2_ndf * ndf)), 1 - wanted.hunt_p
        tests = {
            "ks": (f"normal residuals (KS p > {wanted.ks_p:g})", fits["ks_p"] > wanted.ks_p),
            "chi2": (f"χ²/ndf < {wanted.chi2_ndf:g}", fits["chi2_ndf"] < wanted.chi2_ndf),
            "hunt": (f"no bump left (BumpHunter p > {wanted.hunt_p:g})", fixed_p > wanted.hunt_p),
        }
        # A share above the default is the user's own demand, and stands as it is.
        room = _ROOM if wanted.share <= Criteria.share else -math.inf
        for (name, (label, met)), best in zip(tests.items(), perfect, strict=True):
            least = max(min(wanted.share, best - room), 0)
            yield self._share(name, f"fits with {label}", met, least)

    def of_false_alarms(self, name: str, label: str, p: FloatArray, own_toys: float) -> Check:
        """`own_toys` were shared by all the p-values, and add their error to the rate."""
        label, most = f"false alarms ({label} p < {ALARM_P:g})", self.criteria.false_alarms
        shared = math.sqrt(ALARM_P * (1 - ALARM_P) / own_toys)
        return self._share(name, label, ~(p > ALARM_P), most=most, extra=shared)

    def of_flatness(self, p: FloatArray) -> Check:
        mean, spread = _KOLMOGOROV / np.sqrt(len(p))
        figure = float(distance_from_flat(np.nan_to_num(p)) - mean), float(spread), ""
        label, most = "distance of the p-values from uniform", self.criteria.flatness
        return self._worst("flatness", label, [figure], most=most, of_several=True)

    def of_clustering(
        self, truth: Sequence[Spectrum], flagged: FloatArray, ideal: FloatArray
    ) -> Check:
        """`ideal` are the intervals, (toys, 2), that are flagged when the background is known."""
        edges = np.unique(np.concatenate([each.edges for each in truth]))
        seen, fair = _cover(edges, flagged), _cover(edges, ideal)
        excess, worst = seen - fair, int(np.argmax(seen - fair))
        at_limit = min(fair[worst] + self.criteria.clustering, 0.5)
        error = math.hypot(_binomial(at_limit, len(flagged)), _binomial(fair[worst], len(ideal)))
        figure = float(excess[worst]), error, span(edges[worst : worst + 2].tolist(), truth[0].unit)
        label, most = "extra share of bumps found at one mass", self.criteria.clustering
        return self._worst("clustering", label, [figure], most=most, of_several=True, is_share=True)

    def of_yields(self, points: Sequence[YieldPoint]) -> Iterator[Check]:
        wanted, injected = self.criteria, [point for point in points if point.strength]
        ends = -wanted.bias, wanted.bias
        spurious = [(*point.bias, point.label) for point in points if not point.strength]
        yield self._worst("spurious", "spurious signal, in units of its error", spurious, *ends)
        if injected:
            biases = [(*point.bias, _place(point)) for point in injected]
            yield self._worst("bias", "bias of a yield, in units of its error", biases, *ends)
            slopes, ends = _slopes(points), (1 - wanted.slope, 1 + wanted.slope)
            yield self._worst("linearity", "slope of fitted against injected yield", slopes, *ends)
        if normal := [point for point in points if point.entries >= NORMAL_ENTRIES]:
            ends, least = (1 - wanted.pull_width, 1 + wanted.pull_width), wanted.interval_coverage
            yield self._worst("pull_width", "width of the pulls", _pull_widths(normal), *ends)
            inside = [(p.interval_coverage, _binomial(least, p.tried), _place(p)) for p in normal]
            label = "68% intervals that hold the true yield"
            yield self._worst("interval_coverage", label, inside, least, is_share=True)
        if injected:
            covered, least = np.mean([p.limit_coverage for p in injected]), wanted.limit_coverage
            error = math.hypot(*(_binomial(least, p.tried) for p in injected)) / len(injected)
            figure = float(covered), error, "over all injections"
            label = "95% limits above the true yield"
            yield self._worst("limit_coverage", label, [figure], least, is_share=True)

    def failing_injections(self, points: Sequence[YieldPoint]) -> list[YieldPoint]:
        """The injected points to blame for a failure, unless there is one without a signal too."""

        def failures(some: Sequence[YieldPoint]) -> set[str]:
            counts = sum(point.failed for point in some), sum(point.tried for point in some)
            checks = *self.of_yields(some), self.of_failures({"": counts})
            return {check.name for check in checks if not check.passed}

        empty = {point.signal: point for point in points if not point.strength}
        failed = set() if failures(list(empty.values())) else failures(points)
        return [p for p in points if p.strength and failed & failures([empty[p.signal], p])]

    def of_failures(self, failures: dict[str, tuple[int, int]]) -> Check:
        """`failures` are (failed, all) for each kind of fit."""
        most = self.criteria.failed_fits
        figures = [
            (failed / fits, _binomial(most, fits), f"{failed:,} of {fits:,} {kind}")
            for kind, (failed, fits) in failures.items()
            if failed
        ]
        total = sum(fits for _, fits in failures.values())
        figures = figures or [(0.0, _binomial(most, total), f"none of {total:,}")]
        return self._worst("failed_fits", "fits that failed", figures, most=most, is_share=True)

    def _share(
        self,
        name: str,
        label: str,
        met: BoolArray,
        least: float = -math.inf,
        most: float = math.inf,
        extra: float = 0.0,
    ) -> Check:
        """The error is that of a share on the limit, which is what the test must tell it from."""
        error = math.hypot(_binomial(least if math.isinf(most) else most, len(met)), extra)
        return self._worst(
            name, label, [(float(met.mean()), error, "")], least, most, is_share=True
        )

    def _worst(
        self,
        name: str,
        label: str,
        figures: Sequence[Figure],
        least: float = -math.inf,
        most: float = math.inf,
        *,
        of_several: bool = False,
        is_share: bool = False,
    ) -> Check:
        sigmas = self.criteria.sigmas + (of_several or len(figures) > 1)

        def severity(figure: Figure) -> tuple[bool, float]:
            value, error, _ = figure
            beyond = math.inf if math.isnan(value) else max(least - value, value - most)
            return not beyond <= sigmas * error, beyond

        worst = max(figures, key=severity)
        value, error, where = worst
        return Check(
            name, label, value, error, least, most, not severity(worst)[0], is_share, where
        )


def _binomial(share: float, count: int) -> float:
    return math.sqrt(share * (1 - share) / count)


def _cover(edges: FloatArray, intervals: FloatArray) -> FloatArray:
    """The share of `intervals` that hold each bin. NaN sorts last, and so holds none."""
    centres = (edges[:-1] + edges[1:]) / 2
    begun, ended = (np.searchsorted(np.sort(ends), centres) for ends in intervals.T)
    return (begun - ended) / len(intervals)


def _place(point: YieldPoint) -> str:
    return f"{point.label}, s/√b = {point.strength:g}" + ", tuned from scratch" * point.whole


def _slopes(points: Sequence[YieldPoint]) -> list[Figure]:
    """A straight line through the mean yields of each signal that stands clear of its error."""
    slopes, reaches = [], []
    for _, group in groupby(sorted(points, key=lambda p: p.signal), key=lambda p: p.signal):
        if len(line := list(group)) > 1:
            injected, mean, error = np.transpose([(p.injected, p.mean, p.mean_error) for p in line])
            lever = (injected - injected.mean()) / (len(line) * injected.var())
            slope, slope_error = float(lever @ mean), float(np.linalg.norm(lever * error))
            slopes.append((slope, slope_error, line[0].label))
            reaches.append(np.nan_to_num(line[-1].injected / line[-1].error, nan=math.inf))
    return list(compress(slopes, np.array(reaches) >= min(_CLEAR, max(reaches))))


def _pull_widths(points: Sequence[YieldPoint]) -> list[Figure]:
    """The median and the widest. Errors that are too large in a corner mislead nobody."""
    ranked = sorted(points, key=lambda point: np.nan_to_num(point.pull_width, nan=math.inf))
    return [
        (point.pull_width, 1 / math.sqrt(2 * max(point.toys, 1)), _place(point))
        for point in (ranked[len(ranked) // 2], ranked[-1])
    ]
