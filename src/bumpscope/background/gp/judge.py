"""The evidence of given settings, for the data or for many toys at once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields

import numpy as np

from bumpscope.arrays import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class Smoother:
    """A setting's evidence, as a function of the whitened residuals e from the linearisation.

    Without a signal it is `constant` + e·`tilt` + |e·`hat`|²/2. A signal adds `log_odds` + z²,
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

    def log_evidences(
        self, residuals: FloatArray, raw: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Without a signal, and what each signal adds to that. `raw` is residuals · signals."""
        smoothed = residuals @ self.hat
        z = raw - smoothed @ self.absorbed
        z += self.left
        z *= self.gain
        np.maximum(z, 0, out=z)
        z *= z
        z += self.log_odds
        plain = np.vecdot(residuals, self.tilt) + np.vecdot(smoothed, smoothed) / 2
        return self.constant + plain, z


def mixture(plain: FloatArray, added: FloatArray) -> FloatArray:
    """The log evidence of no signal or one signal anywhere."""
    top = added.max(axis=-1)
    chances = np.exp(np.maximum(added - top[..., None], -30))
    return plain + np.logaddexp(0, top + np.log(chances.mean(axis=-1)))


@dataclass(frozen=True, eq=False)
class Judge:
    """Picks among `smoothers` for toys. `signals` (bins, signals) are whitened unit vectors."""

    expected: FloatArray
    whitening: FloatArray
    signals: FloatArray
    smoothers: Sequence[Smoother] = ()

    def parts(self, values: FloatArray) -> Iterator[tuple[FloatArray, FloatArray]]:
        """Each smoother's `log_evidences`."""
        dtype = self.smoothers[0].hat.dtype
        residuals = (values - self.expected) * self.whitening
        # A few events in a sparse bin are not the many sigmas that a Gaussian makes of them.
        skew = 1 / (3 * self.expected * self.whitening + 1e-100)
        far = np.maximum(residuals - 2, 0)
        residuals = (np.minimum(residuals, 2) + far / np.sqrt(1 + far * skew)).astype(dtype)
        raw = residuals @ self.signals.astype(dtype)
        return (each.log_evidences(residuals, raw) for each in self.smoothers)

    def log_evidences(self, values: FloatArray) -> FloatArray:
        """Of the mixture, (smoothers, toys)."""
        return np.array([mixture(*part) for part in self.parts(values)])

    def choose(self, values: FloatArray) -> IntArray:
        return self.log_evidences(values).argmax(axis=0)
