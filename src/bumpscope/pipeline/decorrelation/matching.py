"""Weights that keep a classifier from earning anything by learning the mass."""

from dataclasses import replace

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.pipeline.events.samples import EventSet, Samples

_ENOUGH_BACKGROUND = 1000


def training_events(samples: Samples) -> tuple[EventSet, np.ndarray]:
    """The signal and the background, with their weights for training, and which are signal."""
    background = samples.background
    if samples.decorrelated:
        background = replace(background, weights=matched_weights(samples.signal, background))
    events = EventSet.joined([samples.signal, background[background.weights != 0]])
    return events, np.arange(len(events)) < len(samples.signal)


def matched_weights(signal: EventSet, background: EventSet) -> FloatArray:
    """Weights that give the background the signal's mass shape, so the mass tells nothing.

    Where that leaves too few events to learn from, the nearest in mass make up the number.
    """
    bins = int(np.clip(min(len(signal), len(background)) // 50, 2, 40))
    levels = np.linspace(0, 1, bins + 1)
    edges = np.unique([np.quantile(each.mass, levels) for each in (signal, background)])[1:-1]
    places = np.searchsorted(edges, background.mass)
    wanted = np.bincount(np.searchsorted(edges, signal.mass), signal.weights, len(edges) + 1)
    present, squares = (np.bincount(places, background.weights**n, len(wanted)) for n in (1, 2))
    usable = (wanted > 0) & (present > 0)
    present, squares = np.where(usable, [present, squares], 1)
    enough = min(_ENOUGH_BACKGROUND, len(background) // 2)
    shares = usable * np.minimum(wanted / signal.weights.sum(), present**2 / squares / enough)
    weights = background.weights * (shares / present)[places]
    if (lacking := 1 - shares.sum()) > 0.2:
        distances = np.abs(np.log(background.mass / np.median(signal.mass)))
        nearest = np.argpartition(distances, enough)[:enough]
        near = background.weights[nearest]
        weights[nearest] += lacking * near / np.abs(near).sum()
    return weights
