"""What each further feature tells of the label, without a trained network.

A histogram in many dimensions is empty, so the label's log odds are built up from tables of one
and two features instead. They are fitted on half of the events and scored on the other half, so
that each total is a lower bound on the information rather than an overfit.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import expit

from bumpscope.arrays import FloatArray
from bumpscope.features.inputs.sample import Sample, Truth
from bumpscope.features.inputs.thinning import fixed_generator
from bumpscope.features.metrics.binning import joint_codes, quantile_codes
from bumpscope.features.metrics.roc import information

_EVENTS = 100_000
_COARSE = 8
# A new feature is paired with this many of the first ones, and with the last one.
_PARTNERS = 5
_SHORTLIST = 16
_NEWTON_STEPS = 10


def entropy_steps(sample: Sample, order: Sequence[str] | None) -> Iterator[tuple[str, float]]:
    """Each feature and the fall in the label's entropy that it brings; by default, best first."""
    sample = sample.take(fixed_generator().permutation(len(sample.truth))[:_EVENTS])
    odds = _Odds(sample.truth)
    bins = int(np.clip(len(sample.truth) ** (1 / 3), 2, 255))
    left = list(sample.names if order is None else order)
    coarse = {name: quantile_codes(sample.values(name), min(_COARSE, bins)) for name in left}
    chosen: list[str] = []
    promise: dict[str, float] = {}
    known = 0.0
    while left:
        if order is None:
            level = quantile_codes(odds.logits, _COARSE // 2)
            for name in left if len(chosen).bit_count() <= 1 else left[:_SHORTLIST]:
                promise[name] = odds.table(joint_codes(coarse[name], level))[1]
            left.sort(key=lambda name: -promise[name])
        name = left.pop(0)
        odds.add(quantile_codes(sample.values(name), bins))
        for partner in dict.fromkeys(chosen[:_PARTNERS] + chosen[-1:]):
            odds.add(joint_codes(coarse[name], coarse[partner]))
        chosen.append(name)
        # More features cannot tell less, though a noisy table can.
        gain = max(odds.held_out_information() - known, 0)
        known += gain
        yield name, gain


class _Odds:
    """Each event's log odds for equally common classes, fitted to the first half of the events."""

    def __init__(self, truth: Truth) -> None:
        self.logits = np.zeros(len(truth))
        self._half = len(truth) // 2
        self._truth, self._held = truth, truth[self._half :]
        self._update()

    def _update(self) -> None:
        fitted = slice(self._half)
        chance, weights = expit(self.logits[fitted]), self._truth.balanced[fitted]
        self._pull = weights * (self._truth.is_signal[fitted] - chance)
        self._curvature = np.abs(weights) * chance * (1 - chance)

    def table(self, codes: np.ndarray) -> tuple[FloatArray, float]:
        """A Newton step for each cell, and the fall in loss that it promises beyond noise.

        Steps shrink by the share of their spread that is noise, to nothing if all of it may be.
        """
        cells, fitted = int(codes.max()) + 1, codes[: self._half].astype(np.intp)
        pull, curvature, noise = (
            np.bincount(fitted, terms, cells)
            for terms in (self._pull, self._curvature, self._pull**2)
        )
        stiffness = curvature + 1e-12
        chance_gains = noise / stiffness
        excess = np.sum(pull**2 / stiffness - chance_gains)
        if excess <= 2 * np.sqrt(2) * np.linalg.norm(chance_gains):
            return np.zeros(cells), float(excess)
        damping = chance_gains.mean() * stiffness.sum() / excess
        return np.clip(pull / (stiffness + damping), -3, 3), float(excess)

    def add(self, codes: np.ndarray) -> None:
        for _ in range(_NEWTON_STEPS):
            if not (step := self.table(codes)[0]).any():
                break
            self.logits += step[codes]
            self._update()

    def held_out_information(self) -> float:
        if self._held.totals.min() <= 0:
            return 0.0
        return information(self.logits[self._half :], self._held)
