"""Fewer events that stand for all."""

from dataclasses import replace

import numpy as np

from bumpscope.arrays import IntArray
from bumpscope.features.inputs.sample import Truth
from bumpscope.toys.seeds import child_seed


def fixed_generator() -> np.random.Generator:
    """For a repeatable subsample. Not `default_rng(0)`, whose very numbers may have made a toy."""
    return np.random.default_rng(child_seed(0, 0))


def thinned(truth: Truth, size: int, rng: np.random.Generator) -> tuple[IntArray, Truth]:
    """At most about `size` events. Those of most weight are likeliest kept."""
    chance = np.minimum(size * np.abs(truth.balanced), 1)
    rows = np.flatnonzero(rng.random(len(truth)) < chance)
    return rows, replace(truth[rows], weights=truth.weights[rows] / chance[rows])
