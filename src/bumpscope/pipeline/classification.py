"""From the samples to a score for each event, by networks that never saw it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bumpscope.errors import InputError
from bumpscope.features.construction.construct import construct
from bumpscope.features.construction.result import Feature
from bumpscope.features.fourvectors.objects import Objects
from bumpscope.features.inputs.sample import sample_of
from bumpscope.features.metrics.screening import leaking_columns
from bumpscope.features.models.classifier import fit_scorer
from bumpscope.features.models.network import Network
from bumpscope.features.ranking.rank import Plan, rank_sample
from bumpscope.features.ranking.result import Ranking
from bumpscope.pipeline.decorrelation import Rescaling, follows_the_mass, matched_weights
from bumpscope.pipeline.samples import EventSet, Samples
from bumpscope.pipeline.spectra import strong_peaks

CONSTRUCTED = "constructed"


class Classification:
    """The training events and their features, with the mass kept out if `decorrelate`.

    `left_out` says why a feature is not among `names`.
    """

    def __init__(
        self,
        samples: Samples,
        features: Sequence[str],
        *,
        unscaled: Sequence[str] = (),
        constructed: Feature | None = None,
        decorrelate: bool = True,
        drop_leaks: bool = False,
    ) -> None:
        self._samples, self._features, self._constructed = samples, features, constructed
        self._events, labels = training_events(samples, decorrelate)
        background = samples.background
        columns = self._raw(background)
        self.left_out = {
            name: "it follows the mass"
            for name, values in columns.items()
            if decorrelate and follows_the_mass(values, background.mass)
        }
        if drop_leaks:
            leaks = leaking_columns(sample_of(self._raw(self._events), labels))
            self.left_out |= {n: "it gives the label away" for n in leaks if n != CONSTRUCTED}
        self.names = tuple(name for name in columns if name not in self.left_out)
        if not self.names:
            reasons = "; ".join(f"{name}: {why}" for name, why in self.left_out.items())
            raise InputError(f"no feature is left for the classifier ({reasons})")
        # A strong signal in the data would pull the curves towards itself.
        peaks = (
            [] if samples.simulated or not decorrelate else strong_peaks(background, samples.span)
        )
        beside = background.beside(peaks)
        mass, weights = background.mass[beside], background.weights[beside]
        self._rescalings = {
            name: Rescaling.fitted(columns[name][beside], mass, weights, samples.span)
            for name in self.names
            if decorrelate and name not in unscaled
        }
        self._sample = sample_of(
            self._inputs(self._events, self.names), labels, self._events.weights
        )

    def rank(self, method: str, network: Network, seed: int) -> Ranking:
        split = self._sample.split(np.random.default_rng(seed))
        return rank_sample(self._sample, split, Plan(method, network=network), seed)

    def scores(
        self, names: Sequence[str], folds: int, network: Network, seed: int
    ) -> dict[str, np.ndarray]:
        """Log odds for each sample, by role. An event's network learnt from the other folds."""

        def fold_of(events: EventSet) -> np.ndarray:
            return (events.draws(seed) * folds).astype(int)

        sample = self._sample.only(names)
        trained_in = fold_of(self._events)
        scorers = [
            fit_scorer(
                sample.take(trained_in != fold), np.random.default_rng([seed, fold]), network
            )
            for fold in range(folds)
        ]
        scores = {}
        for role in ("data", "signal", *["background"] * self._samples.simulated):
            events = getattr(self._samples, role)
            inputs, places = self._inputs(events, names), fold_of(events)
            scores[role] = np.empty(len(events))
            for fold, scorer in enumerate(scorers):
                rows = np.flatnonzero(places == fold)
                scores[role][rows] = scorer.log_odds_of(inputs, rows)
        return scores

    def _raw(self, events: EventSet) -> dict[str, np.ndarray]:
        table = self._samples.table(events)
        columns = {name: table[name] for name in self._features}
        if self._constructed is not None:
            columns.setdefault(CONSTRUCTED, self._constructed.transform(table))
        return columns

    def _inputs(self, events: EventSet, names: Sequence[str]) -> dict[str, np.ndarray]:
        columns = self._raw(events)
        for name in names:
            if rescaling := self._rescalings.get(name):
                columns[name] = rescaling(columns[name], events.mass)
        return {name: columns[name] for name in names}


def training_events(samples: Samples, decorrelate: bool) -> tuple[EventSet, np.ndarray]:
    """The signal and the background, with their weights for training, and which are signal."""
    background = samples.background
    if decorrelate:
        background = replace(background, weights=matched_weights(samples.signal, background))
    events = EventSet.joined([samples.signal, background[background.weights != 0]])
    return events, np.arange(len(events)) < len(samples.signal)


def construct_feature(samples: Samples, objects: Objects, decorrelate: bool, seed: int) -> Feature:
    """With the masses matched, the formula gains nothing from rebuilding the mass."""
    events, labels = training_events(samples, decorrelate)
    table = samples.table(events)
    return construct(
        table, labels, objects.visible, objects.missing, rng=seed, weights=events.weights
    )
