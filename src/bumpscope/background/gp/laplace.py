"""Fitting one model to the counts, and its evidence by Laplace's approximation.

    μ = ∫ exp(kernels + features) dm + Σ lines

Every part is the exponential of a linear model whose coefficients have unit Gaussian priors.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import lapack

from bumpscope.arrays import FloatArray
from bumpscope.background.gp import priors
from bumpscope.background.gp.bins import Bins
from bumpscope.background.gp.features import Feature
from bumpscope.background.gp.known import KnownLine
from bumpscope.background.gp.lines import Line
from bumpscope.kernels import Covariance, Trend

_MAX_STEPS, _MAX_CENTRINGS = 30, 8
_SETTLED = 0.03
# A mode is dropped if the data could have no more than this share of its prior's information.
_NEGLIGIBLE = 1e-4
_LOG_LIMIT = 150
# The curvature up to which the prior's share of it is well above the rounding.
_EXACT = 1e12

Component = Feature | Line


@dataclass(frozen=True)
class Model:
    """One alternative for each term of the kernel, the local components, and the known peaks."""

    kernels: tuple[Covariance, ...]
    features: tuple[Feature, ...] = ()
    lines: tuple[Line, ...] = ()
    known: tuple[KnownLine, ...] = ()

    @property
    def peaks(self) -> tuple[Line, ...]:
        return *self.known, *self.lines

    @property
    def components(self) -> tuple[Component, ...]:
        """Those that the data chose."""
        return *self.features, *self.lines

    def adding(self, component: Component) -> Model:
        if isinstance(component, Line):
            return replace(self, lines=(*self.lines, component))
        return replace(self, features=(*self.features, component))

    def with_kernel(self, term: int, kernel: Covariance) -> Model:
        return replace(self, kernels=(*self.kernels[:term], kernel, *self.kernels[term + 1 :]))

    def with_known(self, old: KnownLine, new: KnownLine) -> Model:
        return replace(self, known=tuple(new if each is old else each for each in self.known))

    def without(self, component: Component) -> Model:
        features = tuple(each for each in self.features if each is not component)
        lines = tuple(each for each in self.lines if each is not component)
        return Model(self.kernels, features, lines, self.known)


class Design:
    """A model's columns on some bins. `undersmoothing` multiplies the kernels."""

    def __init__(self, bins: Bins, model: Model, undersmoothing: float = 1.0) -> None:
        self.bins, self.model = bins, model
        most = bins.entries.sum() + len(bins)
        smooth = []
        for kernel in model.kernels:
            factor, variances = bins.quadrature.factor(kernel)
            # A trend is free already. Any looser, and its parabola could be a Gaussian peak.
            looser = 1.0 if isinstance(kernel, Trend) else undersmoothing
            rank = np.count_nonzero(looser * variances * most > _NEGLIGIBLE)
            smooth.append(factor[..., :rank] * looser**0.5)
        local = [each.columns(bins.quadrature.positions) for each in model.features]
        #: (bins, points, coefficients of the background)
        self.columns = np.concatenate(smooth + local, axis=2)
        self.shapes = [each.shape(bins.edges) for each in model.peaks]
        sizes = [sum(each.shape[2] for each in smooth), *(each.shape[2] for each in local)]
        starts = [each.start for each in model.peaks]
        ends = list(itertools.accumulate(sizes + [len(start) for start in starts]))
        #: The coefficients of each feature and peak.
        self.slices = [slice(*pair) for pair in itertools.pairwise(ends)]
        self.rank, self.size = self.columns.shape[2], ends[-1]
        #: The coefficients up to here are the background's and the known peaks'.
        self.null_rank = ends[len(local) + len(model.known)]
        self.line_slices = self.slices[len(local) :]
        #: The coefficients at which each peak is as it says, and those that a fit starts from.
        self.centre = np.concatenate([np.zeros(self.rank), *starts])
        self.start = np.concatenate(
            [np.zeros(self.rank), *(p.fitted or p.start for p in model.peaks)]
        )


class Point:
    """The expectation at some coefficients, and the likelihood linearised there.

    `log_density`, (bins, points), stands in for the background's coefficients in a first guess.
    """

    def __init__(
        self, design: Design, coefficients: FloatArray, log_density: FloatArray | None = None
    ) -> None:
        self.design, self.coefficients, bins = design, coefficients, design.bins
        if log_density is None:
            log_density = design.columns @ coefficients[: design.rank]
        self.log_density = log_density
        self._pieces = _exp(log_density + bins.log_weights)
        self.background = self.expected = self._pieces.sum(axis=1)
        self.peaks = []
        for (offset, columns), own in zip(design.shapes, design.line_slices, strict=True):
            self.peaks.append(_exp(offset + columns @ coefficients[own]))
            self.expected = self.expected + self.peaks[-1]
        means, entries = self.expected / bins.weights, bins.entries
        near = np.minimum(np.maximum(means, bins.trusted[0]), bins.trusted[1])
        gap, excess = np.log(means / near), entries - near
        terms = entries * np.log(np.maximum(entries / near, 1e-300)) - excess
        #: -ln L from the saturated model, with the prior's share.
        self.cost = float((terms + gap * (near * gap / 2 - excess)) @ bins.used)
        self.cost += float(coefficients @ coefficients) / 2
        #: Turns a change of ln μ into standard deviations.
        self.whitening = np.sqrt(near) * bins.used
        self.residuals = self.whitening * (excess / near - gap)

    def slopes(self) -> FloatArray:
        """dμ/dθ, (bins, coefficients)."""
        design = self.design
        slopes = np.empty((len(self.expected), design.size))
        slopes[:, : design.rank] = (self._pieces[:, None] @ design.columns)[:, 0]
        for (_, columns), own, part in zip(
            design.shapes, design.line_slices, self.peaks, strict=True
        ):
            slopes[:, own] = part[:, None] * columns
        return slopes

    @cached_property
    def jacobian(self) -> FloatArray:
        return self.slopes() * (self.whitening / self.expected)[:, None]

    @cached_property
    def linearised(self) -> FloatArray:
        """The data, as the linear model `jacobian` · θ sees them."""
        rank, scale = self.design.rank, self.whitening / self.expected
        held = np.vecdot(self._pieces, self.log_density) * scale
        return self.residuals + held + self.jacobian[:, rank:] @ self.coefficients[rank:]

    @cached_property
    def solved(self) -> tuple[FloatArray, FloatArray, float]:
        """Gauss and Newton's next coefficients, the root of the curvature, and the cost to gain."""
        jacobian, data, size = self.jacobian, self.linearised, self.design.size
        curvature = jacobian.T @ jacobian
        curvature.flat[:: size + 1] += 1
        if curvature.trace() < _EXACT:
            root = lapack.dpotrf(curvature)[0]
            target = lapack.dpotrs(root, data @ jacobian)[0]
        else:  # Orthogonalising keeps the digits that the normal equations would lose.
            system = np.block([[jacobian, data[:, None]], [np.eye(size), np.zeros((size, 1))]])
            triangle = triangle_of(system)
            root = triangle[:size, :size]
            target = lapack.dtrtrs(root, triangle[:size, size])[0]
        left = data - jacobian @ target
        now = self.residuals @ self.residuals + self.coefficients @ self.coefficients
        return target, root, float(now - left @ left - target @ target) / 2

    @cached_property
    def spread(self) -> FloatArray:
        """S, with S Sᵀ the covariance of the coefficients."""
        return lapack.dtrtri(self.solved[1])[0]

    @cached_property
    def evidence(self) -> float:
        """The logarithm of the evidence times the model's prior, if this is the maximum."""
        occam = np.log(np.abs(self.solved[1].diagonal())).sum()
        bins = self.design.bins
        prices = self.background_price + priors.company_price(self.model.peaks, bins) * bool(
            self.model.lines
        )
        for line in self.model.lines:
            prices += priors.line_price(line, self.events(line), self.expected, bins)
        return float(min(self.solved[2], _SETTLED) - self.cost - occam - prices)

    @property
    def hope(self) -> float:
        """The evidence that the linearised likelihood promises at its maximum."""
        return self.evidence + max(self.solved[2] - _SETTLED, 0)

    @property
    def background_price(self) -> float:
        """Minus the logarithm of the prior of the model's kernels and features."""
        bins = self.design.bins
        pairs = zip(self.model.features, self.design.slices, strict=False)
        prices = [priors.feature_price(each, self.solved[0][own], bins) for each, own in pairs]
        return sum(prices) + sum(priors.kernel_price(each, bins) for each in self.model.kernels)

    def own(self, component: Component) -> slice:
        """Its coefficients."""
        return self.design.slices[(*self.model.features, *self.model.peaks).index(component)]

    def events(self, line: Line) -> FloatArray:
        return self.peaks[self.model.peaks.index(line)]

    def significance(self, line: Line) -> float:
        """Its yield over the error, at a fixed shape."""
        spread = self.spread[self.own(line)]
        information = np.linalg.inv(triangle_of(spread.T))[0]
        return float(np.sqrt(max(information @ information - 1, 0)))

    @property
    def model(self) -> Model:
        return self.design.model

    def remembered(self) -> Point:
        """The same fit, whose peaks start any later fit from where this one ended."""
        if self.model.peaks:
            known, lines = (
                tuple(replace(p, fitted=tuple(self.coefficients[self.own(p)].tolist())) for p in ps)
                for ps in (self.model.known, self.model.lines)
            )
            self.design.model = replace(self.model, known=known, lines=lines)  # type: ignore[arg-type]
        return self

    def centred(self, share: float = 1.0) -> Model:
        """The model with each component moved this `share` of the way to its fit."""
        model, bins, fitted = self.model, self.design.bins, self.coefficients.copy()
        for own in self.design.slices:
            fitted[own][1:] += (1 - share) * (self.design.centre - fitted)[own][1:]
        variances, slices = np.vecdot(self.spread, self.spread), iter(self.design.slices)

        def moved(parts: Sequence[Any]) -> tuple[Any, ...]:
            pairs = zip(parts, slices, strict=False)
            return tuple(each.moved(fitted[own], variances[own], bins) for each, own in pairs)

        features, known = moved(model.features), moved(model.known)
        return Model(model.kernels, features, moved(model.lines), known)


def guess(bins: Bins, model: Model, log_density: FloatArray, undersmoothing: float = 1.0) -> Point:
    """The model linearised about this background."""
    design = Design(bins, model, undersmoothing)
    return Point(design, design.start, log_density)


def maximise(start: Point) -> Point:
    """The best coefficients, from a `guess`."""
    design, first = start.design, start.solved[0].copy()
    # A line's logarithm is far from linear in the data, so it starts with a cautious step.
    change = first[design.rank :] - design.start[design.rank :]
    first[design.rank :] -= change * (1 - 1 / max(np.abs(change).max(initial=0), 1))
    point = Point(design, first)
    for _ in range(_MAX_STEPS):
        target, _, gain = point.solved
        if gain < (enough := _SETTLED + 0.02 * max(point.cost - len(point.expected), 0)):
            break
        for share in 0.4 ** np.arange(8):
            trial = Point(design, point.coefficients + share * (target - point.coefficients))
            if trial.cost < point.cost:
                break
        else:
            break
        point, gained = trial, point.cost - trial.cost
        if gained < enough:
            break
    return point


def fit(bins: Bins, model: Model, log_density: FloatArray, rival: float = -np.inf) -> Point:
    """Also moves the components, until the evidence settles or cannot catch up with a `rival`."""
    best = maximise(guess(bins, model, log_density))
    for _ in range(_MAX_CENTRINGS if model.features or model.peaks else 0):
        start = guess(bins, best.centred(), best.log_density)
        if start.hope < best.evidence - 0.15:
            start = guess(bins, best.centred(0.35), best.log_density)
        if start.hope < best.evidence + 0.05:
            break
        moved = maximise(start)
        gain = moved.evidence - best.evidence
        best = moved if gain > 0 else best
        if not gain > max(0.15, 0.01 * (best.cost - len(bins)), (rival - best.evidence) / 8):
            break
    return best.remembered()


def best_of(points: Sequence[Point]) -> Point:
    return max(points, key=lambda point: point.evidence)


def triangle_of(matrix: FloatArray) -> FloatArray:
    """R, with Rᵀ R = matrixᵀ matrix."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def _exp(exponents: FloatArray) -> FloatArray:
    return np.exp(np.minimum(np.maximum(exponents, -_LOG_LIMIT), _LOG_LIMIT))
