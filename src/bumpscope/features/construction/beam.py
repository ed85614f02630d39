"""The best few rows of a pool for a regression: a beam search that can also exchange a row."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.features.construction.regression import Regression, regress
from bumpscope.features.inputs.sample import Truth

_REFITS = 4


@dataclass(frozen=True)
class Pick:
    """Some rows of the pool. `penalised_loss` is their fit's loss plus their prices."""

    members: tuple[int, ...]
    fit: Regression
    penalised_loss: float


@dataclass(frozen=True, eq=False)
class Beam:
    """`base` holds the rows that every fit has, and `prices` what each row of `pool` must gain."""

    pool: np.ndarray
    prices: FloatArray
    base: FloatArray
    truth: Truth
    _seen: set[frozenset[int]] = field(default_factory=set)

    @cached_property
    def _squares(self) -> np.ndarray:
        return self.pool**2

    def grow(self, length: int, width: int, exchange: bool = True) -> Iterator[Pick]:
        """The best pick of one row, of two rows, and so on."""
        beam = [self._fitted((), np.zeros(len(self.base)))]
        for _ in range(min(length, len(self.pool))):
            beam = _best([longer for pick in beam for longer in self._extended(pick)], width)
            if exchange and len(beam[0].members) > 1:
                beam = _best(beam + [self._exchanged(pick) for pick in beam], width)
            yield beam[0]

    def _fitted(self, members: tuple[int, ...], start: FloatArray) -> Pick:
        fit = regress(np.vstack([self.base, self.pool[list(members)]]), self.truth, start)
        return Pick(members, fit, fit.loss + self.prices[list(members)].sum())

    def _extended(self, pick: Pick) -> list[Pick]:
        promise = pick.fit.gains(self.pool, self._squares) - self.prices
        promise[list(pick.members)] = -np.inf
        # The score test is rough for a large gain, so the first row gets more refits.
        count = min(_REFITS if pick.members else 8 * _REFITS, len(promise) - len(pick.members))
        start = np.append(pick.fit.coefficients, 0)
        return [
            self._fitted((*pick.members, int(row)), start) for row in np.argsort(-promise)[:count]
        ]

    def _exchanged(self, pick: Pick) -> Pick:
        """Take each row out in turn, oldest first, and put the best one in."""
        for member in pick.members:
            rest = tuple(other for other in pick.members if other != member)
            if frozenset(rest) not in self._seen:
                self._seen.add(frozenset(rest))
                shorter = self._fitted(rest, np.zeros(len(self.base) + len(rest)))
                pick = _best([pick, *self._extended(shorter)], 1)[0]
        return pick


def _best(picks: list[Pick], count: int) -> list[Pick]:
    distinct: dict[frozenset[int], Pick] = {}
    for pick in sorted(picks, key=lambda pick: pick.penalised_loss):
        distinct.setdefault(frozenset(pick.members), pick)
    return list(distinct.values())[:count]
