"""A finished selection, through which any events can be passed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.errors import InputError
from bumpscope.expressions.language import Expression
from bumpscope.features.inputs.table import PLACEHOLDERS
from bumpscope.features.inputs.units import Magnitudes, check_units
from bumpscope.io.events.tables.table import EventTable
from bumpscope.pipeline.cuts.classification import Networks
from bumpscope.pipeline.decorrelation.thresholds import Thresholds, categories_of
from bumpscope.pipeline.events.reading import Recipe
from bumpscope.pipeline.events.samples import EventSet


@dataclass(frozen=True, eq=False)
class TrainedCut:
    """`cuts` are the shares of the background that pass each, from the tightest.

    `magnitudes` are those of the mass and of the columns in training.
    """

    recipe: Recipe
    networks: Networks
    thresholds: Thresholds
    cuts: tuple[float, ...]
    span: tuple[float, float]
    magnitudes: dict[str, Magnitudes]

    def scores(self, events: EventSet) -> FloatArray:
        """NaN outside the range of masses, where the thresholds are unknown."""
        inside = (events.mass >= self.span[0]) & (events.mass <= self.span[1])
        scores, events = np.full(len(events), np.nan), events[inside]
        scores[inside] = self.thresholds(self.networks.log_odds(events), events.mass)
        return scores

    def categories(self, scores: FloatArray) -> IntArray:
        return categories_of(scores, self.cuts)

    def read(self, table: EventTable, changes: Mapping[str, str]) -> dict[str, np.ndarray]:
        """What `apply` needs of every event in a file, with `changes` to its columns."""
        extended = self.recipe.table(table, changes)
        wanted = self.recipe.expressions()
        parsed = {key: Expression(text, extended.kinds) for key, text in wanted.items()}
        select = Expression(self.recipe.select or "true", extended.kinds)
        names = [name for each in (select, *parsed.values()) for name in each.columns]
        chunks = [
            {key: each(chunk) for key, each in parsed.items()} | {"selected": select.passes(chunk)}
            for chunk in extended.chunks(list(dict.fromkeys(names)))
        ]
        if not chunks:
            raise InputError("it holds no events")
        return joined(chunks)

    def apply(
        self, columns: Mapping[str, np.ndarray], extrapolate: bool = False
    ) -> dict[str, np.ndarray]:
        """The "score", "category" and "mass" of the events that `read` gave."""
        events = self.recipe.events(columns)
        if not extrapolate:
            # Events that fail the analysis's own cut may be of another kind altogether.
            judged = events[columns["selected"]] if columns["selected"].any() else events
            table = dict(zip(self.recipe.columns, judged.values, strict=True))
            check_units(table | {self.recipe.mass: judged.mass}, self.magnitudes, PLACEHOLDERS)
        scores = self.scores(events)
        categories = (self.categories(scores) * columns["selected"]).astype(np.int32)
        return {"score": scores, "category": categories, "mass": events.mass}


def joined(chunks: Sequence[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {key: np.concatenate([each[key] for each in chunks]) for key in chunks[0]}
