"""The best few rows of a pool for a regression: a beam search that can also exchange a row."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.features.construction.regression import Regression, regress
from bumpscope.features.inputs.sample import Truth

_REFITS = 4


@dataclass(frozen=True)
class Pick:
    """Some rows of the pool. `cost` is their fit's loss plus their prices."""

    members: tuple[int, ...]
    fit: Regression
    cost: float


class Beam:
    """`base` holds the rows that every fit has, and `prices` what each row of `pool` must gain."""

    def __init__(self, pool: np.ndarray, prices: FloatArray, base: FloatArray, truth: Truth):
        self._pool, self._squares, self._prices = pool, pool**2, prices
        self._base, self._truth = base, truth
        self._seen: set[frozenset[int]] = set()

    def grow(self, length: int, width: int, exchange: bool = True) -> Iterator[Pick]:
        """The best pick of one row, of two rows, and so on."""
        beam = [self._fitted((), np.zeros(len(self._base)))]
        for _ in range(min(length, len(self._pool))):
            beam = _best([longer for pick in beam for longer in self._extended(pick)], width)
            if exchange and len(beam[0].members) > 1:
                beam = _best(beam + [self._exchanged(pick) for pick in beam], width)
            yield beam[0]

    def _fitted(self, members: tuple[int, ...], start: FloatArray) -> Pick:
        fit = regress(np.vstack([self._base, self._pool[list(members)]]), self._truth, start)
        return Pick(members, fit, fit.loss + self._prices[list(members)].sum())

    def _extended(self, pick: Pick) -> list[Pick]:
        promise = pick.fit.gains(self._pool, self._squares) - self._prices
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
                shorter = self._fitted(rest, np.zeros(len(self._base) + len(rest)))
                pick = _best([pick, *self._extended(shorter)], 1)[0]
        return pick


def _best(picks: list[Pick], count: int) -> list[Pick]:
    distinct: dict[frozenset[int], Pick] = {}
    for pick in sorted(picks, key=lambda pick: pick.cost):
        distinct.setdefault(frozenset(pick.members), pick)
    return list(distinct.values())[:count]
