"""The evidence of given settings, for the data or for many toys at once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from bumpscope.arrays import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class Smoother:
    """A setting's evidence, as a function of the whitened residuals e from the linearisation.

    Without a signal it is `constant` + e·`tilt` + |e·`hat`|²/2. A signal adds `log_odds` + z²/2,
    with z = (e·signal - e·`hat`·`absorbed` + `left`) × `gain`. Settings may form a leading axis.
    """

    constant: FloatArray
    tilt: FloatArray
    hat: FloatArray
    absorbed: FloatArray
    left: FloatArray
    gain: FloatArray
    log_odds: FloatArray

    def pick(self, index: int) -> Smoother:
        """One of the settings, in single precision, for toys."""
        constant, *parts = (getattr(self, field.name)[index] for field in fields(self))
        tilt, hat, absorbed, *rest = (part.astype(np.float32) for part in parts)
        used = hat.any(axis=0)
        return Smoother(constant, tilt, hat[:, used], absorbed[used], *rest)

    def log_evidence(self, residuals: FloatArray, raw: FloatArray, skew: FloatArray) -> FloatArray:
        """For the mixture of no signal and one signal anywhere. `raw` is residuals · signals."""
        smoothed = residuals @ self.hat
        z = raw - smoothed @ self.absorbed
        z += self.left
        z *= self.gain
        np.maximum(z, 0, out=z)
        # Bernstein's bound, for the few events of a sparse tail are not Gaussian.
        z *= z / (2 + z * skew)
        z += self.log_odds
        top = z.max(axis=-1)
        z -= top[..., None]
        np.exp(np.maximum(z, -30, out=z), out=z)
        signal = top + np.log(z.mean(axis=-1))
        plain = np.vecdot(residuals, self.tilt) + np.vecdot(smoothed, smoothed) / 2
        return self.constant + plain + np.logaddexp(0, signal)


@dataclass(frozen=True, eq=False)
class Judge:
    """Picks among `smoothers` for toys. `signals` (bins, signals) are whitened unit vectors."""

    expected: FloatArray
    whitening: FloatArray
    signals: FloatArray
    skew: FloatArray
    smoothers: Sequence[Smoother] = ()

    def log_evidences(self, values: FloatArray) -> FloatArray:
        """(smoothers, toys)."""
        dtype = self.smoothers[0].hat.dtype
        residuals = ((values - self.expected) * self.whitening).astype(dtype)
        raw, skew = residuals @ self.signals.astype(dtype), self.skew.astype(dtype)
        return np.array([each.log_evidence(residuals, raw, skew) for each in self.smoothers])

    def choose(self, values: FloatArray) -> IntArray:
        return self.log_evidences(values).argmax(axis=0)
