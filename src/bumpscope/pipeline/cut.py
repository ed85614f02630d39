"""Choosing the cuts on the score, which part the events into categories."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import combinations

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.features.inputs.labels import effective_events
from bumpscope.pipeline.samples import EventSet, Samples
from bumpscope.pipeline.spectra import coarse_spectrum, strong_peaks
from bumpscope.pipeline.thresholds import Thresholds, cut_at
from bumpscope.pipeline.trend import CUBIC, HIGHEST_DEGREE

# The shares of the background that each cut keeps, from the tightest.
Cuts = tuple[float, ...]
NO_CUT: Cuts = (1.0,)

_TRIALS = (1.0, 0.5, 0.3, 0.2, 0.1, 0.05, 0.03, 0.02, 0.01, 0.005, 0.002, 0.001)
# The efficiency of a first cut, which only looks for strong peaks.
_SCOUTING = 0.1
# A threshold that could turn within fewer of the signal's widths would take a bite of it.
_SIGMAS_PER_DEGREE = 3
# Fewer events in a category fix neither its threshold's curve nor its background's.
FEWEST_DATA, FEWEST_SIMULATED = 500, 300
# Fewer and looser cuts are safer, and win unless others are better by more than this.
CLEAR_GAIN = 1.03


class Cut:
    """`log_odds` has those of each sample, by role. Unless `decorrelate`, thresholds are flat.

    They are exact at the shares that are tried, and at those in `given`.
    """

    def __init__(
        self,
        samples: Samples,
        log_odds: Mapping[str, FloatArray],
        decorrelate: bool = True,
        given: Sequence[float] = (),
    ) -> None:
        self.samples, self.decorrelate, self.log_odds = samples, decorrelate, log_odds
        data, background = (effective_events(e.weights) for e in (samples.data, samples.background))
        self._least = min(max(FEWEST_DATA / data, FEWEST_SIMULATED / background), 1)
        self.trials = [each for each in _TRIALS if each >= self._least]

        odds, events, span = log_odds["background"], samples.background, samples.span
        if decorrelate and not samples.simulated and self._least < 1:
            # A strong signal would lift the thresholds around itself, so the fit steps over it.
            share = max(self._least, _SCOUTING)
            scores = Thresholds.fitted(odds, events, span, [share], CUBIC)(odds, events.mass)
            rows = events.beside(strong_peaks(events[scores > cut_at(share)], samples))
            odds, events = odds[rows], events[rows]
        room = np.log(span[1] / span[0]) / samples.signal_width / _SIGMAS_PER_DEGREE
        degree = int(np.clip(room, CUBIC, HIGHEST_DEGREE)) if decorrelate else 0
        self.thresholds = Thresholds.fitted(odds, events, span, [*self.trials, *given], degree)
        self._scores = {
            role: self.thresholds(each, self.events(role).mass) for role, each in log_odds.items()
        }
        self._under_peaks = _under_peaks(samples)
        self._kept = cache(self._count)

    def events(self, role: str) -> EventSet:
        return getattr(self.samples, role)

    def passes(self, role: str, share: float) -> BoolArray:
        """Which events of a sample pass the cut that keeps this share of the background."""
        return (self._scores[role] > cut_at(share)) | (share >= 1)

    def categories(self, role: str, cuts: Cuts) -> list[BoolArray]:
        """Marks the events of each."""
        return list(np.diff([self.passes(role, each) for each in cuts], axis=0, prepend=False))

    def yields(self, cuts: Cuts) -> tuple[FloatArray, FloatArray]:
        """(categories, signals): the share of each signal, and the background under its core."""
        signal, background = np.diff(
            [self._kept(each) for each in cuts], axis=0, prepend=0
        ).swapaxes(0, 1)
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
                if np.diff(cuts, prepend=0).min() >= self._least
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

    def _count(self, share: float) -> FloatArray:
        signal, passing = self.samples.signal, self.passes("signal", share)
        kept = [
            np.average(passing[r], weights=signal.weights[r]) for r in self.samples.points.values()
        ]
        shares = np.full(len(kept), min(share, 1))
        if not self.decorrelate:
            # A plain cut keeps far more of the background under the peak than elsewhere.
            events, passing = self.samples.background, self.passes("background", share)
            for index, (low, _, high) in enumerate(self.samples.peaks):
                weights = events.weights * ((events.mass >= low) & (events.mass <= high))
                shares[index] = weights @ passing / weights.sum() if weights.sum() > 0 else share
        return np.array([kept, shares * self._under_peaks])


def _under_peaks(samples: Samples) -> FloatArray:
    """The data within each signal's central 68%, interpolated where they are blinded."""
    spectrum = coarse_spectrum(samples.data, samples)
    counts, hidden = spectrum.counts(), spectrum.blinded
    bridge = np.interp(
        np.flatnonzero(hidden), np.flatnonzero(~hidden), np.log(counts[~hidden] + 0.5)
    )
    counts[hidden] = np.exp(bridge)
    low, _, high = np.interp(samples.peaks, spectrum.edges, np.append(0, counts.cumsum())).T
    return high - low
