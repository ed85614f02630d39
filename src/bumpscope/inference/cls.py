"""CLs upper limits on the yield."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.inference.estimates import rough_error, sigmas
from bumpscope.inference.method import one_entry, ratio_to_null
from bumpscope.inference.point import ProfilePoint
from bumpscope.inference.profile import Profile
from bumpscope.poisson import z_from_log_p
from bumpscope.roots import crossing

BANDS = np.arange(-2.0, 3.0)


@dataclass(frozen=True, eq=False)
class Observed:
    """CLs for the data of each row, by exact sums in the rows marked `exact`.

    Elsewhere it comes from the statistic q̃ and the formulae of Cowan, Cranmer, Gross and Vitells.
    """

    profile: Profile
    exact: BoolArray

    def log_cls(self, events: FloatArray, rows: IntArray) -> FloatArray:
        profile, exact = self.profile, self.exact[rows]
        point, log_cls = profile.at(events, rows), np.empty(len(rows))
        if exact.any():
            log_cls[exact] = _summed(profile, point, rows, exact)
        if not exact.all():
            events, rows = events[~exact], rows[~exact]
            fitted = profile.best.events[rows]
            least = np.where(fitted < 0, profile.null.nll[rows], profile.best.nll[rows])
            seen = sigmas(point.nll[~exact] - least) * (fitted < events)
            ideal = _separation(profile.asimov, events, rows) + 1e-100
            seen = np.where(seen > ideal, (seen**2 + ideal**2) / (2 * ideal), seen).clip(0, 1e6)
            log_cls[~exact] = log_ndtr(-seen) - log_ndtr(ideal - seen)
        return log_cls

    def limits(self, level: float, rows: IntArray | None = None) -> FloatArray:
        """The yield at which CLs falls to 1 - `level`, in these rows or in all."""
        profile, rows = self.profile, self.profile.rows if rows is None else rows
        error = rough_error(profile, profile.best)
        z, excess = np.maximum(profile.best.events / error, -6), profile.best.events.clip(0)
        start, unit = _guess(_gaussian_limit(z, level) - z.clip(0), error, one_entry(profile))
        start = np.maximum(start + excess, _empty_limit(profile, level))

        def beyond(events: FloatArray, left: IntArray) -> FloatArray:
            return _beyond(self.log_cls(events, rows[left]), level)

        return crossing(beyond, start[rows], unit[rows])


def expected_limits(
    asimov: Profile, exact: BoolArray, level: float, rows: IntArray | None = None
) -> FloatArray:
    """The quantiles of the limit without a signal, from -2σ to +2σ: (rows, 5)."""
    rows = asimov.rows if rows is None else rows
    every_row, every_band = np.repeat(rows, len(BANDS)), np.tile(BANDS, len(rows))
    wanted = _gaussian_limit(every_band, level)

    def beyond(events: FloatArray, left: IntArray) -> FloatArray:
        rows, null = every_row[left], asimov.null
        point, summed = asimov.at(events, rows), exact[rows]
        excess = sigmas(point.nll - null.nll[rows]) - wanted[left]
        if summed.any():
            quantiles = ndtr(every_band[left][summed])
            log_cls = _summed(asimov, point, rows, summed, quantiles)
            excess[summed] = _beyond(log_cls, level)
        return excess

    error = rough_error(asimov, asimov.null)[every_row]
    start, unit = _guess(wanted, error, one_entry(asimov)[every_row])
    start = np.maximum(start, _empty_limit(asimov, level)[every_row])
    return np.maximum.accumulate(crossing(beyond, start, unit).reshape(-1, len(BANDS)), axis=1)


def _summed(
    profile: Profile,
    point: ProfilePoint,
    rows: IntArray,
    chosen: BoolArray,
    quantiles: FloatArray | None = None,
) -> FloatArray:
    """ln CLs, which is never below that of seeing no event at all."""
    log_cls = ratio_to_null(profile, point, rows, chosen).log_cls(quantiles)
    return np.maximum(log_cls, -(point.events / one_entry(profile)[rows])[chosen])


def _separation(asimov: Profile, events: FloatArray, rows: IntArray) -> FloatArray:
    return sigmas(asimov.at(events, rows).nll - asimov.null.nll[rows])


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
