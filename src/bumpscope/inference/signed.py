"""What a search for given signed signals would try, so that both choose one background."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.inference.curves import curves
from bumpscope.inference.signal_model import SignalModel
from bumpscope.likelihood.channels import Channels
from bumpscope.likelihood.hypotheses import Hypotheses
from bumpscope.signals.family import Family, Sliding
from bumpscope.signals.signal import Shapes


def signed_scan(
    model: SignalModel, signals: Sequence[Shapes], channels: Channels
) -> Hypotheses | None:
    """For `prepare_for`. It is None if no signal has a dip."""
    masses, widths = model.masses, model.widths
    signed = np.any([stack.is_signed for stack in model.stacks], axis=0) & (masses > 0)
    if not len(chosen := np.flatnonzero(signed)):
        return None
    each = (chosen[rows] for rows in curves(masses[chosen], widths[chosen]))
    families = [_Nearest(masses[rows], [signals[row] for row in rows]) for rows in each]
    return Hypotheses.grid(channels, families)


@dataclass(frozen=True, eq=False)
class _Nearest(Family):
    """Of the `signals` at these `masses`, the nearest one, moved to the mass."""

    masses: FloatArray
    signals: Sequence[Shapes]

    def at(self, mass: float) -> Shapes:
        nearest = int(np.abs(self.masses - mass).argmin())
        return Sliding(self.signals[nearest], self.masses.item(nearest)).at(mass)
