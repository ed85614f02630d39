"""The size of signal at which a bump hunt reaches a given global significance."""

from __future__ import annotations

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from bumpscope.arrays import FloatArray
from bumpscope.background.channels import by_channel
from bumpscope.errors import InputError
from bumpscope.poisson import log_p_from_z, z_from_log_p
from bumpscope.result import Result
from bumpscope.scan.hunt.channels import prepare_scanners
from bumpscope.scan.hunt.grid import checked_cells
from bumpscope.scan.hunt.hunter import Hunter
from bumpscope.scan.hunt.null import null_curve
from bumpscope.scan.hunt.scanner import Scanner
from bumpscope.scan.hunt.settings import HuntSettings
from bumpscope.signals import Signal
from bumpscope.summary import Summary, Table, with_error
from bumpscope.toys.engine import checked_count, run_grid
from bumpscope.toys.seeds import Seed, child_seed, seed_of
from bumpscope.toys.source import ToySource

MAX_Z = 10.0
_POINTS = 13
_SEARCH_TOYS = 128
_SEARCH_FACTOR = 1.5
_SEARCH_STEPS = 40


@dataclass(frozen=True, repr=False, eq=False)
class BumpHuntReach(Result):
    """Half of all experiments reach the global significance `z` at `strength` × the signal.

    That is `events` ± `events_error` signal events, of the `signal_events` given. For each of the
    `strengths`, `median_z` is the median global significance, and `low_z` and `high_z` bound the
    central 68%. Significances below 0 are given as 0.
    """

    z: float
    strength: float
    events: float
    events_error: float
    signal_events: float
    strengths: FloatArray
    median_z: FloatArray
    low_z: FloatArray
    high_z: FloatArray
    settings: HuntSettings
    toys: int
    signal_toys: int
    seed: int
    notes: tuple[str, ...]

    def summary(self) -> Summary:
        events = with_error(self.events, self.events_error)
        verdict = f"Half of all experiments reach a global {self.z:g}σ with {events} signal events."
        facts = {
            "strength": f"{self.strength:.3g} × the signal given",
            "toys": f"{self.toys:,} of the background, {self.signal_toys:,} at each strength",
            "seed": str(self.seed),
        }
        points = zip(self.strengths, self.median_z, self.low_z, self.high_z, strict=True)
        rows = [
            (f"{s:.4g}", f"{s * self.signal_events:,.4g}", f"{z:.2f}", f"{low:.2f} to {high:.2f}")
            for s, z, low, high in points
        ]
        table = Table("Global significance", ("strength", "events", "median", "central 68%"), rows)
        return Summary("BumpHunter reach", verdict, facts, [table], self.notes)


def bump_hunt_reach(
    truth: Any,
    signal: Any,
    background: Any = None,
    *,
    z: float = 5.0,
    toys: int = 10_000,
    signal_toys: int = 1000,
    rng: Seed = None,
    executor: Executor | None = None,
    **windows: Any,
) -> BumpHuntReach:
    """Inject `signal` into toys, and find the strength at which their median global Z is `z`.

    `truth` is a histogram of the expected background, or one for each channel. It is held fixed and
    exact, unless `background` gives what `bump_hunt` would be given: a model, which is fitted to
    `truth` and refitted in every toy, or a histogram with variances. `signal` is an array of events
    per bin, a histogram, or a shape such as `Gaussian`, which stands for one event.
    With `mode="deficit"` a positive signal is subtracted.
    `windows` are the keywords of `bump_hunt`, from `bins` to `tail`.
    """
    if not (isinstance(z, int | float | np.number) and 0 < z <= MAX_Z):
        raise InputError(f"z must be above 0 and at most {MAX_Z:g}; got {z!r}")
    toys, signal_toys = checked_count("toys", toys), checked_count("signal_toys", signal_toys)
    seed = seed_of(rng)
    channels = list(prepare_scanners(truth, background, are_expected=True, **windows).values())
    hunter = Hunter(channels)
    signals = [given for _, _, given in by_channel(truth, signal, "signal")]
    shape = np.hstack(list(map(_signal_events, channels, signals)))
    if not shape.any():
        raise InputError("the signal has no events in the bins that are scanned")
    settings = channels[0].settings
    sign = -1 if settings.mode == "deficit" and shape.sum() > 0 else 1
    injection = _Injection(hunter, sign * shape, executor)
    null = null_curve(hunter, z + 3, toys, child_seed(seed, 0), executor)
    if null.log_p[-1] > log_p_from_z(z):
        raise InputError(
            f"this scan's toys reach only {z_from_log_p(null.log_p[-1]):.1f}σ; lower z"
        )
    threshold = null.statistic_at(z)
    enough = injection.enough(threshold, child_seed(seed, 1))
    strengths = np.linspace(0, min(1.2 * enough, injection.strongest), _POINTS)
    statistics = injection.statistics(strengths.tolist(), signal_toys, child_seed(seed, 2))
    strength, error = _crossing(strengths, statistics, threshold, null.z_error(z))
    quantiles = np.quantile(statistics, [0.16, 0.5, 0.84], axis=1)
    known = quantiles[-1] <= null.levels[-1]
    known[0] = True
    strengths, (low, median, high) = strengths[known], null.z_at(quantiles[:, known])
    total = float(abs(shape.sum()) or np.abs(shape).sum())
    notes = tuple(note for channel in channels for note in channel.expectation.notes)
    figures = float(z), strength, strength * total, error * total, total
    return BumpHuntReach(
        *figures, strengths, median, low, high, settings, toys, signal_toys, seed, notes
    )


class _Injection:
    def __init__(self, hunter: Hunter, signal: FloatArray, executor: Executor | None) -> None:
        self.hunter, self.signal, self.executor = hunter, signal, executor
        sources = [scanner.source for scanner in hunter.scanners]
        self.expected, self.weights, dispersions = (
            np.hstack([getattr(source, name) for source in sources])
            for name in ("expected", "weights", "dispersions")
        )
        self.variances = dispersions * self.expected**2
        #: A deficit ends where it has emptied its fullest bin.
        peak = np.argmin(signal)
        self.strongest = self.expected[peak] / -signal[peak] if signal.max() <= 0 else math.inf

    def statistics(self, strengths: Sequence[float], toys: int, seed: int) -> FloatArray:
        """(strengths, toys)."""
        means = [np.maximum(self.expected + strength * self.signal, 0) for strength in strengths]
        sources = [ToySource(mean, self.weights, self.variances) for mean in means]
        works = [partial(_injected, self.hunter, source) for source in sources]
        blocks = run_grid(works, toys, block=256, rng=seed, executor=self.executor)
        return np.hstack([outcome for _, outcome in blocks]).reshape(len(works), toys)

    def enough(self, threshold: float, seed: int) -> float:
        """A strength at which clearly over half of the toys reach `threshold`."""
        noise = (self.expected + self.weights) * self.weights + self.variances
        strength = 1 / math.sqrt(np.sum(self.signal**2 / noise))
        for step in range(_SEARCH_STEPS):
            strength = min(strength * _SEARCH_FACTOR, self.strongest)
            statistics = self.statistics([strength], _SEARCH_TOYS, child_seed(seed, step))
            if np.mean(statistics >= threshold) > 0.7:
                return strength
            if strength == self.strongest or strength * self.signal.max() > 1e12:
                break
        raise InputError(
            "no strength of this signal reaches the significance; check that the windows "
            "can hold it, or lower z"
        )


def _injected(
    hunter: Hunter, source: ToySource, generator: np.random.Generator, toys: int
) -> FloatArray:
    return hunter(source.draw(generator, toys))


def _signal_events(channel: Scanner, signal: Any) -> FloatArray:
    grid = channel.grid
    if isinstance(signal, Signal):
        if len(grid.edges) > 1:
            raise InputError("a 2D signal is an array of events per cell, or a histogram")
        signal = signal.in_bins(grid.edges[0])
    elif hasattr(signal, "axes") and hasattr(signal, "variances"):
        signal = signal.values()
    events = checked_cells("signal value", signal, grid.shape, signed=True)
    return np.where(channel.source.expected > 0, events, 0)


def _crossing(
    strengths: FloatArray, statistics: FloatArray, threshold: float, z_error: float
) -> tuple[float, float]:
    """Where half of the toys reach the threshold, and its error from both kinds of toys."""
    toys = statistics.shape[1]
    shares = (np.sum(statistics >= threshold, axis=1) + 0.5) / (toys + 1)
    probits = np.maximum.accumulate(special.ndtri(shares))
    above = int(np.clip(np.searchsorted(probits, 0), 1, len(strengths) - 1))
    slope = max(probits[above] - probits[above - 1], 1 / toys) / strengths[1]
    strength = max(strengths[above] - probits[above] / slope, 0)
    # A toy's significance scatters by about one sigma, so an error in Z is one in the probit.
    return float(strength), math.hypot(1.25 / math.sqrt(toys), z_error) / float(slope)
