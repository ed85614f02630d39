"""Finding where a function crosses zero, for many functions at once and with no range given."""

from collections.abc import Callable

import numpy as np

from bumpscope.arrays import FloatArray, IntArray

_MAX_STEPS = 80
# In standard deviations. One more step follows, which leaves a far smaller error. It is surer once
# it is a secant step, which may therefore start further away.
_CLOSE, _NEAR = 3e-3, 1e-2
_NARROW = 1e-4


def crossing(
    function: Callable[[FloatArray, IntArray], FloatArray], start: FloatArray, unit: FloatArray
) -> FloatArray:
    """The x > 0 at which `function(x, rows)` turns from negative to positive, or infinity.

    The function is in standard deviations, and rises by roughly 1 for each `unit` of x. Secant
    steps are kept inside the bracket found so far, which starts as (0, ∞).
    """
    found, rows = np.full(len(start), np.inf), np.arange(len(start))
    x, low, high = start, np.zeros(len(start)), found.copy()
    last_x = last = np.full(len(start), np.nan)
    for taken in range(_MAX_STEPS if len(start) else 0):
        value = function(x, rows)
        below = value < 0
        low, high = np.where(below, x, low), np.where(below, high, x)
        with np.errstate(all="ignore"):
            secant = (x - last_x) / (value - last)
            is_rising = (secant > 0) & (secant < np.inf)
            # Between close points, a function's small jumps can make the secant far too flat.
            is_steady = (is_rising & (secant < 2 * unit)) | (not taken)
            unit = np.where(is_rising, secant, unit * (2 if taken else 1))
            step = np.minimum(x - value * unit, 5 * x)
        # Secant steps creep along a function with jumps, so a long search also bisects.
        inside = (step >= low) & (step <= high) & (step > x / 10)
        inside &= taken < 6 or taken % 2 == 1
        step = np.where(inside, step, np.where(high < np.inf, (low + high) / 2, 3 * x))
        is_sure = inside & is_steady
        is_close = np.abs(value) < np.where(is_sure & (taken > 0), _NEAR, _CLOSE)
        done = is_close | (high - low < _NARROW * np.maximum(start[rows] / 10, low))
        found[rows[done]] = np.where(is_close & ~is_sure, x, step)[done]
        if done.all():
            break
        parts = rows, x, value, step, low, high, unit
        rows, last_x, last, x, low, high, unit = (part[~done] for part in parts)
    return found
