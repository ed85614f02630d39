"""A finished selection, through which any events can be passed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.features.inputs.table import PLACEHOLDERS
from bumpscope.features.inputs.units import Magnitudes, check_units
from bumpscope.io.events.tables.table import EventTable
from bumpscope.pipeline.cuts.classification import Networks
from bumpscope.pipeline.decorrelation.thresholds import Thresholds, categories_of
from bumpscope.pipeline.events.columns import ExtendedTable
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

    def read(self, table: EventTable, changes: Mapping[str, str]) -> dict[str, np.ndarray]:
        """What `apply` needs of every event in a file, with `changes` to its columns."""
        recipe = self.recipe
        extended = ExtendedTable(table, recipe.define, recipe.objects, changes)
        if not (chunks := list(recipe.read(extended, {}, [recipe.select or "true"]))):
            raise InputError("it holds no events")
        return joined(chunks)

    def apply(
        self, columns: Mapping[str, np.ndarray], extrapolate: bool = False
    ) -> dict[str, np.ndarray]:
        """The "score", "category" and "mass" of the events that `read` gave."""
        events, selected = self.recipe.events(columns), columns["passed"] > 0
        if not extrapolate:
            # Events that fail the analysis's own cut may be of another kind altogether.
            judged = events[selected] if selected.any() else events
            table = dict(zip(self.recipe.columns, judged.values, strict=True))
            check_units(table | {self.recipe.mass: judged.mass}, self.magnitudes, PLACEHOLDERS)
        scores = self.scores(events)
        categories = np.where(selected, categories_of(scores, self.cuts), 0).astype(np.int32)
        return {"score": scores, "category": categories, "mass": events.mass}


def joined(chunks: Sequence[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {key: np.concatenate([each[key] for each in chunks]) for key in chunks[0]}
