"""Fitting one model to the counts, and its evidence by Laplace's approximation.

    μ = ∫ exp(kernels + features) dm + Σ lines

Every part is the exponential of a linear model whose coefficients have unit Gaussian priors.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy.linalg import lapack

from bumpscope.arrays import FloatArray
from bumpscope.background.gp import priors
from bumpscope.background.gp.bins import Bins
from bumpscope.background.gp.design import Component, Design, Model
from bumpscope.background.gp.lines import Line
from bumpscope.kernels import Covariance

_MAX_STEPS, _MAX_CENTRINGS = 30, 8
_SETTLED, _SHORTENING, _SHORTEST_STEP = 0.03, 0.4, 1e-3
_LOG_LIMIT = 150
# The curvature up to which the prior's share of it is well above the rounding.
_EXACT = 1e12


@dataclass(eq=False)
class Point:
    """The expectation at some coefficients, and the likelihood linearised there.

    `log_density` and the `pieces` of the `background` are (points, bins). `misfit` is -ln L from
    the saturated model, and `whitening` turns a change of ln μ into standard deviations.
    """

    design: Design
    coefficients: FloatArray
    log_density: FloatArray
    pieces: FloatArray
    background: FloatArray
    peaks: list[FloatArray]
    expected: FloatArray
    misfit: float
    whitening: FloatArray
    residuals: FloatArray

    @staticmethod
    def at(design: Design, coefficients: FloatArray, guessed: FloatArray | None = None) -> Point:
        """In a first guess, a `guessed` log density stands in for the background's coefficients."""
        bins, first, peaks = design.bins, design.rank, []
        logs = coefficients[:first] @ design.columns if guessed is None else guessed
        logs = logs.reshape(-1, len(bins))
        pieces = _exp(logs + bins.log_weights)
        background = expected = np.add.reduce(pieces)
        for offset, columns in design.shapes:
            own = coefficients[first : (first := first + len(columns))]
            peaks.append(_exp(offset + own @ columns))
            expected = expected + peaks[-1]
        return Point(
            design,
            coefficients,
            logs,
            pieces,
            background,
            peaks,
            expected,
            *bins.compared(expected),
        )

    @property
    def cost(self) -> float:
        """The misfit with the prior's share."""
        return self.misfit + float(self.coefficients @ self.coefficients) / 2

    def under(self, kernels: tuple[Covariance, ...]) -> Point:
        """The same expectation, as a first guess for other kernels."""
        model, own = self.model, self.design
        design = Design.of(own.bins, Model(kernels, model.features, model.lines, model.known))
        coefficients = np.concatenate([np.zeros(design.rank), self.coefficients[own.rank :]])
        other = replace(self, design=design, coefficients=coefficients)
        smooth = self._integrated(np.concatenate(design.blocks[: len(kernels)]))
        rest = self.jacobian[own.ends[0] :]
        other.jacobian = np.concatenate([smooth * (self.whitening / self.expected), rest])
        other.linearised, other._peaks_price = self.linearised, self._peaks_price
        return other

    def slopes(self) -> FloatArray:
        """dμ/dθ, (coefficients, bins)."""
        slopes = self._integrated(self.design.columns)
        peaks = zip(self.design.shapes, self.peaks, strict=True)
        parts = [columns * events for (_, columns), events in peaks]
        return np.concatenate([slopes, *parts]) if parts else slopes

    def _integrated(self, columns: FloatArray) -> FloatArray:
        return np.einsum("cpb,pb->cb", columns.reshape(-1, *self.pieces.shape), self.pieces)

    @cached_property
    def jacobian(self) -> FloatArray:
        return self.slopes() * (self.whitening / self.expected)

    @cached_property
    def linearised(self) -> FloatArray:
        """The data, as the linear model θ · `jacobian` sees them."""
        rank, held = self.design.rank, np.add.reduce(self.pieces * self.log_density)
        data = self.residuals + held * self.whitening / self.expected
        return data + self.coefficients[rank:] @ self.jacobian[rank:] if self.peaks else data

    @cached_property
    def solved(self) -> tuple[FloatArray, FloatArray, float]:
        """Gauss and Newton's next coefficients, the root of the curvature, and the cost to gain."""
        jacobian, data, size = self.jacobian, self.linearised, self.design.ends[-1]
        curvature = jacobian @ jacobian.T
        diagonal = curvature.ravel()[:: size + 1]
        diagonal += 1
        if np.add.reduce(diagonal) < _EXACT:
            root, target, _ = lapack.dposv(curvature.T, jacobian @ data, overwrite_a=True)
        else:  # Orthogonalising keeps the digits that the normal equations would lose.
            system = np.zeros((size + 1, len(data) + size))
            system[:size, : len(data)], system[size, : len(data)] = jacobian, data
            np.fill_diagonal(system[:size, len(data) :], 1)
            triangle = lapack.dgeqrf(system.T, overwrite_a=True)[0]
            root = triangle[:size, :size]
            target = lapack.dtrtrs(root, triangle[:size, size])[0]
        left = data - target @ jacobian
        now = self.residuals @ self.residuals + self.coefficients @ self.coefficients
        return target, root, float(now - left @ left - target @ target) / 2

    @cached_property
    def spread(self) -> FloatArray:
        """S, with S Sᵀ the covariance of the coefficients."""
        return lapack.dtrtri(self.solved[1])[0] * _upper(self.design.ends[-1])

    @cached_property
    def evidence(self) -> float:
        """The logarithm of the evidence times the model's prior, if this is the maximum."""
        occam = np.log(np.abs(self.solved[1].diagonal())).sum()
        prices = self.background_price + self._peaks_price
        return float(min(self.solved[2], _SETTLED) - self.cost - occam - prices)

    @cached_property
    def _peaks_price(self) -> float:
        bins, lines = self.design.bins, self.model.lines
        prices = (priors.line_price(line, self.events(line), self.expected, bins) for line in lines)
        forms = sum(map(priors.known_price, self.model.known))
        return forms + sum(prices) + (priors.company_price(self.model.peaks, bins) if lines else 0)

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
        first = lapack.dtrtri(self.root_of(line))[0][0]
        return math.sqrt(max(first @ first - 1, 0))

    def root_of(self, component: Component) -> FloatArray:
        """R, with Rᵀ R the covariance of its coefficients."""
        spread = self.spread[self.own(component)]
        return lapack.dgeqrf(spread.T)[0][: len(spread)] * _upper(len(spread))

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
        back = (1 - share) * (self.design.centre - fitted)
        for own in self.design.slices if share < 1 else ():
            fitted[own][1:] += back[own][1:]
        variances, slices = np.vecdot(self.spread, self.spread), iter(self.design.slices)

        def moved(parts: Sequence[Any]) -> tuple[Any, ...]:
            pairs = zip(parts, slices, strict=False)
            return tuple(each.moved(fitted[own], variances[own], bins) for each, own in pairs)

        features, known = moved(model.features), moved(model.known)
        return Model(model.kernels, features, moved(model.lines), known)


def guess(bins: Bins, model: Model, log_density: FloatArray, undersmoothing: float = 1.0) -> Point:
    """The model linearised about this background."""
    design = Design.of(bins, model, undersmoothing)
    return Point.at(design, design.start, log_density)


def maximise(start: Point) -> Point:
    """The best coefficients, from a `guess`."""
    design, first = start.design, start.solved[0].copy()
    # A line's logarithm is far from linear in the data, so it starts with a cautious step.
    change = first[design.rank :] - start.coefficients[design.rank :]
    first[design.rank :] -= change * (1 - 1 / max(np.abs(change).max(initial=0), 1))
    point, share = Point.at(design, first), 1.0
    for _ in range(_MAX_STEPS):
        target, _, gain = point.solved
        if gain < (enough := _SETTLED + 0.02 * max(point.cost - len(point.expected), 0)):
            break
        # A step that had to be short is followed by another.
        share = min(share / _SHORTENING, 1)
        while share > _SHORTEST_STEP:
            trial = Point.at(design, point.coefficients + share * (target - point.coefficients))
            if trial.cost < point.cost:
                break
            share *= _SHORTENING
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


@cache
def _upper(size: int) -> FloatArray:
    """LAPACK leaves other numbers below the diagonal of a triangle."""
    return np.triu(np.ones((size, size)))


def _exp(exponents: FloatArray) -> FloatArray:
    return np.exp(np.minimum(np.maximum(exponents, -_LOG_LIMIT), _LOG_LIMIT))
