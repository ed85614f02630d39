"""A resonance that the analyst declares: a peak that is always in the model, at no price.

Its mass, width and tails may move from the declared values, and its shape may vary smoothly as
that of any peak with tails does. If the data prefer it, it takes another line shape altogether.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from bumpscope.arrays import FloatArray
from bumpscope.background.gp import lines
from bumpscope.background.gp.bins import Bins
from bumpscope.background.gp.lines import Line
from bumpscope.errors import InputError
from bumpscope.signals import CrystalBall, Gaussian, Signal, Template, Voigt
from bumpscope.signals.lines import LineShape
from bumpscope.spectrum import Spectrum

# The prior of the mass about the declared one, in sigmas, and how far off it may be at most.
_SHIFT, REACH = 1.5, 4.0
# The prior of ln sigma, and the greatest factor on it. Any wider, a peak could be background.
_STRETCH, _WIDTHS = 0.2, 2.5
# The least yield, in its own errors. A logarithm could not rise again from 0.
_FEWEST = 0.5
# In sigmas.
_FLANK = 3.5
_LEAST_FREEDOM, _MOST_FREEDOM = 1.0, 10.0
# For each parameter of a tail: its lower bound, and the prior of the logarithm of its excess.
_TAILS = {
    "alpha": (0, 0.5),
    "n": (1, 1.0),
    "alpha_high": (0, 0.5),
    "n_high": (1, 1.0),
    "natural_width": (0, 0.7),
    "outer_events": (0, 1.0),
    "outer_width": (1, 0.5),
    "outer_place": (0, 0.5),
}
_STEP = 1e-4


@dataclass(frozen=True)
class _TwoGaussians(LineShape):
    """A mixture of two resolutions. The outer one lies ln `outer_place` sigmas above the inner."""

    outer_events: float = 0.2
    outer_width: float = 2.0
    outer_place: float = 1.0

    def _below(self, distance: FloatArray, sigma: FloatArray | float) -> FloatArray:
        outer = ndtr((distance / sigma - math.log(self.outer_place)) / self.outer_width)
        return (ndtr(distance / sigma) + self.outer_events * outer) / (1 + self.outer_events)


@dataclass(frozen=True, eq=False)
class Form:
    """A line shape, whose own `mass` and `sigma` lie at the distances 0 and 1."""

    shape: Signal
    mass: float
    sigma: float

    @staticmethod
    def of(shape: Signal, edges: FloatArray) -> Form:
        mass, width = shape.locate(edges)
        return Form(shape, mass, width * abs(mass) or float(np.diff(edges).min()))

    @cached_property
    def tails(self) -> list[str]:
        """The names of the parameters that shape them."""
        if isinstance(self.shape, _TwoGaussians):
            return ["outer_events", "outer_width", "outer_place"]
        if isinstance(self.shape, CrystalBall):
            sides = ["alpha", "n"], ["alpha_high", "n_high"]
            return [name for side in sides if getattr(self.shape, side[0]) for name in side]
        return ["natural_width"] if isinstance(self.shape, Voigt) else []

    def shares(self, d: FloatArray, tails: Sequence[float]) -> FloatArray:
        """With each of `tails` at e, its parameter is one standard deviation up."""
        changes = {}
        for name, factor in zip(self.tails, tails, strict=True):
            least, spread = _TAILS[name]
            value = least + (getattr(self.shape, name) - least) * factor**spread
            changes[name] = min(value, 1.0) if name == "natural_width" else value
        shape = replace(self.shape, **changes) if changes else self.shape  # type: ignore[type-var]
        # A Voigt's sigma is that of the whole line, so its tails cannot make it wider.
        sigma = Form.of(shape, d).sigma if isinstance(shape, Voigt) else self.sigma
        return shape.in_bins(self.mass + sigma * d)


# What a known peak may turn out to be. None is the shape of a peak that the data showed.
_OTHER_SHAPES = CrystalBall(1, 0.01, 1.5, 3, 2, 5), Voigt(1, 0.01, 0.01), _TwoGaussians(1, 0.01)
OTHER_FORMS = (*(Form.of(shape, np.arange(2.0)) for shape in _OTHER_SHAPES), None)


@dataclass(frozen=True, eq=False)
class Declaration(Form):
    """The `number`th known resonance. One that is `rough` may take any of `OTHER_FORMS`."""

    number: int
    rough: bool

    @staticmethod
    def checked(number: int, shape: Signal, edges: FloatArray, rough: bool) -> Declaration:
        if (seen := shape.in_bins(edges)).min() < 0:
            raise InputError(f"a known resonance has no dip; got {shape!r}")
        if isinstance(shape, Template) and shape.edges is None:
            shape = Template(Spectrum(edges, seen), shape.mass)
        form = Form.of(shape, edges)
        return Declaration(shape, form.mass, form.sigma, number, rough)

    def is_within(self, low: float, high: float) -> bool:
        """From further out only a tail is seen, which is background like any other."""
        return low - 3 * self.sigma < self.mass < high + 3 * self.sigma


@dataclass(frozen=True, kw_only=True)
class KnownLine(Line):
    """With a `form`, `tails` are factors on its parameters. Its yield is at least `fewest`."""

    declaration: Declaration
    form: Form | None
    fewest: float

    shift_prior, stretch_prior = _SHIFT, _STRETCH

    @property
    def tail_priors(self) -> tuple[tuple[float, ...], tuple[float, float]]:
        return ((1.0,) * len(self.tails), (0.01, 10.0)) if self.form else super().tail_priors

    @cached_property
    def start(self) -> FloatArray:
        start = super().start.copy()
        start[1] = (self.mass - self.declaration.mass) / self.sigma / _SHIFT
        start[2] = math.log(self.sigma / self.declaration.sigma) / _STRETCH
        return start

    @property
    def has_strayed(self) -> bool:
        return bool(np.abs(self.start[1:3] * (_SHIFT, 0.7)).max() > 1.2)

    def shares(self, d: FloatArray) -> tuple[FloatArray, FloatArray]:
        if self.form is None:
            return super().shares(d)
        nudged = [(d - _STEP, self.tails), (d * (1 - _STEP), self.tails)]
        nudged += [(d, tuple(self.tails * (1 + _STEP * row))) for row in np.eye(len(self.tails))]
        shares = self.form.shares(d, self.tails)
        slopes = (np.array([self.form.shares(*each) for each in nudged]) - shares) / _STEP
        return shares, slopes * (shares > 1e-10)

    def moved(self, coefficients: FloatArray, variances: FloatArray, bins: Bins) -> KnownLine:
        """Its shape also gains the freedom that the data ask for, so no second peak patches it."""
        line, declared = super().moved(coefficients, variances, bins), self.declaration
        reach = (REACH + 1) * declared.sigma
        core = 3 + len(self.tails) + np.flatnonzero(lines.IN_CORE)
        ripples, measured = coefficients[core], np.clip(1 - variances[core], 0, 1).sum()
        growth = math.sqrt((ripples @ ripples + 1) / (measured + 1))
        freedom = min(max(self.freedom * growth, _LEAST_FREEDOM), _MOST_FREEDOM)
        return replace(
            line,
            mass=min(max(line.mass, declared.mass - reach), declared.mass + reach),
            events=max(line.events, self.fewest),
            ripples=tuple((line.ripples * (self.freedom / freedom) ** lines.IN_CORE).tolist()),
            freedom=freedom,
        )

    def limits(self, bins: Bins, mass: float) -> tuple[float, float, float]:
        """It may lie outside the range, and be as narrow or as wide as it was declared."""
        return mass, self.declaration.sigma / _WIDTHS, self.declaration.sigma * _WIDTHS

    def as_seen(self, coefficients: FloatArray) -> tuple[float, float]:
        """Its mass and sigma from where it has half its height, since ripples can shift both."""
        edges = self.mass + self.sigma * np.linspace(-6, 6, 601)
        offset, columns = self.shape(edges)
        logs = offset + columns @ coefficients
        first, last = np.flatnonzero(logs > logs.max() - math.log(2))[[0, -1]]
        low, high = edges[[first, last + 1]].tolist()
        return (low + high) / 2, (high - low) / lines.FWHM

    def in_form(self, form: Form | None) -> KnownLine:
        tails = (1.0,) * len(form.tails) if form else lines.USUAL_TAILS
        return replace(
            self, form=form, tails=tails, ripples=lines.NO_RIPPLES, freedom=1.0, fitted=()
        )

    def distance(self, line: Line) -> float:
        """Of a peak that the data show, in sigmas. One of quite another width is infinitely far."""
        declared = self.declaration
        is_alike = 1 / _WIDTHS <= line.sigma / declared.sigma <= _WIDTHS
        apart = abs(line.mass - declared.mass) / max(line.sigma, declared.sigma)
        return apart if is_alike else math.inf

    def takes_in(self, line: Line) -> bool:
        """Whether that peak lies at the declared mass, or is a smaller one on this one's flank."""
        declared = self.declaration
        is_on_top = abs(line.mass - declared.mass) < max(line.sigma, declared.sigma)
        is_on_flank = abs(line.mass - self.mass) < _FLANK * self.sigma and line.events < self.events
        return declared.rough and (is_on_top or is_on_flank)

    def in_place_of(self, line: Line) -> KnownLine:
        other = replace(
            self, mass=line.mass, sigma=line.sigma, events=max(line.events, self.fewest)
        )
        if line.tails and self.declaration.rough:
            return replace(other.in_form(None), tails=line.tails, ripples=line.ripples)
        return other.in_form(self.declaration)


def further_parts(known: Sequence[KnownLine], found: Sequence[Line]) -> list[Declaration]:
    """The peaks that are more of a known one, which its shape has missed."""
    parts = []
    for line in (each for each in found if each.sigma < each.mass / 2):
        if owner := next((own.declaration for own in known if own.takes_in(line)), None):
            shape = Gaussian(line.mass, line.sigma / line.mass)
            parts.append(Declaration(shape, line.mass, line.sigma, owner.number, rough=True))
    return parts


def first_guesses(
    declarations: Sequence[Declaration], bins: Bins, prominent: Sequence[Line]
) -> tuple[tuple[KnownLine, ...], tuple[Line, ...]]:
    """The known peaks, and those of the `prominent` ones that are none of them."""
    if not declarations:
        return (), tuple(prominent)
    beside = bins.beside([(each.mass, 3 * each.sigma) for each in declarations])
    background = np.exp(bins.rough_log_density(beside) + bins.log_weights).sum(axis=0)
    known = [first_guess(each, bins, background) for each in declarations]
    pairs = [(ours, line) for ours in known for line in prominent]
    taken: dict[KnownLine, Line] = {}
    for ours, line in sorted(pairs, key=lambda pair: pair[0].distance(pair[1])):
        if ours.distance(line) < REACH and ours not in taken and line not in taken.values():
            taken[ours] = line
    return (
        tuple(ours.in_place_of(taken[ours]) if ours in taken else ours for ours in known),
        tuple(line for line in prominent if line not in taken.values()),
    )


def first_guess(own: Declaration, bins: Bins, background: FloatArray) -> KnownLine:
    """As it was declared, with the events that stand above this background."""
    line = KnownLine(own.mass, own.sigma, 1.0, declaration=own, form=own, fewest=0.0).in_form(own)
    shares = np.exp(line.shape(bins.edges)[0])
    core = (shares > shares.max() / 4) & bins.used
    seen = max(float(shares @ core), 0.1)
    error = math.sqrt((background + bins.weights) * bins.weights @ (shares > shares.max() / 4))
    fewest = _FEWEST * error / max(seen, 0.5)
    excess = float((bins.values - background) @ core) / seen
    return replace(line, events=max(excess, 2 * fewest), fewest=fewest)
