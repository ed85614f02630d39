"""Choosing the cuts on the score, which part the events into categories."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.features.inputs.labels import effective_events
from bumpscope.pipeline.decorrelation.shares import SCOUTING, beside_peaks, highest_degree
from bumpscope.pipeline.decorrelation.thresholds import Thresholds, categories_of, cut_at
from bumpscope.pipeline.decorrelation.trend import CUBIC
from bumpscope.pipeline.events.samples import Samples
from bumpscope.pipeline.events.spectra import coarse_spectrum

# Each cut's efficiency, which is the share of the background that it keeps, from the tightest.
Cuts = tuple[float, ...]
NO_CUT: Cuts = (1.0,)

_TRIALS = (1.0, 0.5, 0.3, 0.2, 0.1, 0.05, 0.03, 0.02, 0.01, 0.005, 0.002, 0.001)
# Fewer events in a category fix neither its threshold's curve nor its background's.
FEWEST_DATA, FEWEST_SIMULATED = 500, 300
# Fewer and looser cuts are safer, and win unless others are better by more than this.
CLEAR_GAIN = 1.03


@dataclass(frozen=True, eq=False)
class CutChoice:
    """The `log_odds` and `scores` of each sample, by role, and what a cut on them would keep.

    A plain classifier's thresholds are flat. A category holds at least `least` of the background.
    """

    samples: Samples
    log_odds: Mapping[str, FloatArray]
    scores: Mapping[str, FloatArray]
    thresholds: Thresholds
    least: float
    trials: list[float]
    _kept: dict[float, FloatArray] = field(default_factory=dict)

    @classmethod
    def of(
        cls, samples: Samples, log_odds: Mapping[str, FloatArray], given: Sequence[float] = ()
    ) -> "CutChoice":
        """The thresholds are exact at the efficiencies that are tried, and at those `given`."""
        events, span = samples.continuum.background, samples.span
        odds = log_odds["background"][samples.background.apart_from(samples.resonant)]
        data, background = (effective_events(e.weights) for e in (samples.continuum.data, events))
        least = min(max(FEWEST_DATA / data, FEWEST_SIMULATED / background), 1)
        if samples.decorrelated and not samples.simulated and least < 1:
            # A strong signal would lift the thresholds around itself, so the fit steps over it.
            scouting = max(least, SCOUTING)
            first = Thresholds.fitted(odds, events, span, [scouting], CUBIC)(odds, events.mass)
            rows = beside_peaks(events[first > cut_at(scouting)], events, samples)
            odds, events = odds[rows], events[rows]
        degree = highest_degree(samples) if samples.decorrelated else 0
        trials = [each for each in _TRIALS if each >= least]
        thresholds = Thresholds.fitted(odds, events, span, [*trials, *given], degree)
        scores = {role: thresholds(e, getattr(samples, role).mass) for role, e in log_odds.items()}
        return cls(samples, log_odds, scores, thresholds, least, trials)

    def passes(self, role: str, efficiency: float) -> BoolArray:
        """Which events of a sample pass the cut that keeps this share of the background."""
        return categories_of(self.scores[role], [efficiency]) > 0

    def categories(self, role: str, cuts: Cuts) -> list[BoolArray]:
        """Marks the events of each."""
        numbers = categories_of(self.scores[role], cuts)
        return [numbers == number for number in range(1, len(cuts) + 1)]

    def yields(self, cuts: Cuts) -> tuple[FloatArray, FloatArray]:
        """(categories, signals): the share of each signal, and the background under its core."""
        self._kept.update({each: self._count(each) for each in cuts if each not in self._kept})
        kept = [self._kept[each] for each in cuts]
        signal, background = np.diff(kept, axis=0, prepend=0).swapaxes(0, 1)
        return signal.clip(0), background.clip(0)

    def gains(self, cuts: Cuts) -> FloatArray:
        """By what factor the cuts raise each signal's s / (1.5 + √b), which is Punzi's merit.

        Unlike s/√b, it does not reward the removal of a background that is already gone.
        Categories add in quadrature.
        """
        signal, background = self.yields(cuts)
        merits = np.linalg.norm(signal / (1.5 + np.sqrt(background)), axis=0)
        return merits * (1.5 + np.sqrt(self._under_peaks))

    def best(self, most: int) -> tuple[Cuts, list[float]]:
        """The cuts to make, and the greatest mean gain with 1, 2, … up to `most` categories."""
        options = [
            {
                cuts: float(self.gains(cuts).mean())
                for cuts in (each[::-1] for each in combinations(self.trials[count > 1 :], count))
                if np.diff(cuts, prepend=0).min() >= self.least
            }
            for count in range(1, most + 1)
        ]
        options = [each for each in options if each]
        gains = [max(each.values()) for each in options]
        fewest = next(each for each in options if CLEAR_GAIN * max(each.values()) >= max(gains))
        enough = max(gains) / CLEAR_GAIN
        if len(next(iter(fewest))) > 1:
            return max(fewest, key=fewest.__getitem__), gains
        return next(cuts for cuts, gain in fewest.items() if gain >= enough), gains

    def _count(self, efficiency: float) -> FloatArray:
        signal, passing = self.samples.signal, self.passes("signal", efficiency)
        points = self.samples.points.values()
        kept = [np.average(passing[rows], weights=signal.weights[rows]) for rows in points]
        shares = np.full(len(kept), min(efficiency, 1))
        if not self.samples.decorrelated:
            # A plain cut keeps far more of the background under the peak than elsewhere.
            events, passing = self.samples.background, self.passes("background", efficiency)
            for index, (low, _, high) in enumerate(self.samples.peaks):
                weights = events.weights * ((events.mass >= low) & (events.mass <= high))
                if weights.sum() > 0:
                    shares[index] = weights @ passing / weights.sum()
        return np.array([kept, shares * self._under_peaks])

    @cached_property
    def _under_peaks(self) -> FloatArray:
        """The data within each signal's central 68%, interpolated where they are not used."""
        spectrum = coarse_spectrum(self.samples, self.samples.data)
        counts, used = spectrum.counts(), spectrum.usable
        bridge = np.interp(np.flatnonzero(~used), np.flatnonzero(used), np.log(counts[used] + 0.5))
        counts[~used] = np.exp(bridge)
        below = np.append(0, counts.cumsum())
        low, _, high = np.interp(self.samples.peaks, spectrum.edges, below).T
        return high - low
