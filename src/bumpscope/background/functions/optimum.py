"""Finding the best parameters of any function, from poor starting values or none."""

from __future__ import annotations

from itertools import islice

import numpy as np
from scipy.optimize import least_squares, leastsq
from scipy.special import chdtri

from bumpscope.arrays import FloatArray
from bumpscope.background.functions.domain import Domain
from bumpscope.background.functions.formula import DensityFormula
from bumpscope.background.functions.starts import promising_starts
from bumpscope.errors import InputError

_CLIMBS, _MAX_STEPS = 3, 300
# A residual where the function is not positive and finite.
_FAR = 1e12


class Objective:
    """A `formula` on the bins of a `domain`, between `bounds` (2, parameters).

    The normalisation is always at its best, which spares it a starting value.
    """

    def __init__(self, formula: DensityFormula, domain: Domain, bounds: FloatArray) -> None:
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

    def deviance(self, parameters: FloatArray) -> float:
        return float(np.sum(self.residuals(parameters) ** 2))

    def best(self, start: FloatArray) -> FloatArray:
        """`start` is NaN where it is unknown. One that leads to a good fit is trusted."""
        found = []
        with np.errstate(all="ignore"):
            if not np.isnan(start).any() and self._is_density(start):
                found.append(self._climb(start))
                if not len(start) or self.deviance(found[0]) < chdtri(len(self._entries), 1e-4):
                    return found[0]
            if len(start):
                hills = promising_starts(self.formula, self.domain, start, self.bounds)
                found += map(self._climb, islice(filter(self._is_density, hills), _CLIMBS))
            if found:
                return min(found, key=self.deviance)
        raise InputError(
            "no parameters were found that make the function finite and nowhere negative; "
            "check it, or give a start"
        )

    def _is_density(self, parameters: FloatArray) -> bool:
        return self._expected(parameters) is not None

    def _climb(self, start: FloatArray) -> FloatArray:
        """A parameter that only scales the function is held, or the climb would drift along it."""
        # In units of the start, so that one step of the differences suits every parameter.
        units, centre = np.where(start == 0, 1, np.abs(start)), self.integrals(start)
        ratios = (self.integrals(start + step) / centre for step in np.diag(units / 100))
        free = np.array([ratio[0] == 1 or not np.ptp(ratio) < 1e-12 for ratio in ratios], bool)

        def whole(scaled: FloatArray) -> FloatArray:
            parameters = start.copy()
            parameters[free] = scaled * units[free]
            return parameters

        def residuals(scaled: FloatArray) -> FloatArray:
            return self.residuals(whole(scaled))

        if not free.any():
            return start
        first, bounds = (start / units)[free], (self.bounds / units)[:, free]
        if np.isinf(bounds).all():
            calls = _MAX_STEPS * (len(first) + 1)
            found = leastsq(residuals, first, full_output=True, maxfev=calls, epsfcn=1e-13)[0]
        else:
            settings = {"x_scale": "jac", "ftol": 1e-11, "max_nfev": _MAX_STEPS}
            found = least_squares(residuals, first, bounds=tuple(bounds), **settings).x
        return np.clip(whole(found), *self.bounds)

    def _expected(self, parameters: FloatArray) -> FloatArray | None:
        """Effective entries in the used bins, if the function is a density."""
        integrals = self.integrals(parameters)
        if not (integrals.min() >= 0 and 1e-200 < integrals.max() < 1e200):
            return None
        expected = integrals[self._used] * self._inverse_weights
        return np.maximum(expected * (self._total / (expected.sum() + 1e-250)), 1e-80)
