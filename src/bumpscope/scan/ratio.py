"""The likelihood ratio of many signals, in one spectrum or in many toys."""

from __future__ import annotations

import threading
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bumpscope.arrays import CACHE_ELEMENTS, FloatArray, IntArray, batches
from bumpscope.hypotheses.templates import Templates
from bumpscope.likelihood.poisson import Likelihood
from bumpscope.likelihood.ratio import joint_fits, significance
from bumpscope.scan.screen import Screen

# How many more signals a toy may have fitted, and the gain in Z that is not worth a fit.
_RIVALS, _NEGLIGIBLE_Z = 2, 0.1
# The fewest toys that are worth NumPy's cost per call in the screen.
_FEWEST_SCREENED = 16
_SURE_STEP = 10
# Multiplications that one step of a scan's exact fits may take;
# weaker signals keep their screened value.
_EXACT_WORK = 200_000_000
# A screen takes several times its own memory to build, so threads take turns.
_BUILDING = threading.Lock()


@dataclass(frozen=True, eq=False)
class RatioScan:
    """Z = √(2 ln [L(ŝ, θ̂) / L(0, θ̂₀)]) for each of `templates`, and 0 if ŝ < 0.

    A screen estimates every Z from the background-only fit, and joint fits then settle the signals
    that matter.
    """

    likelihood: Likelihood
    templates: Templates

    @cached_property
    def screen(self) -> Screen:
        with _BUILDING:
            return self.__dict__.get("screen") or Screen.of(self.likelihood, self.templates)

    def largest(
        self, values: FloatArray, penalties: FloatArray, level: float | None = None
    ) -> tuple[FloatArray, IntArray]:
        """The greatest Z less its penalty in each of `values` (toys, bins), and its signal.

        With a `level`, a toy that is clearly above or below it keeps the screen's estimate.
        """
        likelihood, screen = self.likelihood, self.screen
        null = likelihood.maximise(values, start=self._first_step(values), quick=True)
        expected = likelihood.basis.expected(null.coefficients)
        each = min(len(penalties), CACHE_ELEMENTS // _FEWEST_SCREENED)
        pieces = (batches(whole, each, CACHE_ELEMENTS) for whole in (values, expected))
        parts = [self._leaders(seen, fit, penalties) for seen, fit in zip(*pieces, strict=True)]
        leaders, hopes, counts = (np.hstack(each) for each in zip(*parts, strict=True))
        best, where = np.maximum(hopes[0], 0, dtype=float), leaders[0].copy()
        for place, (signals, hope) in enumerate(zip(leaders, hopes, strict=True)):
            wanted = hope > best + _NEGLIGIBLE_Z if place else np.ones(len(best), bool)
            if level is not None:
                slack = screen.slack[signals]
                wanted &= (hope + slack > level) & (best < level + (0 if place else slack))
            if not len(rows := np.flatnonzero(wanted)):
                continue
            chosen = signals[rows]
            shapes = self.templates[chosen].toarray()
            yields = counts[place, rows] * screen.yield_per_count[chosen]
            if screen.skews is not None:  # No fit can start from a bin below 0.
                yields /= np.maximum(-1.5 * yields * (shapes / expected[rows]).min(axis=1), 1)
            start = null.coefficients[rows]
            fitted = likelihood.maximise(
                values[rows], shapes[:, None], start=start, yields=yields[:, None], quick=True
            )
            found = significance(null.nll[rows], fitted) - penalties[chosen]
            before = best[rows] if place else 0
            where[rows] = np.where(found > before, chosen, where[rows])
            best[rows] = np.maximum(before, found)
        return best, where

    def each(self, values: FloatArray, most: int | None = None) -> FloatArray:
        """Every signal's Z in one spectrum.

        Only the `most` best of the screen are fitted, by default as many as is cheap.
        """
        null = self.likelihood.maximise(values[None])
        expected = self.likelihood.basis.expected(null.coefficients)
        z = self.screen(values[None], expected)[0][0].astype(float)
        bins, rank = self.likelihood.basis.functions.shape
        most = most or max(_EXACT_WORK // (bins * (rank + 4) ** 2), 20)
        chosen = np.argsort(-z)[: min(most, np.count_nonzero(z))]
        z[chosen] = joint_fits(self.likelihood, values, self.templates.rows(chosen), null)[0]
        return z

    def _first_step(self, values: FloatArray) -> FloatArray:
        """All toys start from one fit, so the first step of theirs is one matrix product."""
        likelihood, basis = self.likelihood, self.likelihood.basis
        if not basis.is_exponential:  # The step could empty a bin.
            return likelihood.coefficients
        gradient = basis.projected((values - likelihood.background) * likelihood.inverse_weights)
        step = (gradient - likelihood.coefficients * basis.precision) @ likelihood.covariance
        # Far from the typical fit, as in a nearly empty spectrum, it may be no step forward.
        return likelihood.coefficients + step * (basis.reach(step) < _SURE_STEP)[:, None]

    def _leaders(
        self, values: FloatArray, expected: FloatArray, penalties: FloatArray
    ) -> tuple[IntArray, FloatArray, FloatArray]:
        """The screen's best signal and its rivals, the Z that each may reach, and its excess.

        Each is (places, toys).
        """
        z, excess = self.screen(values, expected)
        z -= penalties.astype(np.float32)
        toys, leaders = np.arange(len(z)), [z.argmax(axis=1)]
        hopes = [z[toys, leaders[0]]]
        z += self.screen.margin
        for _ in range(_RIVALS if self.screen.margin.max() > _NEGLIGIBLE_Z else 0):
            z[toys, leaders[-1]] = -np.inf
            leaders.append(z.argmax(axis=1))
            hopes.append(z[toys, leaders[-1]])
        return np.array(leaders), np.array(hopes), excess[toys, leaders]
