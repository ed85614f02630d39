"""The ways to take a feature's growth with the mass out of it."""

from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.pipeline.decorrelation.trend import MassTrend, quantile_trend

# So many values show what kind a feature is, and with fewer distinct ones it is a flag or a count.
GLANCE, FEWEST_VALUES = 20_000, 100
# With this share of the events on one value, the distance from a median would spell out the mass.
_ATOM = 0.02


@dataclass(frozen=True, eq=False)
class PowerScaling:
    """x / (m / `reference`)^`power`. A power of 0 leaves the feature as it is."""

    power: int = 0
    reference: float = 1.0

    def __call__(self, values: np.ndarray, mass: FloatArray) -> FloatArray:
        return values * (mass / self.reference) ** -self.power

    def inverse(self, scaled: FloatArray, mass: FloatArray) -> FloatArray:
        return scaled * (mass / self.reference) ** self.power

    def describe(self) -> str:
        return {0: "as it is", 1: "divided by the mass", -1: "times the mass"}[self.power]


@dataclass(frozen=True, eq=False)
class MedianScaling:
    """A feature's distance from the background's median at the event's mass, in its spread there.

    A positive feature is taken as asinh(x / `floor`), where a power of the mass is a straight line.
    """

    floor: float | None
    median: MassTrend
    log_spread: MassTrend

    @classmethod
    def fitted(
        cls, values: FloatArray, mass: FloatArray, weights: FloatArray, span: tuple[float, float]
    ) -> "MedianScaling":
        floor = float(np.quantile(values, 0.05)) if values.min() >= 0 else None
        values = values if floor is None else np.arcsinh(values / floor)
        median = quantile_trend(mass, values, weights, span)
        distances = np.abs(values - median(mass))
        logs = np.log(distances + 0.1 * np.median(distances) + 1e-300)
        return cls(floor, median, quantile_trend(mass, logs, weights, span))

    def __call__(self, values: np.ndarray, mass: FloatArray) -> FloatArray:
        values = values if self.floor is None else np.arcsinh(values.astype(float) / self.floor)
        return (values - self.median(mass)) * np.exp(-self.log_spread(mass))

    def inverse(self, scaled: FloatArray, mass: FloatArray) -> FloatArray:
        values = scaled * np.exp(self.log_spread(mass)) + self.median(mass)
        return values if self.floor is None else self.floor * np.sinh(values.clip(-100, 100))

    def describe(self) -> str:
        return "relative to the background's median"


MassScaling = PowerScaling | MedianScaling


def candidate_scalings(
    values: np.ndarray, mass: FloatArray, weights: FloatArray, span: tuple[float, float]
) -> list[MassScaling]:
    """The usual one first. A flag, a count or the like can only stay as it is."""
    known = np.isfinite(values)
    values, mass, weights = values[known].astype(float), mass[known], weights[known]
    counts = np.unique(values[:: 1 + len(values) // GLANCE], return_counts=True)[1]
    if len(counts) < FEWEST_VALUES or weights.sum() <= 0:
        return [PowerScaling()]
    powers: list[MassScaling] = [PowerScaling(power, span[0]) for power in (0, 1, -1)]
    if counts.max() > _ATOM * counts.sum():
        return powers
    return [MedianScaling.fitted(values, mass, weights, span), *powers]
