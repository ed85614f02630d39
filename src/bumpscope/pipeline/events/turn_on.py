"""The turn-on that cuts on momenta put into the spectrum, and the kink at its end.

An event that passes such cuts would still pass with its momenta and its mass scaled down, as far
as some least mass. So the heavier events tell what share of the lighter ones the cuts have taken,
and tell it several times better than the spectrum itself can.
"""

import re
from collections.abc import Collection

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.expressions.columns import Chunk, entrywise
from bumpscope.expressions.language import Expression
from bumpscope.features.inputs.labels import as_counts
from bumpscope.io.events.tables.table import rows_of
from bumpscope.names import words
from bumpscope.pipeline.events.samples import EventSet

_MOMENTUM = re.compile(r"pt\w*|\w*pt|m?et|ht")


def least_scales(cut: Expression, chunk: Chunk, masses: Collection[str]) -> FloatArray:
    """The least factor on each event's momenta, and on the columns `masses`, that passes `cut`."""
    momenta = [name for name in cut.columns if any(map(_MOMENTUM.fullmatch, words(name)))]
    scaled = [name for name in cut.columns if name in momenta or name in masses]
    scales = np.full(rows_of(chunk), 0.5 if momenta else 0.0)
    for step in 0.5 ** np.arange(2, 14) if momenta else ():
        changed = {name: entrywise(np.multiply, chunk[name], scales) for name in scaled}
        scales += np.where(cut.passes({**chunk, **changed}), -step, step)
    return scales


def turn_on(events: EventSet, edges: FloatArray) -> FloatArray | None:
    """The share that passes in each bin, or None if the cuts take none of these masses.

    This is Lynden-Bell's estimate: of the events that are heavier than a bin and would pass at its
    high edge, the share that would fail at its low edge is what the efficiency loses across it.
    """
    least, own = (np.searchsorted(edges, each) for each in (events.least_mass, events.mass))
    weights = np.where(least < own, as_counts(events.weights), 0)
    failing, leaving = (np.bincount(each, weights, len(edges) + 1) for each in (least, own))
    lost = failing[1:-1] / (np.cumsum(failing - leaving)[1:-1].clip(0) + 1)
    at_edges = np.append(np.cumprod(1 - lost.clip(0, 0.99)[::-1])[::-1], 1)
    return (at_edges[1:] + at_edges[:-1]) / 2 if lost.any() else None
