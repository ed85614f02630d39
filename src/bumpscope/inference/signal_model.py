"""The events that a signal adds to each bin, as a function of its parameters."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest

import numpy as np

from bumpscope.arrays import MEMORY_ELEMENTS, BoolArray, FloatArray, IntArray
from bumpscope.data.channels import Spectra
from bumpscope.hypotheses.channels import Channels
from bumpscope.inference.interpolation import Sample
from bumpscope.inference.stack import Stack
from bumpscope.inference.systematics import Systematics
from bumpscope.signals.signal import Shapes

SHAPE_SOURCES = ("mass_scale", "resolution")
#: A fit is expected to move a systematic by at most this many standard deviations.
REACH = 3.0
# Groups of bins in a typical batch, and the elements that cost as much as NumPy's calls for one.
_GROUPS, _OVERHEAD = 40, 200_000


@dataclass(frozen=True, eq=False)
class SignalModel:
    """Several signals, each with the parameters (yield, then one α for each of `names`).

    `stacks` has their shapes in each channel, and `shares` (signals, channels) the part of the
    yield that each receives. The channels' bins lie end to end, and may be `merged` into groups.

    `errors` are from `Systematics.sizes`, and `rates` are as in `Sample`. Each of `varied` has a
    parameter's number, the shares of a change that it makes at α = 1 and -1, and the changed
    signals. Where the parameters change the `background`, that counts among the signal's events.
    """

    stacks: Sequence[Stack]
    shares: FloatArray
    masses: FloatArray
    widths: FloatArray
    errors: FloatArray
    rates: FloatArray
    names: Sequence[str] = ()
    varied: Sequence[tuple[int, FloatArray, SignalModel]] = ()
    background: Sample | None = None

    @classmethod
    def of(
        cls, signals: Sequence[Shapes], spectra: Spectra, channels: Channels, given: Systematics
    ) -> SignalModel:
        """A signal's mass is that of the channel that receives most, and its width the greatest."""

        def stacked(shapes: Sequence[Shapes]) -> list[Stack]:
            return list(map(Stack.of, zip(*shapes, strict=True), channels.edges))

        stacks = stacked(signals)
        masses = stacks[int(np.argmax(channels.shares))].masses
        widths = np.max([stack.widths for stack in stacks], axis=0)
        (names, errors), varied = given.sizes(masses, len(stacks)), []
        rates = np.array([factors := 1 + errors[0] + errors[1], 1 / factors])
        model = cls(stacks, channels.shares_at(masses), masses, widths, errors, rates, names)
        for each in (each for each in given.variations if each.on == "signal"):
            rates[:, :, (column := 1 + names.index(each.name))] *= each.rates(spectra, masses)
            for signs, shapes in each.shapes(spectra, signals, masses):
                other = replace(model.without(*names), stacks=stacked(shapes))
                varied.append((column, signs, other))
        return replace(model, varied=varied)

    def rows(self, chosen: IntArray) -> SignalModel:
        """With these signals alone."""
        stacks = [stack.rows(chosen) for stack in self.stacks]
        varied = [(column, signs, each.rows(chosen)) for column, signs, each in self.varied]
        parts = self.shares[chosen], self.masses[chosen], self.widths[chosen]
        effects = self.errors[:, chosen], self.rates[:, chosen]
        return SignalModel(stacks, *parts, *effects, self.names, varied, self.background)

    def without(self, *names: str) -> SignalModel:
        """Without these systematics."""
        kept = [0, *(at for at, name in enumerate(self.names, 1) if name not in names)]
        varied = [(kept.index(at), signs, each) for at, signs, each in self.varied if at in kept]
        parts = self.stacks, self.shares, self.masses, self.widths
        effects = self.errors[:, :, kept], self.rates[:, :, kept]
        return SignalModel(*parts, *effects, [self.names[at - 1] for at in kept[1:]], varied)

    @property
    def sizes(self) -> dict[str, FloatArray]:
        """Of each source. That of a variation is the most that it changes each signal's rate."""
        given, changes = self.errors.max(axis=(0, 3)).T[1:], abs(self.rates - 1).max((0, 3)).T[1:]
        return dict(zip(self.names, np.where(given.any(1)[:, None], given, changes), strict=True))

    @cached_property
    def logs(self) -> FloatArray:
        """Of each of `SHAPE_SOURCES` at 1σ, (2, signals, parameters, channels)."""
        return np.log1p(self.errors[2:4])

    @cached_property
    def nominal(self) -> FloatArray:
        """The share of the yield in each bin, (signals, bins)."""
        pairs = zip(self.shares.T, self.stacks, strict=True)
        return np.hstack([share[:, None] * stack.nominal for share, stack in pairs])

    @cached_property
    def sample(self) -> Sample:
        """Of one event, without the mass scale and the resolution."""
        changes: dict[int, FloatArray] = {}
        for column, signs, each in self.varied:
            change = np.multiply.outer(signs, each.nominal - self.nominal)
            changes[column] = changes.get(column, 0) + change
        sizes = [len(stack.borders) - 1 for stack in self.stacks]
        return Sample(self.nominal, sizes, self.rates, changes)

    @cached_property
    def spurious(self) -> dict[int, FloatArray]:
        """The events (signals, bins) of each spurious signal, by its parameter's number."""
        found, sizes = {}, self.errors[4]
        for column in np.flatnonzero(sizes.any(axis=(0, 2))).tolist():
            # One that the channels share is divided among them.
            parts = sizes[:, column] * (self.shares if sizes[:, column].any(axis=0).all() else 1)
            shapes = np.hstack([stack.nominal for stack in self.stacks])
            found[column] = parts.repeat(self.sample.sizes, 1) * shapes
        return found

    def __call__(self, which: IntArray, parameters: FloatArray) -> tuple[FloatArray, ...]:
        """Events (rows, bins) and slopes (rows, parameters, bins), for each row's signal.

        If a parameter changes the shape, the second derivatives by each one follow.
        """
        shapes, *derivatives = self.sample(which, parameters, *self.moved(which, parameters))
        events = parameters[:, :1] * shapes
        for each in derivatives:
            each[:, 1:] *= parameters[:, :1, None]
        derivatives[0][:, 0] = shapes
        for column, spurious in self.spurious.items():
            events += parameters[:, [column]] * spurious[which]
            derivatives[0][:, column] += spurious[which]
        if self.background:
            change, *others = self.background.change(parameters)
            events += change
            derivatives = [np.add(*pair) for pair in zip_longest(derivatives, others, fillvalue=0)]
        return events, *derivatives

    def moved(self, which: IntArray, parameters: FloatArray) -> list[FloatArray]:
        """What `sample` starts from, if there is a mass scale or a resolution."""
        if not any(self._scales):
            return []
        shapes, slopes, bends = self.sample.unvaried(which, True)
        bins = slice(0)
        for stack, shares, scales in zip(self.stacks, self.shares.T, self._scales, strict=True):
            bins, share = slice(bins.stop, bins.stop + len(stack.borders) - 1), shares[which, None]
            logs = {name: size[which] * parameters[:, [at]] for name, (at, size) in scales.items()}
            is_moved = any(map(np.any, logs.values()))
            shape = stack.moved(which, **logs) if is_moved else stack.nominal[which]
            np.multiply(share, shape, out=shapes[:, bins])
            wanted = logs if parameters[:, 0].any() else {}
            for source, slope, bend in stack.derivatives(which, shape, wanted):
                column, size = scales[source]
                np.multiply(slope, share * size[which], out=slopes[:, column, bins])
                np.multiply(bend, share * size[which] ** 2, out=bends[:, column, bins])
        return [shapes, slopes, bends]

    @cached_property
    def windows(self) -> IntArray:
        """(signals, channels, 2): the bins from and up to which a fit may put a signal's bulk."""
        own = [
            stack.windows(**{source: REACH * size for source, (_, size) in scales.items()})
            for stack, scales in zip(self.stacks, self._scales, strict=True)
        ]
        return _spans(np.array([np.stack(own, axis=1), *(m.windows for *_, m in self.varied)]))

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
        borders, starts, first = [], [], 0
        for stack, span in zip(self.stacks, _spans(self.windows), strict=True):
            borders.append(stack.merged(span, cuts[first : (end := first + len(stack.edges) - 1)]))
            starts.append(first + borders[-1][:-1])
            first = end
        return self._on(borders), np.concatenate(starts)

    def _on(self, borders: list[IntArray]) -> SignalModel:
        stacks = [replace(s, borders=own) for s, own in zip(self.stacks, borders, strict=True)]
        varied = [(column, signs, each._on(borders)) for column, signs, each in self.varied]
        return replace(self, stacks=stacks, varied=varied)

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

    @cached_property
    def _scales(self) -> list[dict[str, tuple[int, FloatArray]]]:
        """In each channel, the column of each of `SHAPE_SOURCES`, and its logarithm at 1σ."""
        found: list[dict[str, tuple[int, FloatArray]]] = [{} for _ in self.stacks]
        for source, column, channel in np.argwhere(self.logs.any(axis=1)).tolist():
            size = self.logs[source, :, column, channel, None]
            found[channel][SHAPE_SOURCES[source]] = column, size
        return found


def _spans(windows: IntArray) -> IntArray:
    return np.stack([windows[..., 0].min(axis=0), windows[..., 1].max(axis=0)], axis=-1)


def describe(shapes: Shapes) -> str:
    return " + ".join(dict.fromkeys(map(repr, shapes)))
