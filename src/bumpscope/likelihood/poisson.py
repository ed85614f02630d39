"""The penalised Poisson likelihood, maximised for many problems at once."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.likelihood.basis import Basis

_MAX_STEPS = 200
# A quick fit takes its own curvature only after this many steps on the shared one.
_SHARED_STEPS = 7
# For this few problems and bins, NumPy's cost per call outweighs that of their own curvatures.
_FEW, _FEW_BINS = 30, 200
# A quick fit, or one of a curved signal or a linear basis, then goes over to Newton's method.
_SCORING_STEPS = 4
# A step may take the typical curvature in bins that are this close to it.
_SLACK = 0.05
# The ln L still to be gained at which a fit stops. A quick fit then adds it as an estimate.
TOLERANCE, _QUICK_TOLERANCE = 1e-9, 3e-3
# A fit that takes this long is creeping towards an empty bin's bound, and gains no digits.
# It stops at this share of its -ln L.
_CREEPING_STEPS, _CREEPING_TOLERANCE = 15, 1e-6


class Curved(Protocol):
    """A signal that is not linear in its parameters, which take the place of the yields."""

    @property
    def precision(self) -> FloatArray:
        """The inverse variance of each parameter's Gaussian constraint, and 0 for a free one."""

    def __call__(self, rows: IntArray, parameters: FloatArray) -> tuple[FloatArray, ...]:
        """The events (rows, bins) and their slopes (rows, parameters, bins) in these problems.

        The second derivative by each parameter may follow. The fit is then by Newton's method.
        """


@dataclass(frozen=True)
class Optimum:
    """One row for each problem. `nll` is -ln L, from the saturated model, plus the prior's."""

    coefficients: FloatArray
    yields: FloatArray
    nll: FloatArray
    converged: BoolArray


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Each bin is w × Poisson(μ / w), with μ = b(θ) + yields · signals + fixed.

    `inverse_weights` is 1/w, and 0 in bins that are left out. The other fields are those of one fit
    of the background, with `covariance` that of θ. Later fits start from there.
    """

    basis: Basis
    inverse_weights: FloatArray
    coefficients: FloatArray
    background: FloatArray
    covariance: FloatArray
    nll: float = np.inf
    converged: bool = False

    @classmethod
    def fitted(cls, basis: Basis, inverse_weights: FloatArray, typical: FloatArray) -> Likelihood:
        """With the background fitted to the events `typical`."""
        unit, guess = np.eye(basis.rank), _first_guess(basis, inverse_weights, typical)
        start = cls(basis, inverse_weights, guess, typical, unit)
        best = start.maximise(typical[None])
        background = basis.expected(best.coefficients[0])
        return replace(
            start,
            coefficients=best.coefficients[0],
            background=background,
            covariance=solve(start.curvature(background[None], background[None])[0], unit),
            nll=float(best.nll[0]),
            converged=bool(best.converged[0]),
        )

    def on_bins(self, inverse_weights: FloatArray) -> Likelihood:
        """With other bins left out, for fits that are not quick."""
        return replace(self, inverse_weights=inverse_weights)

    def in_basis(self, basis: Basis) -> Likelihood:
        """With a basis that agrees with this one to first order at `coefficients`."""
        return replace(self, basis=basis)

    def maximise(
        self,
        values: FloatArray,
        signals: FloatArray | None = None,
        *,
        fixed: FloatArray | None = None,
        start: FloatArray | None = None,
        yields: FloatArray | None = None,
        quick: bool = False,
        curved: Curved | None = None,
        centres: FloatArray | None = None,
        tolerance: float = TOLERANCE,
    ) -> Optimum:
        """Fit the background and the yields of `signals` by Fisher scoring.

        `values` and `fixed` are (problems, bins), `signals` (problems, signals, bins), and the
        starting points `start` (problems, rank) and `yields` (problems, signals); any of them may
        have one row for all. A `quick` fit suits pseudo-experiments that resemble `background` and
        have at most one signal: its steps are matrix products, and -ln L is good to about 0.01.

        A `curved` signal replaces `signals`, and needs `yields`. `centres` (problems, rank +
        signals) moves the constraints of θ and of its parameters away from 0.
        """
        rank = self.basis.rank
        signals = np.zeros((1, 0, values.shape[1])) if signals is None else signals
        start = self.coefficients if start is None else start
        given = (values, signals, np.atleast_2d(start), fixed, yields)
        count = max(len(part) for part in given if part is not None)
        precision = np.zeros(signals.shape[1]) if curved is None else curved.precision
        precision = np.append(self.basis.precision, precision)
        point = np.zeros((count, len(precision)))
        point[:, :rank], point[:, rank:] = start, 0 if yields is None else yields
        batch = _Batch(
            rows=np.arange(count),
            values=np.broadcast_to(values, (count, values.shape[1])),
            signals=np.broadcast_to(signals, (count, *signals.shape[1:])),
            fixed=None if fixed is None else np.broadcast_to(fixed, (count, values.shape[1])),
            point=point,
            step=np.zeros_like(point),
            nll=np.full(count, np.inf),
            gain=np.full(count, np.inf),
            rounding=np.broadcast_to(2e-15 * values @ self.inverse_weights + 1e-12, count),
            centres=None if centres is None else np.broadcast_to(centres, point.shape),
        )
        if quick and signals.shape[1]:
            batch.pull, batch.information = self.response(batch.signals[:, 0], point[:, rank])
        found, nll, converged = point.copy(), np.empty(count), np.zeros(count, bool)
        with np.errstate(all="ignore"):  # A step too far has no finite -ln L, and is halved.
            for taken in range(_MAX_STEPS):
                is_large = len(batch.rows) * max(values.shape[1] / _FEW_BINS, 1) > _FEW
                shared = quick and taken < _SHARED_STEPS and is_large
                newton = taken >= _SCORING_STEPS and (
                    quick or curved is not None or self.basis.linear
                )
                self._advance(batch, precision, curved, shared, newton)
                is_creeping = curved is not None and taken > _CREEPING_STEPS
                least = _CREEPING_TOLERANCE * (batch.nll + 30) if is_creeping else tolerance
                done = batch.gain < (_QUICK_TOLERANCE if quick else least)
                found[batch.rows] = batch.point + batch.step if quick else batch.point
                nll[batch.rows] = batch.nll - batch.gain if quick else batch.nll
                converged[batch.rows] = done
                if not taken:  # From a start with a negative bin there is no step to take.
                    done |= np.isinf(batch.nll)
                if done.all():
                    break
                # Carrying a few finished problems along is cheaper than copying the rest.
                if done.mean() > 0.2:
                    batch = batch.keep(~done)
        return Optimum(found[:, :rank], found[:, rank:], nll, converged)

    def curvature(
        self,
        background: FloatArray,
        expected: FloatArray,
        signals: FloatArray | None = None,
        *,
        slack: float = 0.0,
    ) -> FloatArray:
        """The Fisher information with the prior, (problems, p, p), for θ and then the yields.

        With a relative `slack`, only the bins that differ by more from the typical fit cost time.
        """
        weights, squares = self.inverse_weights / expected, self.basis.slope(background) ** 2
        rank, (typical, products) = self.basis.rank, self._typical if slack else (0.0, 0.0)
        own = weights * squares - typical
        if slack:
            is_alike = (np.abs(own) <= slack * typical).all(axis=0)
            weights, own = np.where(is_alike, typical / squares, weights), own * ~is_alike
        curvature = self._products(background, weights, own, signals)
        curvature[:, :rank, :rank] += products + np.diag(self.basis.precision)
        return curvature

    @cached_property
    def _typical(self) -> tuple[FloatArray, FloatArray]:
        """Each bin's weight in the curvature of θ at `background`, and that curvature."""
        background = self.background.clip(1e-100)
        weights = self.inverse_weights * self.basis.slope(background) ** 2 / background
        return weights, self.basis.products(weights[None])[0]

    def _products(
        self,
        background: FloatArray,
        weights: FloatArray,
        of_functions: FloatArray,
        signals: FloatArray | None,
    ) -> FloatArray:
        """Σ weights × the outer product of the slopes. Those of θ alone take their own weights."""
        rank, slope = self.basis.rank, self.basis.slope(background)
        own = self.basis.products(of_functions)
        if signals is None or not signals.shape[1]:
            return own
        weighted = weights[:, None] * signals
        found = np.empty((len(own), *[rank + signals.shape[1]] * 2))
        found[:, :rank, :rank], found[:, rank:, rank:] = own, weighted @ signals.mT
        found[:, rank:, :rank] = self.basis.projected(weighted * slope[:, None])
        found[:, :rank, rank:] = found[:, rank:, :rank].mT
        return found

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

    def _advance(
        self,
        batch: _Batch,
        precision: FloatArray,
        curved: Curved | None,
        shared: bool,
        newton: bool,
    ) -> None:
        """Try each pending step. Where it lowers -ln L, plan the next; elsewhere halve it."""
        rank, trial = self.basis.rank, batch.point + batch.step
        coefficients, has_signals = trial[:, :rank], trial.shape[1] > rank
        expected = background = self.basis.expected(coefficients)
        bends: list[FloatArray] = []
        if curved is not None:
            events, batch.signals, *bends = curved(batch.rows, trial[:, rank:])
            expected = expected + events
        elif has_signals:
            expected = expected + np.einsum("pk,pkb->pb", trial[:, rank:], batch.signals)
        if batch.fixed is not None:
            expected = expected + batch.fixed
        excess = batch.values - expected
        terms = batch.values / expected
        np.log(np.maximum(terms, 1e-300, out=terms), out=terms)
        terms *= batch.values
        terms -= excess
        moved = trial if batch.centres is None else trial - batch.centres
        nll = terms @ self.inverse_weights + moved**2 @ precision / 2
        better = nll <= batch.nll + batch.rounding
        is_plain = expected is background and self.basis.is_exponential
        if not is_plain:
            better &= expected.min(axis=1) > 0
            excess /= expected

        gradient = np.empty_like(trial)
        excess *= self.inverse_weights
        gradient[:, rank:] = np.vecdot(excess[:, None], batch.signals)
        bent = [np.vecdot(excess[:, None], each) for each in bends]
        if not is_plain and not self.basis.linear:
            excess *= self.basis.slope(background)
        gradient[:, :rank] = self.basis.projected(excess)
        gradient -= moved * precision
        if shared:
            step = self._shared_step(batch, gradient)
        else:
            slack = _SLACK if self.converged and self.basis.is_large else 0.0
            curvature = self.curvature(background, expected, batch.signals, slack=slack)
            curvature[:, rank:, rank:] += np.diag(precision[rank:])
            curvature[~better] = np.eye(trial.shape[1])
            step = solve(curvature, gradient[..., None])[..., 0]
            if newton or bent:
                curvature += self._beyond_fisher(batch, background, expected) if newton else 0
                for each in bent:
                    curvature[:, rank:, rank:] -= each[:, None] * np.eye(each.shape[1])
                curvature[~better] = np.eye(trial.shape[1])
                exact = solve(curvature, gradient[..., None])[..., 0]
                step = np.where(np.vecdot(gradient, exact)[:, None] > 0, exact, step)
        batch.point = np.where(better[:, None], trial, batch.point)
        batch.step = np.where(better[:, None], step, batch.step / 2)
        batch.nll = np.where(better, nll, batch.nll)
        batch.gain = np.where(better, np.vecdot(gradient, step) / 2, batch.gain / 2)

    def _beyond_fisher(
        self, batch: _Batch, background: FloatArray, expected: FloatArray
    ) -> FloatArray:
        """The terms of the Hessian that average to 0.

        They decide where the background can mimic the signal, and in nearly empty bins.
        """
        excess = (batch.values / expected - 1) * self.inverse_weights
        # A bin that a negative signal is emptying keeps Fisher's term, as a barrier.
        weights = excess / np.where(excess < 0, np.maximum(expected, background), expected)
        own = weights * self.basis.slope(background) ** 2 - self.basis.bend(background) * excess
        return self._products(background, weights, own, batch.signals)

    def _shared_step(self, batch: _Batch, gradient: FloatArray) -> FloatArray:
        rank = self.basis.rank
        step = gradient[:, :rank] @ self.covariance
        if batch.pull is None or batch.information is None:
            return step
        more = (gradient[:, rank] - np.vecdot(batch.pull, gradient[:, :rank])) / batch.information
        return np.column_stack([step - batch.pull * more[:, None], more])


def _first_guess(basis: Basis, inverse_weights: FloatArray, values: FloatArray) -> FloatArray:
    """Least squares on the logarithm of the contents, with half an entry added to each."""
    if basis.linear:
        return np.zeros(basis.rank)
    used = inverse_weights > 0
    entries = values[used] * inverse_weights[used] + 0.5
    target = np.log(entries / inverse_weights[used]) - basis.offset[used]
    weighted = basis.functions[used].T * entries
    curvature = weighted @ basis.functions[used] + np.diag(basis.precision)
    guess = solve(curvature, weighted @ target[:, None])[:, 0]
    return guess if basis.is_exponential or basis.expected(guess).min() > 0 else 0 * guess


@dataclass
class _Batch:
    """The problems still being fitted. `gain` is what `step` is expected to add to ln L."""

    rows: np.ndarray
    values: FloatArray
    signals: FloatArray
    fixed: FloatArray | None
    point: FloatArray
    step: FloatArray
    nll: FloatArray
    gain: FloatArray
    rounding: FloatArray
    centres: FloatArray | None
    pull: FloatArray | None = None
    information: FloatArray | None = None

    def keep(self, kept: BoolArray) -> _Batch:
        parts = (getattr(self, field.name) for field in fields(self))
        return _Batch(*(None if part is None else part[kept] for part in parts))  # type: ignore[arg-type]


def solve(curvature: FloatArray, right: FloatArray) -> FloatArray:
    """Scaled to a unit diagonal, with a ridge, so that a parameter without data stays put."""
    scale = 1 / np.sqrt(np.diagonal(curvature, axis1=-2, axis2=-1)[..., None] + 1e-300)
    scaled = curvature * scale * scale.mT + 1e-14 * np.eye(curvature.shape[-1])
    return scale * np.linalg.solve(scaled, scale * right)
