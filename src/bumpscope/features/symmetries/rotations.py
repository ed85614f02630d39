"""An exact test of whether vectors in the transverse plane may be rotated.

If they may, then given each vector's length, its angle φ is uniform. So in each ring of pT the
counts in equal sectors are multinomial, whatever the spectrum.
"""

from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.features.symmetries.combination import combined_p_value

_SECTORS = 72
_RINGS = 4
_HARMONICS = 8
# The widths, in sectors, of the holes and hot spots that are sought.
_WINDOWS = (1, 2, 4, 8, 16)


@dataclass(frozen=True)
class Rotation:
    """`counts` are the events in equal sectors of φ from -180° to 180°, less those of negative
    weight, and `error` is the standard deviation of each if φ is uniform."""

    p_value: float
    counts: IntArray
    error: float

    def describe_largest(self) -> str:
        """The range of φ that lies furthest from the mean."""
        mean = self.counts.mean()
        sums = np.array([_window_sums(self.counts, width) for width in _WINDOWS])
        widths = np.array(_WINDOWS)[:, None]
        pulls = np.abs(sums - widths * mean) / np.sqrt(widths)
        row, start = np.unravel_index(pulls.argmax(), pulls.shape)
        low = 360 * start / len(self.counts) - 180
        high = 180 - (180 - low - 360 * _WINDOWS[row] / len(self.counts)) % 360
        return (
            f"{sums[row, start]:,} events where {_WINDOWS[row] * mean:,.0f} are expected, "
            f"at φ from {low:.0f}° to {high:.0f}°"
        )


def rotation_test(
    x: FloatArray, y: FloatArray, negative: BoolArray, trials: int, rng: np.random.Generator
) -> Rotation:
    """Events marked `negative` count as -1. Vectors of no length are left out."""
    directed = (x != 0) | (y != 0)
    if not directed.any():
        return Rotation(1.0, np.zeros(_SECTORS, np.int64), 0.0)
    x, y, negative = x[directed], y[directed], negative[directed]
    # Rounded components or angles fill the sectors unevenly, which is no fault of the detector.
    turn = _rounding(np.arctan2(y, x), rng)
    x, y = x + _rounding(x, rng), y + _rounding(y, rng)
    length = np.hypot(x, y)
    ring = np.searchsorted(np.quantile(length, np.arange(1, _RINGS) / _RINGS), length)
    sector = (((np.arctan2(y, x) + turn) / (2 * np.pi) + 1.5) * _SECTORS).astype(int) % _SECTORS
    cell = (negative * _RINGS + ring) * _SECTORS + sector
    cells = np.bincount(cell, minlength=2 * _RINGS * _SECTORS).reshape(2, _RINGS, _SECTORS)
    totals = cells.sum(axis=2)
    errors = np.sqrt(np.maximum(totals.sum(axis=0), 1) / _SECTORS)

    def draw(count: int) -> np.ndarray:
        return rng.multinomial(totals, np.full(_SECTORS, 1 / _SECTORS), (count, *totals.shape))

    def statistics(tables: np.ndarray) -> FloatArray:
        net = tables[:, 0] - tables[:, 1]
        pulls = (net - net.mean(axis=2, keepdims=True)) / errors[:, None]
        # A fault may be the same at every pT, or lie in one ring.
        return np.vstack([_patterns(pulls.sum(axis=1, keepdims=True)), _patterns(pulls)])

    p_value = combined_p_value(statistics, cells, draw, trials)
    return Rotation(p_value, (cells[0] - cells[1]).sum(axis=0), float(np.linalg.norm(errors)))


def _patterns(pulls: FloatArray) -> FloatArray:
    """From (tables, rings, sectors): a shift, an ellipse, smooth waves, a window, and anything."""
    power = np.sum(np.abs(np.fft.rfft(pulls)) ** 2, axis=1)
    windows = [
        np.abs(_window_sums(pulls, width)).max(axis=(1, 2)) / np.sqrt(width) for width in _WINDOWS
    ]
    smooth = power[:, 1 : _HARMONICS + 1].sum(axis=1)
    return np.array([power[:, 1], power[:, 2], smooth, np.max(windows, axis=0), power.sum(axis=1)])


def _window_sums(values: np.ndarray, width: int) -> np.ndarray:
    """The sum of `width` sectors from each one on, around the circle."""
    running = np.cumsum(np.concatenate([values[..., -1:], values, values[..., :width]], -1), -1)
    return (running[..., width:] - running[..., :-width])[..., : values.shape[-1]]


def _rounding(values: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Random amounts that spread the values over the step in which they are stored."""
    gaps = np.diff(np.unique(values))
    # In a sum of rounded values, one step of the grid appears as several nearly equal numbers.
    gaps = gaps[gaps > 1e-5 * np.median(np.abs(values))]
    return (gaps.min() if len(gaps) else 0.0) * rng.uniform(-0.5, 0.5, len(values))
