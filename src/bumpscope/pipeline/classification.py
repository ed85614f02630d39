"""From the samples to a score for each event, by networks that never saw it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.features.construction.construct import construct
from bumpscope.features.construction.result import Construction
from bumpscope.features.fourvectors.objects import Objects
from bumpscope.features.inputs.sample import Sample, sample_of
from bumpscope.features.models.classifier import Scorer, fit_scorer
from bumpscope.features.models.network import Network
from bumpscope.features.ranking.rank import Plan, rank_sample
from bumpscope.features.ranking.result import Ranking
from bumpscope.pipeline.decorrelation import Decorrelation
from bumpscope.pipeline.matching import training_events
from bumpscope.pipeline.samples import EventSet, Samples
from bumpscope.result import Drawing, Result
from bumpscope.summary import Summary

# Networks work in single precision, so this parts equal scores and reorders no others.
_DITHER = 1e-9


@dataclass(frozen=True, repr=False, eq=False)
class Networks(Result):
    """One of `scorers` for each fold, trained on the other folds. Without inputs there is none."""

    decorrelation: Decorrelation
    scorers: tuple[Scorer, ...]
    seed: int

    def log_odds(self, events: EventSet) -> FloatArray:
        """A threshold that crossed many equal scores would make a step, so no two are equal."""
        inputs, scores = self.decorrelation.inputs(events), _DITHER * events.draws(2**63)
        folds = _folds(events, len(self.scorers), self.seed)
        for fold, scorer in enumerate(self.scorers):
            rows = np.flatnonzero(folds == fold)
            scores[rows] += scorer.log_odds_of(inputs, rows)
        return scores

    def summary(self) -> Summary:
        features = ", ".join(self.decorrelation.scalings)
        return Summary("Networks", f"There are {len(self.scorers)} folds.", {"features": features})

    def plots(self) -> Mapping[str, Drawing]:
        return {}


def construct_feature(samples: Samples, objects: Objects, matched: bool, seed: int) -> Construction:
    """With the masses `matched`, the formula gains nothing from rebuilding the mass."""
    events, labels = training_events(samples, matched)
    table = samples.table(events)
    found = construct(
        table, labels, objects.visible, objects.missing, rng=seed, weights=events.weights
    )
    assert isinstance(found, Construction)
    return found


def rank_inputs(
    samples: Samples, decorrelation: Decorrelation, matched: bool, plan: Plan, seed: int
) -> Ranking:
    _, sample = _training_sample(samples, decorrelation, matched)
    return rank_sample(sample, sample.split(np.random.default_rng(seed)), plan, seed)


def train_networks(
    samples: Samples,
    decorrelation: Decorrelation,
    matched: bool,
    network: Network,
    folds: int,
    seed: int,
) -> Networks:
    if not decorrelation.scalings:
        return Networks(decorrelation, (), seed)
    events, sample = _training_sample(samples, decorrelation, matched)
    places = _folds(events, folds, seed)
    scorers = (
        fit_scorer(sample.take(places != fold), np.random.default_rng([seed, fold]), network)
        for fold in range(folds)
    )
    return Networks(decorrelation, tuple(scorers), seed)


def _training_sample(
    samples: Samples, decorrelation: Decorrelation, matched: bool
) -> tuple[EventSet, Sample]:
    events, labels = training_events(samples, matched)
    return events, sample_of(decorrelation.inputs(events), labels, events.weights)


def _folds(events: EventSet, count: int, seed: int) -> IntArray:
    return (events.draws(seed) * count).astype(int)
