"""Histograms of signal and background that results keep for their plots."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, kolmogorov

from bumpscope.arrays import FloatArray
from bumpscope.features.inputs.sample import Truth
from bumpscope.features.metrics.roc import Estimate, area

_BINS = 40
_OVERTRAINED_P = 0.005


@dataclass(frozen=True)
class Shapes:
    """The share of each class in each bin, and its error. Row 0 is background and row 1 signal."""

    edges: FloatArray
    shares: FloatArray
    errors: FloatArray


@dataclass(frozen=True)
class Overtraining:
    """A classifier's scores on the events that it learnt from and on test events.

    The p-values are Kolmogorov and Smirnov's, for the two being alike.
    """

    train: Shapes
    test: Shapes
    train_auc: Estimate
    signal_p: float
    background_p: float

    def describe(self) -> str:
        return (
            f"the training AUC is {self.train_auc.value:.4f}; training and test scores agree with "
            f"p = {self.signal_p:.2g} for signal and {self.background_p:.2g} for background"
        )

    def notes(self) -> list[str]:
        if min(self.signal_p, self.background_p) >= _OVERTRAINED_P:
            return []
        return [
            "The classifier scores its training events differently from new ones. The figures "
            "here come from test events and hold; apply it only to events that it has not seen."
        ]


def shapes(values: np.ndarray, truth: Truth, edges: FloatArray | None = None) -> Shapes:
    """Without `edges`, the bins span all but the outermost half per cent on each side."""
    known = np.isfinite(values)
    if edges is None:
        low, high = np.quantile(values[known], [0.005, 0.995]) if known.any() else (0, 1)
        edges = np.histogram_bin_edges([], _BINS, (low, high))
    classes = known & ~truth.is_signal, known & truth.is_signal
    sums, squares = (
        np.array([np.histogram(values[each], edges, weights=weights[each])[0] for each in classes])
        for weights in (2 * truth.balanced, 4 * truth.squares)
    )
    return Shapes(edges, sums, np.sqrt(np.abs(squares)))


def overtraining(train: tuple[np.ndarray, Truth], test: tuple[np.ndarray, Truth]) -> Overtraining:
    """From the log odds and the truth of each set of events."""
    edges = np.linspace(0, 1, _BINS + 1)
    return Overtraining(
        train=shapes(expit(train[0]), train[1], edges),
        test=shapes(expit(test[0]), test[1], edges),
        train_auc=area(*train).estimate,
        signal_p=_alike(train, test, signal=True),
        background_p=_alike(train, test, signal=False),
    )


def _alike(
    first: tuple[np.ndarray, Truth], second: tuple[np.ndarray, Truth], signal: bool
) -> float:
    scores, steps, variance = [], [], 0.0
    for sign, (logits, truth) in ((2, first), (-2, second)):
        members = truth.is_signal == signal
        scores.append(logits[members])
        steps.append(sign * truth.balanced[members])
        variance += 4 * truth.squares[members].sum()
    level = np.unique(np.concatenate(scores), return_inverse=True)[1]
    step = np.concatenate(steps)
    distance = np.abs(np.cumsum(np.bincount(level, step))).max()
    return float(kolmogorov(distance / np.sqrt(variance)))
