"""The steps in which masses are stored: so many decimals, digits or bits."""

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.io.spectra.bins import tidy

_MOST_VALUES = 2**17
# Fewer different values are no spectrum of masses, and fewer events prove no steps.
_FEWEST_VALUES, _FEWEST_EVENTS = 12, 100
_FEWEST_GAPS = 6


class Precision:
    """Collects the different masses from `low` to `high`, until they are too many to be coarse."""

    def __init__(self, low: float, high: float) -> None:
        self._low, self._high, self._values = low, high, np.empty(0)

    def see(self, masses: np.ndarray) -> None:
        if len(self._values) < _MOST_VALUES:
            inside = masses[(masses >= self._low) & (masses <= self._high)]
            self._values = np.union1d(self._values, inside[:: len(inside) // _MOST_VALUES // 2 + 1])

    def step(self, masses: FloatArray) -> FloatArray:
        """Around each mass: the same everywhere, or growing with each power of 2 or of 10."""
        steps, values = np.zeros(len(masses)), self._values
        for base in (1, 2, 10):
            gaps = np.diff(values) / _magnitude((values[1:] + values[:-1]) / 2, base)
            least = np.abs(gaps / np.quantile(gaps, 0.05, method="lower") - 1) < 0.2
            # By chance, 2% of the gaps are so alike.
            is_dense = least.mean() > 0.2 and least.sum() >= _FEWEST_GAPS
            step = gaps[least].mean() if is_dense else _last_digit(values, base)
            steps = np.maximum(steps, step * _magnitude(masses, base))
        return steps

    def edges_for(
        self, edges: FloatArray, entries: FloatArray, fine: bool = False
    ) -> FloatArray | None:
        """Those that the bins really have, if that moves a count by half of its error or more.

        `entries` are a row of `fill`. An outermost value is left out, as a cut may have halved it.
        In `fine` bins, even a few events that are rounded alike would be a peak.
        """
        values, counts = self._values, entries[1:-2]
        is_few = len(values) < _FEWEST_VALUES or counts.sum() < _FEWEST_EVENTS
        if len(values) < _FEWEST_GAPS or (is_few and not fine):
            return None
        if not (steps := self.step(edges)).all():
            return None
        near = values[np.searchsorted(values, edges).clip(max=len(values) - 1)]
        # The last edge belongs to the bin below it, and the others to the bin above.
        slack = np.append(np.full(len(counts), 1e-3), -1e-3)
        first = near - steps * np.floor((near - edges) / steps + slack)
        moved = first - self.step(first - steps / 2) / 2
        if (counts * (np.diff(moved) / np.diff(edges) - 1) ** 2).max() < 0.25:
            return None
        inner = values[[0, -1]] + self.step(values[[0, -1]]) * [0.5, -0.5]
        outermost = (np.abs(moved[[0, -1]] - inner) < 1.5 * steps[[0, -1]]) & (
            entries[[0, -2]] == 0
        )
        moved = np.sort(moved.clip(*np.where(outermost, inner, [-np.inf, np.inf])))
        return tidy(moved[np.diff(moved, prepend=-np.inf) > steps / 4])


def _last_digit(values: FloatArray, base: int) -> float:
    """The place of the last decimal that any has, or 0. It shows where no two are neighbours."""
    scaled = values / _magnitude(values, base)
    for step in 10.0 ** (np.floor(np.log10(np.abs(scaled).max())) - np.arange(5)):
        if np.abs(scaled / step - np.rint(scaled / step)).max() < 0.01:
            return float(step)
    return 0.0


def _magnitude(masses: FloatArray, base: int) -> FloatArray | float:
    if base == 1:
        return 1.0
    return float(base) ** np.floor(np.log(np.abs(masses).clip(1e-30)) / np.log(base) + 1e-12)
