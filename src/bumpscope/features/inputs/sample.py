"""Labelled events, checked once, and their split into training, validation and test events."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.errors import InputError
from bumpscope.features.inputs.labels import class_sums, event_weights, signal_mask
from bumpscope.features.inputs.table import (
    PLACEHOLDERS,
    Columns,
    TableLike,
    column,
    named_columns,
    names_of,
    numbers,
    numeric_columns,
    with_nan,
)


@dataclass(frozen=True)
class Truth:
    """The class and weight of some events: all that a figure of merit needs beside scores."""

    is_signal: BoolArray
    weights: FloatArray

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, rows: np.ndarray | slice) -> "Truth":
        return Truth(self.is_signal[rows], self.weights[rows])

    @cached_property
    def totals(self) -> FloatArray:
        """The weight of the background, then of the signal."""
        return class_sums(self.is_signal, self.weights)

    @cached_property
    def balanced(self) -> FloatArray:
        """The weights, scaled so that each class sums to a half."""
        return self.weights / np.where(self.is_signal, 2 * self.totals[1], 2 * self.totals[0])

    @cached_property
    def effective(self) -> FloatArray:
        """(Σw)² / Σw² for the background, then the signal."""
        return 0.25 / class_sums(self.is_signal, self.balanced**2)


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


def describe_events(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {part}" for part, count in sizes.items())


@dataclass(frozen=True)
class Sample:
    """The user's own columns, not copied, with their classes and weights."""

    columns: Columns
    truth: Truth
    placeholders: tuple[float, ...] = PLACEHOLDERS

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
        ones. Each part's rows come shuffled.
        """
        events = len(self.truth)
        share = min(0.2, max(40_000 / events, 0.04), 500_000 / events)
        parts: list[list[IntArray]] = [[], [], []]
        for name, members in (
            ("background", ~self.truth.is_signal),
            ("signal", self.truth.is_signal),
        ):
            rows = rng.permutation(np.flatnonzero(members & (self.truth.weights != 0)))
            if len(rows) < 3:
                raise InputError(f"at least 3 {name} events are needed; got {len(rows)}")
            rows = rows[np.argsort(np.abs(self.truth.weights[rows]), kind="stable")]
            held = _evenly_spread(len(rows), max(round(share * len(rows)), 1), rng)[: 1 + test]
            for part, chosen in zip(parts, [np.delete(rows, held), *rows[held]], strict=False):
                if self.truth.weights[chosen].sum() <= 0:
                    raise InputError(
                        f"too few {name} events for their negative weights: "
                        "a held-out part has no positive sum"
                    )
                part.append(chosen)
        empty = [np.empty(0, np.int64)]
        return Split(*(rng.permutation(np.concatenate(part or empty)) for part in parts))


def _evenly_spread(total: int, count: int, rng: np.random.Generator) -> IntArray:
    """Two sets of `count` places, which take turns at random along `total` places."""
    bounds = np.arange(2 * count + 1) * total // (2 * count)
    return rng.permuted(rng.integers(bounds[:-1], bounds[1:]).reshape(-1, 2), axis=1).T


def sample_of(
    table: TableLike,
    labels: Any,
    weights: Any = None,
    *,
    columns: str | Iterable[str] | None = None,
    placeholders: Sequence[float] = PLACEHOLDERS,
    signal_label: object = None,
) -> Sample:
    """Check a user's input. `labels` and `weights` are arrays, or name columns of the table.

    Without `columns`, every column is a feature but for those two.
    """
    given = named_columns(table)
    roles = [role for role in (labels, weights) if isinstance(role, str)]
    labels, weights = (
        column(given, role) if isinstance(role, str) else role for role in (labels, weights)
    )
    names = [name for name in given if name not in roles] if columns is None else names_of(columns)
    if not names:
        raise InputError("the table has no feature columns")
    features = numeric_columns(given, names)
    is_signal = signal_mask(labels, len(features[names[0]]), signal_label)
    missing = tuple(map(float, numbers(np.atleast_1d(placeholders), "placeholders")))
    return Sample(features, Truth(is_signal, event_weights(weights, is_signal)), missing)
