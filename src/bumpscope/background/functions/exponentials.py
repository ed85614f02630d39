"""The families whose logarithm is linear in the parameters."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from bumpscope.arrays import FloatArray
from bumpscope.background.functions.domain import Curve, Domain
from bumpscope.background.functions.family import Family, Order
from bumpscope.background.functions.log_linear import fit_log_linear
from bumpscope.errors import InputError

# No collider reaches this many TeV, so such an energy is in GeV.
_MOST_TEV = 500


class LogLinear(Family):
    @abstractmethod
    def columns(self, domain: Domain, order: int) -> FloatArray:
        """Well-conditioned functions that span ln(density): (bins, points, parameters)."""

    @abstractmethod
    def terms(self, domain: Domain, order: int, points: slice) -> FloatArray:
        """What the formula's own parameters multiply, (points, parameters)."""

    def curves(self, domain: Domain, orders: range) -> Callable[[int], Curve]:
        return partial(self._curve, domain)

    def _curve(self, domain: Domain, order: int) -> Curve:
        columns = self.columns(domain, order)
        likelihood, coefficients = fit_log_linear(domain, columns)
        # The two sets span the same functions, so a few hundred points settle their relation.
        sample = slice(None, None, max(domain.masses.size // 200, 1))
        terms = self.terms(domain, order, sample)
        sizes, logs = np.linalg.norm(terms, axis=0), columns.reshape(-1, len(coefficients))[sample]
        own = np.linalg.lstsq(terms / sizes, logs @ coefficients, rcond=1e-15)[0] / sizes[:, None]
        parameters = {f"p{k}" if k else "ln p0": p for k, p in enumerate(own[:, 0].tolist())}
        covariance = own[:, 1:] @ likelihood.covariance @ own[:, 1:].T
        return Curve(likelihood, parameters, covariance=covariance)


@dataclass(frozen=True)
class Dijet(LogLinear):
    """Events per unit of mass p0 (1 - x)^p1 x^(p2 + p3 ln x + p4 ln²x + …), with x = m / `sqrt_s`.

    `parameters` counts p0 too, and may be "auto". `sqrt_s` is in the unit of the masses, but
    13000 also means 13 TeV for a spectrum in TeV. See `Family` for the other settings.
    """

    parameters: Order = 4
    sqrt_s: float = 13000

    order_name, allowed, tried, extra_parameters = "parameters", range(2, 17), range(3, 11), 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (isinstance(self.sqrt_s, int | float | np.number) and 0 < self.sqrt_s < math.inf):
            raise InputError(f"sqrt_s must be a number above 0; got {self.sqrt_s!r}")

    def name(self, order: int) -> str:
        return f"dijet function of {order} parameters"

    def columns(self, domain: Domain, order: int) -> FloatArray:
        x = self._fractions(domain)
        logs = np.log(x)
        columns = chebvander(2 * (logs - logs.min()) / np.ptp(logs) - 1, order - 1)
        powers, end_point = columns[..., :-1].reshape(x.size, -1), np.log1p(-x).ravel()
        own = end_point - powers @ np.linalg.lstsq(powers, end_point)[0]
        # On a narrow range, what ln(1 - x) adds is lost in rounding; it tends to the next power.
        if (size := np.abs(own).max()) > 1e-9 * np.abs(end_point).max():
            columns[..., -1] = own.reshape(x.shape) / size
        return columns

    def terms(self, domain: Domain, order: int, points: slice) -> FloatArray:
        x = self._fractions(domain).ravel()[points]
        return np.insert(np.vander(np.log(x), order - 1, True), 1, np.log1p(-x), axis=1)

    def _fractions(self, domain: Domain) -> FloatArray:
        in_tev = domain.spectrum.unit == "TeV"
        energy = self.sqrt_s / 1000 if in_tev and self.sqrt_s > _MOST_TEV else self.sqrt_s
        low, high = domain.limits
        if low < 0 or high > energy:
            raise InputError(
                f"the dijet function needs masses from 0 to sqrt_s = {energy:g}; got {low:g} to "
                f"{high:g}. Set sqrt_s in the unit of the masses, or restrict the range"
            )
        # Points in bins that are cut off sit on the limits themselves.
        return np.clip(domain.masses / energy, 1e-12, 1 - 1e-12)


@dataclass(frozen=True)
class ExpPolynomial(LogLinear):
    """Events per unit of mass p0 exp(p1 t + p2 t² + …), with t from 0 to 1 across the range.

    `degree` is a number or "auto". See `Family` for the other settings.
    """

    degree: Order = "auto"

    order_name, allowed, tried, extra_parameters = "degree", range(21), range(1, 13), 1

    def name(self, order: int) -> str:
        return f"exponential polynomial of degree {order}"

    def columns(self, domain: Domain, order: int) -> FloatArray:
        return np.asarray(chebvander(2 * domain.scaled(domain.masses) - 1, order), float)

    def terms(self, domain: Domain, order: int, points: slice) -> FloatArray:
        return np.vander(domain.scaled(domain.masses.ravel()[points]), order + 1, True)
