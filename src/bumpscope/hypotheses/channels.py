"""The channels as a signal sees them: their bins, and each one's share of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.signals.signal import Shapes


@dataclass(frozen=True, eq=False)
class Channels:
    """The edges of each channel, and the share of the signal that it receives.

    Where that depends on the mass, `by_mass` gives it, and `shares` holds its value in the middle.
    The edges have had `shift` added, and so have all masses that refer to them.
    """

    edges: Sequence[FloatArray]
    shares: Sequence[float] = (1.0,)
    shift: float = 0.0
    by_mass: Callable[[float], Sequence[float]] | None = None

    def shares_at(self, masses: Any) -> FloatArray:
        """(masses, channels), and each row sums to 1."""
        if self.by_mass is None:
            return np.tile(self.shares, (len(masses), 1))
        return np.array([self.by_mass(float(mass) - self.shift) for mass in masses])

    def in_bins(self, signals: Sequence[Shapes], masses: Any) -> FloatArray:
        """The share of each signal in each bin, (signals, bins), with the channels end to end."""
        parts = zip(self.shares_at(masses).T, zip(*signals, strict=True), self.edges, strict=True)
        return np.hstack(
            [
                share[:, None] * [shape.in_bins(edges) for shape in shapes]
                for share, shapes, edges in parts
            ]
        )

    def widths(self, signal: Shapes) -> list[float]:
        """Sigma / mass in each channel."""
        return [shape.locate(edges)[1] for shape, edges in zip(signal, self.edges, strict=True)]

    def bin_width(self, masses: Any) -> Any:
        """Of the finest bin at each mass, in ln m."""
        edges = self.positive_edges
        index = np.searchsorted(edges[1:-1], masses)
        return np.log(edges[index + 1] / edges[index])

    @cached_property
    def positive_edges(self) -> FloatArray:
        """At each mass the finest binning; a width in proportion to the mass needs it above 0."""
        kept = np.empty(0)
        for edges in sorted(self.edges, key=lambda edges: np.median(np.diff(edges))):
            outside = (edges < kept.min(initial=np.inf)) | (edges > kept.max(initial=-np.inf))
            kept = np.union1d(kept, edges[outside & (edges > 0)])
        if len(kept) < 2:
            raise InputError(
                "a peak's width is sigma / mass, so the bins must lie at positive masses"
            )
        return kept
