"""Bringing features of any units to the size that a network expects."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import CACHE_ELEMENTS, FloatArray, IntArray
from bumpscope.features.inputs.sample import Sample
from bumpscope.features.inputs.table import PLENTY, Columns, with_nan
from bumpscope.features.inputs.units import Magnitudes

SCALINGS = ("standard", "max")

# A feature is taken on a log scale if the sizes of its central 68% differ by more than this.
_MANY_DECADES = 100


@dataclass(frozen=True)
class Scale:
    """asinh((x - centre) / spread), which is linear near the median and tames long tails.

    With a `floor`, x is first made asinh(x / floor): a logarithm that also takes zero and signs.
    Unless `tamed`, the outer asinh is left out.
    """

    centre: float = 0.0
    spread: float = 1.0
    floor: float | None = None
    tamed: bool = True

    @classmethod
    def standard(cls, values: FloatArray) -> "Scale":
        if not values.any():
            return cls()
        least, low, high = np.quantile(np.abs(values[values != 0]), [0.01, 0.16, 0.84])
        floor = float(max(least, 1e-100 * high)) if high > _MANY_DECADES * low else None
        values = values if floor is None else np.arcsinh(values / floor)
        centre = float(np.median(values))
        # Leaving out the zeros gives flags and counts a spread too. A Gaussian's is its sigma.
        distances = np.abs(values[values != centre] - centre)
        return cls(centre, float(np.quantile(distances, 0.683)) if len(distances) else 1.0, floor)

    @classmethod
    def by_maximum(cls, values: FloatArray) -> "Scale":
        """The paper's x / max|x|."""
        return cls(spread=float(np.abs(values).max(initial=0)) or 1.0, tamed=False)

    @property
    def magnitudes(self) -> Magnitudes:
        """A rough range of the training values, for a classifier that was saved without its own."""
        if self.floor is not None:
            return Magnitudes(self.floor, self.floor * np.sinh(abs(self.centre) + 3 * self.spread))
        high = abs(self.centre) + 3 * self.spread if self.tamed else self.spread
        return Magnitudes(high / 100 if self.tamed else 0.0, high)

    def __call__(self, values: FloatArray) -> FloatArray:
        values = values if self.floor is None else np.arcsinh(values / self.floor)
        values = (values - self.centre) / self.spread
        return np.arcsinh(values) if self.tamed else values


@dataclass(frozen=True)
class Scaling:
    """Each feature's scale. Missing values become NaN."""

    names: tuple[str, ...]
    scales: tuple[Scale, ...]
    placeholders: tuple[float, ...]

    @classmethod
    def fitted(cls, sample: Sample, rows: IntArray, kind: str) -> "Scaling":
        def scale(name: str) -> Scale:
            values = sample.values(name, rows if kind == "max" else rows[:PLENTY])
            known = values[~np.isnan(values)]
            return Scale.by_maximum(known) if kind == "max" else Scale.standard(known)

        return cls(sample.names, tuple(map(scale, sample.names)), sample.placeholders)

    @property
    def precision(self) -> type[np.floating]:
        """Single, which frameworks expect, unless it would blur or overflow a feature."""
        fits = (
            abs(each.centre) < 1e3 * each.spread and 1e-30 < (each.floor or each.spread) < 1e30
            for each in self.scales
        )
        return np.float32 if all(fits) else np.float64

    def __call__(self, columns: Iterable[np.ndarray]) -> np.ndarray:
        """The scaled features, with shape (events, features)."""
        pairs = zip(self.scales, columns, strict=True)
        return np.stack([scale(with_nan(each, self.placeholders)) for scale, each in pairs], 1)

    def apply(self, columns: Columns, rows: IntArray, dtype: type = np.float32) -> np.ndarray:
        """Those of some rows of a table, a few at a time."""
        scaled: np.ndarray = np.empty((len(rows), len(self.scales)), dtype)
        for start in range(0, len(rows), CACHE_ELEMENTS):
            chunk = slice(start, start + CACHE_ELEMENTS)
            scaled[chunk] = self(columns[name][rows[chunk]] for name in self.names)
        return scaled
