"""The area under the ROC curve for weighted events, with its error."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.features.inputs.labels import class_sums, event_weights, signal_mask
from bumpscope.features.inputs.sample import Truth
from bumpscope.features.inputs.table import numbers
from bumpscope.summary import with_error


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float

    def describe(self) -> str:
        return with_error(self.value, self.error)


@dataclass(frozen=True)
class Area:
    """An AUC and each event's pull on it. Areas on the same events subtract with a paired error."""

    value: float
    influence: np.ndarray
    least_error: float = 0.0

    @property
    def error(self) -> float:
        return max(float(np.linalg.norm(self.influence)), self.least_error)

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.value, self.error)

    def __sub__(self, other: "Area") -> "Area":
        return Area(self.value - other.value, self.influence - other.influence)


def area(scores: np.ndarray, truth: Truth) -> Area:
    """P(signal scores above background), ties counting half, with DeLong's variance."""
    level = np.unique(scores, return_inverse=True)[1]
    share = 2 * truth.balanced
    background_below = _below(level, np.where(truth.is_signal, 0, share))
    signal_above = 1 - _below(level, np.where(truth.is_signal, share, 0))
    value = round(float(np.sum(share * background_below, where=truth.is_signal)), 12)
    placement = np.where(truth.is_signal, background_below, signal_above)
    influence = np.bincount(truth.event, share * (placement - value)).astype(np.float32)
    # Classes that do not overlap have no variance, yet the next event might be out of place.
    return Area(value, influence, least_error=0.5 / max(float(truth.effective.min()), 1))


def _below(level: np.ndarray, weights: FloatArray) -> FloatArray:
    at_level = np.bincount(level, weights)
    return (np.cumsum(at_level) - at_level / 2)[level]


def auc(scores: ArrayLike, labels: ArrayLike, weights: ArrayLike | None = None) -> Estimate:
    """The AUC of any score, as `.value` and `.error`. Weights count with their sign.

    `scores` has one number for each event, and is higher for signal.

    >>> auc([0.1, 0.4, 0.35, 0.8], [0, 0, 1, 1]).value
    0.75
    """
    scores = numbers(scores, "scores")
    is_signal = signal_mask(labels, len(scores))
    if np.isnan(scores).any():
        raise InputError("scores must not be NaN; leave those events out")
    return area(scores, Truth(is_signal, event_weights(weights, is_signal))).estimate


def cross_entropy(logits: np.ndarray, is_signal: np.ndarray) -> np.ndarray:
    """Each event's loss, in nats."""
    wrong = np.where(is_signal, -logits, logits)
    return np.maximum(wrong, 0) + np.log1p(np.exp(-np.abs(wrong)))


def log_score(logits: np.ndarray, truth: Truth) -> Area:
    """One less the cross entropy in bits, for equally common classes: 0 for a guess, 1 at best.

    Unlike the AUC, it keeps rising as a classifier grows surer of classes that are far apart.
    """
    bits = cross_entropy(logits, truth.is_signal) / np.log(2)
    means = 2 * class_sums(truth.is_signal, truth.balanced * bits)
    pulls = truth.balanced * (np.where(truth.is_signal, means[1], means[0]) - bits)
    return Area(float(1 - means.mean()), np.bincount(truth.event, pulls).astype(np.float32))


def entropy_reduction(logits: np.ndarray, truth: Truth) -> float:
    """The label's entropy less the cross entropy, in nats: a lower bound on what the inputs tell.

    The logits are for equally common classes, and are shifted to the mix in `truth`.
    """
    prior = np.log(truth.totals[1] / truth.totals[0])
    gains = cross_entropy(prior, truth.is_signal) - cross_entropy(logits + prior, truth.is_signal)
    return float(gains @ truth.weights / truth.totals.sum())
