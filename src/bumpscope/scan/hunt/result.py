"""The outcome of a bump hunt."""

from __future__ import annotations

from dataclasses import dataclass

from bumpscope.arrays import FloatArray
from bumpscope.background.fit import Fit
from bumpscope.background.goodness import Goodness, judged
from bumpscope.result import Result
from bumpscope.scan.hunt.grid import Grid
from bumpscope.scan.hunt.settings import HuntSettings
from bumpscope.summary import Summary, Table, describe_events, span, state_p, state_rival
from bumpscope.toys.significance import Significance


@dataclass(frozen=True, eq=False)
class Scanned:
    """One histogram and its windows.

    `expected` is the background in each cell, and `fit` is None where it was fixed. `scale` is the
    factor that side-band normalisation put on the background as given. Of all the `windows`, the
    most significant are kept for the tomography plot, in order: the `ranges` of each, (low, high)
    for each axis in turn, and its `log_p`.
    """

    data: Grid
    expected: FloatArray
    errors: FloatArray | None
    fit: Fit | None
    scale: float
    windows: int
    ranges: FloatArray
    log_p: FloatArray


@dataclass(frozen=True, repr=False, eq=False)
class BumpHunt(Result):
    """The most significant window, and how often the background alone gives one like it.

    `interval` is its (low, high), and `y_interval` the same along a second axis. They are None if
    no window deviates in the direction sought. It holds `observed` events where the background has
    `expected`. `robust_z` is what other forms of background leave of `local_z`, and `rival` names
    one that matters. `statistic` is −ln p of that, summed over channels. `local_p` and `global_p`
    stop at 2e-308, and `local_log_p` and `significance.log_p` go on. `significance` also gives the
    method of the global p-value, and says whether it is only a bound. A hunt in several channels
    has each one's own result in `channels`, and no `scanned`. `goodness` is that of the background
    outside the bumps, in the channel where it is worst.

    `settings` are the arguments that chose the windows, and `name` is a channel's.
    """

    interval: tuple[float, float] | None
    y_interval: tuple[float, float] | None
    observed: float
    expected: float
    statistic: float
    local_p: float
    local_log_p: float
    local_z: float
    global_p: float
    global_p_error: float
    global_z: float
    significance: Significance
    settings: HuntSettings
    seed: int
    name: str
    scanned: Scanned | None
    channels: tuple[BumpHunt, ...]
    notes: tuple[str, ...]
    goodness: Goodness | None = None
    robust_z: float | None = None
    rival: str = ""

    @property
    def toys(self) -> int:
        return self.significance.toys

    @property
    def background(self) -> Fit | None:
        """The fitted background of a single channel."""
        return self.scanned.fit if self.scanned else None

    def summary(self) -> Summary:
        facts = {"window": self._place()}
        if self.interval:
            seen, expected = map(describe_events, (self.observed, self.expected))
            events = f"{seen} seen, {expected} expected"
            events += " by a fit that includes them" if self.background else ""
            facts["events"] = f"{events}, in each channel's own window" if self.channels else events
            facts["local significance"] = self._local()
            if self.rival:
                facts["robust significance"] = f"{self.robust_z:.2f}σ, against {self.rival}"
        facts["global p"] = self._global()
        facts["method"] = self.significance.describe_method()
        if self.scanned:
            facts["windows"] = f"{self.scanned.windows:,}"
            facts["background"] = self._background(self.scanned)
        facts["seed"] = str(self.seed)
        rows = [
            (each.name, each._place(), each._local(), each._global(), str(each.goodness or ""))
            for each in self.channels
        ]
        header = "channel", "window", "local significance", "global p", "goodness of fit"
        tables = [Table("Each channel alone", header, rows)] if rows else []
        notes = (*self.notes, *(f"{c.name}: {note}" for c in self.channels for note in c.notes))
        title = "TailHunter" if self.settings.tail else "BumpHunter"
        verdict = self._verdict() + state_rival(self.rival)
        return judged(Summary(title, verdict, facts, tables, notes), self.goodness, "no discovery")

    def _verdict(self) -> str:
        if self.interval:
            kind = "excess" if self.observed > self.expected else "deficit"
            if self.global_z >= 3:
                z = self.significance.describe_z()
                return f"There is a significant {kind} at {self._place()}: global {z}."
            p = self.significance.state_p()
            if self.significance.is_bound:
                return (
                    f"The {kind} at {self._place()} exceeds every toy: global {p}. "
                    "More toys would tell more."
                )
            return f"The largest {kind}, at {self._place()}, is below 3σ: global {p}."
        if not self.channels:
            sought = "deviation" if self.settings.mode == "both" else self.settings.mode
            passing = " that passes the veto" if self.settings.veto else ""
            return f"No window shows any {sought}{passing}."
        best = max(self.channels, key=lambda channel: channel.global_z)
        verdict = "The channels' most significant windows do not overlap, so they do not combine."
        return f"{verdict} In {best.name} alone: {best._verdict()}"

    def _place(self) -> str:
        if not self.interval:
            return "none"
        scanned = self.scanned or self.channels[0].scanned
        place = span(self.interval, scanned.data.cells.unit if scanned else "")
        return f"{place} × {span(self.y_interval)}" if self.y_interval else place

    def _local(self) -> str:
        return f"{self.local_z:.2f}σ ({state_p(self.local_p)})"

    def _global(self) -> str:
        z = f" ({self.significance.describe_z()})" if self.global_z > 0 else ""
        return self.significance.describe_p() + z

    def _background(self, scanned: Scanned) -> str:
        if scanned.fit:
            known = " plus known peaks" if any(p.is_known for p in scanned.fit.peaks) else ""
            return f"{scanned.fit.model}{known}, refitted in each toy"
        kind = "fixed and exact" if scanned.errors is None else "fixed, with its uncertainty"
        return f"{kind}, scaled by {scanned.scale:.5g}" if self.settings.normalise else kind
