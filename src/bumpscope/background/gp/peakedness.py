"""Two tests of the data that no background passes, whose significances grow with a peak's size."""

from __future__ import annotations

import math

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.gp.candidate import Candidate
from bumpscope.background.gp.catalogue import Catalogue
from bumpscope.background.gp.components import are_inner, are_near, without
from bumpscope.background.gp.selection import Selection


def beyond_one_feature(selection: Selection, best: Candidate, index: int) -> float:
    """The root of what a peak takes off χ² beyond what the best plain feature in its place would.

    It is 0 beside a step or a kink of the model, since real ones have more than one curve's shape.
    """
    peak, rest = best.parts[index : index + 1], without(best.parts, index)
    if (are_inner(rest) & are_near(rest, peak[0], 3) & (rest["scale"] < 3 * peak["scale"])).any():
        return 0.0
    base = selection.linearised(best.kernel, rest, best.log_density(index))
    height = np.log1p(np.maximum(best.point.events[index] / best.point.background, -0.9))
    own, others = (
        each.screen(base, base.per_log)[1] ** 2
        for each in (Catalogue(peak, height[None], np.zeros(1, np.int64)), selection.features)
    )
    return math.sqrt(max(own[0] - others.max(initial=0), 0))


def lesser_foot(best: Candidate, index: int) -> float:
    """A peak is convex on both sides. A step, a kink or a turn-on has one such foot at most."""
    point, bins, peak = best.point, best.bins, best.parts[index]
    if peak["table"] >= 0:
        return 0.0
    least = np.interp(peak["place"], bins.centres, np.diff(bins.borders)) / 2
    d = (bins.centres - peak["place"]) / max(peak["scale"], least)
    rest = np.maximum(point.expected - point.events[index], 1e-9 * point.expected)
    whole, rest = np.log(np.array([point.expected, rest]) / (bins.sizes * point.factors))
    data = whole + (bins.values / point.expected - 1) / point.shrinking**2
    weights = np.sqrt(point.expected / bins.weights) * point.shrinking
    curves, feet = np.array([data, weights, rest, whole - rest]), []
    for sign in (1, -1):
        kept = np.flatnonzero(bins.used & (sign * d > -20) & (sign * d < 1))[::sign]
        feet.append(_foot(sign * d[kept], *curves[:, kept]) if len(kept) > 3 else 0.0)
    return min(feet)


def _foot(
    d: FloatArray, data: FloatArray, weights: FloatArray, rest: FloatArray, peak: FloatArray
) -> float:
    """The Z of a `peak` in log densities, on any curve that is nowhere more convex than `rest`.

    Such a curve is a line, the convex bends of `rest`, and any concave bends. `d` rises towards the
    peak.
    """
    from scipy.optimize import nnls  # It is slow to load, and most searches never come here.

    bends = np.maximum(d - d[1:-1, None], 0)
    convex = np.diff(np.diff(rest) / np.diff(d)).clip(0) @ bends
    columns = np.vstack([data - convex, peak, -bends]).T * weights[:, None]
    line = np.linalg.qr(np.column_stack([weights, weights * d]))[0]
    columns -= line @ (line.T @ columns)
    null, joint = (
        nnls(columns[:, first:], columns[:, 0], maxiter=30 * len(d))[1] for first in (2, 1)
    )
    return math.sqrt(max(null**2 - joint**2, 0))
