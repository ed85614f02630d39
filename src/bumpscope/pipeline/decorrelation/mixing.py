"""Finding the narrow components of a background that a feature's scaling would turn into peaks.

A real Z has one mass in every event, and a jet's greatest pT grows with the searched mass. Under
the right scaling such a component stands still. Under any other it slides through the feature as
the mass rises, and passes a cut at one mass only.

Events are mixed to find it: each moves to the mass of another nearby, and keeps its scaled feature.
That leaves a component that stands still as it was, and smears one that slides. Events of every
mass add to the difference, so it shows long before the false peak would.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.polynomial.polynomial import polyval
from scipy.linalg import toeplitz

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.features.inputs.labels import as_counts
from bumpscope.features.inputs.thinning import fixed_generator
from bumpscope.pipeline.decorrelation.matching import matched_weights
from bumpscope.pipeline.decorrelation.scaling import MassScaling, MedianScaling
from bumpscope.pipeline.events.samples import Samples

# Events mix within each of so many equal parts of the range in ln m.
_PARTS = 3
_MIXED_EVENTS, _MOST_COPIES = 100_000, 4
_MOST_BINS, _EVENTS_PER_BIN = 400, 10
# A feature has about a thousand places and widths to be tested at.
_SIGNIFICANT_Z = 4.0
# The widths of a component, in bins of equal content.
_COMPONENT_WIDTHS = (1, 2, 4, 8, 16)
# The steps in ln m at which a false peak is sought, and its widths as shares of the signal's.
_STEPS, _PEAK_WIDTHS = 120, (0.5, 1.2)
# One that is smaller than this adds under 5 points to a false-alarm rate of 10%.
HARMLESS_Z = 1.0
# The shares of the background that are kept: by the other features, and by a cut on this one.
_PRESELECTIONS, _CUTS = (1, 0.25, 0.06), (0.5, 0.2, 0.05)
_RATIO_BINS = 40
_FEWEST_EVENTS = 400


@dataclass(frozen=True)
class FalsePeak:
    """What a cut on a feature could raise in the data: `z` sigma at `mass`."""

    z: float = 0.0
    mass: float = 0.0


@dataclass(frozen=True, eq=False)
class Column:
    """One feature of some events."""

    values: FloatArray
    mass: FloatArray
    weights: FloatArray

    def __getitem__(self, rows: np.ndarray) -> Column:
        return Column(self.values[rows], self.mass[rows], self.weights[rows])


@dataclass(frozen=True, eq=False)
class Mixing:
    """A feature of the `data`, whose weights sum to their effective number of events.

    `matched` are its weights with the mass shape of the `signal`. `resemblance` is how like the
    signal each event is in the other features, for a component may only show among such events.
    `scalings` are those under which a component may stand still.
    """

    data: Column
    matched: FloatArray
    resemblance: FloatArray
    signal: Column
    scalings: Sequence[MassScaling]
    span: tuple[float, float]
    signal_width: float

    def safe_scaling(self) -> tuple[MassScaling, FalsePeak]:
        """The first of `scalings` that makes no false peak, or else the one that makes the least.

        The feature as it is goes before the usual scaling if its components slide less.
        """
        usual, *others = order = list(self.scalings)
        if (sliding := self.sliding(usual)) < _SIGNIFICANT_Z:
            return usual, FalsePeak()
        if isinstance(usual, MedianScaling) and self.sliding(others[0]) < sliding:
            order[:2] = others[0], usual
        tried = []
        for scaling in order:
            tried.append((scaling, peak := self.false_peak(scaling)))
            if peak.z < HARMLESS_Z:
                break
        return min(tried, key=lambda each: each[1].z)

    def sliding(self, scaling: MassScaling) -> float:
        """The significance of the clearest narrow component that moves under this scaling."""
        found = (
            difference.significances(_hats(len(difference.centres), _COMPONENT_WIDTHS)).max()
            for rows in self._preselections()
            for difference in self._differences(scaling, self.data[rows])
        )
        return float(max(found, default=0))

    def false_peak(self, scaling: MassScaling) -> FalsePeak:
        """The greatest that sliding components would make under a cut that favours the signal.

        A real signal is no component, so a peak counts only if events of other masses foretell it.
        """
        used = np.ones(len(self.matched), bool)
        while True:
            peak = max(self._peaks(scaling, used), key=lambda each: each.z, default=FalsePeak())
            if peak.z == 0:
                return peak
            distances = np.abs(np.log(self.data.mass / peak.mass))
            reach = max(self.signal_width, np.log(self.span[1] / self.span[0]) / _STEPS)
            if not used[distances < reach].any():
                return peak
            used &= distances > 3 * reach

    def _preselections(self) -> Iterator[BoolArray]:
        known, last = np.isfinite(self.data.values), None
        for share in _PRESELECTIONS:
            rows = known & (self.resemblance >= np.quantile(self.resemblance, 1 - share))
            if _FEWEST_EVENTS <= rows.sum() != last:
                yield rows
            last = rows.sum()

    def _peaks(self, scaling: MassScaling, used: BoolArray) -> Iterator[FalsePeak]:
        edges = np.geomspace(*self.span, _STEPS + 1)
        masses, step = np.sqrt(edges[1:] * edges[:-1]), np.log(edges[1] / edges[0])
        widths = tuple(np.clip(np.array(_PEAK_WIDTHS) * self.signal_width / step, 1, 8))
        peaks, hats = bells(_STEPS, widths), _hats(_STEPS, widths)
        for rows in self._preselections():
            if (rows & used).sum() < _FEWEST_EVENTS:
                continue
            events = self.data[rows]
            ratio = _LikelihoodRatio.of(
                scaling, self.signal, replace(events, weights=self.matched[rows])
            )
            ratios = ratio(events.values, events.mass)
            counts = np.histogram(events.mass, edges, weights=events.weights)[0].clip(0)
            precisions = peaks @ counts / peaks.sum(axis=1) / np.sum(hats**2, axis=1)
            for difference in self._differences(scaling, self.data[rows & used]):
                moved = ratio(
                    difference.scaling.inverse(difference.centres[:, None], masses), masses
                )
                for share in _CUTS:
                    least = np.quantile(ratios, 1 - share)
                    filters = hats @ (moved >= least).T
                    z = filters @ difference.excess * np.sqrt(precisions / np.mean(ratios >= least))
                    z *= difference.significances(filters) > _SIGNIFICANT_Z
                    if z[best := np.argmax(z)] > 0:
                        yield FalsePeak(float(z[best]), float(masses[best % _STEPS]))

    def _differences(self, scaling: MassScaling, events: Column) -> Iterator[_Difference]:
        copies = int(np.clip(_MIXED_EVENTS // len(events.mass), 1, _MOST_COPIES))
        masses = masses_nearby(events.mass, events.weights, self.span, copies)
        values = scaling.inverse(scaling(events.values, events.mass), masses)
        weights = events.weights / events.weights.sum()
        for other in (each for each in self.scalings if each is not scaling):
            seen, mixed = other(events.values, events.mass), other(values, masses)
            bins = min(_MOST_BINS, len(seen) // _EVENTS_PER_BIN)
            # Rounding must not move the many events that share a value across an edge.
            seen, mixed = seen.astype(np.float32), mixed.astype(np.float32)
            marks = np.sort(mixed[0])[
                np.linspace(0, len(seen) - 1, 2 * bins + 1).round().astype(int)
            ]
            real, fake = (_sums(each, weights, marks[2:-1:2]) for each in (seen[None], mixed))
            variance = (real[1] + fake[1]) / 2 * (1 + 1 / copies)
            yield _Difference(other, marks[1::2].astype(float), real[0] - fake[0], variance)


@dataclass(frozen=True, eq=False)
class _Difference:
    """The share of real events less that of mixed ones, in bins of the feature under `scaling`."""

    scaling: MassScaling
    centres: FloatArray
    excess: FloatArray
    variance: FloatArray

    def significances(self, filters: FloatArray) -> FloatArray:
        return filters @ self.excess / np.sqrt(filters**2 @ self.variance + 1e-20)


@dataclass(frozen=True, eq=False)
class _LikelihoodRatio:
    """ln(signal / background) in one scaled feature, from bins of equal content."""

    scaling: MassScaling
    edges: FloatArray
    logs: FloatArray

    @classmethod
    def of(cls, scaling: MassScaling, signal: Column, background: Column) -> _LikelihoodRatio:
        scaled = [scaling(each.values, each.mass) for each in (signal, background)]
        known = np.sort(scaled[1][np.isfinite(scaled[1])])
        levels = np.linspace(0, 1, _RATIO_BINS + 1)[1:-1]
        # The last bin is for missing values.
        edges = np.append(np.quantile(known, levels) if len(known) else [], np.inf)
        shares = []
        for values, events in zip(scaled, (signal, background), strict=True):
            places = np.searchsorted(edges, values)
            sums = np.bincount(places, events.weights, len(edges) + 1).clip(0)
            shares.append(sums / max(sums.sum(), 1e-300) + 0.1 / _RATIO_BINS)
        return cls(scaling, edges, np.log(shares[0] / shares[1]))

    def __call__(self, values: FloatArray, mass: FloatArray) -> FloatArray:
        return self.logs[np.searchsorted(self.edges, self.scaling(values, mass))]


def mixings(
    samples: Samples,
    data: Mapping[str, np.ndarray],
    signal: Mapping[str, np.ndarray],
    scalings: Mapping[str, Sequence[MassScaling]],
) -> Iterator[tuple[str, Mixing]]:
    """Of each feature in `scalings`, given the columns of the data and of the signal.

    The data serve even where there is a simulation, which may lack a component or its statistics.
    """
    mass, weights = samples.data.mass, as_counts(samples.data.weights)
    matched = matched_weights(samples.signal, samples.data)
    signals = {
        name: Column(signal[name], samples.signal.mass, samples.signal.weights) for name in scalings
    }
    ratios = {}
    for name, (usual, *_) in scalings.items():
        ratio = _LikelihoodRatio.of(usual, signals[name], Column(data[name], mass, matched))
        ratios[name] = ratio(data[name], mass).astype(np.float32)
    # The other features count as independent.
    total: np.ndarray = sum(ratios.values(), np.zeros(len(mass)))
    for name, each in scalings.items():
        events, others = Column(data[name], mass, weights), total - ratios[name]
        yield (
            name,
            Mixing(
                events, matched, others, signals[name], each, samples.span, samples.signal_width
            ),
        )


def masses_nearby(
    mass: FloatArray, weights: FloatArray, span: tuple[float, float], copies: int
) -> FloatArray:
    """(copies, events): masses drawn from each event's part of the range, so the spectrum stays."""
    rng, masses = fixed_generator(), np.tile(mass, (copies, 1))
    parts = np.searchsorted(np.geomspace(*span, _PARTS + 1)[1:-1], mass)
    for part in range(_PARTS):
        rows = np.flatnonzero((parts == part) & (weights != 0))
        if len(rows):
            sizes = np.abs(weights[rows])
            drawn = rng.choice(mass[rows], (copies, len(rows)), p=sizes / sizes.sum())
            masses[:, rows] = drawn
    return masses


def _sums(values: np.ndarray, weights: FloatArray, edges: np.ndarray) -> FloatArray:
    """Of the weights and of their squares in each bin, averaged over the rows of `values`."""
    # Sorting is ten times faster than looking up each value.
    if np.ptp(weights) == 0:
        below = np.searchsorted(np.sort(values, axis=None), edges, side="right")
        sums = np.diff(below, prepend=0, append=values.size) * weights[0] ** np.array([[1], [2]])
    else:
        places, tiled = np.searchsorted(edges, values.ravel()), np.tile(weights, len(values))
        sums = np.array([np.bincount(places, tiled**n, len(edges) + 1) for n in (1, 2)])
    return sums / len(values)


def bells(count: int, widths: tuple[float, ...]) -> FloatArray:
    """(widths × count, count): a Gaussian of each width at each place."""
    return np.vstack([toeplitz(np.exp(-((np.arange(count) / each) ** 2) / 2)) for each in widths])


@lru_cache(maxsize=8)
def _hats(count: int, widths: tuple[float, ...]) -> FloatArray:
    """Those Gaussians less a broad part each, such that a cubic gives nothing."""
    narrow, wide = bells(count, widths), bells(count, tuple(4 * each for each in widths))
    places = np.arange(count)
    distances = np.vstack([(places[:, None] - places) / each for each in widths])
    moments, terms = [], np.array([wide, narrow])
    for _ in range(7):
        moments.append(terms.sum(axis=2))
        terms *= distances
    of_wide, of_narrow = np.stack(moments, axis=-1)
    gram = sliding_window_view(of_wide, 4, axis=1)
    cubic = np.linalg.solve(gram, of_narrow[:, :4, None]).swapaxes(0, 1)
    return narrow - wide * polyval(distances, cubic, tensor=False)
