"""Keeping the mass from a classifier: out of its inputs, and out of what it is rewarded for."""

from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.features.inputs.thinning import fixed_generator
from bumpscope.pipeline.samples import EventSet
from bumpscope.pipeline.trend import Trend, quantile_trend

_GLANCE = 20_000
# With this share of the events on one value, the scaled value would spell out the mass.
_ATOM = 0.02
_FEWEST_VALUES = 100
# Neighbours in mass differ by less than this share of what strangers do.
_DETERMINED = 0.1
_ENOUGH_BACKGROUND = 1000


@dataclass(frozen=True, eq=False)
class Rescaling:
    """A feature's distance from the background's median at the event's mass, in its spread there.

    A positive feature is taken on a log scale, where a power of the mass is a straight line.
    """

    floor: float | None
    median: Trend
    log_spread: Trend

    @classmethod
    def fitted(
        cls, values: np.ndarray, mass: FloatArray, weights: FloatArray, span: tuple[float, float]
    ) -> "Rescaling | None":
        """None for a flag, a count or the like, which is best left as it is."""
        known = np.isfinite(values)
        values, mass, weights = (values[known].astype(float), mass[known], weights[known])
        counts = np.unique(values[:: 1 + len(values) // _GLANCE], return_counts=True)[1]
        if (
            len(counts) < _FEWEST_VALUES
            or counts.max() > _ATOM * counts.sum()
            or weights.sum() <= 0
        ):
            return None
        floor = float(np.quantile(values, 0.05)) if values.min() >= 0 else None
        values = _stretched(values, floor)
        median = quantile_trend(mass, values, weights, span)
        distances = np.abs(values - median(mass))
        logs = np.log(distances + 0.1 * np.median(distances) + 1e-300)
        return cls(floor, median, quantile_trend(mass, logs, weights, span))

    def __call__(self, values: np.ndarray, mass: FloatArray) -> np.ndarray:
        distances = _stretched(values, self.floor) - self.median(mass)
        return (distances * np.exp(-self.log_spread(mass))).astype(np.float32)


def _stretched(values: np.ndarray, floor: float | None) -> np.ndarray:
    return values if floor is None else np.arcsinh(values / floor)


def follows_the_mass(values: np.ndarray, mass: FloatArray) -> bool:
    """Whether a feature is little more than a function of the mass."""
    known = np.flatnonzero(np.isfinite(values))
    known = known[:: 1 + len(known) // _GLANCE]
    if len(known) < _FEWEST_VALUES:
        return False
    ranks = np.searchsorted(np.sort(values[known]), values[known])
    neighbours = np.abs(np.diff(ranks[np.argsort(mass[known])])).mean()
    strangers = np.abs(np.diff(fixed_generator().permutation(ranks))).mean()
    return bool(neighbours < _DETERMINED * strangers)


def matched_weights(signal: EventSet, background: EventSet) -> FloatArray:
    """Weights that give the background the signal's mass shape, so the mass tells nothing.

    Where that leaves too few events to learn from, the nearest in mass make up the number.
    """
    bins = int(np.clip(min(len(signal), len(background)) // 50, 2, 40))
    levels = np.linspace(0, 1, bins + 1)
    edges = np.unique([np.quantile(each.mass, levels) for each in (signal, background)])[1:-1]
    places = np.searchsorted(edges, background.mass)
    wanted = np.bincount(np.searchsorted(edges, signal.mass), signal.weights, len(edges) + 1)
    present, squares = (np.bincount(places, background.weights**n, len(wanted)) for n in (1, 2))
    usable = (wanted > 0) & (present > 0)
    present, squares = np.where(usable, [present, squares], 1)
    enough = min(_ENOUGH_BACKGROUND, len(background) // 2)
    shares = usable * np.minimum(wanted / signal.weights.sum(), present**2 / squares / enough)
    weights = background.weights * (shares / present)[places]
    if (lacking := 1 - shares.sum()) > 0.2:
        distances = np.abs(np.log(background.mass / np.median(signal.mass)))
        nearest = np.argpartition(distances, enough)[:enough]
        near = background.weights[nearest]
        weights[nearest] += lacking * near / np.abs(near).sum()
    return weights
