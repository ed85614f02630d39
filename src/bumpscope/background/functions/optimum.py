"""Finding the best parameters of any function, from poor starting values or none."""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice

import numpy as np
from scipy.optimize import least_squares, leastsq
from scipy.special import chdtri

from bumpscope.arrays import FloatArray
from bumpscope.background.functions.domain import Domain
from bumpscope.background.functions.formula import Formula
from bumpscope.errors import InputError

# Starts drawn for each parameter, and climbs from the best of them.
_DRAWS, _CLIMBS = 150, 6
# Starts are judged on about this many groups of bins.
_GROUPS = 40
# A residual where the function is not positive and finite.
_FAR = 1e12


class Objective:
    """A `formula` on the bins of a `domain`, between `bounds` (2, parameters).

    The normalisation is always at its best, which spares it a starting value.
    """

    def __init__(self, formula: Formula, domain: Domain, bounds: FloatArray) -> None:
        self.formula, self.domain, self.bounds = formula, domain, bounds
        self._masses = domain.masses[domain.live].ravel()
        self._weights = np.exp(domain.quadrature.log_weights[domain.live])
        self._used = domain.used[domain.live]
        self._inverse_weights = domain.inverse_weights[domain.used]
        self._entries = domain.entries[domain.used]
        self._total = self._entries.sum()

    def integrals(self, parameters: FloatArray) -> FloatArray:
        """Of the function as it stands, over each live bin."""
        density = self.formula(self._masses, parameters).reshape(self._weights.shape)
        with np.errstate(all="ignore"):
            return np.vecdot(density, self._weights)

    def norm(self, integrals: FloatArray) -> float:
        return float(self._total / (integrals[self._used] @ self._inverse_weights))

    def residuals(self, parameters: FloatArray) -> FloatArray:
        """Their squares add up to the deviance."""
        if (expected := self._expected(parameters)) is None:
            return np.full(len(self._entries), _FAR)
        excess = self._entries - expected
        logs = np.log1p(np.maximum(excess / expected, -1 + 1e-16))
        return np.copysign(np.sqrt(np.abs(2 * (self._entries * logs - excess))), excess)

    def log_residuals(self, parameters: FloatArray) -> FloatArray:
        """Gentler far from the optimum, where the deviance grows exponentially."""
        if (expected := self._expected(parameters)) is None:
            return np.full(len(self._entries), _FAR)
        weights = np.minimum(self._entries + 0.1, 100)
        logs = np.log((self._entries + 0.1) / expected)
        return (logs - logs @ weights / weights.sum()) * np.sqrt(weights)

    def deviance(self, parameters: FloatArray) -> float:
        return float(np.sum(self.residuals(parameters) ** 2))

    def best(self, start: FloatArray) -> FloatArray:
        """`start` is NaN where it is unknown. One that leads to a good fit is trusted."""
        found = []
        with np.errstate(all="ignore"):
            if not np.isnan(start).any() and self._is_density(start):
                found.append(self._climb(self.residuals, start))
                if not len(start) or self.deviance(found[0]) < chdtri(len(self._entries), 1e-4):
                    return found[0]
            hills = filter(self._is_density, self._coarse()._hills(start) if len(start) else [])
            found += [self._climb(self.residuals, each) for each in islice(hills, 2)]
            if found:
                return min(found, key=self.deviance)
        raise InputError(
            "no parameters were found that make the function finite and nowhere negative; "
            "check it, or give a start"
        )

    def _is_density(self, parameters: FloatArray) -> bool:
        return self._expected(parameters) is not None

    def _hills(self, start: FloatArray) -> list[FloatArray]:
        """Best first, the ends of climbs from seeded starts of every size the masses suggest."""
        generator, shape = np.random.default_rng(0), (_DRAWS * len(start), len(start))
        low, high = self.domain.limits
        size = max(abs(low), abs(high))
        scales = generator.choice([1, size, 1 / size, size**-2], shape, p=[0.45, 0.3, 0.2, 0.05])
        draws = scales * np.exp(generator.normal(-0.5, 1.8, shape))
        draws = np.where(generator.random(shape) < 0.1, generator.uniform(low, high, shape), draws)
        draws *= generator.choice([1, -1], shape, p=[0.7, 0.3])
        nearby = start * np.exp(generator.normal(0, 0.5, shape))
        draws = np.where(np.isnan(start) | (generator.random(shape) < 0.3), draws, nearby)
        floor, ceiling = self.bounds
        inside = floor + (ceiling - floor) * generator.random(shape)
        outside = (draws < floor) | (draws > ceiling)
        draws = np.where(outside & np.isfinite(inside), inside, draws).clip(floor, ceiling)
        order = np.argsort([np.sum(self.log_residuals(each) ** 2) for each in draws])
        # The best few, and then ever poorer ones, which may lie on other hills.
        places = np.unique(np.geomspace(1, len(draws) / 4, _CLIMBS * len(start)).astype(int)) - 1
        tops = [self._climb(self.log_residuals, each, steps=30) for each in draws[order[places]]]
        tops += [self._climb(self.residuals, each, steps=20) for each in tops]
        return [*sorted(tops, key=self.deviance), *draws[order]]

    def _coarse(self) -> Objective:
        domain = self.domain
        if len(domain.values) <= 2 * _GROUPS:
            return self
        # Groups are finest at the low edge, where a spectrum changes fastest.
        starts = (np.linspace(0, 1, _GROUPS, endpoint=False) ** 1.5 * len(domain.values)).astype(
            int
        )
        starts = np.union1d(starts, np.flatnonzero(np.diff(domain.used) | np.diff(domain.live)) + 1)
        sums = np.add.reduceat([domain.values, domain.inverse_weights], starts, axis=1)
        inverse_weights = sums[1] / np.diff(starts, append=len(domain.values))
        edges = domain.edges[np.append(starts, -1)]
        groups = Domain(edges, sums[0], inverse_weights, domain.live[starts])
        return Objective(self.formula, groups, self.bounds)

    def _climb(
        self, residuals: Callable[[FloatArray], FloatArray], start: FloatArray, steps: int = 300
    ) -> FloatArray:
        if not len(start):
            return start
        if np.isinf(self.bounds).all():
            calls = steps * (len(start) + 1)
            return leastsq(residuals, start, full_output=True, maxfev=calls, ftol=1e-11)[0]
        # In units of the start, so that one step of the differences suits every parameter.
        unit = np.where(start == 0, 1, np.abs(start))
        found = least_squares(
            lambda scaled: residuals(scaled * unit),
            start / unit,
            bounds=tuple(self.bounds / unit),
            x_scale="jac",
            ftol=1e-11,
            max_nfev=steps,
        )
        return np.clip(found.x * unit, *self.bounds)

    def _expected(self, parameters: FloatArray) -> FloatArray | None:
        """Effective entries in the used bins, if the function is a density."""
        integrals = self.integrals(parameters)
        if not (integrals.min() >= 0 and 1e-200 < integrals.max() < 1e200):
            return None
        expected = integrals[self._used] * self._inverse_weights
        return np.maximum(expected * (self._total / (expected.sum() + 1e-250)), 1e-80)
