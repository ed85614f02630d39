"""A yield's profile-likelihood interval, and its significance."""

from __future__ import annotations

from functools import partial

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.inference.intervals import envelope_ends, interval_ends, sigmas
from bumpscope.inference.method import one_entry, ratio_to_null
from bumpscope.inference.point import ProfilePoint
from bumpscope.inference.profile import Profile
from bumpscope.poisson import z_from_log_p


def interval(profile: Profile, z: float = 1.0) -> FloatArray:
    """The lowest and highest yield with -2 ln L at most `z`² above its minimum, (2, rows)."""
    return envelope_ends(partial(_ends, profile), profile.best.nlls, z)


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
        log_p = ratio_to_null(best, exact).log_p()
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


def rough_error(point: ProfilePoint) -> FloatArray:
    """Of the yield, from the curvature, which says too little where the bins are empty."""
    profile = point.profile
    likelihood, shapes = profile.branches[0].likelihood, profile.seen[profile.which]
    # The share of the information that the typical background leaves applies to this fit too.
    means = likelihood.background + 1e-100, point.expected.clip(1e-100)
    typical, own = (shapes**2 / each @ profile.inverse_weights for each in means)
    return np.fmax((likelihood.response(shapes)[1] * own / typical) ** -0.5, one_entry(profile) / 2)


def _ends(envelope: Profile, number: int, heights: FloatArray) -> FloatArray:
    profile = envelope.alone(number)
    best, bounds = profile.best, np.array([profile.lowest, np.full(len(heights), np.inf)])

    def rise(steps: FloatArray, sides: IntArray) -> FloatArray:
        rows = sides % len(heights)
        return profile.at(best.events[rows] + steps, rows).nll - best.nll[rows]

    return interval_ends(rise, best.events, rough_error(best), bounds, heights)
