"""Choosing among candidate features on validation events, and how firm each choice is."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.features.inputs.sample import Truth
from bumpscope.features.metrics.roc import cross_entropy

_BLOCKS = 64
_RESAMPLES = 1000


@dataclass(frozen=True)
class Choice:
    """A feature's number, the runner-up's, and the share of resamples in which it wins again."""

    feature: int
    rival: int | None = None
    stability: float = 1.0


@dataclass(frozen=True, eq=False)
class HeldOutJudge:
    """Losses are kept as sums over blocks of events, which a bootstrap then resamples."""

    truth: Truth
    resamples: IntArray

    @classmethod
    def of(cls, truth: Truth, rng: np.random.Generator) -> "HeldOutJudge":
        return cls(truth, rng.multinomial(_BLOCKS, np.full(_BLOCKS, 1 / _BLOCKS), _RESAMPLES))

    def loss(self, logits: np.ndarray) -> FloatArray:
        losses = cross_entropy(logits, self.truth.is_signal) * self.truth.balanced
        return np.bincount(self.truth.event % _BLOCKS, losses, _BLOCKS).astype(np.float64)

    @staticmethod
    def error(blocks: FloatArray) -> float:
        """The error on the sum of a loss, or of a difference of losses."""
        return float(np.std(blocks, ddof=1) * np.sqrt(_BLOCKS))

    def is_clear(self, gain: FloatArray) -> bool:
        """Whether a difference of losses is more than two of its errors."""
        return bool(gain.sum() > 2 * self.error(gain))

    def choice(self, merits: Mapping[int, FloatArray], feature: int | None = None) -> Choice:
        """The candidate of most merit, or the given `feature`, against the other candidates."""
        ranked = sorted(merits, key=lambda candidate: -merits[candidate].sum())
        feature = ranked[0] if feature is None else feature
        rivals = [candidate for candidate in ranked if candidate != feature]
        if not rivals:
            return Choice(feature)
        margins = self.resamples @ np.array([merits[feature] - merits[r] for r in rivals]).T
        # An exact tie is a toss of a coin.
        wins = np.all(margins >= 0, axis=1) / (1 + np.sum(margins == 0, axis=1))
        return Choice(feature, rivals[0], float(wins.mean()))
