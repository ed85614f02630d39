"""The luminosity and the efficiency, which turn events into a cross-section."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from bumpscope.arrays import FloatArray
from bumpscope.data.channels import Spectra, in_order
from bumpscope.errors import InputError
from bumpscope.hypotheses.signal_input import Shares
from bumpscope.inputs import ByChannel

Efficiency = ArrayLike | Callable[[float], float] | None


def total_luminosity(
    spectra: Spectra, given: ByChannel[float] | None, shares: Shares
) -> tuple[float | None, Shares]:
    """And the channels' shares, which by default follow their luminosities."""
    if given is None:
        return None, shares
    each = np.ravel(np.asarray(in_order(spectra, given, "luminosity value"), float))
    if len(each) not in (1, len(spectra)) or not np.all((each > 0) & (each < np.inf)):
        raise InputError(
            f"luminosity must be a number of fb⁻¹ above 0, or one for each channel; got {given}"
        )
    follow = shares is None and len(each) > 1
    return float(np.unique(each).sum()), each.tolist() if follow else shares


def exposures(
    luminosity: float | None, efficiency: Efficiency, masses: FloatArray
) -> FloatArray | None:
    """Events for each fb of cross-section."""
    if not luminosity:
        if efficiency is not None:
            raise InputError("an efficiency gives a cross-section only together with a luminosity")
        return None
    if callable(efficiency):
        efficiency = [efficiency(mass) for mass in masses.tolist()]
    each = np.ravel(np.asarray(1 if efficiency is None else efficiency, float))
    if len(each) not in (1, len(masses)):
        raise InputError(f"{len(masses)} signals need one efficiency, or one each; got {len(each)}")
    if len(bad := each[~((each > 0) & (each <= 1))]):
        raise InputError(f"an efficiency must be above 0 and at most 1; got {bad[0]:g}")
    return luminosity * np.broadcast_to(each, masses.shape)
