"""Fitting one model to the counts, and its evidence by Laplace's approximation.

    μ = ∫ exp(features + smooth part) dm + Σ peaks

The exponent is linear in coefficients with unit Gaussian priors, and a feature is then moved to
where its coefficients put it. A peak is fitted as it is. The priors of its yield, mass and width
move with it, so they only damp each step and say how much room the peak takes.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.gp import prior
from bumpscope.background.gp.components import (
    SHIFT,
    STRETCH,
    Components,
    Kind,
    feature_columns,
    first_coefficients,
    peak_events,
    prior_widths,
)
from bumpscope.cholesky import ZERO, add_row, dot, inverted, products, solution
from bumpscope.compiled import kernel, large_subroutine, subroutine

if TYPE_CHECKING:
    from bumpscope.background.gp.bins import Counts

_MAX_STEPS = 30
# The log evidence still to be gained at which a fit stops.
_SETTLED = 0.03
# Counts are trusted to lie within so many sigmas of their means.
_TRUSTED = 4
_MOST_DRIFT = 0.4
# A signed peak leaves at least this share of the background.
_DEEPEST = 0.05


class Point(NamedTuple):
    """A model at some coefficients, and its likelihood linearised there.

    The coefficients are those of the `parts` and then of the smooth part. `columns` are those of
    the exponent, which is `log_density` at each point of the quadrature. `events` are each peak's.
    `whitening` turns events into standard deviations, in which `jacobian` has their slopes, and
    `left` the residuals that the next `step` would leave. `root` is that of the curvature.
    A control region's means are profiled out. They have moved by `factors`, which `background`
    includes, and `shrinking` is what their freedom leaves of the whitening.

    `cost` is -ln L with the coefficients' prior, of which the step would `gain` some. `evidence` is
    the logarithm of the evidence times the parts' prior, of which `penalties` has each one's share.
    """

    parts: Components
    coefficients: FloatArray
    columns: FloatArray
    log_density: FloatArray
    background: FloatArray
    events: FloatArray
    expected: FloatArray
    factors: FloatArray
    shrinking: FloatArray
    whitening: FloatArray
    jacobian: FloatArray
    left: FloatArray
    root: FloatArray
    step: FloatArray
    penalties: FloatArray
    cost: float
    gain: float
    evidence: float


@kernel
def fit(
    bins: Counts,
    smooth: FloatArray,
    parts: Components,
    log_density: FloatArray,
    moves: int,
    rival: float,
) -> tuple[Point, float, FloatArray, FloatArray, FloatArray]:
    """The best fit from this `log_density`, its `_hope`, L⁻ᵀ, and what `_weighed` says of it.

    Features move at most `moves` times, until the evidence settles or cannot catch up with that of
    a `rival`. A fit that stalled starts again as often. With `moves` below 0 it is only linearised.
    """
    best = _maximised(bins, smooth, parts, log_density, math.inf if moves < 0 else -math.inf)
    for _ in range(moves if len(parts) > len(best.events) or best.gain > 1 else 0):
        least, moved, share = best.evidence + 0.05, best, 1.0
        while share > 0.3:
            moved = _maximised(bins, smooth, _centred(bins, best, share), best.log_density, least)
            share = 0.35 * share if _hope(moved) < least - 0.2 else 0.0
        if not moved.evidence > least:
            break
        best, gain = moved, moved.evidence - best.evidence
        if gain < max(0.15, 0.01 * (best.cost - len(best.left)), (rival - best.evidence) / 8):
            break
    spread = inverted(best.root, ZERO)
    zs, needs = _weighed(best, spread)
    return best, _hope(best), spread, zs, needs


@kernel
def peak_slopes(bins: Counts, peak: Components) -> FloatArray:
    """Of its events by its coefficients, (coefficients, bins), also in bins that are not fitted."""
    count = len(bins.entries)
    slopes = np.zeros((first_coefficients(peak)[-1], count))
    peak_events(peak[0], bins.tables, bins.stretches, np.zeros(count), slopes)
    return slopes


@subroutine
def _hope(point: Point) -> float:
    """The evidence that the linearised likelihood promises at its maximum."""
    return point.evidence + max(point.gain - _SETTLED, 0.0)


@kernel
def continuum_columns(bins: Counts, features: Components, smooth: FloatArray) -> FloatArray:
    """Those of the exponent, (coefficients, points of the quadrature)."""
    starts = first_coefficients(features)
    columns = np.zeros((starts[-1] + len(smooth), len(bins.positions)))
    for index in range(len(features)):
        own = columns[starts[index] : starts[index + 1]]
        feature_columns(features[index], bins.tables, bins.positions, own)
    for row in range(len(smooth)):
        add_row(columns, starts[-1] + row, smooth, row, 1.0, ZERO)
    return columns


@large_subroutine
def _maximised(
    bins: Counts, smooth: FloatArray, parts: Components, log_density: FloatArray, least: float
) -> Point:
    """By Gauss and Newton's method, unless the start promises less evidence than `least`."""
    starts, peaks = first_coefficients(parts), 0
    while peaks < len(parts) and parts[peaks].kind >= Kind.PEAK:
        peaks += 1
    columns = continuum_columns(bins, parts[peaks:], smooth)
    coefficients, share = np.zeros(starts[-1] + len(smooth)), 1.0
    point = _point(bins, parts, peaks, columns, coefficients, log_density, math.inf)
    for taken in range(_MAX_STEPS if _hope(point) >= least else 0):
        enough = _SETTLED + 0.02 * max(point.cost - len(point.left), 0.0)
        if taken and point.gain < enough:
            break
        # The start is no fit, so it is left in any case. A short step is followed by another.
        trial, share = point, min(2.5 * share, 1.0)
        while share > 1e-3:
            moved, coefficients = _stepped(bins, point, share)
            ceiling = point.cost if taken else math.inf
            trial = _point(bins, moved, peaks, columns, coefficients, np.zeros(0), ceiling)
            if not taken or trial.cost < point.cost:
                break
            trial, share = point, 0.4 * share
        point, gained = trial, point.cost - trial.cost
        if taken and gained < enough:
            break
    return point


@large_subroutine
def _point(
    bins: Counts,
    parts: Components,
    peaks: int,
    columns: FloatArray,
    coefficients: FloatArray,
    guess: FloatArray,
    ceiling: float,
) -> Point:
    """In a first `guess`, that log density stands in for the one that `columns` give.

    A point that costs more than `ceiling` is rejected, and so needs no curvature.
    """
    count, starts = len(bins.entries), first_coefficients(parts)
    jacobian, events = np.zeros((len(coefficients), count)), np.zeros((peaks, count))
    log_density, background, held = _continuum(
        bins, columns, coefficients[starts[peaks] :], guess, jacobian[starts[peaks] :]
    )
    for index in range(peaks):
        own = jacobian[starts[index] : starts[index + 1]]
        peak_events(parts[index], bins.tables, bins.stretches, events[index], own)
        _set_offsets(parts[index], coefficients[starts[index] : starts[index + 1]])
    misfit, expected, factors, shrinking, whitening, left = _compared(bins, background, events)
    # What a step could not gain of the misfit, since it is no parabola.
    before = dot(left, left) + dot(coefficients, coefficients)
    for column in range(count):
        left[column] += held[column] * whitening[column] * factors[column]
    moved = whitening * factors
    for row in range(len(jacobian)):
        # The far tails of peaks are dropped, so that those far apart do not overlap.
        floor, scales = (1e-3, whitening) if row < starts[peaks] else (0.0, moved)
        for column in range(count):
            slope = jacobian[row, column] * scales[column]
            jacobian[row, column] = slope if abs(slope) > floor else 0.0
    cost = misfit + dot(coefficients, coefficients) / 2
    root, step, after = np.zeros((0, 0)), np.zeros(len(coefficients)), before
    if not cost > ceiling:
        root, step, after = _solved(bins, parts[:peaks], coefficients, jacobian, left)
    gain = (before - after) / 2
    evidence = min(gain, _SETTLED) - cost - prior.company_penalty(parts[:peaks], bins)
    for row in range(root.shape[1]):
        evidence -= math.log(root[row, row])
    penalties = np.zeros(len(parts))
    for index in range(len(parts)):
        if index < peaks:
            ideal = math.sqrt(dot(jacobian[starts[index]], jacobian[starts[index]]))
            penalties[index] = prior.peak_penalty(parts[index], ideal, bins)
        else:
            first, end = starts[index], starts[index + 1]
            own, change = coefficients[first:end], step[first:end]
            penalties[index] = _fitted_penalty(bins, parts[index], own, change)
            penalties[index] += prior.overlap_penalty(parts[index], parts[:peaks])
        evidence -= penalties[index]
    return Point(
        parts,
        coefficients,
        columns,
        log_density,
        background,
        events,
        expected,
        factors,
        shrinking,
        whitening,
        jacobian,
        left,
        root,
        step,
        penalties,
        cost,
        gain,
        evidence if math.isfinite(evidence) else -math.inf,
    )


@subroutine
def _continuum(
    bins: Counts,
    columns: FloatArray,
    coefficients: FloatArray,
    guess: FloatArray,
    slopes: FloatArray,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Its log density, its events, and to first order those that a `guess` has beyond `columns`."""
    count, logs = len(bins.entries), np.zeros((1, len(bins.positions)))
    for row in range(len(columns)):
        add_row(logs, ZERO, columns, row, coefficients[row], ZERO)
    log_density = guess if len(guess) else logs[0]
    background, held, pieces = np.zeros(count), np.zeros(count), np.zeros(count)
    for first in range(0, len(log_density), count):
        for column in range(count):
            exponent = log_density[first + column] + bins.log_weights[first + column]
            pieces[column] = math.exp(min(max(exponent, -150.0), 150.0))
            background[column] += pieces[column]
            held[column] += pieces[column] * (log_density[first + column] - logs[0, first + column])
        for row in range(len(columns)):
            for column in range(count):
                slopes[row, column] += pieces[column] * columns[row, np.uint64(first + column)]
    return log_density, background, held


@subroutine
def _compared(
    bins: Counts, background: FloatArray, events: FloatArray
) -> tuple[float, FloatArray, FloatArray, FloatArray, FloatArray, FloatArray]:
    """-ln L from the saturated model, four arrays of `Point`, and the residuals.

    Far from the count, -ln L goes on as a parabola in the logarithm of the mean. Tall peaks and
    steep turn-ons that a model lacks then mislead neither its fit nor the search for what it lacks.
    """
    misfit, count = 0.0, len(background)
    expected, whitening, residuals = np.zeros(count), np.zeros(count), np.zeros(count)
    factors, shrinking = np.ones(count), np.ones(count)
    for column in range(count):
        total, inverse = background[column] + bins.fixed[column], bins.inverse_weights[column]
        for peak in range(len(events)):
            total += events[peak, column]
        if dispersion := bins.dispersions[column] if inverse else 0.0:
            below, above = background[column], total - background[column]
            factors[column] = _profiled(
                bins.entries[column], below * inverse, above * inverse, dispersion
            )
            background[column] *= factors[column]
            total = background[column] + above
        expected[column] = max(total, _DEEPEST * background[column])
        if not inverse:
            continue
        entries, mean = bins.entries[column], expected[column] * inverse
        root = math.sqrt(entries)
        near = min(max(mean, max(root - _TRUSTED / 2, 0.0) ** 2), (root + _TRUSTED / 2) ** 2)
        gap, excess = 0.0 if near == mean else math.log(mean / near), entries - near
        pull, root = excess - near * gap, math.sqrt(near)
        misfit += entries * math.log(entries / near) if entries else 0.0
        misfit -= excess + gap * (excess + pull) / 2
        whitening[column], residuals[column] = root / expected[column], pull / root
        if dispersion:
            factor, slope = factors[column], whitening[column] * background[column]
            misfit += (factor - 1 - math.log(factor)) / dispersion
            shrinking[column] = (1 + slope * slope * dispersion / factor) ** -0.5
            residuals[column] = (residuals[column] + slope * (1 - 1 / factor)) * shrinking[column]
            whitening[column] *= shrinking[column]
    return misfit, expected, factors, shrinking, whitening, residuals


@subroutine
def _profiled(entries: float, background: float, peaks: float, dispersion: float) -> float:
    """The factor on a bin of the control region that suits it and the data's `entries` best."""
    growth = 1 + background * dispersion
    half = (growth * peaks - background * (1 + entries * dispersion)) / 2
    root = math.sqrt(max(half * half + growth * background * peaks, 0.0))
    return peaks / (root + half) if half > 0 else (root - half) / (growth * background)


@subroutine
def _solved(
    bins: Counts,
    peaks: Components,
    coefficients: FloatArray,
    jacobian: FloatArray,
    left: FloatArray,
) -> tuple[FloatArray, FloatArray, float]:
    """The root of the curvature, the next step, and the χ² after it, which it leaves in `left`."""
    size, starts = len(jacobian), first_coefficients(peaks)
    root = products(jacobian)
    for row in range(size):
        root[row, row] += 1
        root[size, row] = dot(jacobian[row], left) - coefficients[row]
    for index in range(len(peaks)):
        peak, (low, high, finest, widest) = peaks[index], prior.bounds(peaks[index], bins)
        ranges = (
            (peak.least, peak.size, math.inf),
            (low, peak.place, high),
            (finest, peak.scale, widest),
        )
        for offset in range(3):
            row, (least, value, most) = starts[index] + offset, ranges[offset]
            if value >= most if root[size, row] > 0 else value <= least:  # It is held at its bound.
                for other in range(size + 1):
                    root[max(row, other), min(row, other)] = root[row, row] if other == row else 0.0
    step, after = solution(root), 0.0
    for row in range(size):
        after += (coefficients[row] + step[row]) ** 2
        for column in range(len(left)):
            left[column] -= step[row] * jacobian[row, column]
    return root, step, after + dot(left, left)


@subroutine
def _fitted_penalty(
    bins: Counts, feature: np.record, coefficients: FloatArray, step: FloatArray
) -> float:
    size, changes = coefficients[0] + step[0], 0.0
    for row in range(1, len(step)):
        changes += (coefficients[row] + step[row]) ** 2
    # The changes are relative to the curve. Without it, its slope alone would be a peak.
    relative = changes / 2 * max(1 / (size**2 + 1e-4) - 1, 0.0)
    return float(prior.feature_penalty(feature, abs(feature.size) * size, bins) + relative)


@subroutine
def _set_offsets(peak: np.record, coefficients: FloatArray) -> None:
    """How far it is from the centres of its priors."""
    shift, stretch = prior_widths(peak)
    coefficients[0] = 0.0
    coefficients[1] = (peak.place - peak.home) / shift if peak.number >= 0 else 0.0
    coefficients[2] = math.log(peak.scale / peak.home_scale) / stretch if peak.home_scale else 0.0
    for row in range(3, len(coefficients)):
        coefficients[row] = peak.tails[row - 3]


@subroutine
def _limited(value: float, most: float) -> float:
    return min(max(value, -most), most)


@subroutine
def _move(bins: Counts, part: np.record, shift: float, stretch: float) -> None:
    """By this much in its place and in ln scale, within its bounds."""
    part.place += _limited(shift, part.scale)
    low, high, finest, widest = prior.bounds(part, bins)
    part.place = min(max(part.place, low), high)
    part.scale = min(max(part.scale * math.exp(_limited(stretch, 0.5)), finest), widest)


@subroutine
def _stepped(bins: Counts, point: Point, share: float) -> tuple[Components, FloatArray]:
    """The parts and the coefficients after this `share` of the step."""
    parts, coefficients = point.parts.copy(), point.coefficients.copy()
    for row in range(len(coefficients)):
        coefficients[row] += share * point.step[row]
    starts = first_coefficients(parts)
    for index in range(len(point.events)):
        peak, step = parts[index], point.step[starts[index] : starts[index + 1]]
        shift, stretch = prior_widths(peak)
        peak.size = max(peak.size * max(1 + share * step[0], 0.2), peak.least)
        _move(bins, peak, share * step[1] * shift, share * step[2] * stretch)
        for row in range(3, len(step)):
            peak.tails[row - 3] = _limited(
                peak.tails[row - 3] + _limited(share * step[row], 2.0), 10.0
            )
    return parts, coefficients


@subroutine
def _centred(bins: Counts, point: Point, share: float) -> Components:
    """With each feature moved this `share` of the way to its fit, and the drift that it needs."""
    parts, starts = point.parts.copy(), first_coefficients(point.parts)
    spread = inverted(point.root, starts[len(point.events)])
    for index in range(len(point.events), len(parts)):
        part, own = parts[index], point.coefficients[starts[index] : starts[index + 1]]
        squares, measured = dot(own[3:], own[3:]), 0.0
        for row in range(starts[index] + 3, starts[index + 1]):
            measured += 1 - dot(spread[row], spread[row])
        size = math.copysign(min(max(abs(own[0]), 0.3), 3.0), own[0])
        growth = math.sqrt((share**2 * squares + 0.3) / (measured + 0.3))
        part.drift = min(max(part.drift * growth / abs(size), part.least), _MOST_DRIFT)
        part.size = abs(part.size) * size
        if part.kind != Kind.JUMP:
            shift = part.facing * part.scale * SHIFT * own[1]
            _move(bins, part, share * shift / size, share * STRETCH * own[2] / size)
    return parts


@subroutine
def _weighed(point: Point, spread: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Each peak's yield over its error at a fixed shape, and the evidence that each part adds.

    Both come from the curvature, whose inverse is `spread` `spread`ᵀ.
    """
    starts = first_coefficients(point.parts)
    zs, needs = np.zeros(len(point.parts)), np.zeros(len(point.parts))
    for index in range(len(point.parts)):
        is_peak, first = index < len(point.events), starts[index]
        root = products(spread[first : starts[index + 1]])
        for row in range(1 if is_peak else root.shape[1]):
            root[-1, row] = 1.0 if is_peak else point.coefficients[first + row]
        solution(root)
        square, room = dot(root[-1], root[-1]), 0.0
        for row in range(root.shape[1]):
            room -= math.log(root[row, row])
        if is_peak:
            square = max(square - 1, 0.0)
            zs[index] = math.sqrt(square)
        needs[index] = square / 2 - room - point.penalties[index]
    return zs, needs
