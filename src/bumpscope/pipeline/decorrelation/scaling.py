"""The ways to take a feature's growth with the mass out of it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.features.inputs.labels import effective_events
from bumpscope.features.inputs.table import PLENTY, glance
from bumpscope.features.inputs.thinning import fixed_generator
from bumpscope.pipeline.decorrelation.shares import ROUGH_Z
from bumpscope.pipeline.decorrelation.trend import MassTrend, median_trend
from bumpscope.pipeline.events.samples import EventSet, Range

# With fewer distinct values, a feature is a flag or a count.
FEWEST_VALUES = 100
# With this share of the events on one value, the distance from a median would spell out the mass.
_ATOM = 0.02
_BINS = 400


@dataclass(frozen=True, eq=False)
class PowerScaling:
    """x / r^`power` - `shift` × ln r, with r = m / `reference`. By default, x as it is."""

    power: float = 0
    reference: float = 1.0
    shift: float = 0.0

    def __call__(self, values: np.ndarray, mass: FloatArray) -> FloatArray:
        ratio = mass / self.reference
        return values * ratio**-self.power - self.shift * np.log(ratio)

    def inverse(self, scaled: FloatArray, mass: FloatArray) -> FloatArray:
        ratio = mass / self.reference
        return (scaled + self.shift * np.log(ratio)) * ratio**self.power

    def describe(self) -> str:
        if self.shift:
            return f"as x {-self.shift:+.3g} ln m"
        names = {0.0: "as it is", 1.0: "divided by the mass", -1.0: "times the mass"}
        return names.get(self.power, f"times the mass to the power {-self.power:g}")


@dataclass(frozen=True, eq=False)
class MedianScaling:
    """A feature's distance from the background's median at the event's mass, in its spread there.

    A positive feature is taken as asinh(x / `floor`), where a power of the mass is a straight line.
    """

    floor: float | None
    median: MassTrend
    log_spread: MassTrend

    @classmethod
    def fitted(
        cls, values: FloatArray, mass: FloatArray, weights: FloatArray, span: Range
    ) -> "MedianScaling":
        floor = float(np.quantile(values, 0.05)) if values.min() >= 0 else None
        values = values if floor is None else np.arcsinh(values / floor)
        median = median_trend(mass, values, weights, span)
        distances = np.abs(values - median(mass))
        logs = np.log(distances + 0.1 * np.median(distances) + 1e-300)
        return cls(floor, median, median_trend(mass, logs, weights, span))

    def __call__(self, values: np.ndarray, mass: FloatArray) -> FloatArray:
        values = values if self.floor is None else np.arcsinh(values.astype(float) / self.floor)
        return (values - self.median(mass)) * np.exp(-self.log_spread(mass))

    def inverse(self, scaled: FloatArray, mass: FloatArray) -> FloatArray:
        values = scaled * np.exp(self.log_spread(mass)) + self.median(mass)
        return values if self.floor is None else self.floor * np.sinh(values.clip(-100, 100))

    def describe(self) -> str:
        return "relative to the background's median"


MassScaling = PowerScaling | MedianScaling


def candidate_scalings(values: np.ndarray, events: EventSet, span: Range) -> list[MassScaling]:
    """The usual one first. A flag, a count or the like can only stay as it is."""
    known = np.isfinite(values)
    values, mass, weights = values[known].astype(float), events.mass[known], events.weights[known]
    counts = np.unique(glance(values), return_counts=True)[1]
    if len(counts) < FEWEST_VALUES or weights.sum() <= 0:
        return [PowerScaling()]
    powers: list[MassScaling] = [PowerScaling(power, span[0]) for power in (0, 1, -1)]
    if counts.max() > _ATOM * counts.sum():
        return powers
    return [MedianScaling.fitted(values, mass, weights, span), *powers]


def steadier(
    listed: Sequence[MassScaling], values: np.ndarray, events: EventSet, span: Range
) -> MassScaling:
    """The first that is `listed`, or one that holds a narrow component still, such as a real Z."""
    known = values[np.isfinite(values)]
    if len(listed) == 1 or len(known) < FEWEST_VALUES:
        return listed[0]
    # A particle's mass is fixed, or falls in a ratio to the searched mass, and in a logarithm a
    # power is a shift. What rises with the mass is as a rule the edge of the phase space.
    spread = np.ptp(np.quantile(known, [0.16, 0.84])) / 2 if known.min() < 0 else 0
    whole, views = 3, [PowerScaling(each, span[0]) for each in (0, -1, -2)]
    if isinstance(listed[0], MedianScaling):
        steps = (-np.arange(1, 11) / 4).tolist()
        views += [PowerScaling(0 if spread else e, span[0], float(spread * e)) for e in steps]
    if sliding(listed[0], views, values, events, span).max() < ROUGH_Z:
        return listed[0]
    # Only wide stretches tell the views apart for a large component.
    found = sliding(listed[0], views, values, events, span, widest=0.16)
    # Physics has whole powers, so another scaling must do clearly better.
    return views[int(np.argmax(np.append(found[:whole], 0.8 * found[whole:])))]


def sliding(
    scaling: MassScaling,
    views: Sequence[MassScaling],
    values: np.ndarray,
    events: EventSet,
    span: Range,
    widest: float = 0.04,
) -> FloatArray:
    """How clearly, in sigmas, a narrow component that each view holds slides under `scaling`.

    Moving each event to another mass, with its scaled value, leaves a component that stands still
    as it was, and smears one that slides. It is sought in up to the share `widest` of the events.
    """
    rows = glance(np.flatnonzero(np.isfinite(values)))
    values, events = values[rows].astype(float), events[rows]
    moved = mixed_masses(events, span, min(1 + PLENTY // len(rows), 4))
    mixed = scaling.inverse(scaling(values, events.mass), moved)
    seen = ((each(values, events.mass), each(mixed, moved)) for each in views)
    return np.array([_narrow_excess(*pair, events.weights, widest) for pair in seen])


def mixed_masses(events: EventSet, span: Range, copies: int = 1) -> FloatArray:
    """(copies, events): drawn from each event's third of the range, so that the spectrum stays."""
    rng, masses, sizes = fixed_generator(), np.tile(events.mass, (copies, 1)), abs(events.weights)
    thirds = np.searchsorted(np.geomspace(*span, 4)[1:-1], events.mass)
    for third in np.unique(thirds[sizes > 0]):
        rows = np.flatnonzero(thirds == third)
        chances = sizes[rows] / sizes[rows].sum()
        masses[:, rows] = rng.choice(events.mass[rows], (copies, len(rows)), p=chances)
    return masses


def _narrow_excess(
    real: FloatArray, mixed: FloatArray, weights: FloatArray, widest: float
) -> float:
    """In sigmas, of a stretch of the real values over those on either side."""
    # Rounding must not move the many events that share a value across an edge.
    both, copies = np.vstack([real, mixed]).astype(np.float32), len(mixed)
    edges = np.sort(both[1])[np.linspace(0, len(real) - 1, _BINS + 1).astype(int)]
    # Equal weights are ten times faster to count without.
    given = weights if np.ptp(weights) else None
    counts = np.array([np.histogram(each, edges, weights=given)[0] for each in both])
    excess = counts[0] - counts[1:].mean(axis=0)
    weight = counts[0].sum() / effective_events(weights)
    variance = counts.mean(axis=0).clip(0) * weight * (1 + 1 / copies)
    found = []
    for size in 2 ** np.arange(int(widest * _BINS).bit_length()):
        sums, noise = (np.convolve(each, np.ones(size), "valid") for each in (excess, variance))
        z = (sums[size:] - sums[:-size]) / np.sqrt(noise[size:] + noise[:-size] + 1e-300)
        found.append(np.minimum(z[:-size], -z[size:]).max())
    return float(max(found))
