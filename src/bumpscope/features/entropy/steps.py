"""What each further feature tells of the label, without a trained network.

A histogram in many dimensions is empty, so the label's log odds are built up from tables of one
and two features instead. They are fitted on half of the events and scored on the other half, so
that each total is a lower bound on the information rather than an overfit.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from bumpscope.arrays import FloatArray
from bumpscope.features.inputs.sample import Sample, Truth
from bumpscope.features.inputs.table import PLENTY
from bumpscope.features.inputs.thinning import fixed_generator
from bumpscope.features.metrics.binning import joint_codes, quantile_codes
from bumpscope.features.metrics.roc import entropy_reduction

_COARSE = 8
# A new feature is paired with this many of the first ones, and with the last one.
_PARTNERS = 5
_SHORTLIST = 16
_NEWTON_STEPS = 10


def entropy_steps(sample: Sample, order: Sequence[str] | None) -> Iterator[tuple[str, float]]:
    """Each feature and the fall in the label's entropy that it brings; by default, best first."""
    sample = sample.take(fixed_generator().permutation(len(sample.truth))[:PLENTY])
    odds = _Odds(sample.truth, np.zeros(len(sample.truth)), len(sample.truth) // 2)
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


@dataclass(eq=False)
class _Odds:
    """Each event's log odds for equally common classes, fitted to the first `half` of them."""

    truth: Truth
    logits: FloatArray
    half: int

    @cached_property
    def _derivatives(self) -> tuple[FloatArray, FloatArray]:
        """Each fitted event's pull on its log odds, and the curvature of its loss."""
        fitted = slice(self.half)
        chance, weights = expit(self.logits[fitted]), self.truth.balanced[fitted]
        pull = weights * (self.truth.is_signal[fitted] - chance)
        return pull, np.abs(weights) * chance * (1 - chance)

    def table(self, codes: np.ndarray) -> tuple[FloatArray, float]:
        """A Newton step for each cell, and the fall in loss that it promises beyond noise.

        Steps shrink by the share of their spread that is noise, to nothing if all of it may be.
        """
        cells, fitted = int(codes.max()) + 1, codes[: self.half].astype(np.intp)
        pulls, curvatures = self._derivatives
        pull, curvature, noise = (
            np.bincount(fitted, terms, cells) for terms in (pulls, curvatures, pulls**2)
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
            del self._derivatives

    def held_out_information(self) -> float:
        held = self.truth[self.half :]
        return entropy_reduction(self.logits[self.half :], held) if held.totals.min() > 0 else 0.0
