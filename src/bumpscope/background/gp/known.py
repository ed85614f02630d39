"""A resonance that the analyst declares: a peak that is always in the model, at no price.

Its distribution function is that of a `Line`, with the declared shape's normal score in place of
the distance d. So it starts as the declared shape, and can grow the tails of any other peak.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri

from bumpscope.arrays import FloatArray
from bumpscope.background.gp import lines
from bumpscope.background.gp.bins import Bins
from bumpscope.background.gp.lines import Line
from bumpscope.errors import InputError
from bumpscope.signals import Signal, Template
from bumpscope.spectrum import Spectrum

# The prior of the mass about the declared one, in sigmas, and how far off it may be at most.
_SHIFT, REACH = 1.5, 4.0
# The usual κ on top of a declared shape, which leaves that shape nearly as it is.
_SLIGHT_TAILS = (0.01, 0.01)
# A shape is tabulated at these distances, as far out as it keeps this share of its events.
_DISTANCES, _FARTHEST_SHARE = np.sinh(np.linspace(-9, 9, 721)), 1e-9
# The least yield, in its own errors. A logarithm could not rise again from 0.
_FEWEST = 0.5


@dataclass(frozen=True, eq=False)
class Declaration:
    """The `number`th known resonance. `scores` is Φ⁻¹ of its distribution function, against d."""

    number: int
    mass: float
    sigma: float
    scores: Any

    @staticmethod
    def of(number: int, shape: Signal, edges: FloatArray) -> Declaration:
        from scipy.interpolate import PchipInterpolator

        mass, width = shape.locate(edges)
        if (seen := shape.in_bins(edges)).min() < 0:
            raise InputError(f"a known resonance has no dip; got {shape!r}")
        if isinstance(shape, Template) and shape.edges is None:
            shape = Template(Spectrum(edges, seen))
        sigma = width * abs(mass) or float(np.diff(edges).min())
        shares = shape.in_bins(mass + sigma * _DISTANCES)
        shares = shares / shares.sum()
        below, above = shares.cumsum()[:-1], shares[::-1].cumsum()[-2::-1]
        kept = np.minimum(below, above) > _FARTHEST_SHARE
        d = _DISTANCES[1:-1][kept]
        scores = np.where(below < 0.5, ndtri(below.clip(max=1)), -ndtri(above.clip(max=1)))[kept]
        # Beyond the table it falls as a Gaussian does.
        far = np.array([1.0, 1e9])
        d, scores = (np.concatenate([x[0] - far[::-1], x, x[-1] + far]) for x in (d, scores))
        return Declaration(number, mass, sigma, PchipInterpolator(d, scores))

    def is_within(self, low: float, high: float) -> bool:
        """From further out only a tail is seen, which is background like any other."""
        return low - 3 * self.sigma < self.mass < high + 3 * self.sigma


@dataclass(frozen=True, kw_only=True)
class KnownLine(Line):
    """Without `is_as_declared` it has the shape of a peak that the data showed."""

    declaration: Declaration
    fewest: float
    is_as_declared: bool = True

    shift_prior = _SHIFT

    @property
    def usual_tails(self) -> tuple[float, float]:
        return _SLIGHT_TAILS if self.is_as_declared else super().usual_tails

    @cached_property
    def start(self) -> FloatArray:
        start = super().start.copy()
        start[1] = (self.mass - self.declaration.mass) / self.sigma / _SHIFT
        start[2] = math.log(self.sigma / self.declaration.sigma) / lines.STRETCH
        return start

    def scores(self, d: FloatArray) -> tuple[FloatArray, FloatArray]:
        curve = self.declaration.scores
        return (curve(d), curve(d, 1)) if self.is_as_declared else super().scores(d)

    def moved(self, coefficients: FloatArray, bins: Bins) -> KnownLine:
        line, declared = super().moved(coefficients, bins), self.declaration
        reach = (REACH + 1) * max(declared.sigma, line.sigma)
        mass = min(max(line.mass, declared.mass - reach), declared.mass + reach)
        return replace(line, mass=mass, events=max(line.events, self.fewest))

    def limits(self, bins: Bins, mass: float) -> tuple[float, float, float]:
        """It may lie outside the range, and be as narrow or as wide as it was declared."""
        return mass, self.declaration.sigma / 5, self.declaration.sigma * 5

    def in_other_form(self) -> KnownLine:
        other = replace(self, is_as_declared=not self.is_as_declared)
        return replace(other, tails=other.usual_tails, ripples=lines.NO_RIPPLES)

    def distance(self, line: Line) -> float:
        """Of a peak that the data show, in sigmas. One of quite another width is infinitely far."""
        declared = self.declaration
        is_alike = 1 / 4 < line.sigma / declared.sigma < 4
        apart = abs(line.mass - declared.mass) / max(line.sigma, declared.sigma)
        return apart if is_alike else math.inf

    def in_place_of(self, line: Line) -> KnownLine:
        return replace(self, mass=line.mass, sigma=line.sigma, events=max(line.events, self.fewest))


def first_guesses(
    declarations: Sequence[Declaration], bins: Bins, prominent: Sequence[Line]
) -> tuple[tuple[KnownLine, ...], tuple[Line, ...]]:
    """The known peaks, and those of the `prominent` ones that are none of them."""
    known = [_from_counts(each, declarations, bins) for each in declarations]
    pairs = [(ours, line) for ours in known for line in prominent]
    taken: dict[KnownLine, Line] = {}
    for ours, line in sorted(pairs, key=lambda pair: pair[0].distance(pair[1])):
        if ours.distance(line) < REACH and ours not in taken and line not in taken.values():
            taken[ours] = line
    return (
        tuple(ours.in_place_of(taken[ours]) if ours in taken else ours for ours in known),
        tuple(line for line in prominent if line not in taken.values()),
    )


def _from_counts(own: Declaration, every: Sequence[Declaration], bins: Bins) -> KnownLine:
    """With the events that stand above a line through the bins beside all known peaks."""
    line = KnownLine(
        own.mass, own.sigma, 1.0, _SLIGHT_TAILS, lines.NO_RIPPLES, declaration=own, fewest=0.0
    )
    shares = np.exp(line.shape(bins.edges)[0])
    log_density = bins.rough_log_density(bins.beside([(d.mass, 3 * d.sigma) for d in every]))
    background = np.exp(log_density + bins.log_weights).sum(axis=1)
    core = (shares > shares.max() / 4) & bins.used
    seen = max(float(shares @ core), 0.1)
    error = math.sqrt((background + bins.weights) * bins.weights @ (shares > shares.max() / 4))
    fewest = _FEWEST * error / max(seen, 0.5)
    excess = float((bins.values - background) @ core) / seen
    return replace(line, events=max(excess, 2 * fewest), fewest=fewest)
