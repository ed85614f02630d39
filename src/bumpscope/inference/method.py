"""The choice between asymptotic formulae and exact sums."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.inference.exact_sums import Ratio
from bumpscope.inference.point import ProfilePoint
from bumpscope.inference.profile import Profile

METHODS = ("auto", "asymptotic", "exact")
# The background entries under the signal from which the formulae hold. A count in one bin is
# discrete, and needs more of them than a shape does.
_ENOUGH, _ENOUGH_IN_ONE_BIN = 15, 100
_FADE = 1.7


def needs_exact(profile: Profile, method: str) -> BoolArray:
    """Marks the rows where the background under the signal is too thin for the formulae."""
    return exact_share(profile, method) == 1


def exact_share(profile: Profile, method: str) -> FloatArray:
    """1 where exact sums are needed. It then fades to 0, so that limits pass over smoothly."""
    if method != "auto":
        return np.full(len(profile.which), float(method == "exact"))
    entries = profile.null.expected * profile.inverse_weights
    signal = np.abs(profile.model.nominal)[profile.which] * profile.inverse_weights
    limit = 2 / np.sqrt(np.sum(signal**2 / (entries + 0.01), axis=1) + 1e-200)
    weights = np.log1p((limit + one_entry(profile))[:, None] * signal / (entries + 1e-100))
    variances = entries * weights**2
    counted = np.vecdot(entries, weights) ** 2 / (variances.sum(axis=1) + 1e-300)
    # Nearly empty bins that carry the sensitivity skew the statistic, however full the others are.
    skewed = variances.sum(axis=1) ** 3 / (np.vecdot(variances, weights) ** 2 + 1e-300)
    counted = np.minimum(counted, 2 * skewed)
    in_one_bin = variances.max(axis=1) > 0.9 * variances.sum(axis=1)
    enough = 0.999 * np.where(in_one_bin, _ENOUGH_IN_ONE_BIN, _ENOUGH)
    return np.clip(1 - np.log(counted / enough + 1e-300) / np.log(_FADE), 0, 1)


def one_entry(profile: Profile) -> FloatArray:
    """The yield that puts one entry into the fitted bins."""
    entries = np.abs(profile.model.nominal) @ profile.inverse_weights
    return 1 / np.maximum(entries, 1e-30)[profile.which]


def ratio_to_null(point: ProfilePoint, chosen: BoolArray) -> Ratio:
    """For the `chosen` rows of a fit."""
    profile, inverse = point.profile, point.profile.inverse_weights
    # Two models of an envelope have different parameters, so the null is that of the fit's own.
    null = replace(point, each=profile.null.each[:, point.rows])
    means = np.array([null.expected[chosen], point.expected[chosen]]) * inverse
    pulls = np.array([null.pulls[chosen], point.pulls[chosen]])
    return Ratio.of(means, pulls, profile.values[point.rows[chosen]] * inverse)
