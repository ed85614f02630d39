"""The size of signal at which a bump hunt reaches a given global significance."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bumpscope.arrays import FloatArray
from bumpscope.background.fit import Fit
from bumpscope.background.preparing import backgrounds_by_channel
from bumpscope.data.channels import Spectra, by_channel
from bumpscope.errors import InputError
from bumpscope.inputs import (
    Backgrounds,
    Binned,
    ByChannel,
    Histograms,
    Known,
)
from bumpscope.poisson import log_p_from_z, z_from_log_p
from bumpscope.result import Result
from bumpscope.scan.hunt.channels import prepare_scanners
from bumpscope.scan.hunt.grid import checked_cells
from bumpscope.scan.hunt.hunter import Hunter
from bumpscope.scan.hunt.scanner import Scanner
from bumpscope.scan.hunt.settings import HuntSettings
from bumpscope.signals import Signal
from bumpscope.spectrum import Spectrum
from bumpscope.studies.batches import PILOT_TOYS, TOYS, WHOLE_TOYS, check_total, run_parts
from bumpscope.studies.experiment import Experiment
from bumpscope.studies.finders import FOUND, WindowFinder
from bumpscope.studies.power import MAX_STEPS, Null, half_strength
from bumpscope.summary import Summary, Table, with_error
from bumpscope.toys.engine import checked_count, run_blocks
from bumpscope.toys.seeds import Seed, child_seed, seed_of

MAX_Z = 10.0
_POINTS = 13
# The strength grows by this factor, with a few toys, until this share of them is found.
_FACTOR, _CLEAR_RATE = 1.5, 0.7


@dataclass(frozen=True, repr=False, eq=False)
class BumpHuntReach(Result):
    """Half of all experiments reach the global significance `z` at `strength` × the signal.

    That is `events` ± `events_error` signal events, of the `signal_events` given. For each of the
    `strengths`, `median_z` is the median global significance, and `low_z` and `high_z` bound the
    central 68%. Significances below 0 are given as 0.

    `settings`, `toys` and `signal_toys` are those of the call.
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
    truth: Histograms | ByChannel[Fit],
    signal: ByChannel[Signal | Binned],
    background: Backgrounds = None,
    *,
    known: Known = None,
    z: float = 5.0,
    toys: int = 10_000,
    signal_toys: int | None = None,
    rng: Seed = None,
    executor: Executor | None = None,
    **windows: ArrayLike | None,
) -> BumpHuntReach:
    """Inject `signal` into toys, and find the strength at which their median global Z is `z`.

    `truth` is a histogram of the expected background, or one for each channel. It is held fixed and
    exact, unless `background` gives what `bump_hunt` would be given: a model, which is fitted to
    `truth` and refitted in every toy, or a histogram with variances. `signal` is an array of events
    per bin, a histogram, or a shape such as `Gaussian`, which stands for one event.
    With `mode="deficit"` a positive signal is subtracted.
    `known` and `windows`, from `bins` to `tail`, are the keywords of `bump_hunt`.

    Each strength has `signal_toys`. The default is 1,000, or 200 with a Gaussian process, which is
    tuned from scratch on each.

    >>> import bumpscope as bs
    >>> truth = bs.Spectrum(range(100, 301, 10), [1000.0] * 20)
    >>> signal = bs.Gaussian(200, 0.05)
    >>> reach = bs.bump_hunt_reach(truth, signal, z=2, toys=1000, signal_toys=100, rng=0)
    >>> 100 < reach.events < 400  # the signal that gives a median of 2σ globally
    True
    """
    if not (isinstance(z, int | float | np.number) and 0 < z <= MAX_Z):
        raise InputError(f"z must be above 0 and at most {MAX_Z:g}; got {z!r}")
    if known and background is None:
        raise InputError(
            "a truth that is held fixed has its known peaks in it; to fit them, give a background"
        )
    toys, seed = checked_count("toys", toys), seed_of(rng)
    known = list(known) if isinstance(known, Iterator) else known
    channels = prepare_scanners(truth, background, known, are_expected=True, **windows)
    hunter, experiment = Hunter(list(channels.values())), _experiment(channels, background, known)
    usual = WHOLE_TOYS if (whole := experiment.needs_whole_fits) else TOYS
    signal_toys = checked_count("signal_toys", usual if signal_toys is None else signal_toys)
    check_total(toys + _POINTS * signal_toys)
    signals = [given for _, _, given in by_channel(truth, signal, "signal")]
    if not (shape := np.hstack(list(map(_signal_events, hunter.scanners, signals)))).any():
        raise InputError("the signal has no events in the bins that are scanned")
    settings = hunter.scanners[0].settings
    shape = -shape if settings.mode == "deficit" and shape.sum() > 0 else shape
    grids, refitted = zip(*((s.grid, s.tuned is not None) for s in hunter.scanners), strict=True)
    finder, false_alarm = WindowFinder(grids, refitted, settings), math.exp(log_p_from_z(z))

    count = max(toys, TOYS)
    plain = run_blocks(hunter.sample, count, block=hunter.block, rng=seed, executor=executor)
    null = Null(np.hstack([block[0] for block in plain])).extended(
        lambda level, step: hunter.tail(level, child_seed(seed, MAX_STEPS + step), executor),
        float(log_p_from_z(z + 3)),
    )
    if null.log_p[-1] > log_p_from_z(z):
        raise InputError(
            f"this scan's toys reach only {z_from_log_p(null.log_p[-1]):.1f}σ; lower z"
        )

    def statistics(sizes: Sequence[float], toys: int, stage: int) -> list[FloatArray]:
        given = finder.find, FOUND, toys, whole
        parts = {size: experiment.adding(size * shape).part(*given) for size in sizes}
        found = run_parts(parts, child_seed(seed, stage), executor, whole)
        return [each["statistic"] for each in found.values()]

    few = max(signal_toys // _POINTS, PILOT_TOYS)
    for step, enough in enumerate(tried := _growing(experiment, shape), 1):
        if null.rate(statistics([enough], few, step)[0], false_alarm)[0] > _CLEAR_RATE:
            break
    else:
        raise InputError(
            "no strength of this signal reaches the significance; check that the windows "
            "can hold it, or lower z"
        )
    strengths = np.linspace(0, min(1.2 * enough, tried[-1]), _POINTS)
    found = statistics(strengths.tolist(), signal_toys, 0)
    rates, errors = np.transpose([null.rate(each, false_alarm) for each in found])
    strength, error = half_strength(strengths.tolist(), rates, errors, signal_toys)
    quantiles = np.quantile(np.nan_to_num(found), [0.16, 0.5, 0.84], axis=1)
    shown = (quantiles[-1] <= null.levels[-1]) | (strengths == 0)
    low, median, high = np.maximum(z_from_log_p(np.log(null.p(quantiles[:, shown]))), 0)
    total = float(abs(shape.sum()) or np.abs(shape).sum())
    notes = tuple(note for scanner in hunter.scanners for note in scanner.expectation.notes)
    figures = float(z), strength, strength * total, error * total, total, strengths[shown]
    return BumpHuntReach(*figures, median, low, high, settings, toys, signal_toys, seed, notes)


def _experiment(channels: dict[str, Scanner], background: Any, known: Any) -> Experiment:
    """Toys about each channel's background, with the cells of a plane in one row."""
    expected = (s.grid.cells.with_values(s.source.expected) for s in channels.values())
    truth, models = Spectra.of(expected, channels), []
    variances = [s.source.dispersions * s.source.expected**2 for s in channels.values()]
    inputs = backgrounds_by_channel(truth, background)
    for scanner, own, (_, cells, given) in zip(channels.values(), variances, inputs, strict=True):
        fixed = Spectrum(cells.edges, cells.values(), own) if own.any() else cells.values()
        models.append(given if scanner.tuned else fixed)
    experiment = Experiment.of(truth, models if len(models) > 1 else models[0], known)
    return replace(experiment, variances=np.hstack(variances))


def _growing(experiment: Experiment, signal: FloatArray) -> list[float]:
    """Strengths from about one sigma up. A deficit ends where it has emptied its fullest bin."""
    expected, weights, deepest = experiment.expected, experiment.weights, signal.argmin()
    noise = (expected + weights) * weights + experiment.variances
    most = expected[deepest] / -signal[deepest] if signal.max() <= 0 else 1e12 / signal.max()
    steps = _FACTOR ** np.arange(1, MAX_STEPS + 1) / math.sqrt(np.sum(signal**2 / noise))
    return np.unique(steps.clip(max=most)).tolist()


def _signal_events(scanner: Scanner, signal: Any) -> FloatArray:
    grid = scanner.grid
    if isinstance(signal, Signal):
        if len(grid.edges) > 1:
            raise InputError("a 2D signal is an array of events per cell, or a histogram")
        signal = signal.in_bins(grid.edges[0])
    elif hasattr(signal, "axes") and hasattr(signal, "variances"):
        signal = signal.values()
    events = checked_cells("signal value", signal, grid.shape, signed=True)
    return np.where(scanner.source.expected > 0, events, 0)
