"""Which feature or peak a fitted model lacks most, judged by its linearised likelihood."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.background.gp import features, lines, priors
from bumpscope.background.gp.bins import Bins
from bumpscope.background.gp.features import JUMP, Feature, Kind
from bumpscope.background.gp.lines import Line
from bumpscope.background.gp.residuals import Residuals

# A curve that empties the range is tried at these many scales inside the first or last event.
_INSIDE = np.array([-30, -10, -4, -2, -1, 0, 0.7, 1.4, 2.1, 3, 4, 5, 6.5, 8])
# A feature is looked at more closely if its plain curve comes this near to paying for itself.
_HOPEFUL = 4.0
# Of each kind, the best places at this many scales are.
_SCALES = 4


@dataclass(frozen=True, eq=False)
class Proposals:
    """Curves of some `kinds`, which differ only in how they drift: (trials, bins)."""

    kinds: Sequence[Kind]
    places: FloatArray
    scales: FloatArray
    curves: FloatArray
    #: Those of one scale are together, and begin here.
    levels: IntArray

    @cached_property
    def squares(self) -> FloatArray:
        return self.curves**2

    @cached_property
    def level_of(self) -> IntArray:
        return np.searchsorted(self.levels, np.arange(len(self.places)), side="right") - 1


class Catalogue:
    """Every feature of these `kinds` and every peak, on grids as fine as the bins."""

    def __init__(self, bins: Bins, kinds: Sequence[Kind]) -> None:
        self.bins, self._kinds = bins, kinds

    def __getstate__(self) -> dict[str, object]:
        """Without its curves, which are quicker to make than to send."""
        return {"bins": self.bins, "_kinds": self._kinds}

    def features(self, residuals: Residuals) -> list[tuple[float, Feature]]:
        """The best of each kind with its gain in log evidence, best first."""
        parts, looked = [], []
        for trials in self._trials:
            amplitudes, prices, gains = self._screened(trials, residuals)
            tops = np.maximum.reduceat(gains, trials.levels)
            least = max(np.sort(tops)[-_SCALES:][0], -_HOPEFUL)
            best = np.flatnonzero((gains == tops[trials.level_of]) & (gains >= least))
            places, scales = trials.places[best], trials.scales[best]
            d = (self.bins.centres - places[:, None]) / scales[:, None]
            for kind in trials.kinds if len(best) else ():
                parts.append(features.changes(kind, kind.facing * d))
                looked.append((kind, places, scales, amplitudes[best], prices[best]))
        if not parts:
            return []
        sizes = np.abs(np.concatenate([each[3] for each in looked]))[:, None] * residuals.per_log
        columns = features.with_drifts(np.concatenate(parts, axis=1), features.FIRST_DRIFT, sizes)
        gains, found = residuals.gains(columns.swapaxes(0, 1)), []
        for kind, *numbers, prices in looked:
            full, gains = gains[: len(prices)] - prices, gains[len(prices) :]
            top = full.argmax()
            found.append((float(full[top]), Feature(kind, *(float(each[top]) for each in numbers))))
        return sorted(found, key=lambda pair: -pair[0])

    def log_odds(self, residuals: Residuals) -> FloatArray:
        """Of the model with one more feature or none, against the model as it is."""
        gains = (self._screened(trials, residuals)[2] for trials in self._trials)
        return np.log1p(sum(np.exp(each.clip(-30, 600)).sum(axis=-1) for each in gains))

    def _screened(self, trials: Proposals, residuals: Residuals) -> tuple[FloatArray, ...]:
        """Each plain curve's amplitude, its price, and its gain in log evidence."""
        amplitudes, z, _ = residuals.measure(trials.curves, trials.squares, residuals.per_log)
        kind = trials.kinds[0]
        prices = priors.curve_price(kind, trials.places, trials.scales, amplitudes, self.bins)
        gains = np.where(kind.empties and amplitudes < 0, -np.inf, z * z - np.log1p(z * z))
        return amplitudes, prices, gains / 2 - prices

    def line(self, residuals: Residuals, broad: Line | None = None) -> tuple[float, Line]:
        """The best peak with its gain in log evidence, much narrower than any `broad` one."""
        masses, sigmas, shapes = self.peaks
        events, z, whole = residuals.measure(shapes, self._squares, residuals.per_event)
        prices = self._place_prices + priors.strength_price(np.abs(events) * np.sqrt(whole))
        gains = np.where(z > 0, z**2 / 2 - priors.gaussian_occam(z), -1e3) - prices
        best = np.argmax(
            gains if broad is None else np.where(sigmas < broad.sigma / 2, gains, -1e9)
        )
        # The screen measures ln(1 + height), and the peak cannot be higher than the data.
        fullest = np.argmax(shapes[best] * self.bins.used)
        top = (self.bins.values + self.bins.weights)[fullest] / shapes[best, fullest]
        events = -top * np.expm1(-max(events[best] / top, 1e-9))
        return float(gains[best]), Line(float(masses[best]), float(sigmas[best]), float(events))

    @cached_property
    def peaks(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Masses, sigmas and the shares of each in the bins."""
        bins, shift = self.bins, self.bins.quadrature.limits[2]
        grids = [(bins.centres, np.diff(bins.borders) * share) for share in (0.25, 0.7)]
        grids += [(places, 1.3 * spacings) for places, spacings in self._grids(1.6)]
        places, scales = map(np.concatenate, zip(*grids, strict=True))
        kept = (scales > 0) & (scales <= min(lines.WIDEST * bins.span, lines.WIDEST_OF_MASS))
        kept[scales.argmin() if scales.min() > 0 else np.flatnonzero(scales)[0]] = True
        shifted = (bins.quadrature.limits[0] + shift) * np.exp(places[kept])
        masses, sigmas = shifted - shift, shifted * scales[kept]
        shapes = np.diff(ndtr((bins.edges - masses[:, None]) / sigmas[:, None]))
        seen = shapes @ bins.used > 0.4
        return masses[seen], sigmas[seen], np.where(shapes > 1e-12, shapes, 0)[seen]

    @cached_property
    def _squares(self) -> FloatArray:
        return self.peaks[2] ** 2

    @cached_property
    def _place_prices(self) -> FloatArray:
        return priors.place_price(*self.peaks[:2], self.bins)

    @cached_property
    def _trials(self) -> list[Proposals]:
        bins, found, widest = self.bins, [], features.WIDEST * self.bins.span
        grids = [
            (places[fine], scales[fine])
            for places, scales in self._grids(2)
            if (fine := scales <= widest).any()
        ]
        for pair in (features.STEPS, features.KINKS):
            if pair[0] in self._kinds and grids:
                found.append(self._tried(pair, grids))
        if JUMP in self._kinds:
            inner = np.flatnonzero(np.diff(bins.borders) > 0)[1:]
            places, scales = bins.borders[inner], np.diff(bins.borders)[inner]
            curves = (bins.centres > places[:, None]).astype(np.float64)
            found.append(Proposals([JUMP], places, scales, curves, np.zeros(1, np.int64)))
        for kind in (each for each in self._kinds if each.empties):
            edge, grids = bins.filled[kind.facing < 0], []
            least = min(max(kind.finest, 0.1) * bins.width_at(edge), widest / 2)
            inside = _INSIDE[(-3 if kind.finest > 0.1 else -np.inf) < _INSIDE]
            for scale in np.exp(np.arange(np.log(widest), np.log(least), -0.45)):
                places = edge + kind.facing * scale * inside
                places = places[np.abs(places / bins.span - 0.5) < 0.5 + features.WIDEST]
                grids.append((places, np.full(len(places), scale)))
            found.append(self._tried([kind], grids))
        return found

    def _tried(
        self, kinds: Sequence[Kind], grids: list[tuple[FloatArray, FloatArray]]
    ) -> Proposals:
        places, scales = map(np.concatenate, zip(*grids, strict=True))
        curves = kinds[0].curve(
            kinds[0].facing * (self.bins.centres - places[:, None]) / scales[:, None]
        )[0]
        levels = np.cumsum([0, *(len(each) for each, _ in grids[:-1])])
        return Proposals(kinds, places, scales, np.where(np.abs(curves) > 1e-12, curves, 0), levels)

    def _grids(self, ratio: float) -> Iterator[tuple[FloatArray, FloatArray]]:
        """Places one bin apart, then ever further, and their spacings."""
        borders = np.unique(self.bins.borders)
        count = float(len(borders))
        while count >= 4:
            numbers = np.linspace(0, len(borders) - 1, round(count))
            places = np.interp(numbers, np.arange(len(borders)), borders)
            yield places, np.gradient(places)
            count /= ratio
