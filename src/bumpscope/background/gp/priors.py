"""What each part of a model must earn: its price, which is minus the logarithm of its prior.

A price counts the places that a component could have had, and how unusual its size is. The rest of
what a component costs, the room that its coefficients take, comes from Laplace's approximation.
The constants were set on the families of benchmarks/backgrounds.py, and checked on others.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from bumpscope.arrays import FloatArray
from bumpscope.background.gp.bins import Bins
from bumpscope.background.gp.features import FIRST_DRIFT, KINKS, Feature, Kind
from bumpscope.background.gp.known import KnownLine
from bumpscope.background.gp.lines import HEIGHT, SHIFT, STRETCH, Line
from bumpscope.kernels import RBF, Absent, Covariance

Numbers = FloatArray | float

# Of a feature inside the range, at the low edge and at the high edge, and for each unit of drift.
_FEATURE, _RISE, _FALL, _DRIFT = 3.0, 1.5, 3.0, 6.0
# How far the power of an efficiency curve strays from 1, in its logarithm, and how far inside the
# range such a curve lies, as a share of the range.
_POWER_SPREAD, _USUAL_INSIDE = 0.7, 0.25
# Of a peak, of lying on an edge, and of tails with one sigma of room.
_PEAK, _ON_EDGE, _TAIL_ROOM = 3.0, 12.0, 20.0
#: The first peak is this much cheaper, so that a background gains nothing by hiding a weak signal.
ROOM = 4.0
# Of a known peak's other line shape, and of each factor e on the freedom of its shape.
_OTHER_FORM, _FREEDOM = 3.0, 3.0
# The Z on a known background beyond which peaks grow rarer, and the spread of their log widths.
_USUAL_STRENGTH, _WIDTH_SPREAD = 10.0, 0.5
# Of each factor e by which an RBF is shorter than this share of the range.
_WIGGLE, _USUAL_LENGTH = 2.0, 0.3
# What a peak of about 3.5σ pays at a given place. Without a rival, its ceiling is then its Z.
_ALLOWANCE = 6.0


def kernel_price(kernel: Covariance, bins: Bins) -> float:
    if isinstance(kernel, RBF):
        return _WIGGLE * max(math.log(_USUAL_LENGTH * bins.span / kernel.length), 0)
    return -kernel.head_start if isinstance(kernel, Absent) else 0.0


def curve_price(
    kind: Kind, place: Numbers, scale: Numbers, amplitude: Numbers, bins: Bins
) -> FloatArray:
    """Of a feature's plain curve."""
    if kind.empties:
        inside = np.maximum(kind.facing * (place - bins.filled[kind.facing < 0]), 0)
        power = np.log(np.maximum(amplitude, 1e-3)) / _POWER_SPREAD
        where = np.log1p(inside / scale) + (inside / bins.span / _USUAL_INSIDE) ** 2 / 2
        return (_RISE if kind.facing > 0 else _FALL) + where + power**2 / 2
    share = scale / bins.span
    # A sharp kink that turns a steep rise into a steep fall would be a peak.
    size = amplitude / (10 * share + 300 * share**2) if kind in KINKS else amplitude
    return _FEATURE - np.log(2 * share) + 6 * np.log1p(size**2 / 6)


def feature_price(feature: Feature, coefficients: FloatArray, bins: Bins) -> float:
    """At these fitted `coefficients`."""
    size, changes = float(coefficients[0]), coefficients[1:]
    amplitude = abs(feature.amplitude) * size
    price = curve_price(feature.kind, feature.place, feature.scale, amplitude, bins)
    price += _DRIFT * max(feature.drift - FIRST_DRIFT, 0)
    # The changes are relative to the curve. Without it, its slope alone would be a peak.
    return float(price + changes @ changes / 2 * max(1 / (size**2 + 1e-4) - 1, 0))


def log_places(mass: Numbers, sigma: Numbers, bins: Bins) -> FloatArray:
    """The logarithm of the number of separate places that a peak of this width could have."""
    scale = np.maximum(sigma / (mass + bins.quadrature.limits[2]), bins.span / len(bins) / 2)
    return np.log(bins.span / scale / 2)


def place_price(mass: Numbers, sigma: Numbers, bins: Bins) -> FloatArray:
    """The part of a peak's price that does not depend on its size."""
    low, high, _ = bins.quadrature.limits
    # Without background on both sides of it, a peak is only a rise and a fall.
    outside = ndtr((low - mass) / sigma / 2) + ndtr((mass - high) / sigma / 2)
    return _PEAK + log_places(mass, sigma, bins) + 2 * _ON_EDGE * outside


def strength_price(ideal: Numbers) -> FloatArray:
    """The rest, for a peak whose Z on a known background would be `ideal`."""
    return np.log1p(np.divide(ideal, _USUAL_STRENGTH))


def line_price(line: Line, events: FloatArray, expected: FloatArray, bins: Bins) -> float:
    """It puts `events` into bins that hold `expected` in all."""
    ideal = math.sqrt(events**2 / expected @ (bins.used / bins.weights))
    price = place_price(line.mass, line.sigma, bins) + strength_price(ideal)
    if not line.tails:
        return float(price)
    # Tails that the range has no room to show could be any background.
    low, high, _ = bins.quadrature.limits
    room = min(line.mass - low, high - line.mass) / line.sigma
    return float(price) + _TAIL_ROOM / max(room, 1)


def known_price(line: KnownLine) -> float:
    return _OTHER_FORM * (line.form is not line.declaration) + _FREEDOM * math.log(line.freedom)


def company_price(lines: Sequence[Line], bins: Bins) -> float:
    """The peaks of one spectrum share a detector, so a far broader one is likelier background."""
    if not lines:
        return 0.0
    logs = np.array([log_places(line.mass, line.sigma, bins) for line in lines])
    return float(np.sum((logs - logs.mean()) ** 2) / (2 * _WIDTH_SPREAD**2)) - ROOM


def gaussian_occam(z: FloatArray) -> FloatArray:
    """What Laplace's approximation charges for the yield, mass and width of a Gaussian."""
    height, mass, width = (
        np.log1p(z * z * variance) for variance in (HEIGHT**2, SHIFT**2 / 2, STRETCH**2 / 2)
    )
    return (height + mass + width) / 2


def ceiling(gain: Numbers) -> FloatArray:
    """The significance that a peak may claim, from its `gain` in log evidence at a given place."""
    return np.sqrt(2 * np.maximum(gain + _ALLOWANCE, 0))
