"""What a background is: the prior of a model, as penalties that are minus its logarithm.

A penalty counts the places that a component could have had, and how unusual its size is. The rest
of what a component costs, the room that its coefficients take, comes from Laplace's approximation.
The constants were set on the families of benchmarks/backgrounds.py, and checked on others.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from bumpscope.background.gp.components import (
    SHIFT,
    STRETCH,
    USUAL_DRIFT,
    Components,
    Kind,
    empties,
)
from bumpscope.compiled import subroutine
from bumpscope.kernels import RBF, Absent, Covariance
from bumpscope.kernels.base import Sum
from bumpscope.kernels.default import SMOOTH_LENGTH

if TYPE_CHECKING:
    from bumpscope.background.gp.bins import Counts

# Of a peak or a fall at the high end, of which a rise costs half; of a step or a kink; and for each
# unit of drift.
_COMPONENT, _INNER, _DRIFT = 3.0, 2.0, 6.0
# How far the power of an efficiency curve strays from 1, in its logarithm, and how far inside the
# range such a curve lies, as a share of the range.
_POWER_SPREAD, _USUAL_INSIDE = 0.7, 0.25
# Of a peak that lies on an edge, and the sigmas of room that tails need.
_ON_EDGE, _TAIL_ROOM = 12.0, 14.0
# The Z on a known background beyond which peaks grow rarer, and the spread of their log widths.
_USUAL_STRENGTH, _WIDTH_SPREAD = 10.0, 0.5
# Of each factor e by which an RBF is short.
_WIGGLE = 3.0
#: Of a feature that a control region does not share, which was chosen for being like the data.
UNSHARED = 1.5
#: The greatest scale of a feature and of a peak as shares of the range, and a peak's of its mass.
WIDEST_FEATURE, WIDEST_PEAK, WIDEST_OF_MASS = 0.2, 1 / 7, 0.18
#: A known resonance lies within so many sigmas of its declared mass, and this factor of its width.
KNOWN_REACH, KNOWN_WIDTHS = 4.0, 2.5


def kernel_penalty(covariance: Covariance, span: float) -> float:
    match covariance:
        case RBF(length=length):
            return _WIGGLE * max(math.log(SMOOTH_LENGTH * span / length), 0)
        case Absent(head_start=head_start):
            return -head_start
        case Sum(parts=parts):
            return sum(kernel_penalty(each, span) for each in parts)
    return 0.0


@subroutine
def feature_penalty(part: np.record, size: float, bins: Counts) -> float:
    """Of its curve at this `size`."""
    shared = bins.rarity + _DRIFT * max(part.drift - USUAL_DRIFT, 0.0)
    if empties(part.kind):
        inside = max(part.place - bins.first if part.facing > 0 else bins.last - part.place, 0.0)
        power = math.log(max(size, 1e-3)) / _POWER_SPREAD
        where = math.log1p(inside / part.scale) + (inside / bins.span / _USUAL_INSIDE) ** 2 / 2
        # Events that fill little of the range are likelier a peak than a rise and a fall.
        where += math.log(bins.span / (bins.last - bins.first)) ** 2
        return float(_COMPONENT / (2 if part.facing > 0 else 1) + where + power**2 / 2 + shared)
    share = part.scale / bins.span
    if part.kind == Kind.KINK:  # One that turns a steep rise into a steep fall would be a peak.
        size /= 10 * share + 300 * share**2
    return float(_INNER - math.log(2 * share) + 6 * math.log1p(size**2 / 6) + shared)


@subroutine
def log_places(scale: float, bins: Counts) -> float:
    """The logarithm of the number of separate places that a peak of this scale could have."""
    return math.log(min(bins.span / scale / 2, float(len(bins.entries))))


@subroutine
def peak_penalty(part: np.record, ideal: float, bins: Counts) -> float:
    """For a peak whose Z on a known background would be `ideal`."""
    if part.number >= 0:
        return 0.0
    # Without background on both sides of it, a peak is only a rise and a fall.
    below = -math.expm1(-part.place) / part.scale
    above = math.expm1(bins.borders[-1] - part.place) / part.scale
    outside = _ON_EDGE * (math.erfc(below / math.sqrt(8)) + math.erfc(above / math.sqrt(8)))
    # Tails that the range has no room to show could be anything.
    tails = (_TAIL_ROOM / max(min(below, above), 1.0)) ** 2 if part.kind == Kind.TAILED else 0.0
    strength = math.log1p(ideal / _USUAL_STRENGTH)
    return _COMPONENT + log_places(part.scale, bins) + outside + strength + tails


@subroutine
def company_penalty(peaks: Components, bins: Counts) -> float:
    """The peaks of one spectrum share a detector, so a far broader one is likelier background."""
    total, squares, is_found = 0.0, 0.0, False
    for index in range(len(peaks)):
        places = log_places(peaks[index].scale, bins)
        total, squares = total + places, squares + places**2
        is_found = is_found or peaks[index].number < 0
    return (squares - total**2 / len(peaks)) / (2 * _WIDTH_SPREAD**2) if is_found else 0.0


@subroutine
def overlap_penalty(feature: np.record, peaks: Components) -> float:
    """A peak and a feature of its own scale in one place are likelier one thing, or two peaks.

    A turn-on or an end point has a reason to be where it is, so only a sharp one counts.
    """
    penalty, widest = 0.0, 1.0 if empties(feature.kind) else 3.0
    for index in range(len(peaks)):
        d = (feature.place - peaks[index].place) / peaks[index].scale
        sharpness = max(1 - feature.scale / peaks[index].scale / widest, 0.0)
        penalty += 2 * _COMPONENT * sharpness * math.exp(-d * d / 4)
    return penalty


@subroutine
def peak_occam(z: float) -> float:
    """What Laplace's approximation charges for the yield, mass and width of a Gaussian."""
    return math.log((1 + z * z) * (1 + (z * SHIFT) ** 2 / 2) * (1 + (z * STRETCH) ** 2 / 2)) / 2


@subroutine
def bounds(part: np.record, bins: Counts) -> tuple[float, float, float, float]:
    """Its least and greatest place, and its least and greatest scale where it is."""
    index = 0
    while index < len(bins.entries) - 1 and bins.borders[index + 1] <= max(part.place, 0.0):
        index += 1
    width = max(bins.borders[index + 1] - bins.borders[index], 1e-9)
    if part.kind < Kind.PEAK:
        most, finest = WIDEST_FEATURE * bins.span, 0.02 if part.kind == Kind.THRESHOLD else 0.5
        return -most, bins.borders[-1] + most, min(finest * width, most), most
    low, high, reach = 0.0, bins.borders[-1], (KNOWN_REACH + 1) * part.home_scale
    if part.number >= 0:  # It may lie outside the range.
        low, high = part.home - reach, part.home + reach
    if part.home_scale:
        return low, high, part.home_scale / KNOWN_WIDTHS, part.home_scale * KNOWN_WIDTHS
    most = min(WIDEST_PEAK * bins.span, WIDEST_OF_MASS)
    return low, high, min(0.1 * width, most), most
