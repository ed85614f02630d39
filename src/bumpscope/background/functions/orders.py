"""Choosing among nested functions, by a likelihood ratio or an F-test."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, fdtrc

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.errors import InputError, check_choice

# One more term may add nothing where two add much. Two are held to this much stricter a level.
_STRICTER = 10


@dataclass(frozen=True, kw_only=True)
class OrderTest:
    """Takes the lowest order that the next one or two do not improve on at `level`."""

    test: str = "likelihood-ratio"
    level: float = 0.05

    def __post_init__(self) -> None:
        check_choice("test", self.test, ("likelihood-ratio", "F"))
        if not (isinstance(self.level, float) and 0 < self.level < 1):
            raise InputError(f"level must lie between 0 and 1; got {self.level!r}")

    def choose_order(
        self, deviance: Callable[[int, IntArray], FloatArray], ranks: range, filled: IntArray
    ) -> IntArray:
        """The index in `ranks`, the numbers of parameters, for each spectrum.

        `deviance(index, rows)` fits those spectra. `filled` counts the bins with events in each.
        """
        known = np.full((len(ranks), len(filled)), np.nan)

        def at(index: int, rows: IntArray) -> FloatArray:
            if len(missing := rows[np.isnan(known[index, rows])]):
                known[index, missing] = deviance(index, missing)
            return known[index, rows]

        chosen = np.zeros(len(filled), np.int64)
        for index in range(len(ranks) - 1):
            content = np.flatnonzero(chosen == index)
            for ahead in range(index + 1, min(index + 3, len(ranks))):
                left = np.maximum(filled[content] - ranks[ahead], 1)
                fits = at(index, content), at(ahead, content)
                improved = self._improves(*fits, ahead - index, left)
                chosen[content[improved]] += 1
                content = content[~improved]
        return chosen

    def _improves(
        self, simple: FloatArray, rich: FloatArray, added: int, left: IntArray
    ) -> BoolArray:
        """By the deviances of two fits. The rich one has `left` degrees of freedom."""
        level, gain = self.level / (_STRICTER if added > 1 else 1), np.maximum(simple - rich, 0)
        if self.test == "F":
            # A perfect fit would make any gain, even of rounding, significant.
            return fdtrc(added, left, gain / added / np.maximum(rich / left, 0.1)) < level
        return gain > chdtri(added, level)
