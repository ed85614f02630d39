"""What a ranking method is given, and what it gives back."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import IntArray
from bumpscope.features.inputs.sample import Sample, Split
from bumpscope.features.metrics.judge import Choice
from bumpscope.features.models.network import Network


@dataclass(frozen=True)
class RankingTask:
    """Choose `size` of the sample's features, of which its first `kept` come first.

    `scored` lists the rows that each classifier must score.
    """

    sample: Sample
    split: Split
    scored: IntArray
    size: int
    kept: int
    network: Network
    rng: np.random.Generator


# The choices, and the scores of a classifier on the first feature, the first two, and so on.
Outcome = tuple[list[Choice], Iterator[np.ndarray]]
