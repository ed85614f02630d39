"""Starting values for any function: hundreds of seeded guesses, improved side by side."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.functions.domain import Domain
from bumpscope.background.functions.formula import DensityFormula

# For each parameter, the guesses drawn; then in each round, those kept and their steps.
_DRAWS, _ROUNDS = 600, ((80, 12), (15, 40))
_GROUPS = 32
# Full groups count alike, or the first few would decide everything.
_MOST_WEIGHT = 400
_DIFFERENCE = 1e-6


def promising_starts(
    formula: DensityFormula, domain: Domain, start: FloatArray, bounds: FloatArray
) -> FloatArray:
    """Sets of parameters within `bounds`, the best first. `start` is NaN where it is unknown."""
    outline, drawn = _Outline.of(formula, domain), _guesses(domain, start, bounds)
    costs = outline.costs(drawn)
    # The best guesses often switch a part of the function off, so half are taken as they come.
    half = _ROUNDS[0][0] * len(start) // 2
    ranked = np.argsort(costs)[: max(np.isfinite(costs).sum(), 1)]
    points = drawn[np.append(ranked[:half], np.sort(ranked[half:]))]
    for kept, steps in _ROUNDS:
        points, costs = outline.descend(points[: kept * len(start)], steps, bounds)
        points = points[order := np.argsort(costs)]
    distinct = np.diff(costs[order], prepend=-np.inf) > 1e-3 * costs[order]
    return np.vstack([points[distinct], drawn[ranked]])


def _guesses(domain: Domain, start: FloatArray, bounds: FloatArray) -> FloatArray:
    """Of every size that the masses suggest: a power, a share, a place, a width or a rate."""
    generator, shape = np.random.default_rng(0), (_DRAWS * len(start), len(start))
    low, high = domain.limits
    sizes = np.array([2, 0.03, (high - low) / 10, 10 / (high - low), max(high, -low) ** -2.0])
    guesses = generator.choice(sizes, shape, p=[0.45, 0.1, 0.28, 0.14, 0.03])
    guesses *= np.exp(generator.normal(0, 1.1, shape)) * generator.choice([1, 1, 1, -1], shape)
    places = low + (high - low) * generator.random(shape) ** 3
    guesses = np.where(generator.random(shape) < 0.15, places, guesses)
    # The terms of a polynomial in an exponent overflow unless all are small at once.
    powers = max(high, -low) ** -np.random.default_rng(1).integers(1, 5, shape).astype(float)
    guesses[::20] = np.copysign(powers, guesses)[::20]
    nearby = start * np.exp(generator.normal(0, 0.5, shape))
    guesses = np.where(np.isnan(start) | (generator.random(shape) < 0.5), guesses, nearby)
    inside = bounds[0] + (bounds[1] - bounds[0]) * generator.random(shape)
    outside = (guesses < bounds[0]) | (guesses > bounds[1])
    return np.where(outside & np.isfinite(inside), inside, guesses).clip(*bounds)


@dataclass(frozen=True, eq=False)
class _Outline:
    """Least squares on the logarithm of a few groups of bins, which is gentle far from the data."""

    formula: DensityFormula
    masses: FloatArray
    logs: FloatArray
    weights: FloatArray

    @classmethod
    def of(cls, formula: DensityFormula, domain: Domain) -> _Outline:
        # Groups are finest at the low edge, where a spectrum changes fastest.
        starts = (np.linspace(0, 1, _GROUPS, endpoint=False) ** 1.5 * len(domain.used)).astype(int)
        starts = np.union1d(starts, np.flatnonzero(np.diff(domain.used)) + 1)
        used, edges = domain.used[starts], domain.edges[np.append(starts, -1)]
        exposures = domain.inverse_weights * np.diff(domain.edges)
        entries, exposures = np.add.reduceat([domain.entries + 1e-3, exposures], starts, 1)[:, used]
        middles, halves = (edges[1:] + edges[:-1])[used] / 2, np.diff(edges)[used] / 2
        masses = np.append(middles - halves / 3**0.5, middles + halves / 3**0.5)
        return cls(formula, masses, np.log(entries / exposures), entries.clip(None, _MOST_WEIGHT))

    def costs(self, points: FloatArray) -> FloatArray:
        return np.nan_to_num(
            np.sum(self._residuals(points) ** 2, axis=1), nan=np.inf, posinf=np.inf
        )

    def descend(
        self, points: FloatArray, steps: int, bounds: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Levenberg-Marquardt in each parameter's own size, so that none leaps off to infinity.

        The likelihood's fitter, which only halves its steps, misses optima that this finds.
        """
        (count, size), costs = points.shape, self.costs(points)
        damping, floor = np.full(count, 0.1), np.abs(points) / 100 + 1e-30
        nudges = _DIFFERENCE * np.vstack([np.zeros(size), np.eye(size)])
        for _ in range(steps):
            units = np.maximum(np.abs(points), floor)
            around = self._residuals((points[:, None] + units[:, None] * nudges).reshape(-1, size))
            around = around.reshape(count, size + 1, -1)
            slopes = np.nan_to_num(
                (around[:, 1:] - around[:, :1]) / _DIFFERENCE, posinf=0, neginf=0
            )
            curvature = slopes @ slopes.mT
            ridge = damping * np.minimum(costs, 1e100) + 1e-12 * curvature.trace(0, 1, 2) + 1e-30
            pull = slopes @ np.nan_to_num(around[:, 0, :, None], posinf=0, neginf=0)
            step = -np.linalg.solve(curvature + ridge[:, None, None] * np.eye(size), pull)[..., 0]
            trial = np.clip(points + units * step, *bounds)
            better = (tried := self.costs(trial)) < costs
            points, costs = np.where(better[:, None], trial, points), np.minimum(tried, costs)
            damping *= np.where(better, 0.3, 5)
        return points, costs

    def _residuals(self, points: FloatArray) -> FloatArray:
        """With the best normalisation; NaN where the function is negative."""
        density = self.formula.for_each(self.masses, points).reshape(len(points), 2, -1)
        misses = self.logs - np.log(density[:, 0] + density[:, 1])
        misses -= (misses @ self.weights / self.weights.sum())[:, None]
        return misses * np.sqrt(self.weights)
