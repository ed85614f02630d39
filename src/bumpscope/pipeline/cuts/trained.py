"""A finished selection, through which any events can be passed."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.features.inputs.table import PLACEHOLDERS, with_nan
from bumpscope.features.inputs.units import Magnitudes, check_units
from bumpscope.io.events.tables.stream import open_tables
from bumpscope.io.events.tables.table import EventTable
from bumpscope.io.sources import Sources, find_sources, naming
from bumpscope.pipeline.cuts.classification import DITHER, Networks
from bumpscope.pipeline.decorrelation.thresholds import Thresholds, categories_of
from bumpscope.pipeline.events.columns import ExtendedTable
from bumpscope.pipeline.events.reading import Arrays, Recipe
from bumpscope.pipeline.events.samples import EventSet, Range

if TYPE_CHECKING:
    from onnx import ModelProto


@dataclass(frozen=True, eq=False)
class TrainedCut:
    """`cuts` are the shares of the background that pass each, from the tightest.

    `magnitudes` are those of the mass and of the columns in training.
    """

    recipe: Recipe
    networks: Networks
    thresholds: Thresholds
    cuts: tuple[float, ...]
    span: Range
    magnitudes: dict[str, Magnitudes]

    def scores(self, events: EventSet) -> FloatArray:
        """NaN outside the range of masses, where the thresholds are unknown."""
        inside = events.inside(self.span)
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

    def over(
        self, files: Sources, changes: Mapping[str, str], work: Callable[[Arrays], Arrays]
    ) -> Arrays:
        """What `work` makes of the events of each file, end to end."""
        parts = []
        for source, table in open_tables(find_sources(files), None):
            with naming(source):
                parts.append(work(self.read(table, changes)))
        return joined(parts)

    def apply(self, columns: Mapping[str, np.ndarray], extrapolate: bool = False) -> Arrays:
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

    def as_onnx(self) -> ModelProto:
        """From the mass, whether the event passes `select`, and the columns, as `read` has them."""
        from bumpscope.features.models.onnx_graph import onnx_model

        networks, recipe = self.networks, self.recipe
        if not networks.scorers:
            raise InputError("the run has no classifier to export, as no feature is safe to cut on")
        if networks.dither < DITHER and np.diff(self.thresholds.knots).min() < networks.dither:
            raise InputError(
                "the cut cannot be exported: it parts events of equal score more finely than "
                "ONNX's networks round; delete the kept steps and run the analysis again"
            )

        def outputs(mass: FloatArray, passed: FloatArray, *columns: FloatArray) -> Arrays:
            values: Any = [with_nan(each, PLACEHOLDERS).astype(np.float32) for each in columns]
            events = EventSet(mass, mass, mass, values, mass, np.empty(0))
            scores = self.thresholds(networks.traced(events), mass)
            scores = np.where(events.inside(self.span), scores, np.nan)
            return {"score": scores, "category": (passed > 0) * categories_of(scores, self.cuts)}

        return onnx_model(outputs, [recipe.mass, recipe.select or "true", *recipe.columns], float)


def joined(chunks: Sequence[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {key: np.concatenate([each[key] for each in chunks]) for key in chunks[0]}
