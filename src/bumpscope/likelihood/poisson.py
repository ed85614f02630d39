"""The penalised Poisson likelihood, maximised for many problems at once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from typing import Any

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.likelihood.basis import Basis
from bumpscope.likelihood.newton import (
    MAX_STEPS,
    Method,
    Problems,
    add_products,
    advance,
    solve_each,
)

# A quick fit, or one of a curved signal or with a tangent, then goes over to Newton's method.
_SCORING_STEPS = 4
# A step may take the typical curvature in bins that are this close to it.
# Other fits than quick ones do so from this many elements in the basis on.
_SLACK, _QUICK_SLACK, _LARGE = 0.05, 0.25, 20_000
# The ln L still to be gained at which a fit stops. A quick fit then adds it as an estimate,
# whose errors for the parameters add in quadrature.
TOLERANCE, _QUICK_TOLERANCE = 1e-9, 3e-3

#: A signal that is not linear in its parameters. From the numbers of some problems and their
#: parameters, it gives the events (rows, bins) and their slopes (rows, parameters, bins). The
#: second derivative by each parameter may follow.
Curved = Callable[[IntArray, FloatArray], tuple[FloatArray, ...]]


@dataclass(frozen=True)
class Optimum:
    """One row for each problem. `nll` is -ln L, from the saturated model, plus the prior's."""

    coefficients: FloatArray
    yields: FloatArray
    nll: FloatArray
    converged: BoolArray


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Each bin is w × Poisson(μ / w), with μ = b(θ) + yields · signals.

    `inverse_weights` is 1/w, and 0 in bins that are left out. The other fields are those of one fit
    of the background. Later fits start from there.
    """

    basis: Basis
    inverse_weights: FloatArray
    coefficients: FloatArray
    background: FloatArray
    nll: float = np.inf
    converged: bool = False

    @classmethod
    def fitted(cls, basis: Basis, inverse_weights: FloatArray, typical: FloatArray) -> Likelihood:
        """With the background fitted to the events `typical`."""
        rough = cls(basis, inverse_weights, np.zeros(basis.rank), typical)
        best = rough.maximise(typical[None], start=None if basis.marked.all() else rough._guess())
        (found,), nll, converged = best.coefficients, best.nll.item(), best.converged.item()
        return cls(basis, inverse_weights, found, basis.expected(found), nll, converged)

    @cached_property
    def covariance(self) -> FloatArray:
        """Of θ, at `background`."""
        return solve(self._typical[1] + np.diag(self.basis.precision), np.eye(self.basis.rank))

    def maximise(
        self,
        values: FloatArray,
        signals: FloatArray | None = None,
        *,
        start: FloatArray | None = None,
        yields: FloatArray | None = None,
        quick: bool = False,
        curved: Curved | None = None,
        precision: FloatArray | float = 0.0,
        centres: FloatArray | None = None,
        bounds: Any = (-np.inf, np.inf),
        held: Any = False,
        tolerance: float = TOLERANCE,
    ) -> Optimum:
        """Fit the background and the yields of `signals` by Fisher scoring.

        `values` are (problems, bins), `signals` (problems, signals, bins), and the
        starting points `start` (problems, rank) and `yields` (problems, signals); any of them may
        have one row for all. A `quick` fit suits pseudo-experiments, and its -ln L is good to
        about 0.01.

        A `curved` signal replaces `signals`, and its parameters are the `yields`. Their Gaussian
        constraints have the inverse variances `precision`. `centres` (problems, rank + signals)
        moves the constraints of θ and of the yields away from 0. The yields stay between the two
        `bounds`, and those marked `held` stay at their start. All three broadcast to the yields.
        """
        rank, bins = self.basis.rank, values.shape[1]
        signals = np.zeros((1, 0, bins)) if signals is None else signals
        start = np.atleast_2d(self.coefficients if start is None else start)
        yields = np.zeros((1, signals.shape[1])) if yields is None else yields
        count = max(map(len, (values, signals, start, yields)))
        precision = np.append(self.basis.precision, precision + np.zeros(yields.shape[1]))
        point, step = np.zeros((2, count, len(precision)))
        yields = np.minimum(np.maximum(yields, bounds[0]), bounds[1])
        point[:, :rank], point[:, rank:] = start, yields
        ends = np.stack([np.where(held, yields, each) for each in bounds], axis=1)
        nll, gain = np.full((2, count), np.inf)
        fits = point, step, nll, gain, (converged := np.zeros(count, bool))
        slack = _SLACK if self.converged and self.basis.functions.size > _LARGE else 0.0
        method = Method(
            *(self._typical if self.converged else (np.zeros(bins), np.zeros((rank, rank)))),
            _QUICK_SLACK if quick else slack,
            _SCORING_STEPS if quick or curved or not self.basis.is_exponential else MAX_STEPS,
            _QUICK_TOLERANCE * max(len(precision), 1) ** 0.5 if quick else float(tolerance),
            curved is not None,
        )
        columns, rows, bends = self.basis.columns, np.arange(count), signals[:, :0]
        centres = np.zeros((1, len(precision))) if centres is None else centres
        inverse, *own = map(_plain, (self.inverse_weights, values, centres, ends))
        shared: Any = inverse, precision, *columns.spans_with(yields.shape[1]), *own
        added = np.zeros((1, bins))
        with np.errstate(all="ignore"):  # A step too far has no -ln L, and is halved.
            for taken in range(1 if curved is None else MAX_STEPS):
                if curved is not None:
                    trial = (point + step)[:, rank:].clip(ends[:, 0], ends[:, 1])
                    events, signals, *second = curved(rows, trial[rows])
                    bends, added = (*second, bends)[0], events * (inverse > 0)
                problems = Problems(*shared, *map(_plain, (signals, bends, added)))
                advance(columns, problems, method, fits, rows, taken)
                if not len(rows := np.flatnonzero(~converged & (nll < np.inf))):
                    break
        if quick:
            point, nll = point + step, nll - np.where(nll < np.inf, gain, 0)
        return Optimum(point[:, :rank], point[:, rank:], nll, converged)

    def curvature(
        self, background: FloatArray, expected: FloatArray, signals: FloatArray | None = None
    ) -> FloatArray:
        """The Fisher information with the prior, (problems, p, p), for θ and then the yields."""
        weights, slope = self.inverse_weights / expected, self.basis.slope(background)
        each = np.stack([weights * slope**2, weights * slope, weights], axis=1)
        curvature, rank = self._products(each, signals), self.basis.rank
        curvature[:, :rank, :rank] += np.diag(self.basis.precision)
        return curvature

    @cached_property
    def _typical(self) -> tuple[FloatArray, FloatArray]:
        """Each bin's weight in the curvature of θ at `background`, and that curvature."""
        background = self.background.clip(1e-100)
        weights = self.inverse_weights * self.basis.slope(background) ** 2 / background
        return weights, self._products(weights[None, None])[0]

    def _products(self, weights: FloatArray, signals: FloatArray | None = None) -> FloatArray:
        """`add_products` for each problem's `weights`, as whole matrices."""
        signals = np.empty((1, 0, weights.shape[2])) if signals is None else signals
        functions, spans = self.basis.columns.functions, self.basis.columns.spans
        found = np.zeros((len(weights), *[len(functions) + signals.shape[1]] * 2))
        for own, weight, matrix in zip(cycle(_plain(signals)), _plain(weights), found):
            add_products(functions, own, spans, weight, matrix)
        return found + np.tril(found, -1).mT

    def response(
        self, signals: FloatArray, yields: FloatArray | float = 0.0
    ) -> tuple[FloatArray, FloatArray]:
        """How the typical background answers each of `signals` (problems, bins), at `yields`.

        Gives the fall of θ for one more event of signal, (problems, rank), and the inverse
        variance of the yield with the background free, (problems,).
        """
        scaled = np.reshape(yields, (-1, 1)) * signals
        np.maximum(scaled, 0, out=scaled)  # A dip could empty a bin.
        scaled += self.background
        np.divide(signals, scaled, out=scaled)
        scaled *= self.inverse_weights
        overlap = self.basis.projected(scaled * self.basis.slope(self.background))
        pull, ideal = overlap @ self.covariance, np.vecdot(scaled, signals)
        return pull, np.maximum(ideal - np.vecdot(pull, overlap), 1e-12 * ideal + 1e-300)

    def tall_yields(self, values: FloatArray, signals: FloatArray) -> FloatArray:
        """Where to start each of `signals` (problems, bins): at its full height if it is tall.

        From 0, the background could follow a peak that is taller than itself, and end at a false
        optimum.
        """
        seen = signals * (self.inverse_weights > 0)
        excess, below = np.vecdot(seen, values - self.background), np.abs(seen) @ self.background
        return np.where(excess > below, excess / (np.vecdot(seen, seen) + 1e-300), 0)

    def _guess(self) -> FloatArray:
        """Least squares on the logarithm of `background`, with half an entry added to each bin."""
        basis, used = self.basis, self.inverse_weights > 0
        entries = (self.background * self.inverse_weights + 0.5) * used
        logs = np.log(entries / np.where(used, self.inverse_weights, 1) + ~used) - basis.offset
        curvature = self._products(entries[None, None])[0] + np.diag(basis.precision)
        guess = solve(curvature, basis.projected((entries * logs)[None]).T)[:, 0]
        return guess if basis.is_exponential or basis.expected(guess).min() > 0 else 0 * guess


def _plain(array: FloatArray) -> FloatArray:
    """In the one form that kernels are compiled for."""
    return np.array(array, float, order="C", copy=None if array.flags.writeable else True)


def solve(curvature: FloatArray, right: FloatArray) -> FloatArray:
    """x with `curvature` x = `right`, (p, columns). A singular curvature is no error.

    A parameter without data then gets a huge variance.
    """
    matrix, found = np.vstack([curvature, np.ones(len(right))]), np.array(right.T, float, order="C")
    firsts = np.minimum(np.sum(np.cumsum(matrix != 0, axis=1) == 0, axis=1), range(len(matrix)))
    solve_each(_plain(matrix), firsts, found)
    return found.T
