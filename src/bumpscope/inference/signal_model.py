"""The events that a signal adds to each bin, as a function of its parameters."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bumpscope.arrays import MEMORY_ELEMENTS, BoolArray, FloatArray, IntArray
from bumpscope.hypotheses.channels import Channels
from bumpscope.inference.stack import Stack
from bumpscope.inference.systematics import Nuisance, Systematics
from bumpscope.signals.signal import Shapes

_SHAPE_SOURCES = ("mass_scale", "resolution")
#: A fit is expected to move a systematic by at most this many standard deviations.
REACH = 3.0
# Groups of bins in a typical batch, and the elements that cost as much as NumPy's calls for one.
_GROUPS, _OVERHEAD = 40, 200_000


@dataclass(frozen=True, eq=False)
class SignalModel:
    """Several signals, each with the parameters (yield, then one α for each of `nuisances`).

    `stacks` has their shapes in each channel, and `shares` (signals, channels) the part of the
    yield that each receives. The channels' bins lie end to end, and may be `merged` into groups.
    """

    stacks: Sequence[Stack]
    shares: FloatArray
    masses: FloatArray
    widths: FloatArray
    nuisances: Sequence[Nuisance]

    @classmethod
    def of(
        cls, signals: Sequence[Shapes], channels: Channels, systematics: Systematics
    ) -> SignalModel:
        """A signal's mass is that of the channel that receives most, and its width the greatest."""
        stacks = list(map(Stack.of, zip(*signals, strict=True), channels.edges))
        masses = stacks[int(np.argmax(channels.shares))].masses
        widths = np.max([stack.widths for stack in stacks], axis=0)
        nuisances = systematics.nuisances(masses, len(stacks))
        return cls(stacks, channels.shares_at(masses), masses, widths, nuisances)

    def rows(self, chosen: IntArray) -> SignalModel:
        """With these signals alone."""
        stacks = [stack.rows(chosen) for stack in self.stacks]
        nuisances = [replace(each, sizes=each.sizes[chosen]) for each in self.nuisances]
        parts = self.shares[chosen], self.masses[chosen], self.widths[chosen]
        return SignalModel(stacks, *parts, nuisances)

    @cached_property
    def nominal(self) -> FloatArray:
        """The share of the yield in each bin, (signals, bins)."""
        pairs = zip(self.shares.T, self.stacks, strict=True)
        return np.hstack([share[:, None] * stack.nominal for share, stack in pairs])

    def __call__(self, which: IntArray, parameters: FloatArray) -> tuple[FloatArray, ...]:
        """Events (rows, bins) and slopes (rows, parameters, bins), for each row's signal.

        If a parameter changes the shape, the second derivatives by each one follow.
        """
        events, bins = np.empty((len(which), self.nominal.shape[1])), slice(0)
        slopes = np.zeros((len(which), parameters.shape[1], events.shape[1]))
        is_bent = any(each.source in _SHAPE_SOURCES for each in self.nuisances)
        bends = [np.zeros_like(slopes)] if is_bent else []
        for channel, stack in enumerate(self.stacks):
            nominal, rates = stack.nominal[which], self._rates(channel, which)
            bins = slice(bins.stop, bins.stop + nominal.shape[1])
            moved = {
                source: rate * parameters[:, [column]] for source, (column, rate) in rates.items()
            }
            factor = np.exp(moved.get("luminosity", 0) + moved.get("efficiency", 0))
            factor = factor * self.shares[which, channel, None]
            logs = {source: moved[source] for source in _SHAPE_SOURCES if source in moved}
            shape = stack.moved(which, **logs) if any(map(np.any, logs.values())) else nominal
            amount = parameters[:, :1] * factor
            np.multiply(amount, shape, out=events[:, bins])
            np.multiply(factor, shape, out=slopes[:, 0, bins])
            for source, (column, rate) in rates.items():
                if source == "spurious_signal":
                    events[:, bins] += moved[source] * nominal
                    slopes[:, column, bins] = rate * nominal
                elif source not in logs:
                    slopes[:, column, bins] = rate * amount * shape
            for source, slope, bend in (
                stack.derivatives(which, shape, logs) if amount.any() else ()
            ):
                column, rate = rates[source]
                np.multiply(slope, amount * rate, out=slopes[:, column, bins])
                np.multiply(bend, amount * rate**2, out=bends[0][:, column, bins])
        return events, slopes, *bends

    def shifted(self, column: int, alpha: float) -> FloatArray:
        """`nominal`, with the mass scale in this column moved to `alpha`."""
        every, scale = np.arange(len(self.masses)), self.nuisances[column - 1]
        logs = alpha * np.log1p(scale.sizes[:, None])
        parts = zip(self.shares.T, self.stacks, scale.channels, strict=True)
        return np.hstack([s[:, None] * stack.moved(every, logs * acts) for s, stack, acts in parts])

    @cached_property
    def windows(self) -> IntArray:
        """(signals, channels, 2): the bins from and up to which a fit may put a signal's bulk."""
        every, found = np.arange(len(self.masses)), []
        for channel, stack in enumerate(self.stacks):
            rates = self._rates(channel, every)
            logs = {each: REACH * rates[each][1] for each in _SHAPE_SOURCES if each in rates}
            found.append(stack.windows(**logs))
        return np.stack(found, axis=1)

    @property
    def window(self) -> BoolArray:
        """Marks the single bins that span all `windows`."""
        parts = [np.zeros(len(stack.edges) - 1, bool) for stack in self.stacks]
        for marked, (low, high) in zip(parts, _spans(self.windows), strict=True):
            marked[low:high] = True
        return np.concatenate(parts)

    def merged(self, cuts: BoolArray) -> tuple[SignalModel, IntArray]:
        """On groups of bins outside the `window`, and the first bin of each group.

        A group starts at each of the bins marked `cuts`, among others.
        """
        stacks, starts, first = [], [], 0
        for stack, span in zip(self.stacks, _spans(self.windows), strict=True):
            stacks.append(stack.merged(span, cuts[first : (end := first + len(stack.edges) - 1)]))
            starts.append(first + stacks[-1].borders[:-1])
            first = end
        return replace(self, stacks=stacks), np.concatenate(starts)

    def neighbours(self, chosen: IntArray, each: int) -> Iterator[IntArray]:
        """The `chosen` signals in batches with like windows, where a bin takes `each` elements."""

        def cost(rows: IntArray) -> int:
            return each * len(rows) * int(np.diff(_spans(self.windows[rows])).sum() + _GROUPS)

        low, high = self.windows[chosen].sum(axis=1).T
        orders = (chosen[np.argsort(key, kind="stable")] for key in (low + high, high - low))
        if len(chosen) > 1:
            halves = min((np.array_split(o, 2) for o in orders), key=lambda h: sum(map(cost, h)))
            if cost(chosen) > min(sum(map(cost, halves)) + _OVERHEAD, MEMORY_ELEMENTS // 4):
                for half in halves:
                    yield from self.neighbours(half, each)
                return
        yield chosen

    def _rates(self, channel: int, which: IntArray) -> dict[str, tuple[int, FloatArray]]:
        """Each source's column, and its effect per unit: on a logarithm, or in spurious events."""
        rates = {}
        for column, nuisance in enumerate(self.nuisances, 1):
            if nuisance.channels[channel]:
                sizes = nuisance.sizes[which, None]
                part = self.shares[which, channel, None] if nuisance.channels.all() else 1
                is_absolute = nuisance.source == "spurious_signal"
                rates[nuisance.source] = column, part * sizes if is_absolute else np.log1p(sizes)
        return rates


def _spans(windows: IntArray) -> IntArray:
    return np.column_stack([windows[..., 0].min(axis=0), windows[..., 1].max(axis=0)])


def describe(shapes: Shapes) -> str:
    return " + ".join(dict.fromkeys(map(repr, shapes)))
