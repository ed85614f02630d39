"""Profile-likelihood intervals of any parameters, over one background model or several."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.roots import crossing


def sigmas(rise: FloatArray) -> FloatArray:
    """The square root of twice a rise in -ln L, which is finite even if a bin went negative."""
    return np.sqrt(np.clip(2 * rise, 0, 1e100))


def interval_ends(
    rise: Callable[[FloatArray, IntArray], FloatArray],
    best: FloatArray,
    errors: FloatArray,
    bounds: FloatArray,
    heights: FloatArray,
) -> FloatArray:
    """Where -2 ln L has risen by `heights` squared, or else the `bounds`: (2, parameters).

    `rise(steps, sides)` is that of -ln L with parameters held these steps from their `best` values.
    The lower sides are numbered first, and then the upper ones. The `errors` may be rough.
    """
    signs, room = np.repeat([-1, 1], len(best)), np.abs(bounds - best).ravel()
    errors, heights = np.resize(errors, len(room)), np.resize(heights, len(room))

    def beyond(distances: FloatArray, left: IntArray) -> FloatArray:
        steps = np.minimum(distances, room[sides := open_[left]])
        excess = sigmas(rise(signs[sides] * steps, sides)) - heights[sides]
        return np.where((distances >= room[sides]) & (excess < 0), 0, excess)

    open_, distances = np.flatnonzero(room > 1e-6 * errors), room.copy()
    distances[open_] = crossing(beyond, np.minimum(heights * errors, room)[open_], errors[open_])
    is_inside = (distances < room).reshape(2, -1)
    return np.where(is_inside, best + (signs * distances).reshape(2, -1), bounds)


def envelope_ends(
    ends_of: Callable[[int, FloatArray], FloatArray], nlls: FloatArray, z: float = 1.0
) -> FloatArray:
    """The interval of `z` sigmas over models whose penalised -ln L are `nlls` (models, ...).

    `ends_of(number, heights)` are those of one model. Their union may have gaps, which this spans.
    """
    parts = []
    for number, room in enumerate(z**2 - 2 * (nlls.clip(max=1e100) - nlls.min(0).clip(max=1e100))):
        if np.any(is_near := room > 0):
            ends = ends_of(number, np.sqrt(np.where(is_near, room, 1)))
            parts += list(np.where(is_near, ends, np.nan))
    return np.array([np.fmin.reduce(parts), np.fmax.reduce(parts)])
