"""The tested signal, in the form that the likelihood takes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.inference.signal_model import SignalModel


@dataclass(frozen=True, eq=False)
class TestedSignal:
    """Problem p has the signal `which[p]` of `model`, which adds no less than `floor[p]`.

    The parameters numbered in `held` stay put, and only the bins marked `used` get events.
    """

    model: SignalModel
    which: IntArray
    held: list[int]
    precision: FloatArray
    floor: FloatArray
    used: BoolArray

    def __call__(self, rows: IntArray, parameters: FloatArray) -> tuple[FloatArray, ...]:
        events, *derivatives = self.model(self.which[rows], parameters)
        if events.min() < 0:
            is_above = events > (floor := self.floor[rows])
            events = np.maximum(events, floor)
            for each in derivatives:
                each *= is_above[:, None]
        for each in derivatives:
            each[:, self.held] = 0
        return events * self.used, *derivatives
