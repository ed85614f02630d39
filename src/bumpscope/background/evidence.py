"""Choosing kernels by their evidence, in a way that leaves room for a signal."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.background.kernels import Covariance
from bumpscope.background.process import Process

Setting = tuple[Covariance, ...]

# The prior odds of a signal, over the spread of its significance under that prior.
_SIGNAL_ODDS = 0.05
_PILOT_TOYS = 96
_SHORTLIST = 8


@dataclass(frozen=True, eq=False)
class Smoother:
    """One setting's evidence, as a function of the whitened residuals e from the linearisation.

    Without a signal it is `constant` + e·`tilt` + |e·`hat`|²/2. Each signal's significance is
    (e·signal - e·`hat`·`absorbed` + `left`) × `gain`.
    """

    constant: float
    tilt: FloatArray
    hat: FloatArray
    absorbed: FloatArray
    left: FloatArray
    gain: FloatArray

    def log_evidence(self, residuals: FloatArray, raw: FloatArray, skew: FloatArray) -> FloatArray:
        """For the mixture of no signal and one signal anywhere. `raw` is residuals · signals."""
        parts = self.tilt, self.hat, self.absorbed, self.left, self.gain
        tilt, hat, absorbed, left, gain = (part.astype(residuals.dtype) for part in parts)
        smoothed = residuals @ hat
        z = raw - smoothed @ absorbed
        z += left
        z *= gain
        np.maximum(z, 0, out=z)
        # Bernstein's bound, for the few events of a sparse tail are not Gaussian.
        z *= z / (2 + z * skew)
        top = z.max(axis=1)
        z -= top[:, None]
        signal = top + np.log(_SIGNAL_ODDS * np.exp(z, out=z).mean(axis=1))
        plain = residuals @ tilt + np.vecdot(smoothed, smoothed) / 2
        return self.constant + (plain + np.logaddexp(0, signal)).astype(float)


@dataclass(frozen=True, eq=False)
class Judge:
    """Picks among `smoothers` for toys. `signals` (bins, signals) are whitened unit vectors."""

    expected: FloatArray
    whitening: FloatArray
    signals: FloatArray
    skew: FloatArray
    smoothers: Sequence[Smoother] = ()

    def log_evidences(
        self, values: FloatArray, smoothers: Sequence[Smoother], dtype: type = np.float64
    ) -> FloatArray:
        """(smoothers, toys)."""
        residuals = ((values - self.expected) * self.whitening).astype(dtype)
        raw, skew = residuals @ self.signals.astype(dtype), self.skew.astype(dtype)
        return np.array([each.log_evidence(residuals, raw, skew) for each in smoothers])

    def choose(self, values: FloatArray) -> IntArray:
        return self.log_evidences(values, self.smoothers, np.float32).argmax(axis=0)


class Evidence:
    """The evidence of any setting, with the likelihood linearised about `log_density`."""

    def __init__(self, process: Process, log_density: FloatArray, templates: FloatArray) -> None:
        self._process = process
        _, shares, expected = process.tangent(log_density)
        root = np.sqrt(expected * process.inverse_weights)
        self._shares = shares * root[:, None]
        self._whitened = np.vecdot(self._shares, log_density)
        signals = templates * np.sqrt(process.inverse_weights / expected)
        signals /= np.linalg.norm(signals, axis=1, keepdims=True) + 1e-100
        signals[signals < 1e-10] = 0
        skew = np.minimum(2 / 3 * signals**3 @ (1 / (root + 1e-10)), 1e3)
        self._judge = Judge(expected, root / expected, signals.T, skew)
        self._columns: dict[Covariance, FloatArray] = {}
        self._smoothers: dict[Setting, Smoother] = {}
        self._scores: dict[Setting, float] = {}

    def climb(self, terms: Sequence[Setting], start: Setting, order: Sequence[int]) -> Setting:
        """Change one term at a time, in this order, until no change raises the evidence."""
        best, unchanged = start, 0
        while unchanged < len(order):
            index, order = order[0], [*order[1:], order[0]]
            tried = [(*best[:index], each, *best[index + 1 :]) for each in terms[index]]
            previous, best = best, max([best, *tried], key=self.score)
            unchanged = unchanged + 1 if best == previous else 1
        return best

    def score(self, setting: Setting) -> float:
        """The logarithm of the data's evidence, up to a constant."""
        if setting not in self._scores:
            self._smoothers[setting] = smoother = self._smoother(setting)
            values = self._process.values[None]
            self._scores[setting] = self._judge.log_evidences(values, [smoother]).item()
        return self._scores[setting]

    def shortlist(self, best: Setting) -> tuple[list[Setting], Judge]:
        """`best`, then the settings tried so far that toys pick most often, and their judge."""
        judge, floor = self._judge, self.score(best) - 15
        settings = [best, *(s for s, score in self._scores.items() if score > floor and s != best)]
        noise = np.random.default_rng(0).standard_normal((_PILOT_TOYS, len(judge.expected)))
        toys = judge.expected + noise * np.sqrt(judge.expected * self._process.weights)
        smoothers = [self._smoothers[setting] for setting in settings]
        scores = judge.log_evidences(toys, smoothers, np.float32)
        # Add whichever setting brings the toys' evidence closest to their best, while it matters.
        kept = [0]
        while len(kept) < _SHORTLIST:
            gains = np.maximum(scores - scores[kept].max(axis=0), 0).mean(axis=1)
            if gains.max() < 0.01:
                break
            kept.append(int(gains.argmax()))
        chosen = [smoothers[index] for index in kept]
        parts = judge.expected, judge.whitening, judge.signals, judge.skew
        return [settings[index] for index in kept], Judge(*parts, chosen)

    def _smoother(self, setting: Setting) -> Smoother:
        columns = np.hstack([self._whitened_columns(kernel) for kernel in setting])
        # A QR decomposition keeps the digits that the normal equations lose at 1e9 events a bin.
        hat, triangle = np.linalg.qr(np.vstack([columns, np.eye(columns.shape[1])]))
        hat, signals = hat[: len(columns)], self._judge.signals
        misfit = self._whitened - hat @ (self._whitened @ hat)
        absorbed = hat.T @ signals
        return Smoother(
            constant=-self._whitened @ misfit / 2 - np.log(np.abs(triangle.diagonal())).sum(),
            tilt=-misfit,
            hat=hat,
            absorbed=absorbed,
            left=misfit @ signals,
            gain=1 / np.sqrt(np.maximum(1 - np.vecdot(absorbed, absorbed, axis=0), 1e-6)),
        )

    def _whitened_columns(self, kernel: Covariance) -> FloatArray:
        if kernel not in self._columns:
            factor = self._process.quadrature.factor(kernel)
            columns = np.einsum("bp,bpr->br", self._shares, factor)
            self._columns[kernel] = columns[:, np.vecdot(columns, columns, axis=0) > 1e-3]
        return self._columns[kernel]
