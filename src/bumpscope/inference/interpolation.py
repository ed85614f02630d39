"""HistFactory's interpolation between a sample's variations at ±1σ, as pyhf does it by default.

Within ±1σ a polynomial of sixth order joins the two sides, with two continuous derivatives.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import FloatArray, IntArray

_POWERS = np.arange(1, 7)
# Gives the polynomial's coefficients from its values, slopes and curvatures at α = 1 and -1.
_MATCHING = np.linalg.inv(
    [
        factor * side ** (_POWERS - order)
        for order, factor in enumerate([_POWERS**0, _POWERS, _POWERS * (_POWERS - 1)])
        for side in (1.0, -1.0)
    ]
)


def interpolated_rate(
    alpha: FloatArray, up: FloatArray, down: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """The factor that is `up` at α = 1 and `down` at -1, and its slope: pyhf's code4.

    Beyond ±1 it is a power of one of them.
    """
    rise, fall, x = np.log(up), -np.log(down), np.clip(alpha, -1, 1)
    ends = up - 1, down - 1, up * rise, down * fall, up * rise**2, down * fall**2
    inner = slope = 0 * x
    for coefficient in np.tensordot(_MATCHING[::-1], ends, 1):
        inner = inner * x + coefficient
        slope = slope * x + inner
    beyond = np.exp((alpha - x) * np.where(alpha > 0, rise, fall))
    return (1 + x * inner) * beyond, slope * beyond


def interpolated_change(
    alpha: FloatArray, up: FloatArray, down: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The change that is `up` at α = 1 and `down` at -1, and two derivatives: pyhf's code4p.

    Beyond ±1 it is a straight line.
    """
    odd, even, x = (up - down) / 2, (up + down) / 2, np.clip(alpha, -1, 1)
    square = x * x
    change = alpha * (odd + x * (15 + square * (3 * square - 10)) / 8 * even)
    slope = odd + x * (15 + square * (9 * square - 20)) / 4 * even
    return change, slope, 15 / 4 * (1 - square) * (1 - 3 * square) * even


@dataclass(frozen=True, eq=False)
class Sample:
    """Events, (nominal + changes) × rates, as a function of parameters.

    `nominal` is (signals, bins), and each channel has `sizes` of those bins. At 1 and at -1 the
    parameters give the factors `rates` (2, signals, parameters, channels), and those whose numbers
    are in `changes` add (2, signals, bins).
    """

    nominal: FloatArray
    sizes: list[int]
    rates: FloatArray
    changes: dict[int, FloatArray]

    def __call__(
        self, which: IntArray, parameters: FloatArray, *moved: FloatArray
    ) -> list[FloatArray]:
        """Events (rows, bins) and slopes (rows, parameters, bins), for each row's signal.

        If a parameter changes the shape, the second derivatives by each one follow. The three may
        start from those of a shape that has been `moved`.
        """
        events, *derivatives = moved or self.unvaried(which, bool(self.changes))
        for column, sides in self.changes.items():
            change, *own = interpolated_change(parameters[:, [column]], *sides[:, which])
            events += change
            for each, part in zip(derivatives, own, strict=True):
                each[:, column] += part
        if len(columns := np.flatnonzero((self.rates != 1).any(axis=(0, 1, 3)))):
            rates = self.rates[:, which[:, None], columns]
            factors, slopes = interpolated_rate(parameters[:, columns, None], *rates)
            product = np.repeat(factors.prod(axis=1), self.sizes, axis=1)
            events *= product
            for each in derivatives if moved or self.changes else ():
                each *= product[:, None]
            slopes = np.repeat(slopes / factors, self.sizes, axis=2)
            derivatives[0][:, columns] += slopes * events[:, None]
        return [events, *derivatives]

    def change(self, parameters: FloatArray) -> list[FloatArray]:
        """What each row of parameters adds to the one nominal sample, and the derivatives."""
        events, *derivatives = self(np.zeros(len(parameters), np.int64), parameters)
        return [events - self.nominal, *derivatives]

    def scaled(self, factors: FloatArray) -> Sample:
        changes = {column: each * factors for column, each in self.changes.items()}
        return Sample(self.nominal * factors, self.sizes, self.rates, changes)

    def unvaried(self, which: IntArray, is_bent: bool) -> list[FloatArray]:
        shape = 1 + is_bent, len(which), self.rates.shape[2], self.nominal.shape[1]
        return [self.nominal[which], *np.zeros(shape)]
