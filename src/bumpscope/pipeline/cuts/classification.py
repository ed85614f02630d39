"""From the samples to a score for each event, by networks that never saw it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.features.construction.construct import construct
from bumpscope.features.construction.result import Construction
from bumpscope.features.fourvectors.objects import Objects
from bumpscope.features.inputs.sample import Sample, sample_of
from bumpscope.features.metrics.binning import quantile_codes
from bumpscope.features.models.classifier import Scorer, fit_scorer
from bumpscope.features.models.network import Network
from bumpscope.features.ranking.rank import rank_sample
from bumpscope.features.ranking.result import Ranking
from bumpscope.pipeline.decorrelation.features import HARMLESS_Z, ROUGH, Decorrelation
from bumpscope.pipeline.decorrelation.matching import training_events
from bumpscope.pipeline.decorrelation.mixing import USUAL_CUTS, Scoring, sliding_component
from bumpscope.pipeline.decorrelation.scaling import MassScaling, sliding
from bumpscope.pipeline.decorrelation.shares import (
    ROUGH_Z,
    SCOUTING,
    beside_peaks,
    highest_degree,
    is_smooth,
    roughest,
    tally,
)
from bumpscope.pipeline.decorrelation.thresholds import knot_levels
from bumpscope.pipeline.events.samples import EventSet, Samples, quantiles
from bumpscope.result import Result
from bumpscope.summary import Summary

# Noise that parts equal log odds. It is far above the rounding of a network, which differs between
# machines and runtimes, and far below any difference that tells of a signal.
DITHER = 1e-3
_SLIDES = "however it is scaled, a narrow part of the background slides through it"


@dataclass(frozen=True, repr=False, eq=False)
class Networks(Result):
    """One of `scorers` for each fold, trained on the other folds. Without inputs there is none.

    `calibration` has the quantiles of the log odds of whole events: with a donor's values, and with
    their own. It takes the events that need a donor from the one to the other, so that they pass as
    often as whole events do, however the features are correlated.
    """

    decorrelation: Decorrelation
    scorers: tuple[Scorer, ...]
    seed: int
    calibration: tuple[FloatArray, ...] = ()
    dither: float = 1e-9

    def log_odds(self, events: EventSet, lacking: BoolArray | None = None) -> FloatArray:
        """A cut takes a share of the events of one score at random, for no two are quite equal."""
        inputs = self.decorrelation.inputs(events, lacking)
        return self.scoring(events)(inputs, np.arange(len(events)))

    def scoring(self, events: EventSet) -> Scoring:
        """For some rows of these events, with any inputs."""
        folds, dither = _folds(events, len(self.scorers), self.seed), self._noise(events)
        lacking = self.decorrelation.lacking(events)

        def log_odds(inputs: Mapping[str, np.ndarray], rows: np.ndarray) -> FloatArray:
            scores = dither[rows]
            for fold, scorer in enumerate(self.scorers):
                chosen = np.flatnonzero(folds[rows] == fold)
                scores[chosen] += scorer.log_odds_of(inputs, chosen)
            return self._evened(scores, lacking[rows])

        return log_odds

    def traced(self, events: EventSet) -> FloatArray:
        """The `log_odds` as a graph for ONNX needs them: every network sees every event."""
        inputs, scores = self.decorrelation.inputs(events), self._noise(events)
        folds = _folds(events, len(self.scorers), self.seed)
        for fold, scorer in enumerate(self.scorers):
            scores += (folds == fold) * scorer.traced(inputs[n] for n in scorer.scaling.names)
        return self._evened(scores, self.decorrelation.lacking(events))

    def _noise(self, events: EventSet) -> FloatArray:
        return self.dither * events.draws(2**63)

    def _evened(self, scores: FloatArray, lacking: BoolArray) -> FloatArray:
        if not self.calibration:
            return scores
        lent, own = self.calibration
        return np.where(lacking, np.interp(scores, lent, own), scores)

    def calibrated(self, samples: Samples) -> "Networks":
        events = samples.background
        own, rows = self.log_odds(events), ~self.decorrelation.lacking(events)
        lent = self.log_odds(events, np.ones(len(events), bool))
        if not samples.simulated:
            # A signal would raise the scores of whole events.
            rows &= _beside_signal(own, events, samples)
        levels, weights = ndtr(knot_levels(rows.sum())), events.weights[rows]
        calibration = tuple(quantiles(each[rows], weights, levels) for each in (lent, own))
        return replace(self, calibration=calibration)

    def summary(self) -> Summary:
        features = ", ".join(self.decorrelation.scalings)
        return Summary("Networks", f"There are {len(self.scorers)} folds.", {"features": features})


def construct_feature(samples: Samples, objects: Objects, seed: int) -> Construction:
    """With the masses matched, the formula gains nothing from rebuilding the mass."""
    events, labels = training_events(samples)
    table, names = samples.table(events), (objects.visible, objects.missing)
    found = construct(table, labels, *names, rng=seed, weights=events.weights)
    assert isinstance(found, Construction)
    return found


def rank_inputs(
    samples: Samples, decorrelation: Decorrelation, method: str, network: Network, seed: int
) -> Ranking:
    _, sample = _training_sample(samples, decorrelation)
    return rank_sample(sample, sample.split(np.random.default_rng(seed)), seed, method, network)


def train_safely(
    samples: Samples, decorrelation: Decorrelation, network: Network, folds: int, seed: int
) -> Networks:
    """Train again, with other scalings or fewer features, while a cut would make a false peak."""
    tried: set[tuple[str, str]] = set()
    while True:
        networks = train_networks(samples, decorrelation, network, folds, seed)
        if not (samples.decorrelated and networks.scorers):
            return networks
        continuum = samples.continuum
        if found := sliding_component(continuum, decorrelation, networks.scoring(continuum.data)):
            still, peak = found
            tried |= {(name, each.describe()) for name, each in decorrelation.scalings.items()}
            free = {n: each for n, each in still.items() if n not in decorrelation.unscaled}
            untried = {n: each for n, each in free.items() if (n, each.describe()) not in tried}
            if new := _safe(untried, networks, continuum):
                decorrelation = replace(decorrelation, scalings=decorrelation.scalings | new)
            elif free and peak.z >= HARMLESS_Z:
                why = f"{_SLIDES}, and a cut on it could make {peak.describe()}"
                decorrelation = decorrelation.without(dict.fromkeys(free, why))
            else:
                peaks = decorrelation.false_peaks | dict.fromkeys(still, peak)
                return replace(networks, decorrelation=replace(decorrelation, false_peaks=peaks))
        elif rough := _rough_input(networks, continuum):
            decorrelation = decorrelation.without({rough: ROUGH})
        else:
            return networks


def _safe(
    scalings: dict[str, MassScaling], networks: Networks, samples: Samples
) -> dict[str, MassScaling]:
    """Those under which no other narrow component would slide."""
    inputs, data = networks.decorrelation, samples.data
    data = data[_beside_signal(networks.log_odds(data), data, samples)]
    table = inputs.features(data)
    return {
        name: each
        for name, each in scalings.items()
        if sliding(each, inputs.candidates[name], table[name], data, samples.span).max() < ROUGH_Z
    }


def _beside_signal(log_odds: FloatArray, data: EventSet, samples: Samples) -> BoolArray:
    return beside_peaks(data[log_odds > np.quantile(log_odds, 1 - SCOUTING)], data, samples)


def _rough_input(networks: Networks, samples: Samples) -> str | None:
    """The input that is most to blame, if the scores are not smooth in the mass."""
    data, degree = samples.data, highest_degree(samples)
    log_odds = networks.log_odds(data)
    bands = np.searchsorted(np.quantile(log_odds, 1 - np.array(USUAL_CUTS)), log_odds)
    if is_smooth(bands, samples, degree):
        return None
    inputs = networks.decorrelation.inputs(data)
    free = [name for name in inputs if name not in networks.decorrelation.unscaled]
    kinds = {name: quantile_codes(inputs[name], 10) for name in free}
    rough = [name for name, each in kinds.items() if not is_smooth(each, samples, degree)]
    return max(
        rough or networks.decorrelation.gaps,
        key=lambda name: roughest(*tally(kinds[name], data, samples.span), samples, degree)[0],
        default=None,
    )


def train_networks(
    samples: Samples, decorrelation: Decorrelation, network: Network, folds: int, seed: int
) -> Networks:
    if not decorrelation.scalings:
        return Networks(decorrelation, (), seed)
    events, sample = _training_sample(samples, decorrelation)
    places = _folds(events, folds, seed)
    scorers = (
        fit_scorer(sample.take(places != fold), np.random.default_rng([seed, fold]), network)
        for fold in range(folds)
    )
    networks = Networks(decorrelation, tuple(scorers), seed, dither=DITHER)
    return networks.calibrated(samples.continuum) if decorrelation.gaps else networks


def _training_sample(samples: Samples, decorrelation: Decorrelation) -> tuple[EventSet, Sample]:
    events, labels = training_events(samples)
    return events, sample_of(decorrelation.inputs(events), labels, events.weights)


def _folds(events: EventSet, count: int, seed: int) -> IntArray:
    return (events.draws(seed) * count).astype(int)
