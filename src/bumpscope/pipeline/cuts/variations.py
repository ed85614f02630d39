"""What each source of uncertainty does to the simulated events in the categories."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.pipeline.cuts.trained import TrainedCut
from bumpscope.pipeline.decorrelation.thresholds import categories_of
from bumpscope.pipeline.events.normalisation import Varied
from bumpscope.pipeline.events.samples import EventSet

#: By source: the change in each bin at one standard deviation up and down, (2, categories, bins).
Shifts = dict[str, FloatArray]


def shifts_of(
    variations: Sequence[Varied], selector: TrainedCut, edges: FloatArray, worth: FloatArray
) -> dict[float | None, Shifts]:
    """Those of each nominal mass, as shares of its events, and under None those of the background.

    Two forms of a source are up and down, and one is mirrored. Of more, those count that change the
    yield most each way, where each category's events have their `worth`.
    """
    numbers = np.arange(len(selector.cuts) + 1) + 0.5
    categories = cache(lambda events: categories_of(selector.scores(events), selector.cuts))

    def filled(events: EventSet, origin: float) -> FloatArray:
        weights = events.weights * (events.origin == origin)
        return np.histogram2d(categories(events), events.mass, [numbers, edges], weights=weights)[0]

    found: dict[float | None, Shifts] = defaultdict(dict)
    for each in variations:
        for origin in np.unique(each.nominal.origin).tolist():
            changes = [filled(form, origin) - filled(each.nominal, origin) for form in each.forms]
            if len(changes) > 2:
                changes.sort(key=lambda change: -worth @ change.sum(axis=1))
            sides = np.array([changes[0], changes[-1] if changes[1:] else -changes[0]])
            if each.role == "signal":
                sides /= each.nominal.weights[each.nominal.origin == origin].sum()
            shifts = found[origin if each.role == "signal" else None]
            shifts[each.source] = shifts.get(each.source, 0) + sides
    return found
