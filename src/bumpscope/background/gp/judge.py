"""Choosing again, for many toys at once, among the backgrounds that the climb came across.

Each background's likelihood is linearised, so that its evidence with and without a peak is a few
matrix products.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.background.gp import priors
from bumpscope.background.gp.climb import Climb
from bumpscope.background.gp.design import Model
from bumpscope.background.gp.priors import ROOM
from bumpscope.background.gp.residuals import Residuals

#: The significance at which a peak's price is taken while the best peak is sought.
TYPICAL_Z = 3.5


@dataclass(frozen=True, eq=False)
class Smoother:
    """One background's evidence, as a function of a toy's whitened residuals e.

    Without a peak it is `constant` + e·`tilt` + |e·`hat`|²/2. Each signal has the significance
    (e·signal - e·`hat`·`absorbed` + `left`) × `gain`, and costs `prices`.
    """

    model: Model
    background: FloatArray
    constant: float
    tilt: FloatArray
    hat: FloatArray
    absorbed: FloatArray
    left: FloatArray
    gain: FloatArray
    prices: FloatArray

    def evidences(self, residuals: FloatArray, raw: FloatArray) -> tuple[FloatArray, ...]:
        """Without a peak, with the best one, and which that is. `raw` is residuals · signals."""
        smoothed = residuals @ self.hat
        plain = (residuals @ self.tilt + np.vecdot(smoothed, smoothed) / 2) + self.constant
        z = raw - smoothed @ self.absorbed
        z += self.left
        z *= self.gain
        gains = np.abs(z)
        gains *= z
        gains -= 2 * self.prices
        best = gains.argmax(axis=1)
        z = np.maximum(z[np.arange(len(z)), best], 0).astype(float)
        gain = self.gain[best]
        price = priors.strength_price(z * gain) - priors.strength_price(TYPICAL_Z * gain)
        price += self.prices[best]
        return plain, plain + z * z / 2 - priors.gaussian_occam(z) - price, best


@dataclass(frozen=True, eq=False)
class Judge:
    """Toys are summed over the groups that begin at `starts`, and compared with `expected`.

    `signals` (groups, signals) are whitened unit vectors, and `log_places` are theirs. The data's
    background is the first of `smoothers`, which include the best ones without a peak only
    if there is a `climb`.
    """

    starts: IntArray
    expected: FloatArray
    whitening: FloatArray
    signals: FloatArray
    log_places: FloatArray
    climb: Climb | None
    smoothers: Sequence[Smoother] = ()

    def choose(self, values: FloatArray) -> IntArray:
        """The background of each toy's best model."""
        plain, with_peak, _ = self.evidences(values)
        return np.maximum(plain, with_peak + ROOM).argmax(axis=0)

    def contested(
        self, values: FloatArray, z: FloatArray, templates: csr_array, where: IntArray
    ) -> FloatArray:
        """What other backgrounds leave of each toy's `z`, which is that of its template `where`."""
        if self.climb is None:
            return z
        plain, with_peak, signals = self.evidences(values)
        chosen, rows = np.maximum(plain, with_peak + ROOM).argmax(axis=0), np.arange(len(z))
        gains = with_peak[chosen, rows] - plain.max(axis=0)
        ceilings = priors.ceiling(gains + self.log_places[signals[chosen, rows]])
        squares, residuals = z * z, self._residuals(values)
        for setting, template in np.unique([chosen, where], axis=1).T.tolist():
            own, smoother = (chosen == setting) & (where == template), self.smoothers[setting]
            left = residuals[own] - residuals[own] @ smoother.hat @ smoother.hat.T - smoother.tilt
            seen = Residuals(
                left, smoother.hat, self.whitening * smoother.background, self.whitening
            )
            signal = np.add.reduceat(templates[[template]].toarray()[0], self.starts)
            squares[own] -= self.climb.faint_rivals(smoother.model, seen, signal)
        return np.minimum(np.sqrt(squares.clip(0)), np.where(gains + ROOM > 0, ceilings, np.inf))

    def evidences(self, values: FloatArray) -> tuple[FloatArray, ...]:
        """Each of `Smoother.evidences`, (smoothers, toys)."""
        residuals = self._residuals(values)
        raw = residuals @ self.signals
        each = (smoother.evidences(residuals, raw) for smoother in self.smoothers)
        return tuple(map(np.array, zip(*each, strict=True)))

    def _residuals(self, values: FloatArray) -> np.ndarray:
        if values.shape[1] > len(self.starts):
            values = np.add.reduceat(values, self.starts, axis=1)
        residuals = ((values - self.expected) * self.whitening).astype(np.float32)
        # A few events in a sparse bin are not the many sigmas that a Gaussian makes of them.
        high = np.flatnonzero(residuals > 2)
        skew = 1 / (3 * self.expected * self.whitening + 1e-100)[high % len(self.expected)]
        far = residuals.flat[high] - 2
        residuals.flat[high] = 2 + far / np.sqrt(1 + far * skew)
        return residuals
