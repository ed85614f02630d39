"""Local features of a background: turn-ons, thresholds, kinks, steps and their mirror images.

A feature adds `amplitude` × curve(d) to the log density, with d = (t - `place`) / `scale`. Its
place, scale and amplitude are fitted, and the amplitude may drift slowly with asinh(d).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from bumpscope.arrays import FloatArray
from bumpscope.background.gp.bins import Bins

#: A curve and its slope.
Curve = Callable[[FloatArray], tuple[FloatArray, FloatArray]]

# The priors of the place, in scales, and of the logarithm of the scale.
_SHIFT, _STRETCH = 0.7, 0.35
# The drift is an RBF of this length in asinh(d), by its first Taylor terms.
_DRIFT_LENGTH, _DRIFT_TERMS = 2.5, 6
_TAYLOR = 1 / np.sqrt(np.arange(1.0, _DRIFT_TERMS + 1).cumprod())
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
    d = np.minimum(np.maximum(d, -30), 30)
    below = ndtr(d)
    return np.log(below), np.exp(d * d * -0.5) / (math.sqrt(2 * math.pi) * below)


def _logistic(d: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The logarithm of a logistic curve that is as steep as the error function."""
    odds = np.exp(-1.7 * np.minimum(np.abs(d), 100))
    return 1.7 * np.minimum(d, 0) - np.log1p(odds), 1.7 * np.where(d < 0, 1, odds) / (1 + odds)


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
        """(columns, positions), each with a unit Gaussian prior on its coefficient."""
        d = self.kind.facing * (positions - self.place) / self.scale
        return with_drifts(changes(self.kind, d), self.drift, abs(self.amplitude))

    def moved(self, coefficients: FloatArray, variances: FloatArray, bins: Bins) -> Feature:
        """Centred on its fitted `coefficients`, whose posterior `variances` are given."""
        size, shift, stretch = coefficients[:3].tolist()
        size = math.copysign(min(max(abs(size), 0.3), 3), size)
        measured = max(_DRIFT_TERMS - sum(variances[3:].tolist()), 0)
        growth = math.sqrt((coefficients[3:] @ coefficients[3:] + 0.3) / (measured + 0.3))
        drift = min(max(self.drift * growth / abs(size), self.kind.least_drift), _MOST_DRIFT)
        amplitude = abs(self.amplitude) * size
        if self.kind == JUMP:
            return Feature(self.kind, self.place, self.scale, amplitude, drift)
        place = self.place + self.kind.facing * self.scale * _limited(_SHIFT * shift / size, 1)
        scale = self.scale * math.exp(_limited(_STRETCH * stretch / size, 0.5))
        place = min(max(place, -WIDEST * bins.span), (1 + WIDEST) * bins.span)
        scale = min(max(scale, self.kind.finest * bins.width_at(place)), WIDEST * bins.span)
        return Feature(self.kind, place, scale, amplitude, drift)


def changes(kind: Kind, d: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """The curve, its slopes in the place and in ln scale, and the d that its drift follows."""
    if kind == JUMP:
        # The cut may lie inside a bin, and the slope may change a little with it.
        return np.where(d > 0, 1.0, 0), np.where(np.abs(d - 0.5) < 0.5, -1.0, 0), 0 * d, d / 30
    curve, slope = kind.curve(d)
    return curve, slope, slope * d, d


def with_drifts(
    parts: Iterable[FloatArray],
    drift: float,
    size: FloatArray | float,
) -> FloatArray:
    """(columns, *d.shape): the `changes` for an amplitude of `size`, and then the drifts."""
    curve, slope, stretch, d = parts
    found = np.empty((3 + _DRIFT_TERMS, *d.shape))
    np.multiply(curve, size, out=found[0])
    np.multiply(slope, -_SHIFT * size, out=found[1])
    np.multiply(stretch, -_STRETCH * size, out=found[2])
    u = np.arcsinh(d) / _DRIFT_LENGTH
    drifting = found[0] * np.exp(u * u * -0.5) * drift
    for row in found[3:]:
        drifting = np.multiply(drifting, u, out=row)
    found[3:] *= _TAYLOR.reshape(-1, *[1] * d.ndim)
    return found


def _limited(value: float, most: float) -> float:
    return min(max(value, -most), most)
