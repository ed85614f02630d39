"""Functional decomposition: a series of orthonormal exponentials."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from scipy.special import chdtri, exprel

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.background.functions.domain import Curve, Domain
from bumpscope.background.functions.family import Family, Order
from bumpscope.background.functions.linear import fit_linear

# The bounds on the power α, and on the logarithm of z at the upper edge.
_BOUNDS = np.array([[-1.0, 2.5], np.log([0.3, 40.0])])
# The first grid in those two, and the number of finer ones about the best point.
_GRID, _ZOOMS = (8, 15), 3
# The transformation is chosen on at most this many groups of bins, of at least these entries.
_GROUPS, _GROUP_ENTRIES = 48, 10
_DIFFERENCE = 1e-4


@dataclass(frozen=True)
class Series(Family):
    """The density in z is Σ c_n E_n(z), where E_n are e^-z, e^-2z, … made orthonormal.

    z is in proportion to m^α - low^α, and reaches `fall` at the upper edge. α and `fall` are
    fitted, and count as two more parameters. `terms` is a number or "auto". See `Family` for the
    other settings.
    """

    terms: Order = "auto"

    order_name, allowed, tried, extra_parameters = "terms", range(1, 21), range(1, 15), 2

    def name(self, order: int) -> str:
        return f"orthonormal series of {order} term{'s' if order > 1 else ''}"

    def curves(self, domain: Domain, orders: range) -> Callable[[int], Curve]:
        logs = np.log(np.clip(domain.edges, *domain.limits) + domain.shift)
        logs -= logs[0]
        shape, coefficients = _best_shape(domain, logs, orders, chdtri(1, self.level))
        # Fits move the transformation too, to first order; a yield's error depends on that.
        moves = shape + _DIFFERENCE * np.array([np.eye(2), -np.eye(2)])
        above, below = _integrals(logs, moves, len(coefficients)) @ coefficients
        return partial(
            _curve, domain, _integrals(logs, shape, orders[-1]), (above - below).T, shape
        )


def _curve(
    domain: Domain, columns: FloatArray, slopes: FloatArray, shape: FloatArray, terms: int
) -> Curve:
    curve = fit_linear(domain, np.hstack([columns[:, :terms], slopes]), columns[:, 0])
    parameters = {"power": float(shape[0]), "fall": float(np.exp(shape[1]))}
    flags = [
        f"the series' {name} ended on its bound, {value:g}"
        for (name, value), gaps in zip(parameters.items(), _BOUNDS - shape[:, None], strict=True)
        if np.abs(gaps).min() < 1e-9
    ]
    return replace(curve, parameters=parameters, flags=(*curve.flags, *flags))


def _integrals(logs: FloatArray, shapes: FloatArray, terms: int) -> FloatArray:
    """Functions that span the series, in each bin: (..., bins, terms) for `shapes` (..., 2).

    `logs` are ln(edge / low). The series' integral to infinity is u × a polynomial in u = e^-z.
    """
    z = logs * exprel(shapes[..., :1] * logs)
    u = np.exp(-np.exp(shapes[..., 1:]) * z / z[..., -1:])
    beyond = u[..., None] * chebvander(1 - 2 * (1 - u) / (1 - u[..., -1:]), terms - 1)
    return beyond[..., :-1, :] - beyond[..., 1:, :]


def _best_shape(
    domain: Domain, logs: FloatArray, orders: range, penalty: float
) -> tuple[FloatArray, FloatArray]:
    """The (α, ln fall) of least χ² + `penalty` × terms, and the coefficients of that fit."""
    starts = _group_starts(domain)
    entries = np.add.reduceat(domain.entries, starts)
    values, used = np.add.reduceat(domain.values, starts), domain.used[starts]
    typical = domain.values[domain.used].sum() / domain.entries.sum()
    weights = np.divide(values, entries, out=np.full(len(starts), typical), where=entries > 0)
    scale = used / (weights * np.sqrt(entries + 1))
    logs = logs[np.append(starts, -1)]
    terms = min(orders[-1], max(int(used.sum()) - 2, 1))
    counts = np.arange(1, terms + 1)
    penalties = np.where(counts >= min(orders[0], terms), penalty * counts, np.inf)

    axes = [
        np.linspace(low, high, count) for (low, high), count in zip(_BOUNDS, _GRID, strict=True)
    ]
    steps = np.array([axis[1] - axis[0] for axis in axes])
    shapes = np.dstack(np.meshgrid(*axes)).reshape(-1, 2)
    around = np.dstack(np.meshgrid(*[np.arange(-2, 3)] * 2)).reshape(-1, 2)
    for _ in range(_ZOOMS + 1):
        columns = _integrals(logs, shapes, terms) * scale[:, None]
        target = np.broadcast_to((values * scale)[:, None], (*columns.shape[:2], 1))
        triangles = np.asarray(np.linalg.qr(np.concatenate([columns, target], axis=2), mode="r"))
        # What the first n terms leave of the data is in the rows below n.
        left = np.pad(triangles[:, 1:, -1] ** 2, ((0, 0), (0, terms + 1 - triangles.shape[1])))
        scores = np.cumsum(left[:, ::-1], axis=1)[:, ::-1] + penalties
        best, last = np.unravel_index(scores.argmin(), scores.shape)
        shape, steps = shapes[best], steps / 3
        shapes = np.clip(shape + around * steps, *_BOUNDS.T)
    return shape, np.linalg.lstsq(columns[best, :, : last + 1], values * scale)[0]


def _group_starts(domain: Domain) -> IntArray:
    """Groups that are wholly used or wholly not, and full enough for least squares."""
    bins = len(domain.values)
    starts = np.unique(np.linspace(0, bins, _GROUPS, endpoint=False).astype(np.int64))
    to_come = np.cumsum(domain.entries[::-1])[::-1][starts]
    least = min(_GROUP_ENTRIES, to_come[0] / 20)
    # The empty tail is a group of its own, so that the series is held near 0 there.
    starts = starts[np.diff(np.ceil(to_come / least), prepend=np.inf) < 0]
    return np.union1d(starts, np.flatnonzero(np.diff(domain.used)) + 1)
