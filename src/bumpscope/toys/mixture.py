"""The proposal for the far tail: a mixture of exponential tilts of the background.

A tilt multiplies the likelihood of the counts n by exp(θ·n − K), which puts one fake signal into
them. Each scan supplies the tilts that bring its own statistic to the level of the data.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bumpscope.arrays import CACHE_ELEMENTS, FloatArray, IntArray, batches
from bumpscope.toys.source import ToySource

_SMALLEST_RATIO = 1e-6
# Fewer toys than this at a time would make poor matrix products.
_FEWEST_AT_ONCE = 8


class Directions(NamedTuple):
    """Changes of the expected events, (directions, bins), of which each fakes one hypothesis.

    Of too many hypotheses they are a sample, in which each stands for `counts`. A toy then counts
    only if a sampled hypothesis wins, and then for all that it stands for (Horvitz and Thompson's
    estimator). `credit` maps toys to that count.
    """

    shifts: FloatArray
    counts: Any = 1
    credit: Callable[[FloatArray], FloatArray] | None = None


class Tilts(Protocol):
    """Counts and means are in effective entries."""

    @property
    def source(self) -> ToySource: ...

    @property
    def divergences(self) -> FloatArray:
        """Of each tilt from the background (Kullback-Leibler); infinite for one of no use."""

    def means(self, chosen: IntArray) -> FloatArray:
        """The expected counts under each chosen tilt, (toys, bins)."""

    def log_ratios(self, counts: FloatArray) -> FloatArray:
        """θ·n − K, (toys, tilts), in a new array."""


@dataclass(frozen=True, eq=False)
class DenseTilts:
    """Tilts that may change every bin: `shifted` means and `slopes` (θ) are (tilts, bins)."""

    source: ToySource
    shifted: FloatArray
    slopes: FloatArray
    offsets: FloatArray
    divergences: FloatArray

    @classmethod
    def along(cls, source: ToySource, directions: FloatArray) -> DenseTilts:
        """Each row of `directions` is a change in the expected events."""
        means = source.means + directions / source.weights
        means = np.where(source.means > 0, np.maximum(means, _SMALLEST_RATIO * source.means), 0)
        slopes, offsets = source.tilt(means)
        return cls(source, means, slopes, offsets, np.vecdot(slopes, means) - offsets)

    def means(self, chosen: IntArray) -> FloatArray:
        return self.shifted[chosen]

    def log_ratios(self, counts: FloatArray) -> FloatArray:
        return counts @ self.slopes.T - self.offsets


@dataclass(frozen=True, eq=False)
class Mixture:
    """Each toy is drawn under one of the `tilts`, chosen by `shares`.

    Tilts that are only a sample have a `credit`, as in `Directions`.
    """

    tilts: Tilts
    shares: FloatArray
    credit: Callable[[FloatArray], FloatArray] | None = None

    @classmethod
    def of(cls, tilts: Tilts, alike: ArrayLike = 1, spreads: Sequence[float] = (1, 3)) -> Mixture:
        """A tilt that is nearly the same as many, `alike`, has its share divided among them.

        Ideally each is drawn as often as the background fakes it, exp(−divergence). But the
        likeliest may often miss the level, so a part of the toys goes to each of `spreads`, by
        which the divergences are divided.
        """
        parts = [special.softmax(-tilts.divergences / each - np.log(alike)) for each in spreads]
        return cls(tilts, np.mean(parts, axis=0))

    def __len__(self) -> int:
        return len(self.tilts.source)

    def draw(self, generator: np.random.Generator, toys: int) -> FloatArray:
        """Events, (toys, bins)."""
        return self.draw_under(generator, generator.choice(len(self.shares), toys, p=self.shares))

    def draw_under(self, generator: np.random.Generator, chosen: IntArray) -> FloatArray:
        source = self.tilts.source
        return source.draw_counts(generator, self.tilts.means(chosen)) * source.weights

    def terms(self, values: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Share × likelihood ratio, (toys, tilts), over each toy's scale; and its logarithm."""
        terms = self.tilts.log_ratios(values / self.tilts.source.weights)
        terms += self._log_shares
        top = terms.max(axis=1, keepdims=True)
        terms -= top
        return np.exp(np.maximum(terms, -300, out=terms), out=terms), top[:, 0]

    def log_weights(self, values: FloatArray) -> FloatArray:
        """Each toy's likelihood under the background over that under the mixture.

        Any `credit` multiplies it, and toys without credit are left out.
        """
        credit = self.credit(values) if self.credit else np.ones(len(values))
        if not (kept := credit > 0).any():
            return np.empty(0)
        parts = map(self.terms, self._batches(values[kept] if self.credit else values))
        logs = np.concatenate([np.log(terms.sum(axis=1)) + scale for terms, scale in parts])
        return np.log(credit[kept]) - logs

    def origins(self, values: FloatArray, weights: FloatArray) -> FloatArray:
        """The probability that a toy came from each tilt, summed over the toys with `weights`."""
        total = np.zeros(len(self.shares))
        for rows in self._batches(np.arange(len(values))):
            terms = self.terms(values[rows])[0]
            total += weights[rows] / terms.sum(axis=1) @ terms
        return total

    def towards(self, log_origins: FloatArray) -> Mixture:
        """With more toys for these tilts. A poor pilot says little, so some explore all alike."""
        useful = np.isfinite(self.tilts.divergences)
        origins = special.softmax(log_origins) if np.isfinite(log_origins).any() else 0
        shares = self.shares + origins + useful / (2 * useful.sum())
        return replace(self, shares=shares / shares.sum())

    def _batches(self, toys: np.ndarray) -> list[np.ndarray]:
        each = min(len(self.shares), CACHE_ELEMENTS // _FEWEST_AT_ONCE)
        return batches(toys, each, CACHE_ELEMENTS)

    @cached_property
    def _log_shares(self) -> FloatArray:
        with np.errstate(divide="ignore"):
            return np.log(self.shares)
