"""Bernstein polynomials."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from numpy.polynomial.legendre import leggauss

from bumpscope.background.functions.domain import Curve, Domain
from bumpscope.background.functions.family import Family, Order
from bumpscope.background.functions.linear import fit_linear

_gauss_legendre = cache(leggauss)


@dataclass(frozen=True)
class Bernstein(Family):
    """Events per unit of mass Σ b_k C(n, k) t^k (1 - t)^(n - k), with t from 0 to 1 in the range.

    `degree` is n, or "auto". A b_k may be negative, while every bin stays above 0. See `Family`
    for the other settings.
    """

    degree: Order = "auto"

    order_name, allowed, tried, extra_parameters = "degree", range(21), range(1, 13), 1

    def name(self, order: int) -> str:
        return f"Bernstein polynomial of degree {order}"

    def curves(self, domain: Domain, orders: range) -> Callable[[int], Curve]:
        return partial(_curve, domain)


def _curve(domain: Domain, degree: int) -> Curve:
    nodes, weights = _gauss_legendre(degree // 2 + 1)
    half = np.diff(domain.edges) / 2
    t = domain.scaled(domain.edges[:-1] + half * (1 + nodes[:, None]))
    rising, falling = [np.ones_like(t)], [np.ones_like(t)]
    for _ in range(degree):
        rising.append(rising[-1] * t)
        falling.append(falling[-1] * (1 - t))
    terms = [math.comb(degree, k) * weights @ (rising[k] * falling[~k]) for k in range(degree + 1)]
    columns = np.transpose(terms * half * domain.live)
    curve = fit_linear(domain, columns, half)
    likelihood = curve.likelihood
    slopes = likelihood.basis.slope(likelihood.background)[:, None] * likelihood.basis.functions
    own = np.linalg.lstsq(columns, np.column_stack([likelihood.background, slopes]))[0]
    parameters = {f"b{k}": each for k, each in enumerate(own[:, 0].tolist())}
    covariance = own[:, 1:] @ likelihood.covariance @ own[:, 1:].T
    return replace(curve, parameters=parameters, covariance=covariance)
