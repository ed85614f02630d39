"""The tested signal and the other peaks, in the form that the likelihood takes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from bumpscope.arrays import FloatArray, IntArray

if TYPE_CHECKING:
    from bumpscope.inference.profile import Profile

_FILLED = 10


class AllPeaks:
    """For these `rows` of a profile. The parameters numbered in `held` stay put."""

    def __init__(
        self, profile: Profile, rows: IntArray, held: list[int], background: FloatArray
    ) -> None:
        self._model, self._others, self._which = profile.model, profile.others, profile.which[rows]
        self._held, self._used = held, profile.inverse_weights > 0
        self._size = 1 + len(self._model.nuisances)
        self.precision = np.zeros(self._size + len(self._others.peaks))
        self.precision[1 : self._size] = 1
        self.precision[held] = 0
        # In its tails a negative signal takes at most half of `background`. Otherwise one nearly
        # empty bin far from the peak would keep the yield from going below 0. Well-filled bins need
        # no such floor, and with one the profile would gain a false, narrow minimum.
        is_free = profile.is_core[self._which] | (background * profile.inverse_weights > _FILLED)
        self._floor = np.where(is_free, -np.inf, -background / 2)

    def __call__(self, rows: IntArray, parameters: FloatArray) -> tuple[FloatArray, FloatArray]:
        which = self._which[rows]
        events, slopes = self._model(which, parameters[:, : self._size])
        if events.min() < 0:
            floor = self._floor[rows]
            slopes *= (events > floor)[:, None]
            events = np.maximum(events, floor)
        if self._others.peaks:
            peaks = self._others.kept[which, :, None] * self._others.shapes
            events += np.einsum("pk,pkb->pb", parameters[:, self._size :], peaks)
            slopes = np.hstack([slopes, peaks])
        slopes[:, self._held] = 0
        return events * self._used, slopes
