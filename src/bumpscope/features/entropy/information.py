"""What features tell of each other and of the label. This needs no extra."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from bumpscope.arrays import FloatArray
from bumpscope.features.entropy.steps import entropy_steps
from bumpscope.features.inputs.bookkeeping import features_of, left_out_facts
from bumpscope.features.inputs.labels import effective_events
from bumpscope.features.inputs.sample import Sample
from bumpscope.features.inputs.table import PLACEHOLDERS, TableLike, Weights
from bumpscope.features.inputs.thinning import fixed_generator
from bumpscope.features.metrics.binning import (
    entropy,
    joint_codes,
    mutual_information,
    quantile_codes,
    shared_entropy,
)
from bumpscope.features.metrics.screening import leak_warning, leaking_columns
from bumpscope.progress import progress_bar
from bumpscope.result import Result
from bumpscope.summary import Summary, Table


@dataclass(frozen=True, repr=False, eq=False)
class Information(Result):
    """Mutual information, in nats, from histograms with `bins` equally filled bins a feature.

    `normalized[i, j]` is I(i, j) / √(H(i) H(j)) for the features `names[i]` and `names[j]`.
    `relevance` is each feature's information about the label, which is at most `label_entropy`.
    `entropy_reduction[k]` is what `order[k]` adds to the features before it; its running sum is a
    lower bound. `leaks` give the label away.

    `events` is the number used, and `left_out` says why a column is not.
    """

    names: tuple[str, ...]
    normalized: FloatArray
    relevance: dict[str, float]
    label_entropy: float
    order: tuple[str, ...]
    entropy_reduction: FloatArray
    leaks: tuple[str, ...]
    bins: int
    events: int
    left_out: dict[str, str] = field(default_factory=dict)

    def summary(self) -> Summary:
        top = max(self.names, key=self.relevance.__getitem__)
        verdict = (
            f"{leak_warning(self.leaks)}{top} tells most about an event's class: "
            f"{self.relevance[top]:.3g} nats, where {self.label_entropy:.3g} would settle it."
        )
        rows = [
            (name, f"{self.relevance[name]:.5f}", f"{gain:.5f}", self._nearest(name))
            for name, gain in zip(self.order, self.entropy_reduction, strict=True)
        ]
        header = ["Feature", "Nats alone", "Nats added", "Overlaps most with"]
        facts = {"Events": f"{self.events:,}", "Bins": str(self.bins)}
        facts |= left_out_facts(self.left_out)
        return Summary("Information", verdict, facts, [Table("Each feature", header, rows)])

    def _nearest(self, name: str) -> str:
        shared = dict(zip(self.names, self.normalized[self.names.index(name)], strict=True))
        del shared[name]
        other = max(shared, key=shared.__getitem__, default=None)
        return f"{other} ({shared[other]:.2f})" if other and shared[other] >= 0.005 else ""


def information(
    table: TableLike,
    labels: ArrayLike | str,
    weights: Weights = None,
    *,
    columns: str | Iterable[str] | None = None,
    order: str | Iterable[str] | None = None,
    placeholders: Sequence[float] = PLACEHOLDERS,
    signal_label: object = None,
) -> Information:
    """The information in each feature and pair of features. The arguments are `rank`'s.

    `order`, such as a ranking's, picks the features and the order of the steps; by default each
    step takes the feature that adds most. Being missing counts as one more value of a feature.

    >>> import numpy as np
    >>> rng, labels = np.random.default_rng(0), np.arange(1000) % 2
    >>> table = {"noise": rng.normal(size=1000), "x": rng.normal(labels, 1)}
    >>> information(table, labels).order
    ('x', 'noise')
    """
    columns = columns if order is None else order
    features = features_of(table, labels, weights, columns, placeholders, signal_label)
    sample = features.distinct(fixed_generator())
    truth = sample.truth
    counted = None if np.ptp(truth.weights) == 0 else truth.weights
    bins = int(np.clip(effective_events(truth.weights) ** (1 / 3), 2, 64))
    # A table against the label has only two rows, so it can afford finer bins.
    fine = int(np.clip(truth.effective.min() ** 0.5, bins, 255))
    classes = truth.is_signal.view(np.uint8)
    steps = dict(entropy_steps(sample, None if order is None else sample.names))
    return Information(
        names=sample.names,
        normalized=_normalized(sample, bins, counted),
        relevance={
            name: mutual_information(quantile_codes(sample.values(name), fine), classes, counted)
            for name in sample.names
        },
        label_entropy=entropy(classes, counted)[0],
        order=tuple(steps),
        entropy_reduction=np.array(list(steps.values())),
        leaks=leaking_columns(sample),
        bins=bins,
        events=len(truth),
        left_out=features.left_out,
    )


def _normalized(sample: Sample, bins: int, weights: FloatArray | None) -> FloatArray:
    codes = [quantile_codes(sample.values(name), bins) for name in sample.names]
    entropies = [entropy(each, weights) for each in codes]
    shared = np.diag([own for own, _ in entropies])
    pairs = list(combinations(range(len(codes)), 2))
    for i, j in progress_bar(len(pairs), "pairs", pairs):
        both = entropy(joint_codes(codes[i], codes[j]), weights)
        shared[i, j] = shared[j, i] = shared_entropy(entropies[i], entropies[j], both)
    scale = np.sqrt(np.outer(shared.diagonal(), shared.diagonal()))
    return np.divide(shared, scale, out=np.eye(len(codes)), where=scale > 0)
