"""Local features of a background: turn-ons, thresholds, kinks, steps and their mirror images.

A feature adds `amplitude` × curve(d) to the log density, with d = (t - `place`) / `scale`. Its
place, scale and amplitude are fitted, and the amplitude may drift slowly with asinh(d).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import erfcx, expit, log_expit, log_ndtr, ndtr

from bumpscope.arrays import FloatArray
from bumpscope.background.gp.bins import Bins

#: A curve and its slope.
Curve = Callable[[FloatArray], tuple[FloatArray, FloatArray]]

# The priors of the place, in scales, and of the logarithm of the scale.
_SHIFT, _STRETCH = 0.7, 0.35
# The drift is an RBF of this length in asinh(d), by its first Taylor terms.
_DRIFT_LENGTH, _DRIFT_TERMS = 2.5, 6
LEAST_DRIFT, FIRST_DRIFT, _MOST_DRIFT = 0.1, 0.2, 0.4
#: The greatest scale, as a share of the range.
WIDEST = 0.2


def _normal(d: FloatArray) -> FloatArray:
    return np.exp(-0.5 * np.minimum(d * d, 200)) / math.sqrt(2 * math.pi)


def _step(d: FloatArray) -> tuple[FloatArray, FloatArray]:
    return ndtr(d), _normal(d)


def _kink(d: FloatArray) -> tuple[FloatArray, FloatArray]:
    below = ndtr(d)
    return d * below + _normal(d), below


def _turn_on(d: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The logarithm of an error function."""
    d = np.clip(d, -30, 30)
    return log_ndtr(d), math.sqrt(2 / math.pi) / erfcx(-d / math.sqrt(2))


def _logistic(d: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The logarithm of a logistic curve that is as steep as the error function."""
    return log_expit(1.7 * d), 1.7 * expit(-1.7 * d)


def _threshold(d: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The logarithm of a linear rise from 0, smeared by a Gaussian."""
    d = np.maximum(d, -30)
    logarithm, slope = _turn_on(d)
    return logarithm + np.log(d + slope), 1 / (d + slope)


@dataclass(frozen=True)
class Kind:
    """A curve that faces up the range, or down it if `facing` is -1.

    One that `empties` the range behind it has a positive amplitude near 1, and belongs near an
    edge. `finest` is the least scale, in bins.
    """

    name: str
    curve: Curve
    facing: int = 1
    empties: bool = False
    finest: float = 0.5
    least_drift: float = LEAST_DRIFT


JUMP = Kind("step", _step, finest=0.0)
STEPS = Kind("step", _step), Kind("step", _step, -1)
KINKS = Kind("kink", _kink), Kind("kink", _kink, -1)
RISES = (
    Kind("turn-on", _turn_on, 1, True),
    Kind("turn-on", _logistic, 1, True),
    Kind("threshold", _threshold, 1, True, 0.02),
)
FALLS = Kind("cut-off", _turn_on, -1, True), Kind("end point", _threshold, -1, True, 0.02)
KINDS = (*STEPS, JUMP, *KINKS, *RISES, *FALLS)
#: For an analyst who vouches for one plain turn-on, whose form the data may then pin down.
PLAIN_RISES = tuple(replace(kind, least_drift=0.01) for kind in RISES)


@dataclass(frozen=True)
class Feature:
    """`drift` is the amplitude's relative change. A `JUMP` lies at the edge or bin at `place`."""

    kind: Kind
    place: float
    scale: float
    amplitude: float
    drift: float = FIRST_DRIFT

    def columns(self, positions: FloatArray) -> FloatArray:
        """(*positions.shape, columns), each with a unit Gaussian prior on its coefficient."""
        d = self.kind.facing * (positions - self.place) / self.scale
        return abs(self.amplitude) * columns(self.kind, d, self.drift)

    def moved(self, coefficients: FloatArray, variances: FloatArray, bins: Bins) -> Feature:
        """Centred on its fitted `coefficients`, whose posterior `variances` are given."""
        size, shift, stretch = coefficients[:3].tolist()
        size = math.copysign(min(max(abs(size), 0.3), 3), size)
        measured = np.clip(1 - variances[3:], 0, 1).sum()
        growth = math.sqrt((coefficients[3:] @ coefficients[3:] + 0.3) / (measured + 0.3))
        drift = min(max(self.drift * growth / abs(size), self.kind.least_drift), _MOST_DRIFT)
        changed = replace(self, amplitude=abs(self.amplitude) * size, drift=drift)
        if self.kind == JUMP:
            return changed
        place = self.place + self.kind.facing * self.scale * _limited(_SHIFT * shift / size, 1)
        scale = self.scale * math.exp(_limited(_STRETCH * stretch / size, 0.5))
        place = min(max(place, -WIDEST * bins.span), (1 + WIDEST) * bins.span)
        scale = min(max(scale, self.kind.finest * bins.width_at(place)), WIDEST * bins.span)
        return replace(changed, place=place, scale=scale)


def columns(kind: Kind, d: FloatArray, drift: float) -> FloatArray:
    """For an amplitude of 1: the curve, its changes with place and scale, and its drifts."""
    found = np.empty((3 + _DRIFT_TERMS, *d.shape))
    if kind == JUMP:
        # The cut may lie inside a bin, and the slope may change a little with it.
        found[0], found[1], found[2] = d > 0, _SHIFT * (np.abs(d - 0.5) < 0.5), 0
        d = d / 30
    else:
        found[0], slope = kind.curve(d)
        found[1], found[2] = -_SHIFT * slope, -_STRETCH * slope * d
    u = np.arcsinh(d) / _DRIFT_LENGTH
    drifting = drift * found[0] * np.exp(-u * u / 2)
    for power in range(1, _DRIFT_TERMS + 1):
        drifting = np.multiply(drifting, u / math.sqrt(power), out=found[2 + power])
    return found.transpose(*range(1, found.ndim), 0)


def _limited(value: float, most: float) -> float:
    return min(max(value, -most), most)
