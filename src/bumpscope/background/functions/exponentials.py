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
    def columns(self, domain: Domain, order: int, unit: str) -> FloatArray:
        """Well-conditioned functions that span ln(density): (bins, points, parameters)."""

    @abstractmethod
    def named(self, domain: Domain, log_density: FloatArray, order: int, unit: str) -> FloatArray:
        """The formula's own parameters."""

    def curves(self, domain: Domain, orders: range, unit: str) -> Callable[[int], Curve]:
        return partial(self._curve, domain, unit)

    def _curve(self, domain: Domain, unit: str, order: int) -> Curve:
        columns = self.columns(domain, order, unit)
        likelihood, coefficients = fit_log_linear(domain, columns)
        first, *rest = self.named(domain, columns @ coefficients, order, unit).tolist()
        return Curve(likelihood, {"ln p0": first} | {f"p{k}": p for k, p in enumerate(rest, 1)})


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

    def columns(self, domain: Domain, order: int, unit: str) -> FloatArray:
        x = self._fractions(domain, unit)
        logs = np.log(x)
        columns = chebvander(2 * (logs - logs.min()) / np.ptp(logs) - 1, order - 1)
        powers, end_point = columns[..., :-1].reshape(x.size, -1), np.log1p(-x).ravel()
        own = end_point - powers @ np.linalg.lstsq(powers, end_point)[0]
        # On a narrow range, what ln(1 - x) adds is lost in rounding; it tends to the next power.
        if (size := np.abs(own).max()) > 1e-9 * np.abs(end_point).max():
            columns[..., -1] = own.reshape(x.shape) / size
        return columns

    def named(self, domain: Domain, log_density: FloatArray, order: int, unit: str) -> FloatArray:
        x = self._fractions(domain, unit)
        terms = [np.log(x) ** power for power in range(order - 1)]
        return _coefficients([terms[0], np.log1p(-x), *terms[1:]], log_density)

    def _fractions(self, domain: Domain, unit: str) -> FloatArray:
        energy = self.sqrt_s / 1000 if unit == "TeV" and self.sqrt_s > _MOST_TEV else self.sqrt_s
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

    def columns(self, domain: Domain, order: int, unit: str) -> FloatArray:
        return np.asarray(chebvander(2 * domain.scaled(domain.masses) - 1, order), float)

    def named(self, domain: Domain, log_density: FloatArray, order: int, unit: str) -> FloatArray:
        t = domain.scaled(domain.masses)
        return _coefficients([t**power for power in range(order + 1)], log_density)


def _coefficients(terms: list[FloatArray], log_density: FloatArray) -> FloatArray:
    """The relation is exact, so a few hundred points settle it."""
    stride = max(log_density.size // 200, 1)
    matrix = np.column_stack([term.ravel()[::stride] for term in terms])
    sizes = np.linalg.norm(matrix, axis=0)
    return np.linalg.lstsq(matrix / sizes, log_density.ravel()[::stride], rcond=1e-15)[0] / sizes
