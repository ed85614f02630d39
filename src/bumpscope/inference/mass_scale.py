"""Where to start a fit whose mass scale is less certain than the signal is wide.

Such a likelihood has a minimum at each upward fluctuation within reach. A screen estimates it for
a grid of mass scales from the fit without the signal, so that only the best need a fit.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.inference.signal_model import REACH, SignalModel
from bumpscope.likelihood.poisson import Likelihood

if TYPE_CHECKING:
    from bumpscope.inference.profile import Profile

# The grid's step in widths of the signal, and its most steps to each side.
_STEP, _MOST_STEPS = 0.7, 40
# The screen ignores the bins with less than this share of the signal's fullest.
_FOOT = 3e-3
# The screen's error in -ln L: a second minimum within this of the best is fitted too.
_MARGIN = 0.3
_SCORING_STEPS = 3


def loose_scales(model: SignalModel) -> dict[int, float]:
    """The mass scales that can move a peak by over half its width: their columns, and how far."""
    ratios = (np.expm1(model.logs[0]) / model.widths[:, None, None]).max(axis=(0, 2))
    return {column: ratio for column, ratio in enumerate(ratios.tolist()) if ratio > 0.5}


@dataclass(frozen=True, eq=False)
class ScaleScreen:
    """At each of `alphas` a signal has `entries` for each event in `bins`: (signals, alphas, few).

    The background takes `absorbed` from the information on its yield, (signals, alphas).
    """

    column: int
    alphas: FloatArray
    bins: IntArray
    entries: FloatArray
    absorbed: FloatArray

    @classmethod
    def of(
        cls, model: SignalModel, likelihood: Likelihood, column: int, ratio: float
    ) -> ScaleScreen:
        steps = min(math.ceil(REACH * ratio / _STEP), _MOST_STEPS)
        alphas, background = np.linspace(-REACH, REACH, 2 * steps + 1), likelihood.background
        every = np.arange(len(model.masses))
        unit = np.eye(1 + len(model.names))[0 * every + column]
        entries = np.stack([model.moved(every, alpha * unit)[0] for alpha in alphas], axis=1)
        entries *= likelihood.inverse_weights
        slopes = (likelihood.basis.slope(background) / background)[:, None]
        overlaps = entries @ (slopes * likelihood.basis.functions)
        sizes = np.abs(entries)
        few = max((sizes > _FOOT * sizes.max(axis=2, keepdims=True)).sum(axis=2).max(), 1)
        bins = np.argpartition(sizes, -few, axis=2)[..., -few:].copy()
        absorbed = np.vecdot(overlaps @ likelihood.covariance, overlaps)
        return cls(column, alphas, bins, np.take_along_axis(entries, bins, 2), absorbed)

    def minima(
        self, profile: Profile, chosen: IntArray, events: FloatArray | None
    ) -> tuple[FloatArray, FloatArray]:
        """α and the yield at the best minimum and at its rival: each (2, rows), NaN if none.

        The rows are those `chosen` of the `profile`. Without `events` the yield is free, and only
        an excess counts, because limits are measured from the best signal.
        """
        which, inverse = profile.which[chosen], profile.inverse_weights
        seen, expected = profile.values[chosen] * inverse, profile.null.expected[chosen] * inverse
        rows, shapes, absorbed = np.arange(len(which)), self.entries[which], self.absorbed[which]
        places = self.bins[which] + seen.shape[1] * rows[:, None, None]
        seen, expected = seen.take(places), expected.take(places) + 1e-100
        yields = np.zeros(absorbed.shape) + (0 if events is None else events[:, None])
        for _ in range(_SCORING_STEPS if events is None else 0):
            scaled = shapes / (expected + yields[..., None] * shapes.clip(0))
            ideal = np.vecdot(scaled, shapes)
            information = np.maximum(ideal - absorbed, 0.05 * ideal) + 1e-300
            yields = (np.vecdot(scaled, seen - expected) / information).clip(0)
        means = np.maximum(expected + yields[..., None] * shapes, expected / 10)
        nll = yields * shapes.sum(axis=2) - np.vecdot(seen, np.log(means / expected))
        # The signal draws on the background in proportion to the events that it claims.
        sizes = np.abs(shapes)
        claimed = yields * np.vecdot(sizes, seen / means) / (sizes.sum(axis=2) + 1e-300)
        nll += (self.alphas**2 - absorbed * claimed**2) / 2
        padded = np.pad(nll, ((0, 0), (1, 1)), mode="edge")
        below, above = padded[:, :-2] - nll, padded[:, 2:] - nll
        offsets = (below - above) / (2 * (below + above).clip(1e-100))
        nll = np.where((below >= 0) & (above >= 0), nll - offsets * (below - above) / 4, np.inf)
        best = np.argsort(nll, axis=1)[:, :2].T
        is_wanted = nll[rows, best] < nll[rows, best[0]] + _MARGIN
        if events is None:
            is_wanted &= (nll[rows, best] < _MARGIN) & (yields[rows, best] > 0)
        alphas = self.alphas[best] + offsets[rows, best] * (self.alphas[1] - self.alphas[0])
        return np.where(is_wanted, alphas, np.nan), yields[rows, best]
