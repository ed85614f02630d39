"""Bringing features of any units to the size that a network expects."""

from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.features.sample import Sample
from bumpscope.features.table import Columns, with_nan

SCALINGS = ("standard", "max")

_FIT_EVENTS = 100_000
_CHUNK = 1 << 16


@dataclass(frozen=True)
class Scaling:
    """asinh((x - median) / spread), which is linear near the median and tames long tails.

    The paper's "max" is x / max|x| instead. Missing values become NaN.
    """

    kind: str
    names: tuple[str, ...]
    centres: FloatArray
    spreads: FloatArray
    placeholders: tuple[float, ...]

    @classmethod
    def fitted(cls, sample: Sample, rows: IntArray, kind: str) -> "Scaling":
        rows = rows if kind == "max" else rows[:_FIT_EVENTS]
        measures = [_centre_and_spread(sample.values(name, rows), kind) for name in sample.names]
        centres, spreads = np.array(measures).T
        return cls(kind, sample.names, centres, spreads, sample.placeholders)

    def apply(self, columns: Columns, rows: IntArray, dtype: type = np.float32) -> np.ndarray:
        """The scaled features of those rows, with shape (rows, features)."""
        scaled: np.ndarray = np.empty((len(rows), len(self.names)), dtype)
        for start in range(0, len(rows), _CHUNK):
            chunk = rows[start : start + _CHUNK]
            values = np.stack([with_nan(columns[n][chunk], self.placeholders) for n in self.names])
            values = (values.T - self.centres) / self.spreads
            scaled[start : start + _CHUNK] = values if self.kind == "max" else np.arcsinh(values)
        return scaled


def _centre_and_spread(values: FloatArray, kind: str) -> tuple[float, float]:
    values = values[~np.isnan(values)]
    if len(values) == 0:
        return 0.0, 1.0
    if kind == "max":
        return 0.0, float(np.abs(values).max()) or 1.0
    centre = float(np.median(values))
    distances = np.abs(values - centre)
    # Leaving out the zeros gives flags and counts a spread too. A Gaussian's is its sigma.
    distances = distances[distances > 0]
    return centre, float(np.quantile(distances, 0.683)) if len(distances) else 1.0
