"""Cutting on the scores, with a threshold that keeps one share of the background at every mass."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import ndtri

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.features.inputs.labels import effective_events
from bumpscope.pipeline.samples import EventSet, Samples
from bumpscope.pipeline.spectra import strong_peaks
from bumpscope.pipeline.trend import CUBIC, HIGHEST_DEGREE, Trend, quantile_trend

_TRIALS = (1.0, 0.5, 0.3, 0.2, 0.1, 0.05, 0.03, 0.02, 0.01, 0.005, 0.002, 0.001)
# The efficiency of a first cut, which only looks for strong peaks.
_SCOUTING = 0.1
# A threshold that could turn within fewer of the signal's widths would take a bite of it.
_SIGMAS_PER_DEGREE = 3
# Fewer selected events than this fix neither the threshold's curve nor the background's.
_FEWEST_DATA, _FEWEST_SIMULATED = 500, 300
# A looser cut is safer, and wins unless a tighter one is better by more than this.
_CLEAR_GAIN = 1.03
# Networks work in single precision, so this parts equal scores and reorders no others.
_DITHER = 1e-9


class Cut:
    """`scores` are those of `Classification.scores`. Unless `decorrelate`, thresholds are flat."""

    def __init__(
        self, samples: Samples, scores: Mapping[str, np.ndarray], decorrelate: bool = True
    ) -> None:
        self.samples, self.decorrelate = samples, decorrelate
        roles = [role for role in ("data", "signal", "background") if role in scores]
        # A threshold that crossed many equal scores at once would put a step into the spectrum.
        parted = {role: scores[role] + _DITHER * self.events(role).draws(2**63) for role in roles}
        parted.setdefault("background", parted["data"])
        ordered = np.sort(parted["background"])
        self.levels = {
            role: ndtri((np.searchsorted(ordered, each) + 0.5) / (len(ordered) + 1))
            for role, each in parted.items()
        }
        self._thresholds: dict[float, Trend] = {}
        self._fitted = np.ones(len(samples.background), bool)
        self._degree = CUBIC
        if decorrelate and not samples.simulated:
            # A strong signal would lift the threshold around itself, so the fit steps over it.
            passing = samples.data[self.passes("data", max(self._least_efficiency(), _SCOUTING))]
            self._fitted = samples.data.beside(strong_peaks(passing, samples.span))
            self._thresholds.clear()
        low, _, high = np.log(self.peaks()).T
        room = np.log(samples.span[1] / samples.span[0]) / max(np.median(high - low) / 2, 1e-6)
        self._degree = int(np.clip(room / _SIGMAS_PER_DEGREE, CUBIC, HIGHEST_DEGREE))

    def events(self, role: str) -> EventSet:
        return getattr(self.samples, role)

    def passes(self, role: str, efficiency: float) -> BoolArray:
        """Which events of a sample pass the cut that keeps this share of the background."""
        if efficiency >= 1:
            return np.ones(len(self.levels[role]), bool)
        return self.levels[role] > self._threshold(efficiency)(self.events(role).mass)

    def signal_shares(self, efficiency: float) -> FloatArray:
        """The share of each simulated signal in the range that passes."""
        signal, passing = self.samples.signal, self.passes("signal", efficiency)
        return np.array(
            [
                np.average(passing[rows], weights=signal.weights[rows])
                for rows in self.samples.points.values()
            ]
        )

    def peaks(self) -> FloatArray:
        """(signals, 3): the masses below which 16%, 50% and 84% of each simulated signal lie."""
        signal, levels = self.samples.signal, [0.1587, 0.5, 0.8413]
        return np.array(
            [
                _quantiles(signal.mass[rows], signal.weights[rows], levels)
                for rows in self.samples.points.values()
            ]
        )

    def gains(self, efficiency: float) -> FloatArray:
        """By what factor the cut raises each signal's s / (1.5 + √b), which is Punzi's merit.

        Unlike s/√b, it does not reward the removal of a background that is already gone.
        """
        data, background = self.samples.data, self.samples.background
        scale = data.weights.sum() / background.weights.sum()
        windows = [
            background.weights * ((background.mass >= low) & (background.mass <= high))
            for low, _, high in self.peaks()
        ]
        before = scale * np.maximum(np.sum(windows, axis=1), 0)
        # A plain cut keeps far more of the background under the peak than elsewhere.
        after = (
            efficiency * before
            if self.decorrelate
            else scale * np.maximum(windows @ self.passes("background", efficiency), 0)
        )
        return self.signal_shares(efficiency) * (1.5 + np.sqrt(before)) / (1.5 + np.sqrt(after))

    def trials(self) -> tuple[FloatArray, FloatArray]:
        """The efficiencies that leave enough events, and the mean gain of the signals at each."""
        efficiencies = np.array([each for each in _TRIALS if each >= self._least_efficiency()])
        return efficiencies, np.array([self.gains(each).mean() for each in efficiencies])

    def best_efficiency(self) -> float:
        """It is 1, for no cut, where the classifier does not help."""
        efficiencies, gains = self.trials()
        return float(efficiencies[np.argmax(_CLEAR_GAIN * gains >= gains.max())])

    def _least_efficiency(self) -> float:
        data = effective_events(self.samples.data.weights)
        background = effective_events(self.samples.background.weights)
        return min(max(_FEWEST_DATA / data, _FEWEST_SIMULATED / background), 1)

    def _threshold(self, efficiency: float) -> Trend:
        if efficiency not in self._thresholds:
            events, span = self.samples.background, self.samples.span
            mass, levels, weights = (
                each[self._fitted]
                for each in (events.mass, self.levels["background"], events.weights)
            )
            self._thresholds[efficiency] = (
                quantile_trend(mass, levels, weights, span, efficiency, self._degree)
                if self.decorrelate
                else Trend(span, _quantiles(levels, weights, [1 - efficiency]))
            )
        return self._thresholds[efficiency]


def _quantiles(values: FloatArray, weights: FloatArray, levels: Sequence[float]) -> FloatArray:
    order = np.argsort(values)
    below = np.maximum.accumulate(np.cumsum(weights[order])) / weights.sum()
    return np.interp(levels, below, values[order])
