"""Labelled events, checked once, and their split into training, validation and test events."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.errors import InputError
from bumpscope.features.inputs.copies import origins_of
from bumpscope.features.inputs.labels import class_sums, event_weights
from bumpscope.features.inputs.table import (
    PLACEHOLDERS,
    Columns,
    Weights,
    numbers,
    with_nan,
)

_CLASSES = ("background", "signal")


@dataclass(frozen=True)
class Truth:
    """The class and weight of some events: all that a figure of merit needs beside scores.

    Rows with one number in `origins` are copies of one event. It is None where there are none.
    """

    is_signal: BoolArray
    weights: FloatArray
    origins: IntArray | None = None

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, rows: np.ndarray | slice) -> "Truth":
        origins = None if self.origins is None else self.origins[rows]
        return Truth(self.is_signal[rows], self.weights[rows], origins)

    @cached_property
    def event(self) -> IntArray:
        """Each row's event, numbered from 0."""
        if self.origins is None:
            return np.arange(len(self))
        return np.unique(self.origins, return_inverse=True)[1]

    @property
    def copies(self) -> int:
        """The number of rows that repeat another."""
        return 0 if self.origins is None else len(self) - 1 - int(self.event.max())

    @cached_property
    def totals(self) -> FloatArray:
        """The weight of the background, then of the signal."""
        return class_sums(self.is_signal, self.weights)

    @cached_property
    def balanced(self) -> FloatArray:
        """The weights, scaled so that each class sums to a half."""
        return self.weights / np.where(self.is_signal, 2 * self.totals[1], 2 * self.totals[0])

    @cached_property
    def squares(self) -> FloatArray:
        """Each row's part of the variance of a sum of `balanced`. Copies fluctuate together."""
        if self.origins is None:
            return self.balanced**2
        keys = 2 * self.event + self.is_signal
        return self.balanced * np.bincount(keys, self.balanced)[keys]

    @cached_property
    def effective(self) -> FloatArray:
        """(Σw)² / Σw² for the background, then the signal."""
        return 0.25 / class_sums(self.is_signal, self.squares)


@dataclass(frozen=True)
class Split:
    """Row numbers. Models learn on `train`, choices use `validation`, figures come from `test`."""

    train: IntArray
    validation: IntArray
    test: IntArray

    @property
    def train_check(self) -> IntArray:
        """Enough of the training events to compare with the test events."""
        return self.train[: max(len(self.test), 50_000)]

    @property
    def sizes(self) -> dict[str, int]:
        return {part: len(getattr(self, part)) for part in ("train", "validation", "test")}


def split_facts(sizes: Mapping[str, int], copies: int | None, seed: int) -> dict[str, str]:
    """The last lines of a summary."""
    events = ", ".join(f"{count:,} {part}" for part, count in sizes.items())
    if copies:
        events += f"; {copies:,} rows are copies, and each went where its original did"
    return {"Events": events, "Seed": str(seed)}


@dataclass(frozen=True)
class Sample:
    """The user's own columns, not copied, with their classes and any weights.

    `left_out` says why each other column of the table is not among them.
    """

    columns: Columns
    truth: Truth
    placeholders: tuple[float, ...] = PLACEHOLDERS
    weighted: bool = False
    left_out: dict[str, str] = field(default_factory=dict)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.columns)

    def values(self, name: str, rows: np.ndarray | slice = slice(None)) -> FloatArray:
        """A column, with NaN where it is missing."""
        return with_nan(self.columns[name][rows], self.placeholders)

    def only(self, names: Iterable[str]) -> "Sample":
        return replace(self, columns={name: self.columns[name] for name in names})

    def adding(self, columns: Columns) -> "Sample":
        return replace(self, columns={**self.columns, **columns})

    def take(self, rows: np.ndarray) -> "Sample":
        columns = {name: values[rows] for name, values in self.columns.items()}
        return replace(self, columns=columns, truth=self.truth[rows])

    def split(self, rng: np.random.Generator, test: bool = True) -> Split:
        """Hold out a fifth of each class twice, and a smaller share of a large sample.

        Events are dealt out in order of |weight|, so that each part gets its share of the heavy
        ones, and the copies of an event go together. Each part's rows come shuffled.
        """
        truth = self.truth
        weighed = truth.weights != 0
        sizes = [
            np.bincount(truth.event, np.abs(truth.weights) * (truth.is_signal == wanted))
            for wanted in (False, True)
        ]
        background, signal = (size > 0 for size in sizes)
        for name, members in zip(_CLASSES, (background, signal), strict=True):
            if (count := members.sum()) < 3:
                raise InputError(f"at least 3 {name} events are needed; got {count}")
        size = sizes[0] + sizes[1]
        share = min(0.2, max(40_000 / len(size), 0.04), 500_000 / len(size))
        parts: list[list[IntArray]] = [[np.empty(0, np.int64)] for _ in range(3)]
        # Reweighting puts one event in both classes.
        for members in (background & ~signal, signal & ~background, signal & background):
            events = rng.permutation(np.flatnonzero(members))
            events = events[np.argsort(size[events], kind="stable")]
            count = max(round(share * len(events)), int(len(events) >= 3))
            held = _evenly_spread(len(events), count, rng)[: 1 + test]
            for part, chosen in zip(parts, [np.delete(events, held), *events[held]], strict=False):
                part.append(chosen)
        rows = [np.concatenate(part) for part in parts]
        if truth.origins is not None:
            rows = [np.flatnonzero(np.isin(truth.event, events) & weighed) for events in rows]
        for chosen in rows[: 2 + test]:
            if (totals := truth[chosen].totals).min() <= 0:
                raise InputError(
                    f"too few {_CLASSES[totals.argmin()]} events for their copies or negative "
                    "weights: a held-out part has no positive sum"
                )
        return Split(*map(rng.permutation, rows))

    def distinct(self, rng: np.random.Generator) -> "Sample":
        """One row of each event in each class, drawn by |weight|, with the weight of them all."""
        if self.truth.origins is None:
            return self
        weights, is_signal = self.truth.weights, self.truth.is_signal
        with np.errstate(divide="ignore"):
            order = np.argsort(rng.exponential(size=len(weights)) / np.abs(weights))
        keys = 2 * self.truth.event + is_signal
        rows = np.sort(order[np.unique(keys[order], return_index=True)[1]])
        merged = Truth(is_signal[rows], np.bincount(keys, weights)[keys[rows]].astype(float))
        return replace(self.take(rows), truth=merged)


def _evenly_spread(total: int, count: int, rng: np.random.Generator) -> IntArray:
    """Two sets of `count` places, which take turns at random along `total` places."""
    bounds = np.arange(2 * count + 1) * total // max(2 * count, 1)
    return rng.permuted(rng.integers(bounds[:-1], bounds[1:]).reshape(-1, 2), axis=1).T


def sample_of(
    columns: Columns, is_signal: BoolArray, weights: Weights = None, missing: Any = PLACEHOLDERS
) -> Sample:
    """Of numbers of one length. `features_of` makes those of a user's table."""
    missing = tuple(map(float, numbers(np.atleast_1d(missing), "placeholders")))
    truth = Truth(is_signal, event_weights(weights, is_signal), origins_of(columns, missing))
    return Sample(columns, truth, missing, weights is not None)
