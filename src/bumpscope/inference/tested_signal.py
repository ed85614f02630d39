"""The tested signal, in the form that the likelihood takes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from bumpscope.arrays import FloatArray, IntArray

if TYPE_CHECKING:
    from bumpscope.inference.profile import Profile

_FILLED = 10


class TestedSignal:
    """For these `rows` of a profile. The parameters numbered in `held` stay put."""

    def __init__(
        self, profile: Profile, rows: IntArray, held: list[int], background: FloatArray
    ) -> None:
        self._model, self._which = profile.model, profile.which[rows]
        self._held, self._used = held, profile.inverse_weights > 0
        self.precision = np.append(0.0, np.ones(len(self._model.nuisances)))
        self.precision[held] = 0
        # In its tails a negative signal takes at most half of `background`. Otherwise one nearly
        # empty bin far from the peak would keep the yield from going below 0. Well-filled bins need
        # no such floor, and with one the profile would gain a false, narrow minimum.
        is_free = profile.is_core[self._which] | (background * profile.inverse_weights > _FILLED)
        self._floor = np.where(is_free, -np.inf, -background / 2)

    def __call__(self, rows: IntArray, parameters: FloatArray) -> tuple[FloatArray, FloatArray]:
        events, slopes = self._model(self._which[rows], parameters)
        if events.min() < 0:
            floor = self._floor[rows]
            slopes *= (events > floor)[:, None]
            events = np.maximum(events, floor)
        slopes[:, self._held] = 0
        return events * self._used, slopes
