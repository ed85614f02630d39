"""A yield's profile-likelihood interval, and its significance."""

from __future__ import annotations

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.inference.method import one_entry, ratio_to_null
from bumpscope.inference.point import ProfilePoint
from bumpscope.inference.profile import Profile
from bumpscope.poisson import z_from_log_p
from bumpscope.roots import crossing


def interval(profile: Profile, z: float = 1.0) -> FloatArray:
    """The lowest and highest yield with -2 ln L at most `z`² above its minimum, (2, rows)."""
    best = profile.best
    if len(profile.branches) == 1:
        return _ends(profile, np.full(len(best.nll), z))
    # The envelope's interval may have gaps, so it is taken to span every model's part.
    parts = []
    for index, room in enumerate(z**2 - 2 * (best.nlls - best.nll)):
        if (room > 0).any():
            ends = _ends(profile.alone(index), np.sqrt(np.where(room > 0, room, 1)))
            parts.append(np.where(room > 0, ends, best.events))
    return np.array([np.min(parts, axis=(0, 1)), np.max(parts, axis=(0, 1))])


def symmetric_error(profile: Profile, ends: FloatArray) -> FloatArray:
    """Half of the interval, tending to its upper side where empty bins cut off the lower.

    It is at least one entry: with none seen, the interval is too short to stand for an error.
    """
    below, above = profile.best.events - ends[0], ends[1] - profile.best.events
    return np.max([(below + above) / 2, above - below, one_entry(profile)], axis=0)


def local_z(profile: Profile, exact: BoolArray) -> FloatArray:
    """The significance of the fitted yield, which is negative for a deficit."""
    best = profile.best
    z = sigmas(profile.null.nll - best.nll)
    if (exact := exact & (z > 1e-3)).any():
        log_p = ratio_to_null(profile, best, profile.rows, exact).log_p()
        z[exact] = np.maximum(z_from_log_p(log_p), 0)
    return np.sign(best.events) * z + 0.0


def efficiencies(profile: Profile) -> FloatArray:
    """The share of each significance that the background's freedom and the edges leave."""
    likelihood, nominal = profile.branches[0].likelihood, profile.model.nominal
    # At a yield of one entry, so that an empty bin at the signal's foot does not set the scale.
    entry = one_entry(profile)
    ideal = nominal**2 / (likelihood.background + entry[:, None] * nominal.clip(0))
    ratios = likelihood.response(nominal, entry)[1] / (ideal @ profile.inverse_weights)
    return np.sqrt(ratios * np.abs(nominal).sum(axis=1))


def sigmas(rise: FloatArray) -> FloatArray:
    """The square root of twice a rise in -ln L, which is finite even if a bin went negative."""
    return np.sqrt(np.clip(2 * rise, 0, 1e100))


def rough_error(profile: Profile, point: ProfilePoint) -> FloatArray:
    """From the curvature, which says too little where the bins are empty."""
    return np.fmax(profile.errors(point)[:, 0], one_entry(profile) / 2)


def _ends(profile: Profile, height: FloatArray) -> FloatArray:
    best, error = profile.best, rough_error(profile, profile.best)

    def above(events: FloatArray, rows: IntArray) -> FloatArray:
        point = profile.at(np.maximum(events, profile.lowest[rows]), rows)
        return sigmas(point.nll - best.nll[rows]) - height[rows]

    def end(sign: int, rows: IntArray) -> FloatArray:
        def away(distance: FloatArray, left: IntArray) -> FloatArray:
            return above(best.events[rows[left]] + sign * distance, rows[left])

        return best.events[rows] + sign * crossing(away, (height * error)[rows], error[rows])

    # In nearly empty bins the interval may reach down to the bound.
    low, is_open = profile.lowest.copy(), best.events - profile.lowest > 1e-2 * error
    if len(near := np.flatnonzero(is_open & (best.events - low < 5 * error * height.clip(1)))):
        is_open[near] = above(low[near], near) > 0
    low[is_open] = end(-1, np.flatnonzero(is_open))
    return np.array(
        [np.minimum(np.maximum(low, profile.lowest), best.events), end(1, profile.rows)]
    )
