"""CLs upper limits on the yield."""

from __future__ import annotations

import math

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.inference.estimates import rough_error
from bumpscope.inference.intervals import sigmas
from bumpscope.inference.method import one_entry, ratio_to_null
from bumpscope.inference.point import ProfilePoint
from bumpscope.inference.profile import Profile
from bumpscope.poisson import z_from_log_p
from bumpscope.roots import crossing

BANDS = np.arange(-2.0, 3.0)


def log_cls(point: ProfilePoint, exact: BoolArray) -> FloatArray:
    """For the data of a fit with held yields, by exact sums in its rows marked `exact`.

    Elsewhere it comes from the statistic q̃ and the formulae of Cowan, Cranmer, Gross and Vitells.
    """
    profile, found = point.profile, np.empty(len(exact))
    if exact.any():
        found[exact] = _summed(point, exact)
    if not exact.all():
        events, rows, asimov = point.events[~exact], point.rows[~exact], profile.asimov
        fitted = profile.best.events[rows]
        least = np.where(fitted < 0, profile.null.nll[rows], profile.best.nll[rows])
        seen = sigmas(point.nll[~exact] - least) * (fitted < events)
        ideal = sigmas(asimov.at(events, rows).nll - asimov.null.nll[rows]) + 1e-100
        seen = np.where(seen > ideal, (seen**2 + ideal**2) / (2 * ideal), seen).clip(0, 1e6)
        found[~exact] = log_ndtr(-seen) - log_ndtr(ideal - seen)
    return found


def observed_limits(profile: Profile, exact: BoolArray, level: float, rows: IntArray) -> FloatArray:
    """The yield at which CLs falls to 1 - `level` in these rows."""
    error = rough_error(profile.best)
    z, excess = np.maximum(profile.best.events / error, -6), profile.best.events.clip(0)
    start, unit = _guess(_gaussian_limit(z, level) - z.clip(0), error, one_entry(profile))
    start = np.maximum(start + excess, _empty_limit(profile, level))

    def beyond(events: FloatArray, left: IntArray) -> FloatArray:
        return _beyond(log_cls(profile.at(events, rows[left]), exact[rows[left]]), level)

    return crossing(beyond, start[rows], unit[rows])


def expected_limits(asimov: Profile, exact: BoolArray, level: float, rows: IntArray) -> FloatArray:
    """The quantiles of the limit without a signal, from -2σ to +2σ: (rows, 5)."""
    every_row, every_band = np.repeat(rows, len(BANDS)), np.tile(BANDS, len(rows))
    wanted = _gaussian_limit(every_band, level)

    def beyond(events: FloatArray, left: IntArray) -> FloatArray:
        rows, null = every_row[left], asimov.null
        point, summed = asimov.at(events, rows), exact[rows]
        excess = sigmas(point.nll - null.nll[rows]) - wanted[left]
        if summed.any():
            quantiles = ndtr(every_band[left][summed])
            excess[summed] = _beyond(_summed(point, summed, quantiles), level)
        return excess

    error = rough_error(asimov.null)[every_row]
    start, unit = _guess(wanted, error, one_entry(asimov)[every_row])
    start = np.maximum(start, _empty_limit(asimov, level)[every_row])
    return np.maximum.accumulate(crossing(beyond, start, unit).reshape(-1, len(BANDS)), axis=1)


def _summed(point: ProfilePoint, chosen: BoolArray, levels: FloatArray | None = None) -> FloatArray:
    """ln CLs, observed or at these quantiles. It is never below that of seeing no event at all."""
    least = -point.events / one_entry(point.profile)[point.rows]
    return np.maximum(ratio_to_null(point, chosen).log_cls(levels), least[chosen])


def _gaussian_limit(z: FloatArray, level: float) -> FloatArray:
    """In standard deviations, for a yield measured `z` of them above 0."""
    return z - ndtri((1 - level) * ndtr(z))


def _guess(
    sigmas: FloatArray, error: FloatArray, entry: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """The rise of a yield by these `sigmas`, and by one more, with its own Poisson spread."""
    return sigmas * (error + sigmas * entry / 3), error + 2 * sigmas * entry / 3


def _empty_limit(profile: Profile, level: float) -> FloatArray:
    return -math.log1p(-level) * one_entry(profile)


def _beyond(log_cls: FloatArray, level: float) -> FloatArray:
    """How far CLs is past 1 - `level`, on a scale that is nearly linear in the yield."""
    return z_from_log_p(log_cls - math.log(2)) + ndtri((1 - level) / 2)
