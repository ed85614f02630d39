"""From the samples to a score for each event, by networks that never saw it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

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
from bumpscope.pipeline.combinations import Scoring, sliding_combination
from bumpscope.pipeline.decorrelation.features import Decorrelation, unsafe
from bumpscope.pipeline.decorrelation.matching import training_events
from bumpscope.pipeline.decorrelation.mixing import HARMLESS_Z
from bumpscope.pipeline.events.samples import EventSet, Samples
from bumpscope.result import Result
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
        return self.scoring(events)(self.decorrelation.inputs(events), np.arange(len(events)))

    def scoring(self, events: EventSet) -> Scoring:
        """For some rows of these events, with any inputs."""
        folds, dither = _folds(events, len(self.scorers), self.seed), _DITHER * events.draws(2**63)

        def log_odds(inputs: Mapping[str, np.ndarray], rows: np.ndarray) -> FloatArray:
            scores = dither[rows]
            for fold, scorer in enumerate(self.scorers):
                chosen = np.flatnonzero(folds[rows] == fold)
                scores[chosen] += scorer.log_odds_of(inputs, chosen)
            return scores

        return log_odds

    def summary(self) -> Summary:
        features = ", ".join(self.decorrelation.scalings)
        return Summary("Networks", f"There are {len(self.scorers)} folds.", {"features": features})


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


def train_safely(
    samples: Samples,
    decorrelation: Decorrelation,
    matched: bool,
    network: Network,
    folds: int,
    seed: int,
) -> Networks:
    """Train again while a combination of features makes a false peak.

    Those features take the scalings that hold it still. If they have had those, they are left out.
    """
    tried = {(name, each[0].describe()) for name, each in decorrelation.candidates.items()}
    while True:
        networks = train_networks(samples, decorrelation, matched, network, folds, seed)
        if not (matched and networks.scorers):
            return networks
        continuum = samples.continuum
        found = sliding_combination(continuum, decorrelation, networks.scoring(continuum.data))
        if found is None:
            return networks
        tried |= {(name, each.describe()) for name, each in decorrelation.scalings.items()}
        free = {n: each for n, each in found.scalings.items() if n not in decorrelation.unscaled}
        if new := {n: each for n, each in free.items() if (n, each.describe()) not in tried}:
            decorrelation = replace(decorrelation, scalings=decorrelation.scalings | new)
        elif free and found.peak.z >= HARMLESS_Z:
            kept = [name for name in decorrelation.scalings if name not in free]
            left_out = decorrelation.left_out | dict.fromkeys(free, unsafe(found.peak))
            decorrelation = replace(decorrelation.only(kept), left_out=left_out)
        else:
            peaks = decorrelation.false_peaks | dict.fromkeys(found.scalings, found.peak)
            return replace(networks, decorrelation=replace(decorrelation, false_peaks=peaks))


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
